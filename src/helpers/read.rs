//! The read helpers. They differ in what they make of a value, and in which failures they hide.

use std::sync::Arc;

use super::envelope::{MAX_CONTENT_AGE, Unwrapped, copy_content_age, unwrap};
use super::meta::freshness_key;
use super::{Task, recover, task};
use crate::call::Call;
use crate::error::{Error, Fault, Flaw, Result};
use crate::input::{Invocation, Options};
use crate::node::{Js, Output, Scope};
use crate::observer::Level;
use crate::retry::{Policy, Repeat};
use crate::upstash::reply::{self, Stored};
use crate::upstash::{Request, Wording};

const CONTRACT: Policy = Policy::with_timeout_secs(5);
const SNAPSHOT: &str = "Redis snapshot read";

/// What a read found, and the attempts that it took.
struct Found {
    key: String,
    stored: Stored,
    attempts: u32,
}

pub fn read_canonical_value(invocation: &Invocation) -> Result<Task> {
    let [key, options] = invocation.arguments(["key", "options"])?;
    canonical_value(invocation, key.string()?, &invocation.options(&options, &[])?, |_| true)
}

pub fn read_existing_seed_meta(invocation: &Invocation) -> Result<Task> {
    null_on_failure(invocation, || {
        let [domain, resource, options] =
            invocation.arguments(["domain", "resource", "options"])?;
        let key = freshness_key(&domain, &resource)?;
        canonical_value(invocation, key, &invocation.options(&options, &[])?, |meta| {
            meta.is_record()
        })
    })
}

pub fn read_canonical_envelope_meta(invocation: &Invocation) -> Result<Task> {
    null_on_failure(invocation, || {
        let [key, options] = invocation.arguments(["key", "options"])?;
        let key = key.string()?;
        let call = invocation.call(CONTRACT, &invocation.options(&options, &[])?)?;
        task(async move {
            let found = get(&call, &format!("Canonical meta GET {key}"), key).await?;
            Ok(Output::with(|scope| match found.parse(scope)?.and_then(|value| value.seed) {
                Some(seed) => envelope_meta(seed),
                None => scope.null(),
            }))
        })
    })
}

pub fn read_seed_snapshot(invocation: &Invocation) -> Result<Task> {
    let [key, options] = invocation.arguments(["key", "options"])?;
    let snapshot = || {
        let key = key.string()?;
        let options =
            invocation.established_options(&options, &["strict", "includeEnvelopeMeta"])?;
        let with_meta =
            options.get("includeEnvelopeMeta", |flag| Ok(flag.is_truthy()))? == Some(true);
        let call = match invocation.call(CONTRACT, &options) {
            Err(error) if matches!(*error.fault, Fault::MissingCredentials) => {
                return task(async { Ok(Output::null()) });
            }
            call => call?,
        };
        task(async move {
            let found = get(&call, SNAPSHOT, key).await.map_err(Error::final_if_retried)?;
            Ok(Output::with(move |scope| found.snapshot(scope, with_meta)))
        })
    };
    let is_strict = options.field("strict").is_ok_and(Js::is_truthy);
    if is_strict { snapshot() } else { null_on_failure(invocation, snapshot) }
}

fn canonical_value(
    invocation: &Invocation,
    key: String,
    options: &Options,
    is_wanted: fn(&Js) -> bool,
) -> Result<Task> {
    let call = invocation.call(CONTRACT, options)?;
    task(async move {
        let label = format!("Redis GET {key}");
        match get(&call, &label, key).await {
            Ok(found) => Ok(Output::with(move |scope| {
                let data = found.parse(scope)?.map(|value| value.data);
                scope.value(data.filter(is_wanted))
            })),
            Err(error) if is_refusal(&error.fault) => {
                call.observer()
                    .log(Level::Warn, format_args!("  {label}: degraded to null ({error})"));
                Ok(Output::null())
            }
            Err(error) => Err(error),
        }
    })
}

fn is_refusal(fault: &Fault) -> bool {
    matches!(fault, Fault::Http { .. } | Fault::Reply { flaw: Flaw::Rejected(_), .. })
}

/// Only bad input is logged: it is the caller's to fix, and no retry line has shown it.
fn null_on_failure(invocation: &Invocation, read: impl FnOnce() -> Result<Task>) -> Result<Task> {
    let caller = invocation.caller.clone();
    let read = recover(read(), move |error| {
        if let Fault::BadInput(_) = *error.fault {
            caller.warn(format_args!("  WARNING: Redis read skipped: {error}"));
        }
        Output::null()
    });
    task(async {
        let output = read.await?;
        Ok(Output::with(|scope| output.make(scope).or_else(|_| scope.null())))
    })
}

async fn get(call: &Arc<Call>, label: &str, key: String) -> Result<Found> {
    let request = Arc::new(Request::get(&key).labelled(label).worded(Wording::StatusOnly));
    let mut attempts = 0;
    let attempt = |number| {
        attempts = number;
        call.send_once(number, request.clone(), reply::stored)
    };
    let stored = call.retrier.run(Repeat::Harmless, attempt).await?;
    Ok(Found { key, stored, attempts })
}

impl Found {
    /// `None` is a key that is missing or empty.
    fn parse<'a>(self, scope: &'a Scope) -> Result<Option<Unwrapped<'a>>> {
        match self.stored {
            Stored::Text(json) | Stored::Other(json) if !json.is_empty() => match scope
                .parse(json)?
            {
                Some(parsed) => unwrap(parsed).map(Some),
                None => {
                    Err(Error::from(Fault::StoredNotJson { key: self.key }).after(self.attempts))
                }
            },
            _ => Ok(None),
        }
    }

    /// Null means that the key is missing, and nothing else.
    fn snapshot<'a>(self, scope: &'a Scope, with_meta: bool) -> Result<Js<'a>> {
        let flawed = |flaw| Error::reply(SNAPSHOT, flaw).after(self.attempts);
        let parsed = match self.stored {
            Stored::Missing => return scope.null(),
            Stored::Other(_) => return Err(flawed(Flaw::SnapshotNotText)),
            Stored::Text(json) => {
                scope.parse(json)?.ok_or_else(|| flawed(Flaw::SnapshotNotJson))?
            }
        };
        if parsed.is_nullish() {
            return Err(flawed(Flaw::SnapshotNull));
        }
        let Unwrapped { data, seed } = unwrap(parsed)?;
        if !with_meta {
            return Ok(data);
        }
        let snapshot = scope.object()?;
        snapshot.set("data", data)?;
        snapshot.set("meta", seed)?;
        Ok(snapshot)
    }
}

fn envelope_meta(seed: Js) -> Result<Js> {
    let scope = seed.scope;
    let Some(count) = seed.field("recordCount")?.number().filter(|count| *count > 0.0) else {
        return scope.null();
    };
    let meta = scope.object()?;
    meta.set("fetchedAt", seed.field("fetchedAt")?)?;
    meta.set("recordCount", count)?;
    meta.set("sourceVersion", seed.field("sourceVersion")?.text().unwrap_or_default())?;
    if seed.field(MAX_CONTENT_AGE)?.number().is_some() {
        let content_age = scope.object()?;
        copy_content_age(seed, content_age, |time| time.number().is_some())?;
        meta.set("contentAge", content_age)?;
    }
    Ok(meta)
}
