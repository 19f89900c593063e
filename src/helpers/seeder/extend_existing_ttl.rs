//! `extendExistingTtl`: keeps the last good data alive when a source is down. It never fails.

use serde::Serialize;

use crate::client::{Operation, Priority, Quirks, Setup};
use crate::error::{Error, ErrorKind, RefusalKind, Result};
use crate::helpers::common::batch::{Batch, BatchOptions};
use crate::observer::{Level, Observer};
use crate::protocol::{Argument, Command, Effect, Route, Ttl, Value};
use crate::retry::Policy;

const CONTRACT: Policy = Policy::with_timeout_secs(10);
pub(crate) const DEFAULT_TTL: Ttl = Ttl::new(600);

/// The results of `TTL` that are not a number of seconds.
const NO_EXPIRY: f64 = -1.0;
const NO_SUCH_KEY: f64 = -2.0;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Extension {
    pub all_extended: bool,
    pub extended_keys: Vec<String>,
    pub missing_keys: Vec<String>,
    pub unconfirmed_keys: Vec<String>,
}

#[derive(Debug, PartialEq)]
enum KeyState {
    Extended,
    Missing,
    Unconfirmed,
}

pub(crate) fn extend_ttl(
    setup: &Setup,
    keys: Vec<String>,
    ttl: Ttl,
) -> impl Future<Output = Extension> + use<> {
    let batch = Batch::new(setup.call(CONTRACT), BatchOptions::default(), None);
    let never_shorten = setup.settings.never_shorten.unwrap_or(setup.defaults.never_shorten);
    async move {
        let results = match never_shorten {
            true => lengthen(&batch, &keys, ttl).await,
            false => send(&batch, keys.iter().map(|key| expire(key, ttl, None)).collect()).await,
        };
        let errors = || results.iter().filter_map(|result| result.as_ref().err());
        // A 2xx reply with an `error` is not a failed request. It only leaves its keys unconfirmed.
        let is_answer =
            |error: &Error| error.kind.status().is_none() && error.kind.refusal().is_some();
        let (observer, failure) = (batch.call.observer(), errors().find(|error| !is_answer(error)));
        if let Some(error) = failure.filter(|_| errors().count() == results.len()) {
            return failed(observer, keys, error);
        }

        let mut numbers = results.iter().map(number_in);
        let mut next = || numbers.next().flatten();
        let mut report = Extension::default();
        for key in keys {
            let state = if never_shorten { judge_gt(next(), next(), ttl) } else { judge(next()) };
            match state {
                KeyState::Extended => report.extended_keys.push(key),
                KeyState::Missing => report.missing_keys.push(key),
                KeyState::Unconfirmed => report.unconfirmed_keys.push(key),
            }
        }
        report.all_extended = report.missing_keys.is_empty() && report.unconfirmed_keys.is_empty();
        report.log(observer, ttl);
        match (failure, errors().next()) {
            (Some(error), _) => log_failure(observer, error),
            (None, Some(refusal)) => observer.explain_refusal(refusal),
            (None, None) => {}
        }
        report
    }
}

/// The report of a call that confirmed nothing.
pub(crate) fn failed(observer: &dyn Observer, keys: Vec<String>, error: &Error) -> Extension {
    log_failure(observer, error);
    Extension { unconfirmed_keys: keys, ..Extension::default() }
}

pub(crate) fn log_failure(observer: &dyn Observer, error: &Error) {
    let line = match *error.kind {
        ErrorKind::MissingCredentials => "Cannot extend TTL: missing Redis credentials".into(),
        _ => format!("TTL extension failed: {error}"),
    };
    observer.log(Level::Error, format_args!("{line}"));
    observer.explain_refusal(error);
}

