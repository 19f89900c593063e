//! `acquireLock`, `acquireLockSafely` and `releaseLock`, whose caller names its run.
//!
//! If the command `run` holds the same lock for this process, these helpers take the inner lock in
//! its place. Otherwise a seeder would skip its work, and `run` would record a success.

use std::sync::OnceLock;
use std::time::Duration;

use super::inherited::InheritedLocks;
use super::lock::{Lock, RELEASE_CONTRACT, Released};
use super::renewal::renew_in_background;
use crate::client::Setup;
use crate::error::Result;
use crate::helpers::STANDARD;
use crate::protocol::Ttl;

/// `TTL` rounds to the nearest second.
const TTL_ROUNDING: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq)]
pub(crate) enum Acquired {
    Locked(bool),
    /// Redis could not be reached.
    Skipped,
}

pub(crate) fn acquire_lock(
    mut setup: Setup,
    lock: Lock,
    ttl: Ttl,
    inherited: InheritedLocks,
) -> impl Future<Output = Result<bool>> {
    setup.settings.retries = Some(0);
    acquire(setup, lock, ttl, inherited)
}

pub(crate) fn acquire_lock_safely(
    setup: &Setup,
    lock: Lock,
    ttl: Ttl,
    inherited: InheritedLocks,
    label: String,
) -> impl Future<Output = Result<Acquired>> + use<> {
    let (observer, won) = (setup.observer.clone(), acquire(setup.clone(), lock, ttl, inherited));
    async move {
        match won.await {
            // A database that hangs must fail the run, or a bundle of seeders would report success.
            Err(error) if error.kind.is_transient() && !error.is_any_timeout() => {
                let line =
                    format!("SKIPPED: Redis unavailable during lock acquisition for {label}");
                observer.warn(format_args!("{line}"));
                Ok(Acquired::Skipped)
            }
            won => won.map(Acquired::Locked),
        }
    }
}

pub(crate) fn release_lock(
    setup: &Setup,
    mut lock: Lock,
    inherited: InheritedLocks,
) -> impl Future<Output = Result<()>> + use<> {
    let call = setup.call(RELEASE_CONTRACT);
    let inner_key = inherited.on(&lock.key, &call).map(|it| it.inner_key());
    let was_renewed = call.renewals().end(lock.key_and_holder())
        || inner_key.is_some_and(|key| call.renewals().end([&key, lock.run_id.as_str()]));
    async move {
        lock.key = inherited.key_to_lock(lock.key, &call).await?;
        let found = lock.release(&call, call.retrier.policy.timeout + TTL_ROUNDING).await?;
        if was_renewed && found == Released::Lost {
            lock.warn_of_loss(call.observer());
        }
        Ok(())
    }
}

fn acquire(
    setup: Setup,
    mut lock: Lock,
    ttl: Ttl,
    inherited: InheritedLocks,
) -> impl Future<Output = Result<bool>> {
    let call = setup.call(STANDARD);
    async move {
        lock.key = inherited.key_to_lock(lock.key, &call).await?;
        let lease_start = lock.acquire(&call, ttl, &OnceLock::new()).await?;
        let renews = setup.settings.renew_locks.unwrap_or(setup.defaults.renew_locks);
        if let Some(start) = lease_start.filter(|_| renews) {
            renew_in_background(lock, &setup, ttl, start);
        }
        Ok(lease_start.is_some())
    }
}
