//! The helpers that store a `seed-meta:` key, which says how fresh a seeder's data is.

use super::write_extra_key::write_extra_key;
use crate::client::Setup;
use crate::error::{Error, ErrorKind, Result};
use crate::helpers::STANDARD;
use crate::helpers::values::set::{Write, store};
use crate::observer::Observer;
use crate::protocol::Ttl;
use crate::retry::Policy;

pub(crate) const META_PREFIX: &str = "seed-meta:";
pub(crate) const ONE_WEEK: Ttl = Ttl::new(7 * 24 * 60 * 60);
const SEED_META_CONTRACT: Policy = Policy::with_timeout_secs(5);

/// Returns false if the server answered with an HTTP error.
pub(crate) fn write_seed_meta(
    setup: &Setup,
    meta: Write,
) -> impl Future<Output = Result<bool>> + use<> {
    let (call, label) = (setup.call(SEED_META_CONTRACT), format!("seed-meta {}", meta.key));
    let stored = store(&call, meta.into_command(), label.clone());
    async move {
        match stored.await {
            Err(error) if matches!(*error.kind, ErrorKind::Http(_)) => {
                call.observer().warn(format_args!("{label}: write failed"));
                call.observer().explain_refusal(&error);
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        }
    }
}

/// Both calls start now, so one deadline bounds the two writes.
pub(crate) fn write_extra_key_with_meta(
    setup: &Setup,
    write: Write,
    meta: Write,
) -> impl Future<Output = Result<bool>> + use<> {
    let (data, meta) = (write_extra_key(setup, write), write_seed_meta(setup, meta));
    async move {
        data.await?;
        meta.await
    }
}

pub(crate) fn write_freshness_metadata(
    setup: &Setup,
    meta: Write,
) -> impl Future<Output = Result<()>> + use<> {
    store(&setup.call(STANDARD), meta.into_command(), "Redis SET".into())
}

pub(crate) fn warn_of_stale_meta(
    observer: &dyn Observer,
    domain: &str,
    resource: &str,
    error: &Error,
) {
    observer.warn(format_args!(
        "WARNING: seed-meta write for {domain}:{resource} failed after retries ({error}) — \
         continuing; seed-meta will age and /api/health STALE_SEED is the alarm if this persists"
    ));
    observer.explain_refusal(error);
}

pub(crate) fn freshness_key(domain: &str, resource: &str) -> String {
    format!("{META_PREFIX}{domain}:{resource}")
}

/// Returns `seed-meta:` followed by the data's key, without any trailing `:v<digits>`.
pub(crate) fn meta_key_of(key: &str) -> String {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let versioned = key.rsplit_once(":v").filter(|(_, version)| is_number(version));
    [META_PREFIX, versioned.map_or(key, |(name, _)| name)].concat()
}

/// The meta key outlives its data, so a health check can tell stale data from data never seeded.
pub(crate) fn a_week_or_longer(seconds: f64) -> Ttl {
    Ttl::new(ONE_WEEK.amount.max(seconds.ceil() as u64))
}

#[test]
fn only_a_trailing_version_is_dropped() {
    let keys = ["a:v12", "a:v1:v2", "a:v", "a:v1:b", "a:vol"].map(meta_key_of);
    assert_eq!(
        keys,
        ["a", "a:v1", "a:v", "a:v1:b", "a:vol"].map(|key| [META_PREFIX, key].concat())
    );
}