/// Returns the results of `EXPIRE … GT` and `TTL` for each key. `EXPIRE … GT` returns 0 for a key
/// with a longer TTL, a key with no TTL and a missing key, and `TTL` tells these cases apart. A
/// script could do both steps, but not every server allows scripts.
async fn lengthen(batch: &Batch, keys: &[String], ttl: Ttl) -> Vec<Result<Value>> {
    let pairs =
        keys.iter().flat_map(|key| [expire(key, ttl, Some("GT")), Command::on_key("TTL", key)]);
    let mut results = send(batch, pairs.collect()).await;

    // A server before Redis 7 refuses `GT`, so the reported TTL decides whether to send `EXPIRE`.
    let (mut short_lived, mut expires) = (Vec::new(), Vec::new());
    for (key, [extension, seconds_left]) in keys.iter().zip(results.as_chunks_mut().0) {
        match number_in(seconds_left).filter(|_| extension.as_ref().is_err_and(is_about_the_flag)) {
            Some(left) if (0.0..ttl.amount as f64).contains(&left) => {
                short_lived.push(extension);
                expires.push(expire(key, ttl, None));
            }
            Some(_) => *extension = Ok(Value::Json("0".into())),
            None => {}
        }
    }
    for (extension, result) in short_lived.into_iter().zip(send(batch, expires).await) {
        *extension = result;
    }
    results
}

fn is_about_the_flag(error: &Error) -> bool {
    let is_mistake = |kind| matches!(kind, RefusalKind::Mistake | RefusalKind::Other);
    error.kind.status().is_none() && error.kind.refusal_kind().is_some_and(is_mistake)
}

async fn send(batch: &Batch, commands: Vec<Command>) -> Vec<Result<Value>> {
    let drivers = batch.prepare_all(commands, |group| Operation {
        quirks: Quirks::TtlExtension,
        priority: Priority::CleanUp,
        // A repeated `EXPIRE … GT` may return another result, but the key's state is the same.
        declared_effect: Some(Effect::Repeatable),
        ..Operation::list(Route::Pipeline, group, "TTL extension pipeline")
    });
    batch.run_all(drivers).await
}

fn expire(key: &str, ttl: Ttl, flag: Option<&str>) -> Command {
    let argv =
        ["EXPIRE".into(), key.into(), ttl.into()].into_iter().chain(flag.map(Argument::from));
    Command::new(&argv.collect::<Vec<_>>())
}

fn number_in(result: &Result<Value>) -> Option<f64> {
    result.as_ref().ok()?.number()
}

fn judge(expire: Option<f64>) -> KeyState {
    match expire {
        Some(1.0) => KeyState::Extended,
        Some(0.0) => KeyState::Missing,
        _ => KeyState::Unconfirmed,
    }
}

fn judge_gt(expire: Option<f64>, seconds_left: Option<f64>, ttl: Ttl) -> KeyState {
    match (expire, seconds_left) {
        (_, Some(NO_SUCH_KEY)) => KeyState::Missing,
        (Some(1.0), _) | (Some(0.0), Some(NO_EXPIRY)) => KeyState::Extended,
        // A second may tick away between the two commands.
        (Some(0.0), Some(left)) if left + 1.0 >= ttl.amount as f64 => KeyState::Extended,
        _ => KeyState::Unconfirmed,
    }
}

impl Extension {
    fn log(&self, observer: &dyn Observer, ttl: Ttl) {
        if let count @ 1.. = self.extended_keys.len() {
            observer.log(Level::Log, format_args!("Extended TTL on {count} key(s) ({ttl}s)"));
        }
        if let count @ 1.. = self.missing_keys.len() {
            let advice = "EXPIRE was a no-op; manual seed required";
            let line = format!("WARNING: {count} key(s) were expired/missing — {advice}");
            observer.warn(format_args!("{line}"));
        }
        if let count @ 1.. = self.unconfirmed_keys.len() {
            let line = format!("WARNING: TTL extension result was unconfirmed for {count} key(s)");
            observer.warn(format_args!("{line}"));
        }
    }
}

#[test]
fn a_key_that_appeared_between_the_two_commands_is_unconfirmed() {
    assert_eq!(judge_gt(Some(0.0), Some(599.0), DEFAULT_TTL), KeyState::Extended);
    assert_eq!(judge_gt(Some(0.0), Some(30.0), DEFAULT_TTL), KeyState::Unconfirmed);
}
