//! The transport of the simulation. A seed chooses each request's delays and fault.

use std::collections::{BTreeMap, HashMap};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::gateway::{ALL_RIGHTS, Health, Profile, Request, failure};
use super::history::{History, Landing};
use super::redis::{Redis, Words, words};
use crate::error::{ErrorKind, Result};
use crate::transport::{HttpRequest, HttpResponse, Transport};

/// Keys age in steps of this much virtual time, and every TTL is a multiple of it. So the little
/// real time that a seed takes is rounded away.
pub const AGE_STEP: Duration = Duration::from_secs(10);
const AGE_KEYS: &str = "for _, key in ipairs(redis.call('KEYS', '*')) do
    local left = redis.call('PTTL', key)
    if left > 0 then
        left = (math.ceil(left / ARGV[1]) - ARGV[2]) * ARGV[1]
        if left > 0 then redis.call('PEXPIRE', key, left) else redis.call('DEL', key) end
    end
end";

/// A gateway's words must decide nothing, however much they look like Redis's.
const GATEWAY_TEXTS: [&str; 8] = [
    "",
    "token retrieval failed",
    "your subscription is over its limit",
    "lua worker timed out",
    "NOPERM upstream",
    "WRONGTYPE upstream",
    "ERR max request size exceeded",
    "LOADING Redis is loading the dataset in memory",
];

/// Tokens that lack a key, the guard's keys, or a command.
const ACLS: [&str; 6] = [
    "~[^c]* ~count0",
    "~[^s]* ~seed-lock:*",
    "~* -unlink",
    "~* -set",
    "~* -evalsha",
    "~* -eval -evalsha",
];

/// What the client sees of a request that goes wrong.
#[derive(Clone, Copy, Debug)]
enum Symptom {
    Silence,
    Reset,
    NoConnection,
    Garbage,
    Status(u16, &'static str),
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// It never reaches Redis.
    LostRequest(Symptom),
    /// It reaches Redis this many milliseconds after its symptom.
    LateRequest(Symptom, u64),
    LostReply(Symptom),
    /// By this many milliseconds.
    SlowRequest(u64),
    SlowReply(u64),
    Server(Health),
}

struct InTransit {
    number: usize,
    request: Request,
    health: Health,
    /// Closed once the client has given the request up.
    reply: oneshot::Sender<(u16, String)>,
}

#[derive(Clone)]
pub struct Network(Arc<Mutex<State>>);

struct State {
    redis: Option<Redis>,
    profile: Profile,
    random: Rng,
    fault_percent: u8,
    started: Instant,
    age_steps: u32,
    hashes: HashMap<Vec<u8>, Vec<u8>>,
    /// By their time of arrival.
    in_transit: BTreeMap<(Instant, usize), InTransit>,
    history: History,
}

impl Network {
    pub fn new(mut redis: Redis, mut random: Rng) -> Self {
        let profile = Profile {
            max_bytes: if random.bool() { 12_000 } else { usize::MAX },
            allows_scripts: random.u8(..12) > 0,
            takes_key_locking: random.bool(),
            acl: random.choice(ACLS).filter(|_| random.u8(..4) == 0).unwrap_or(ALL_RIGHTS),
        };
        let user = format!("ACL SETUSER token reset on nopass +@all {}", profile.acl);
        redis.run(&[words("FLUSHALL"), words("SCRIPT FLUSH"), words(&user)]);
        redis.take_log();
        let fault_percent = random.choice([5, 20, 20, 45]).unwrap();
        let mut history = History::default();
        history.can_record = profile.allows_scripts && profile.acl == ALL_RIGHTS;
        history.note(Duration::ZERO, format!("{profile:?}, {fault_percent}% faults"));
        Self(Arc::new(Mutex::new(State {
            redis: Some(redis),
            profile,
            random,
            fault_percent,
            started: Instant::now(),
            age_steps: 0,
            hashes: HashMap::new(),
            in_transit: BTreeMap::new(),
            history,
        })))
    }

    /// Lends the history, with the time since the start.
    pub fn record<T>(&self, write: impl FnOnce(&mut History, Duration) -> T) -> T {
        let State { history, started, .. } = &mut *self.0.lock();
        write(history, started.elapsed())
    }

    /// Runs a command as another process would.
    pub fn run_elsewhere(&self, line: &str) {
        let mut state = self.0.lock();
        state.catch_up();
        state.begin_landing(Instant::now(), "another process".into(), false, false);
        state.redis().run(&[words(line)]);
    }

    /// Gives the history, once what Redis ran has been added to it.
    pub fn finish(&self) -> (Redis, History) {
        let mut state = self.0.lock();
        let (mut redis, mut history) =
            (state.redis.take().unwrap(), std::mem::take(&mut state.history));
        history.add_executions(&mut redis);
        (redis, history)
    }

    fn dispatch(&self, at: Instant, in_transit: InTransit) {
        self.0.lock().in_transit.insert((at, in_transit.number), in_transit);
        let network = self.clone();
        tokio::spawn(async move {
            sleep_until(at).await;
            network.0.lock().catch_up();
        });
    }
}

impl State {
    fn redis(&mut self) -> &mut Redis {
        self.redis.as_mut().unwrap()
    }

