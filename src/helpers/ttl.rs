//! `extendExistingTtl`: keeps the last good data alive when a source is down. It never rejects.

use futures_util::TryFutureExt;
use serde::Serialize;

use super::{Task, recover, task};
use crate::error::{Fault, Result};
use crate::input::{Arg, Invocation};
use crate::node::{Output, Type};
use crate::observer::{Level, Observer};
use crate::retry::Policy;
use crate::upstash::{Command, Encoded, Request, Ttl, Wording, reply};

const CONTRACT: Policy = Policy::with_timeout_secs(10);
const DEFAULT_TTL: Ttl = Ttl::new(600);

/// The answers of `TTL` that are not a number of seconds.
const NO_EXPIRY: f64 = -1.0;
const NO_SUCH_KEY: f64 = -2.0;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    all_extended: bool,
    extended_keys: Vec<String>,
    missing_keys: Vec<String>,
    unconfirmed_keys: Vec<String>,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Extended,
    Missing,
    Unconfirmed,
}

pub fn extend_existing_ttl(invocation: &Invocation) -> Result<Task> {
    task(extend_or_log(invocation).map_ok(|report| Output::of(&report.all_extended)))
}

pub fn extend_existing_ttl_detailed(invocation: &Invocation) -> Result<Task> {
    task(extend_or_log(invocation).map_ok(|report| Output::of(&report)))
}

fn extend_or_log(invocation: &Invocation) -> Task<Report> {
    let caller = invocation.caller.clone();
    let mut keys = Vec::new();
    recover(extend(invocation, &mut keys), move |error| {
        let line = match *error.fault {
            Fault::MissingCredentials => "Cannot extend TTL: missing Redis credentials".into(),
            _ => format!("TTL extension failed: {error}"),
        };
        caller.log(Level::Error, format_args!("  {line}"));
        Report { unconfirmed_keys: keys, ..Report::default() }
    })
}

/// Leaves the keys that it could read in `given_keys`, for the report of a failure.
fn extend(invocation: &Invocation, given_keys: &mut Vec<String>) -> Result<Task<Report>> {
    let [keys, ttl, options] = invocation.arguments(["keys", "ttlSeconds", "options"])?;
    read_keys(&keys, given_keys)?;
    if given_keys.is_empty() {
        return task(async { Ok(Report { all_extended: true, ..Report::default() }) });
    }
    let keys = given_keys.clone();
    let ttl = if ttl.defined().is_some() { ttl.ttl()? } else { DEFAULT_TTL };
    let options = invocation.options(&options, &["neverShorten"])?;
    let never_shorten = options.get("neverShorten", Arg::flag)? == Some(true);
    let call = invocation.call(CONTRACT, &options)?;

    task(async move {
        let commands: Vec<_> =
            keys.iter().flat_map(|key| commands(key, ttl, never_shorten)).collect();
        let request = Request::pipeline(&commands)
            .labelled("TTL extension pipeline")
            .worded(Wording::Parenthesised)
            .declared_idempotent(Some(true))
            .urgent();
        let mut results = call.send(request, reply::numbers).await?.into_iter();
        let mut next = || results.next().flatten();

        let mut report = Report::default();
        for key in keys {
            let verdict = if never_shorten { judge_gt(next(), next(), ttl) } else { judge(next()) };
            match verdict {
                Verdict::Extended => report.extended_keys.push(key),
                Verdict::Missing => report.missing_keys.push(key),
                Verdict::Unconfirmed => report.unconfirmed_keys.push(key),
            }
        }
        report.all_extended = report.missing_keys.is_empty() && report.unconfirmed_keys.is_empty();
        report.log(call.observer(), ttl);
        Ok(report)
    })
}

/// Reads on past a bad key, so that the report still names all the good ones.
fn read_keys(keys: &Arg, into: &mut Vec<String>) -> Result<()> {
    match keys.kind() {
        Type::Undefined | Type::Null => Ok(()),
        Type::String => keys.string().map(|key| into.push(key)),
        _ => {
            let list = Arg::new("keys", keys.scope.invoke("list", (keys.value,))?);
            let elements =
                list.elements().map_err(|_| keys.must_be("a string or a list of strings"))?;
            let outcomes = elements.map(|key| key?.string().map(|key| into.push(key)));
            outcomes.reduce(Result::and).unwrap_or(Ok(()))
        }
    }
}

/// `EXPIRE … GT` answers 0 for a longer TTL, for none and for a missing key, and `TTL` tells which.
/// A script could do both, but not every server allows one.
fn commands(key: &str, ttl: Ttl, never_shorten: bool) -> Vec<Encoded> {
    if never_shorten {
        vec![
            Command::new(["EXPIRE".into(), key.into(), ttl.into(), "GT".into()]).encode(),
            Command::new(["TTL".into(), key.into()]).encode(),
        ]
    } else {
        vec![Command::new(["EXPIRE".into(), key.into(), ttl.into()]).encode()]
    }
}

fn judge(expire: Option<f64>) -> Verdict {
    match expire {
        Some(1.0) => Verdict::Extended,
        Some(0.0) => Verdict::Missing,
        _ => Verdict::Unconfirmed,
    }
}

fn judge_gt(expire: Option<f64>, seconds_left: Option<f64>, ttl: Ttl) -> Verdict {
    match (expire, seconds_left) {
        (_, Some(NO_SUCH_KEY)) => Verdict::Missing,
        (Some(1.0), _) | (Some(0.0), Some(NO_EXPIRY)) => Verdict::Extended,
        // A second may tick away between the two commands.
        (Some(0.0), Some(left)) if left + 1.0 >= ttl.amount as f64 => Verdict::Extended,
        _ => Verdict::Unconfirmed,
    }
}

impl Report {
    fn log(&self, observer: &dyn Observer, ttl: Ttl) {
        if let count @ 1.. = self.extended_keys.len() {
            observer.log(Level::Log, format_args!("  Extended TTL on {count} key(s) ({ttl}s)"));
        }
        if let count @ 1.. = self.missing_keys.len() {
            let advice = "EXPIRE was a no-op; manual seed required";
            let line = format!("  WARNING: {count} key(s) were expired/missing — {advice}");
            observer.log(Level::Warn, format_args!("{line}"));
        }
        if let count @ 1.. = self.unconfirmed_keys.len() {
            let line =
                format!("  WARNING: TTL extension result was unconfirmed for {count} key(s)");
            observer.log(Level::Warn, format_args!("{line}"));
        }
    }
}

#[test]
fn a_key_that_appeared_between_the_two_commands_is_unconfirmed() {
    assert_eq!(judge_gt(Some(0.0), Some(599.0), DEFAULT_TTL), Verdict::Extended);
    assert_eq!(judge_gt(Some(0.0), Some(30.0), DEFAULT_TTL), Verdict::Unconfirmed);
}
