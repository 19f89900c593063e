//! The seeders' reads. They differ in their labels, and in which failures they hide.

use crate::client::{Operation, Setup};
use crate::error::{BadReply, Error, ErrorKind, Result};
use crate::helpers::values::get::{Found, find};
use crate::observer::Observer;
use crate::retry::Policy;

const SEED_CONTRACT: Policy = Policy::with_timeout_secs(5);
const SNAPSHOT: &str = "Redis snapshot read";

/// `None` means that the server refused the read. The refusal has been logged.
pub(crate) fn read_canonical_value(
    setup: &Setup,
    key: String,
) -> impl Future<Output = Result<Option<Found>>> + use<> {
    let (label, observer) = (format!("Redis GET {key}"), setup.observer.clone());
    let found = find_by_path(setup, label.clone(), key);
    async move {
        match found.await {
            Err(error)
                if error.kind.refusal().is_some() || matches!(*error.kind, ErrorKind::Http(_)) =>
            {
                observer.warn(format_args!("{label}: degraded to null ({error})"));
                observer.explain_refusal(&error);
                Ok(None)
            }
            found => found.map(Some),
        }
    }
}

pub(crate) fn read_envelope(
    setup: &Setup,
    key: String,
) -> impl Future<Output = Result<Found>> + use<> {
    find_by_path(setup, format!("Canonical meta GET {key}"), key)
}

pub(crate) fn read_snapshot(
    setup: &Setup,
    key: String,
) -> impl Future<Output = Result<Found>> + use<> {
    let found = find_by_path(setup, SNAPSHOT.into(), key);
    async move { found.await.map_err(Error::final_if_retried) }
}

/// Logs the error of a reader that returns null instead of failing.
pub(crate) fn log_hidden_failure(observer: &dyn Observer, error: &Error) {
    match *error.kind {
        ErrorKind::BadInput(_) => {
            observer.warn(format_args!("WARNING: Redis read skipped: {error}"))
        }
        _ => observer.explain(error),
    }
}

fn find_by_path(
    setup: &Setup,
    label: String,
    key: String,
) -> impl Future<Output = Result<Found>> + use<> {
    let get = Operation::get(&key, label);
    find(setup, SEED_CONTRACT, get, key)
}

pub(crate) fn bad_snapshot(found: &Found, problem: BadReply) -> Error {
    Error::reply(SNAPSHOT, problem).after(found.attempts)
}
