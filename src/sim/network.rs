//! The transport of the simulation. A seed chooses each request's delays and fault.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::branches;
use super::faults::{Fault, Health, Limit, Symptom};
use super::gateway::{ALL_RIGHTS, Form, Profile, Request, Scripts, failure};
use super::history::{History, Landing, SentRequest};
use super::redis::{Redis, Words, words};
use crate::error::{ErrorKind, Result};
use crate::transport::{HttpRequest, HttpResponse, Transport};

/// A forwarded request may have no timeout but that of the program's own `fetch`.
const FETCH_GIVES_UP: Duration = Duration::from_secs(300);

/// Keys age in steps of this much virtual time, and every TTL is a multiple of it. So the little
/// real time that a seed takes is rounded away.
pub(super) const AGE_STEP: Duration = Duration::from_secs(10);
const AGE_KEYS: &str = "for _, key in ipairs(redis.call('KEYS', '*')) do
    local left = redis.call('PTTL', key)
    if left > 0 then
        left = (math.ceil(left / ARGV[1]) - ARGV[2]) * ARGV[1]
        if left > 0 then redis.call('PEXPIRE', key, left) else redis.call('DEL', key) end
    end
end";

const EVICT: &str =
    "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end";
/// Makes `INFO` show an eviction.
const BEGIN_TO_EVICT: &str = "CONFIG SET maxmemory-policy volatile-ttl; SET victim 1 EX 900; CONFIG SET maxmemory 1; PING; CONFIG SET maxmemory 0";

/// Tokens that lack a key, the guard's keys, or a command.
const ACLS: [&str; 6] = [
    "~[^c]* ~count0",
    "~[^s]* ~seed-lock:*",
    "~* -unlink",
    "~* -set",
    "~* -evalsha",
    "~* -eval -evalsha",
];

struct InTransit {
    number: usize,
    request: Request,
    health: Health,
    /// Closed once the client has given the request up.
    reply: oneshot::Sender<(u16, String)>,
}

#[derive(Clone)]
pub(super) struct Network {
    state: Arc<Mutex<State>>,
    /// The process that sends through this end.
    pub process: usize,
}

struct State {
    redis: Option<Redis>,
    profile: Profile,
    random: Rng,
    /// The latest limit, and when it is lifted.
    limit: Option<(Limit, Instant)>,
    started: Instant,
    age_steps: u32,
    scripts: Scripts,
    /// The process and the number of the request whose first retry is to meet a full server.
    full_for_retry_of: Option<(usize, String)>,
    /// By their time of arrival.
    in_transit: BTreeMap<(Instant, usize), InTransit>,
    history: History,
}

impl Network {
    pub(super) fn new(mut redis: Redis, mut random: Rng) -> Self {
        let profile = Profile {
            max_bytes: if random.bool() { 24_000 } else { usize::MAX },
            allows_scripts: random.u8(..12) > 0,
            takes_key_locking: random.bool(),
            checks_commands: random.bool() && redis.has_acl_check(),
            evicts: random.u8(..4) == 0,
            has_prefix: random.u8(..4) == 0,
            acl: random.choice(ACLS).filter(|_| random.u8(..4) == 0).unwrap_or(ALL_RIGHTS),
        };
        let user = format!("ACL SETUSER token reset on nopass +@all {}", profile.acl);
        redis.run(&[words("FLUSHALL"), words("SCRIPT FLUSH"), words(&user)]);
        let policy =
            if profile.evicts { BEGIN_TO_EVICT } else { "CONFIG SET maxmemory-policy noeviction" };
        for line in policy.split("; ") {
            redis.run(&[words(line)]);
        }
        redis.take_log();
        let fault_percent = random.choice([2, 5, 20, 20, 45]).unwrap();
        let mut history = History::default();
        (history.profile, history.fault_percent) = (Some(profile), fault_percent);
        history.note(Duration::ZERO, format!("{profile:?}, {fault_percent}% faults"));
        let state = State {
            redis: Some(redis),
            profile,
            random,
            limit: None,
            started: Instant::now(),
            age_steps: 0,
            scripts: Scripts::default(),
            full_for_retry_of: None,
            in_transit: BTreeMap::new(),
            history,
        };
        Self { state: Arc::new(Mutex::new(state)), process: 0 }
    }

    pub(super) fn for_process(&self, process: usize) -> Self {
        Self { process, ..self.clone() }
    }

