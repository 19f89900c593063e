//! `acquireLock`, `acquireLockSafely` and `releaseLock`, whose caller names its run.

use std::sync::OnceLock;
use std::time::Duration;

use super::lock::{Lock, RELEASE_CONTRACT};
use crate::client::Context;
use crate::error::Result;
use crate::helpers::STANDARD;
use crate::protocol::Ttl;

/// `TTL` rounds to the nearest second.
const TTL_ROUNDING: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq)]
pub enum Acquired {
    Locked(bool),
    /// Redis could not be reached.
    Skipped,
}

pub fn acquire_lock(
    mut context: Context,
    lock: Lock,
    ttl: Ttl,
) -> impl Future<Output = Result<bool>> {
    context.settings.retries = Some(0);
    let call = context.call(STANDARD);
    async move { Ok(lock.acquire(&call, ttl, &OnceLock::new()).await?.is_some()) }
}

pub fn acquire_lock_safely(
    context: &Context,
    lock: Lock,
    ttl: Ttl,
    label: String,
) -> impl Future<Output = Result<Acquired>> + use<> {
    let call = context.call(STANDARD);
    async move {
        match lock.acquire(&call, ttl, &OnceLock::new()).await {
            Err(error) if error.kind.is_transient() => {
                let line =
                    format!("SKIPPED: Redis unavailable during lock acquisition for {label}");
                call.observer().warn(format_args!("{line}"));
                Ok(Acquired::Skipped)
            }
            lease => Ok(Acquired::Locked(lease?.is_some())),
        }
    }
}

pub fn release_lock(context: &Context, lock: Lock) -> impl Future<Output = Result<()>> + use<> {
    let call = context.call(RELEASE_CONTRACT);
    async move { lock.release(&call, call.retrier.policy.timeout + TTL_ROUNDING).await.map(drop) }
}
