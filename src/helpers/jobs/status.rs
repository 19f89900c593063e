//! `status`: finds the jobs by a scan, and reads their keys in batches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value as Json;

use super::locks::{LOCK_PREFIX, Lock};
use super::record::{RUN_PREFIX, Record};
use super::verdict::{Facts, Failure, JobStatus};
use crate::client::{Call, Driver, Operation, Setup, now_ms};
use crate::error::{ErrorKind, Refusal, RefusalKind, Result};
use crate::helpers::STANDARD;
use crate::helpers::bulk::scan::{FIRST_AND_LAST_CURSOR, Filter, Selection, read_page};
use crate::helpers::seeder::meta::META_PREFIX;
use crate::protocol::{Command, MAX_COMMANDS, Route, Stored, Value};

/// Which keys of a job the scan found. The lock is always read, since it comes and goes.
#[derive(Clone, Copy, Default)]
struct Found {
    record: bool,
    meta: bool,
}

/// `names` selects jobs by their names, and not by their keys.
pub(crate) async fn status(
    setup: Setup,
    names: Selection,
    max_age: Option<Duration>,
) -> Result<Vec<JobStatus>> {
    let call = setup.call(STANDARD);
    let max_age = max_age.map(|age| age.as_millis() as i64);
    let jobs = Vec::from_iter(find_jobs(&call, &names).await?);
    let mut statuses = Vec::new();
    for jobs in jobs.chunks(MAX_COMMANDS / 3) {
        let mut found = read(&call, jobs, max_age).await?;
        // A run that ends between the reads of its record and of its lock only seems to be killed.
        let is_killed = |it: &Option<JobStatus>| {
            it.as_ref().is_some_and(|it| it.failure == Some(Failure::Killed))
        };
        let places: Vec<_> = (0..jobs.len()).filter(|&at| is_killed(&found[at])).collect();
        let suspects: Vec<_> = places.iter().map(|&at| jobs[at].clone()).collect();
        for (at, again) in places.into_iter().zip(read(&call, &suspects, max_age).await?) {
            found[at] = again;
        }
        statuses.extend(found.into_iter().flatten());
    }
    Ok(statuses)
}

async fn find_jobs(call: &Arc<Call>, names: &Selection) -> Result<BTreeMap<String, Found>> {
    let selection = Selection { patterns: vec!["seed-*".into()], excluded: Vec::new() };
    let filter = Filter { selection, kind: None, count: None };
    let (mut jobs, mut next) =
        (BTreeMap::<_, Found>::new(), Some(FIRST_AND_LAST_CURSOR.to_owned()));
    while let Some(cursor) = next {
        let page = read_page(call, &cursor, &filter).await.map_err(|error| {
            match error.kind.refusal_kind() {
            Some(RefusalKind::Forbidden) => ErrorKind::Unsupported(format!(
                "status needs a token that may run SCAN, which a read-only token may not ({error})"
            ))
            .into(),
            _ => error,
        }
        })?;
        for key in &page.keys {
            for prefix in [RUN_PREFIX, META_PREFIX, LOCK_PREFIX] {
                let name = key.strip_prefix(prefix).filter(|name| names.admits(name.as_bytes()));
                let Some(found) = name.map(|name| jobs.entry(name.into()).or_default()) else {
                    continue;
                };
                found.record |= prefix == RUN_PREFIX;
                found.meta |= prefix == META_PREFIX;
            }
        }
        next = page.cursor;
    }
    Ok(jobs)
}

async fn read(
    call: &Arc<Call>,
    jobs: &[(String, Found)],
    max_age: Option<i64>,
) -> Result<Vec<Option<JobStatus>>> {
    let reads_of = |(name, found): &(String, Found)| {
        let meta = found.meta.then(|| Command::on_key("GET", &[META_PREFIX, name].concat()));
        let lock = Command::on_key("GET", &Lock::key_of(name));
        [found.record.then(|| Record::read_command(name)), Some(lock), meta].into_iter().flatten()
    };
    let reads =
        Operation::list(Route::Pipeline, jobs.iter().flat_map(reads_of).collect(), "status");
    let mut results = Driver::new(call, reads).report().await.take_results().into_iter();
    let mut statuses = Vec::new();
    for (name, found) in jobs {
        let mut facts = Facts::default();
        let readers: [(_, _, Reader); 3] = [
            (found.record, RUN_PREFIX, read_record),
            (true, LOCK_PREFIX, read_lock),
            (found.meta, META_PREFIX, read_meta),
        ];
        for ((_, prefix, reader), result) in readers.into_iter().filter(|it| it.0).zip(&mut results)
        {
            let problem = match result {
                Ok(value) => {
                    reader(&mut facts, value).is_none().then_some("has unexpected content")
                }
                Err(error) if error.kind.is_too_large() => Some("is too large to read"),
                Err(error) if error.kind.refusal().is_some_and(Refusal::is_about_the_type) => {
                    Some("is of an unexpected type")
                }
                Err(error) => return Err(error),
            };
            facts.problems.extend(problem.map(|problem| format!("{prefix}{name} {problem}")));
        }
        statuses.push(facts.verdict(name.clone(), now_ms(), max_age));
    }
    Ok(statuses)
}

/// Adds what a key holds to the facts, or returns `None` if the key is not understood.
type Reader = fn(&mut Facts, Value) -> Option<()>;

fn read_record(facts: &mut Facts, value: Value) -> Option<()> {
    facts.record = Some(Record::parse(&value.json())?);
    Some(())
}

fn read_lock(facts: &mut Facts, value: Value) -> Option<()> {
    if let Stored::Text(holder) = value.into_stored() {
        facts.holder = Some(holder);
    }
    Some(())
}

fn read_meta(facts: &mut Facts, value: Value) -> Option<()> {
    let Stored::Text(text) = value.into_stored() else { return Some(()) };
    let meta: Json = serde_json::from_str(&text).ok()?;
    facts.fetched_at = Some(meta["fetchedAt"].as_f64()? as i64);
    facts.record_count = meta["recordCount"].as_i64();
    Some(())
}