    fn choose_fault(&mut self) -> Option<Fault> {
        use Symptom::*;
        let random = &mut self.random;
        let text = random.choice(GATEWAY_TEXTS).unwrap();
        // A 503 that says LOADING has Redis's own word that nothing ran.
        let status = if random.bool() || text.starts_with("LOADING") { 504 } else { 503 };
        let symptom = random.choice([Silence, Reset, Garbage, Status(status, text)]).unwrap();
        let delay = random.choice([150, 700, 1500, 4000, 20_000]).unwrap() + random.u64(..100);
        let faults = [
            Fault::LostRequest(symptom),
            Fault::LostRequest(Status(429, text)),
            Fault::LostRequest(random.choice([NoConnection, Status(503, text)]).unwrap()),
            Fault::LateRequest(symptom, delay),
            Fault::LateRequest(symptom, delay),
            Fault::LostReply(symptom),
            Fault::LostReply(symptom),
            Fault::SlowRequest(delay),
            Fault::SlowReply(delay),
            Fault::Server(Health::ReadOnly),
            Fault::Server(random.choice([Health::Full, Health::Restarted]).unwrap()),
            Fault::Server(Health::RefusesCommand(random.usize(..16))),
        ];
        random.choice(faults).filter(|_| random.u8(..100) < self.fault_percent)
    }

    /// Lands the requests that are due, each at its own time: the server is not frozen with the
    /// client.
    fn catch_up(&mut self) {
        while let Some(first) = self.in_transit.first_entry()
            && first.key().0 <= Instant::now()
        {
            let ((at, _), InTransit { number, mut request, health, reply }) = first.remove_entry();
            let name = format!("request {number}");
            self.begin_landing(at, name, request.is_guarded(), reply.is_closed());
            let profile = self.profile;
            self.history.can_record &= health != Health::Full && request.bytes <= profile.max_bytes;
            if profile.takes_key_locking {
                request.replace_key_locking(&mut self.hashes);
            }
            let (status, body) = request.run(self.redis(), profile, health);
            self.history.landings.last_mut().unwrap().status = Some(status);
            reply.send((status, body)).ok();
        }
    }

    fn begin_landing(&mut self, at: Instant, name: String, is_guarded: bool, is_late: bool) {
        let at = at - self.started;
        let steps = at.div_duration_f64(AGE_STEP) as u32 - self.age_steps;
        self.age_steps += steps;
        let mut commands: Vec<Words> = Vec::new();
        if steps > 0 {
            let arguments = words(&format!("0 {} {steps}", AGE_STEP.as_millis()));
            commands.push(self.history.begin_landing(Landing::of_aging(at)));
            commands.push([vec!["EVAL".into(), AGE_KEYS.into()], arguments].concat());
        }
        let landing = Landing { at, name, is_guarded, is_late, status: None };
        commands.push(self.history.begin_landing(landing));
        self.redis().run(&commands);
    }
}

impl Transport for Network {
    fn send(&self, http: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        let (request, sent_at) = (Request::read(&http), Instant::now());
        let after = move |millis| sent_at + Duration::from_millis(millis);
        let (fault, mut there, mut back) = {
            let mut state = self.0.lock();
            state.catch_up();
            (state.choose_fault(), state.random.u64(1..30), state.random.u64(1..30))
        };
        let number = self.record(|history, now| {
            history.requests += 1;
            history.faults += usize::from(fault.is_some());
            let fault = fault.map_or(String::new(), |fault| format!(" meets {fault:?}"));
            history
                .note(now, format!("request {}: {}{fault}", history.requests, request.summary()));
            history.requests
        });
        let (mut symptom, mut health, mut lateness) = (None, Health::Good, 0);
        match fault {
            Some(Fault::LostRequest(seen) | Fault::LostReply(seen)) => symptom = Some(seen),
            Some(Fault::LateRequest(seen, delay)) => {
                (symptom, lateness) = (Some(seen), back + delay)
            }
            Some(Fault::SlowRequest(delay)) => there += delay,
            Some(Fault::SlowReply(delay)) => back += delay,
            Some(Fault::Server(state)) => health = state,
            None => {}
        }
        let (reply, answer) = oneshot::channel();
        if !matches!(fault, Some(Fault::LostRequest(_))) {
            self.dispatch(after(there + lateness), InTransit { number, request, health, reply });
        }
        Box::pin(async move {
            sleep_until(after(there + back)).await;
            self.0.lock().catch_up();
            let broken = |connected| {
                ErrorKind::Network { cause: None, connected, request_bytes: 0, thrown: None }.into()
            };
            let (status, body) = match symptom {
                None => answer.await.unwrap(),
                Some(Symptom::Silence) => pending().await,
                Some(Symptom::Reset) => return Err(broken(true)),
                Some(Symptom::NoConnection) => return Err(broken(false)),
                Some(Symptom::Garbage) => (200, "<html>".into()),
                Some(Symptom::Status(status, text)) => failure(status, text),
            };
            Ok(HttpResponse {
                ok: status == 200,
                status: Some(status),
                retry_after: number.is_multiple_of(2).then(|| "2".into()),
                sync_token: None,
                headers: Vec::new(),
                body: Ok(body),
            })
        })
    }
}