    /// Lends the history, with the time since the start.
    pub(super) fn record<T>(&self, write: impl FnOnce(&mut History, Duration) -> T) -> T {
        let State { history, started, .. } = &mut *self.state.lock();
        write(history, started.elapsed())
    }

    pub(super) fn has_prefix(&self) -> bool {
        self.state.lock().profile.has_prefix
    }

    /// Runs a command as another process would.
    pub(super) fn run_elsewhere(&self, line: &str) {
        let mut state = self.state.lock();
        state.catch_up();
        state.begin_landing(
            Instant::now(),
            Landing { name: "another process".into(), ..Landing::default() },
        );
        state.redis().run(&[words(line)]);
    }

    /// Gives the history, once what Redis ran has been added to it.
    pub(super) fn finish(&self) -> (Redis, History) {
        let mut state = self.state.lock();
        let (mut redis, mut history) =
            (state.redis.take().unwrap(), std::mem::take(&mut state.history));
        history.add_executions(&mut redis);
        (redis, history)
    }

    fn dispatch(&self, at: Instant, in_transit: InTransit) {
        self.state.lock().in_transit.insert((at, in_transit.number), in_transit);
        let network = self.clone();
        tokio::spawn(async move {
            sleep_until(at).await;
            network.state.lock().catch_up();
        });
    }
}

impl State {
    fn redis(&mut self) -> &mut Redis {
        self.redis.as_mut().unwrap()
    }

    fn choose_fault(
        &mut self,
        process: usize,
        numbers: &[String],
        has_twin: bool,
    ) -> Option<Fault> {
        let is_named = |(own, number): &mut (_, _)| *own == process && numbers.contains(number);
        if self.full_for_retry_of.take_if(is_named).is_some() {
            return Some(Fault::Server(Health::Full));
        }
        let fault = Fault::choose(&mut self.random, self.profile.evicts, has_twin);
        let fault = Some(fault).filter(|_| self.random.u8(..100) < self.history.fault_percent);
        if let Some(Fault::Limit(limit, millis)) = fault {
            self.limit = Some((limit, Instant::now() + Duration::from_millis(millis)));
        }
        if let (Some(Fault::LostReplyThenFull), Some(number)) = (fault, numbers.first()) {
            self.full_for_retry_of = Some((process, number.clone()));
        }
        let limit = self.limit.filter(|(_, lifted_at)| Instant::now() <= *lifted_at);
        limit.map(|(limit, _)| Fault::Server(Health::Limited(limit))).or(fault)
    }

    /// Lands the requests that are due, each at its own time: the server is not frozen with the
    /// client.
    fn catch_up(&mut self) {
        while let Some(first) = self.in_transit.first_entry()
            && first.key().0 <= Instant::now()
        {
            let ((at, _), InTransit { number, mut request, health, reply }) = first.remove_entry();
            if let Health::Evicts(pattern) = health {
                let eviction =
                    Landing { name: "an eviction".into(), is_eviction: true, ..Landing::default() };
                self.begin_landing(at, eviction);
                self.redis().run(&[["EVAL", EVICT, "0", pattern].map(Vec::from).into()]);
            }
            let (name, is_late) = (format!("request {number}"), reply.is_closed());
            self.begin_landing(
                at,
                Landing { name, request: Some(number), is_late, ..Landing::default() },
            );
            let profile = self.profile;
            // A script that the token may not start cannot fail halfway.
            let is_forbidden = request.is_by_hash() && profile.acl.contains("-evalsha");
            let cannot_break = is_forbidden && matches!(health, Health::BreaksGuard { .. });
            let health = if cannot_break { Health::Good } else { health };
            request.rewrite_scripts(profile, &mut self.scripts);
            let response =
                request.run(self.redis.as_mut().unwrap(), profile, health, &self.scripts);
            branches::mark_response(&request, &response.1);
            let History { requests, landings, .. } = &mut self.history;
            let (sent, landing) = (&mut requests[number], landings.last_mut().unwrap());
            sent.refused = request.refusal_in(&response);
            sent.met_bare_error |= !response.1.starts_with(['{', '[']);
            if sent.form != Form::Plain && matches!(health, Health::BreaksGuard { .. }) {
                (sent.broke_guard_at, landing.is_cut_short) = (Some(at - self.started), true);
            }
            landing.status = Some(response.0);
            reply.send(response).ok();
        }
    }

