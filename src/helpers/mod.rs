//! The exported helpers, a file for each subject.
//!
//! An async helper has two parts. The first runs inside the JavaScript call: it reads the
//! arguments, chooses its retry contract and takes its turns. It returns the second, a task for the
//! network thread. An error from either part rejects the promise.

mod command;
mod envelope;
mod extra_key;
mod extra_keys;
mod lock;
mod meta;
mod pipeline;
mod progress;
mod publish;
mod read;
mod toolkit;
mod ttl;

use futures_util::future::BoxFuture;

use crate::error::{Error, Result};
use crate::input::Invocation;
use crate::node::Output;

pub type Task<T = Output> = BoxFuture<'static, Result<T>>;

pub enum Helper {
    Async(fn(&Invocation) -> Result<Task>),
    Sync(fn(&Invocation) -> Result<Output>),
}

/// The names that `index.js` calls.
pub fn named(name: &str) -> Option<Helper> {
    use Helper::{Async, Sync};
    Some(match name {
        "redisCommand" => Async(command::redis_command),
        "redisPipeline" => Async(pipeline::redis_pipeline),
        "writeExtraKey" => Async(extra_key::write_extra_key),
        "writeExtraKeys" => Async(extra_keys::write_extra_keys),
        "writeExtraKeyWithMeta" => Async(meta::write_extra_key_with_meta),
        "writeSeedMeta" => Async(meta::write_seed_meta),
        "writeFreshnessMetadata" => Async(meta::write_freshness_metadata),
        "writeFreshnessMetadataSafely" => Async(meta::write_freshness_metadata_safely),
        "atomicPublish" => Async(publish::atomic_publish),
        "extendExistingTtl" => Async(ttl::extend_existing_ttl),
        "extendExistingTtlDetailed" => Async(ttl::extend_existing_ttl_detailed),
        "acquireLock" => Async(lock::acquire_lock),
        "acquireLockSafely" => Async(lock::acquire_lock_safely),
        "releaseLock" => Async(lock::release_lock),
        "readCanonicalValue" => Async(read::read_canonical_value),
        "readExistingSeedMeta" => Async(read::read_existing_seed_meta),
        "readCanonicalEnvelopeMeta" => Async(read::read_canonical_envelope_meta),
        "readSeedSnapshot" => Async(read::read_seed_snapshot),
        "configure" => Sync(toolkit::configure),
        "checkRetryArguments" => Sync(toolkit::check_retry_arguments),
        "backOff" => Async(toolkit::back_off),
        "parseRetryAfterMs" => Sync(toolkit::parse_retry_after_ms),
        "isTransientRedisError" => Sync(toolkit::is_transient_redis_error),
        "permanentStatuses" => Sync(toolkit::permanent_statuses),
        _ => return None,
    })
}

fn task<T>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Task<T>> {
    Ok(Box::pin(work))
}

/// Gives `fallback` the failure of either part of a helper.
fn recover<T: 'static>(
    helper: Result<Task<T>>,
    fallback: impl FnOnce(Error) -> T + Send + 'static,
) -> Task<T> {
    Box::pin(async { Ok(async { helper?.await }.await.unwrap_or_else(fallback)) })
}
