//! The locks.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::caller::{Caller, LOCK_TTL, Plan, told};
use crate::helpers::jobs::locks::{self, Acquired, Lock, LockOptions, with_lock};
use crate::helpers::jobs::{Ending, store_run};
use crate::sim::history::Told;
use crate::sim::redis::words;

impl Caller {
    pub(super) fn lock_and_release(mut self) -> Plan {
        let (domain, run, setup) = (self.key(""), self.tag().to_string(), self.setup.clone());
        let (is_safe, mut random) = (self.random.bool(), self.random.fork());
        let outcome = async move {
            let lock = || Lock::new(&domain, run.clone().into());
            let locked = if is_safe {
                locks::acquire_lock_safely(
                    &setup,
                    lock(),
                    LOCK_TTL,
                    Default::default(),
                    domain.clone(),
                )
                .await?
            } else {
                Acquired::Locked(
                    locks::acquire_lock(setup.clone(), lock(), LOCK_TTL, Default::default())
                        .await?,
                )
            };
            if locked == Acquired::Locked(true) {
                sleep(Duration::from_millis(random.u64(..12_000))).await;
                locks::release_lock(&setup, lock(), Default::default()).await?;
            }
            Ok(Vec::new())
        };
        Plan { is_bounded: false, ..self.plan("acquireLock", None, outcome.map(told)) }
    }

    /// `run` hides a failure to store its record, so the call tells nothing.
    pub(super) fn store_run(mut self) -> Plan {
        let (name, tag) = (self.key(""), self.tag());
        let mut step = words(&format!(
            "HSET seed-run:{name} version 1 holder ? startedAt {tag} endedAt 1 exitCode 3 timedOut 0"
        ));
        step[5] = self.setup.fence.as_ref().map_or("", |fence| &fence.holder).into();
        self.steps.push(step);
        let ending = Ending { at: 1, exit_code: 3, timed_out: false };
        let stored = store_run(self.setup.clone(), name, tag as i64, Some(ending));
        self.plan("run", None, stored.map(|()| (vec![Told::Nothing], None)))
    }

    pub(super) fn with_lock(mut self) -> Plan {
        let (world, number, setup) = (self.world.clone(), self.number, self.setup.clone());
        // A lock of its own, which another process holds for a moment, or one that calls share.
        let is_own = self.random.bool();
        let domain = if is_own { self.tag().to_string() } else { self.key("") };
        let key = format!("seed-lock:{domain}");
        let wait = Duration::from_millis(self.random.choice([0, 3000, 8000]).unwrap());
        let min_hold = (is_own && self.random.bool()).then_some(Duration::from_secs(7200));
        let options = LockOptions {
            ttl: Some(LOCK_TTL),
            wait: Some(wait),
            min_hold,
            ..LockOptions::default()
        };
        let mut random = self.random.fork();
        if is_own {
            let (network, key, held_for) =
                (world.network().clone(), key.clone(), random.u64(..2500));
            network.run_elsewhere(&format!("SET {key} other"));
            tokio::spawn(async move {
                sleep(Duration::from_millis(held_for)).await;
                network.run_elsewhere(&format!("DEL {key}"));
            });
        }
        let outcome = async move {
            let job = async |fence: Arc<_>| {
                for _ in 0..2 {
                    join_all([(); 2].map(|()| world.clone().start_call(Some(Arc::clone(&fence)))))
                        .await;
                    sleep(Duration::from_millis(random.u64(..9000))).await;
                }
            };
            let ran = with_lock(setup, domain, options, job).await?.ran();
            if ran.is_none() && is_own {
                world.network().record(|history, _| history.calls[number].lock_refused = Some(key));
            }
            Ok(Vec::new())
        };
        Plan { is_bounded: false, ..self.plan("withLock", None, outcome.map(told)) }
    }
}