    fn begin_landing(&mut self, at: Instant, landing: Landing) {
        let at = at - self.started;
        let steps = at.div_duration_f64(AGE_STEP) as u32 - self.age_steps;
        self.age_steps += steps;
        let mut commands: Vec<Words> = Vec::new();
        if steps > 0 {
            let arguments = words(&format!("0 {} {steps}", AGE_STEP.as_millis()));
            commands.push(self.history.begin_landing(Landing::of_aging(at)));
            commands.push([vec!["EVAL".into(), AGE_KEYS.into()], arguments].concat());
        }
        commands.push(self.history.begin_landing(Landing { at, ..landing }));
        self.redis().run(&commands);
    }
}

impl Transport for Network {
    fn send(&self, http: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        let (mut request, sent_at) = (Request::read(&http), Instant::now());
        if self.has_prefix() {
            self.record(|history, _| history.keys_outside_prefix.extend(request.take_prefix_off()));
        }
        let (form, guard_numbers) = (request.form(), request.guard_numbers());
        let after = move |millis| sent_at + Duration::from_millis(millis);
        let (fault, mut there, mut back) = {
            let mut state = self.state.lock();
            state.catch_up();
            (
                state.choose_fault(self.process, &guard_numbers, request.has_twin()),
                state.random.u64(1..30),
                state.random.u64(1..30),
            )
        };
        let number = self.record(|history, now| {
            let number = history.requests.len();
            history.requests.push(SentRequest {
                process: self.process,
                sent_at: now,
                form,
                words: request.words(),
                is_probe: request.is_probe(),
                refused: None,
                met_bare_error: false,
                loses_its_answer: fault.is_some_and(Fault::loses_the_answer),
                guard_numbers,
                has_no_commands: request.has_no_commands(),
                asks_for_key_locking: request.asks_for_key_locking(),
                stalls: fault.is_some_and(Fault::stalls),
                broke_guard_at: None,
            });
            history.faults += usize::from(fault.is_some());
            let fault = fault.map_or(String::new(), |fault| format!(" meets {fault:?}"));
            history.note(
                now,
                format!(
                    "request {number} of process {}: {} {form:?}{fault}",
                    self.process,
                    request.summary()
                ),
            );
            number
        });
        let (mut symptom, mut health, mut lateness) = (None, Health::Good, 0);
        match fault {
            Some(Fault::LostRequest(seen) | Fault::LostReply(seen)) => symptom = Some(seen),
            Some(Fault::LostReplyThenFull) => symptom = Some(Symptom::Silence),
            Some(Fault::LateRequest(seen, delay)) => {
                (symptom, lateness) = (Some(seen), back + delay)
            }
            Some(Fault::SlowRequest(delay)) => there += delay,
            Some(Fault::SlowReply(delay)) => back += delay,
            Some(Fault::Server(state)) => health = state,
            Some(Fault::Limit(..)) | None => {}
        }
        if let Some(Symptom::Status(500, _)) = symptom {
            self.record(|history, _| history.requests[number].met_bare_error = true);
        }
        let (reply, answer) = oneshot::channel();
        if !matches!(fault, Some(Fault::LostRequest(_))) {
            self.dispatch(after(there + lateness), InTransit { number, request, health, reply });
        }
        Box::pin(async move {
            sleep_until(after(there + back)).await;
            self.state.lock().catch_up();
            let broken = |connected| {
                ErrorKind::Network { cause: None, connected, request_bytes: 0, thrown: None }.into()
            };
            let (status, body) = match symptom {
                None => answer.await.unwrap(),
                Some(Symptom::Silence) => {
                    sleep_until(sent_at + FETCH_GIVES_UP).await;
                    return Err(broken(true));
                }
                Some(Symptom::Reset) => return Err(broken(true)),
                Some(Symptom::NoConnection) => return Err(broken(false)),
                Some(Symptom::Garbage) => (200, "<html>".into()),
                Some(Symptom::Status(500, _)) => (500, String::new()),
                Some(Symptom::Status(status, text)) => failure(status, text),
            };
            if form != Form::Plain && body.starts_with(r#"{"result""#) {
                self.record(|history, now| {
                    *history.first_script_answer[self.process].get_or_insert(now)
                });
            }
            Ok(HttpResponse {
                ok: status == 200,
                status: Some(status),
                retry_after: number.is_multiple_of(2).then(|| "2".into()),
                sync_token: None,
                number: None,
                body: Ok(body),
            })
        })
    }
}
