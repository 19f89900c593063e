//! One seed's run: overlapping calls of two processes with random options, plain commands from
//! elsewhere, and freezes.

use std::array;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{advance, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::calls::{self, Plan, Surroundings};
use super::gateway::{PREFIX, TWIN_STEM};
use super::history::{CallRecord, Failure, History, PROCESSES, Step, Told, Waits, show};
use super::network::Network;
use super::redis::Redis;
use crate::client::{Credentials, Databases, Defaults, ExactlyOnce, Fence, Link, Settings, Setup};
use crate::observer::{Level, Observer, Trace};
use crate::protocol::Prefix;

/// Longer than the slowest call can take: a forwarded request, frozen twice.
const LONGEST_CALL: Duration = Duration::from_secs(3 * 60 * 60);
/// Longer than the latest request is late, and than a hedge's slower copy is awaited.
const AFTERMATH: Duration = Duration::from_secs(400);

/// One process. The processes share the network, Redis and the keys.
struct World {
    network: Network,
    random: Mutex<Rng>,
    credentials: Credentials,
    /// The chances, in percent, that a call has `autoPipeline`, `exactlyOnce` and `hedgeAfterMs`.
    /// Most seeds set no option at all.
    chances: Option<[u8; 3]>,
}

pub(super) async fn run(redis: Redis, seed: u64, calls: usize) -> (Redis, History) {
    let mut random = Rng::with_seed(seed);
    fastrand::seed(seed);
    let network = Network::new(redis, random.fork());
    let chances =
        (random.u8(..5) < 2).then(|| [(); 3].map(|()| random.choice([0, 50, 100, 100]).unwrap()));
    let worlds: [_; PROCESSES] = array::from_fn(|process| {
        let databases = Databases::new(seed * PROCESSES as u64 + process as u64);
        Arc::new(World {
            network: network.for_process(process),
            credentials: Credentials::new(&databases, "http://sim", "token", ["url", "token"])
                .unwrap(),
            chances,
            random: Mutex::new(random.fork()),
        })
    });
    let (world, second_process_percent) = (&worlds[0], random.choice([0, 10, 40]).unwrap());
    let longest_gap = random.choice([20, 400, 4000]).unwrap();
    let mut running = Vec::new();
    while running.len() < calls {
        // Most calls share their tick with others.
        match random.u16(..600) {
            0 => world.freeze(Duration::from_secs(random.choice([3, 40, 320, 650]).unwrap())).await,
            1..30 => world.network.run_elsewhere(&calls::interference(&mut random)),
            30..250 => sleep(Duration::from_millis(random.u64(..longest_gap))).await,
            // The second write follows the first in one request, since no other call holds their key.
            250..290 => {
                let key = format!("{TWIN_STEM}{}", running.len());
                running.extend([(); 2].map(|()| world.clone().start(None, Some(&key))));
            }
            _ => {
                let process = usize::from(random.u8(..100) < second_process_percent);
                running.push(worlds[process].clone().start_call(None));
            }
        }
    }
    timeout(LONGEST_CALL, join_all(running)).await.ok();
    sleep(AFTERMATH).await;
    let leftovers = worlds.iter().flat_map(|world| world.credentials.leftovers()).collect();
    network.record(|history, _| history.leftovers = leftovers);
    network.finish()
}

impl Surroundings for World {
    fn network(&self) -> &Network {
        &self.network
    }

    fn start_call(self: Arc<Self>, fence: Option<Arc<Fence>>) -> JoinHandle<()> {
        self.start(fence, None)
    }
}

impl World {
    /// With `key_to_set`, the call is a `set` that may be joined. Otherwise it is of any kind.
    fn start(
        self: Arc<Self>,
        fence: Option<Arc<Fence>>,
        key_to_set: Option<&str>,
    ) -> JoinHandle<()> {
        let mut random = self.random.lock().fork();
        let mut setup = self.setup(&mut random, fence.clone());
        if key_to_set.is_some() {
            setup.settings.auto_pipeline = Some(true);
        }
        let Settings { auto_pipeline, exactly_once, deadline, retries, checks_text, .. } =
            setup.settings;
        let abort_after = (self.chances.is_some() && random.u8(..12) == 0)
            .then(|| Duration::from_millis(random.u64(..3000)));
        if let Some(delay) = abort_after {
            let signal = setup.cancelled.clone();
            tokio::spawn(async move {
                sleep(delay).await;
                signal.cancel();
            });
        }
        let options = options_of(&setup, abort_after);
        let number = self.network.record(|history, _| history.calls.len());
        let Plan {
            name,
            steps,
            waits,
            is_transaction,
            is_always_guarded,
            oddities,
            is_bounded,
            outcome,
        } = calls::start(self.clone(), number, setup, random, key_to_set);
        let wants_guard =
            is_always_guarded || fence.is_some() || exactly_once != Some(ExactlyOnce::Off);
        let step = |(at, words)| Step {
            words,
            is_unguardable: oddities.unguardable.contains(&at),
            told: Told::Nothing,
        };
        self.network.record(|history, now| {
            let commands: Vec<_> = steps.iter().map(show).collect();
            history.note(
                now,
                format!(
                    "call {number} of process {} ({name}){options}: {}",
                    self.network.process,
                    commands.join("; ")
                ),
            );
            let limit = [deadline, abort_after].into_iter().flatten().min();
            history.calls.push(CallRecord {
                process: self.network.process,
                name,
                steps: steps.into_iter().enumerate().map(step).collect(),
                waits: match waits {
                    Some(_) if auto_pipeline == Some(true) => Waits::ForReadsAndWrites,
                    waits => waits.unwrap_or_default(),
                },
                is_transaction,
                is_atomic: is_transaction && !oddities.may_skip_a_step,
                wants_guard,
                may_fail_by_itself: oddities.may_fail
                    || checks_text
                    || limit.is_some()
                    || retries == Some(0)
                    || fence.is_some()
                    || !wants_guard,
                fence: fence.map(|fence| {
                    (fence.key.trim_start_matches(PREFIX).into(), fence.holder.clone())
                }),
                started: now,
                due: limit.filter(|_| is_bounded).map(|limit| now + limit),
                ..CallRecord::default()
            });
        });
        let network = self.network.clone();
        tokio::spawn(async move {
            let (told, error) = outcome.await;
            network.record(|history, now| {
                let failure = error.map(|error| Failure {
                    message: error.to_string(),
                    may_have_run: error.may_have_run,
                });
                let end = failure.as_ref().map_or("resolves".into(), |failure| {
                    format!("rejects (mayHaveRun: {}): {}", failure.may_have_run, failure.message)
                });
                history.note(now, format!("call {number} {end}"));
                let call = &mut history.calls[number];
                call.steps.iter_mut().zip(told).for_each(|(step, told)| step.told = told);
                (call.ended, call.failure) = (Some(now), failure);
            });
        })
    }

    async fn freeze(&self, duration: Duration) {
        self.network.record(|history, now| {
            history.note(now, format!("the processes are frozen for {duration:?}"));
            history.freezes.push(now..now + duration);
        });
        advance(duration).await;
    }

    fn settings(&self, random: &mut Rng) -> Settings {
        let Some(chances) = self.chances else {
            // A client joins its calls, and the top-level helpers do not.
            return Settings {
                auto_pipeline: random.bool().then_some(true),
                ..Settings::default()
            };
        };
        let [joins, is_guarded, hedges] = chances.map(|percent| random.u8(..100) < percent);
        let mut sometimes = |one_in: u8, millis: [u64; 2]| {
            (random.u8(..one_in) == 0)
                .then(|| Duration::from_millis(random.choice(millis).unwrap()))
        };
        Settings {
            timeout: sometimes(2, [1000, 1000]),
            deadline: sometimes(10, [40, 2500]),
            base_delay: sometimes(3, [10, 200]),
            hedge_after: hedges.then_some(Duration::from_millis(100)),
            retries: random.choice([None, None, Some(0), Some(4)]).unwrap(),
            jitter: random.bool().then_some(0.5),
            auto_pipeline: Some(joins),
            exactly_once: Some(match is_guarded {
                true if random.u8(..3) == 0 => ExactlyOnce::Auto,
                true => ExactlyOnce::On,
                false => ExactlyOnce::Off,
            }),
            staging: Some(random.bool()),
            renew_locks: Some(random.bool()),
            never_shorten: Some(random.bool()),
            checks_text: random.u8(..3) == 0,
            ..Settings::default()
        }
    }

    fn setup(&self, random: &mut Rng, fence: Option<Arc<Fence>>) -> Setup {
        let prefix = self.network.has_prefix().then(|| Prefix::new(PREFIX).unwrap());
        Setup {
            settings: Settings { prefix: prefix.unwrap_or_default(), ..self.settings(random) },
            defaults: Defaults::SAFE,
            credentials: self.credentials.clone(),
            link: Link { id: 0, transport: Arc::new(self.network.clone()), timer: None },
            observer: Arc::new(self.network.clone()),
            meter: Arc::default(),
            cancelled: CancellationToken::new(),
            shut_down: CancellationToken::new(),
            fence,
            sleep_cap: None,
            logs_retries: false,
            is_inside_update: false,
            may_have_run: Default::default(),
        }
    }
}

fn options_of(setup: &Setup, abort_after: Option<Duration>) -> String {
    let settings = &setup.settings;
    let flags = [
        ("autoPipeline", settings.auto_pipeline == Some(true)),
        ("exactlyOnce", settings.exactly_once == Some(ExactlyOnce::On)),
        ("exactlyOnce=auto", settings.exactly_once == Some(ExactlyOnce::Auto)),
        ("lock", setup.fence.is_some()),
    ];
    let times = [
        ("timeout", settings.timeout),
        ("deadline", settings.deadline),
        ("hedge", settings.hedge_after),
        ("abort", abort_after),
    ];
    let flags = flags.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| format!(" {name}"));
    let times = times.into_iter().filter_map(|(name, time)| Some(format!(" {name}={:?}", time?)));
    flags.chain(times).chain(settings.retries.map(|count| format!(" retries={count}"))).collect()
}

impl Observer for Network {
    fn wants_logs(&self) -> bool {
        true
    }

    fn write(&self, _: Level, line: String) {
        if line.starts_with("  WARNING") {
            self.record(|history, now| history.note(now, line.trim().into()));
        }
    }

    fn wants_traces(&self) -> bool {
        false
    }

    fn trace(&self, _: Trace) {}
}
