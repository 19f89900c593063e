//! `seed-redis-native check`: tries a database through the same code that a job uses.

mod backups;
mod basics;
mod defaults;
mod guard;
mod tap;
mod trial;

use std::ops::Range;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;

use self::trial::{Finding, Shortfall, Trial};
use crate::client::Setup;
use crate::error::Result;

type Step = for<'a> fn(&'a Trial) -> BoxFuture<'a, Finding>;

/// Each row has a name, a check, and what a user loses if the server lacks the feature.
#[rustfmt::skip]
const ROWS: [(&str, Step, &str); 18] = [
    ("Credentials", |it| basics::credentials(it).boxed(), ""),
    ("Round trip", |it| basics::round_trip(it).boxed(), ""),
    ("Pipelines", |it| basics::pipeline(it, false).boxed(), "batches and joined calls fail"),
    ("Transactions", |it| basics::pipeline(it, true).boxed(), "atomic: true fails"),
    ("Writing bytes", |it| basics::write_bytes(it).boxed(), "only text can be stored"),
    ("Reading bytes", |it| basics::read_bytes(it).boxed(), "only text can be read"),
    ("Sync token", |it| basics::sync_token(it).boxed(), "a read replica, if there is one, may lag"),
    ("Scripts", |it| basics::script(it, false).boxed(), "exactlyOnce is off"),
    ("Key locking", |it| basics::script(it, true).boxed(), "a script holds up the whole database"),
    ("Locks", |it| basics::lock(it).boxed(), "runs cannot be kept apart"),
    ("A repeated request runs once", |it| guard::repeated(it).boxed(), "a counter is not retried"),
    ("A late request does nothing", |it| guard::late(it).boxed(), "it may undo a newer write"),
    ("A write needs its lock", |it| guard::fenced(it).boxed(), "a lock is checked only just before"),
    ("Updates", |it| guard::updates(it).boxed(), "update fails"),
    ("Mixed transactions", |it| guard::mixed_transaction(it).boxed(), "they run without the guard"),
    ("Long commands", |it| guard::long_command(it).boxed(), "they run without the guard"),
    ("Scanning", |it| backups::scan(it).boxed(), "scan and dump fail"),
    ("Backups", |it| backups::restore(it).boxed(), "only text can be restored"),
];

/// Rows like those of `ROWS`, for the defaults that `ROWS` does not cover.
#[rustfmt::skip]
const DEFAULTS: [(&str, Step, &str); 2] = [
    ("A transaction runs once", |it| defaults::transaction(it).boxed(), "one with a counter is not retried"),
    ("A TTL is never shortened", |it| defaults::never_shortens(it).boxed(), ""),
];
/// Further retries could take the cost past 200 billed commands. The check's own faults cause two.
const MOST_RETRIES: usize = 5;
/// The indexes in `ROWS` of the rows that test the guard.
const PROOFS_OF_THE_GUARD: Range<usize> = 10..12;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    ok: bool,
    url: Option<String>,
    rows: Vec<Row>,
    defaults: Vec<Row>,
    billed_commands: usize,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    status: Status,
    detail: String,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd, Serialize)]
enum Status {
    #[serde(rename = "works")]
    Works,
    #[serde(rename = "not offered")]
    NotOffered,
    #[serde(rename = "broken")]
    Broken,
}

pub(crate) async fn check(setup: Result<Setup>) -> Report {
    let setup = match setup {
        Ok(setup) => setup,
        Err(error) => {
            let row = Row { name: ROWS[0].0, status: Status::Broken, detail: error.to_string() };
            return Report { rows: vec![row], ..Report::default() };
        }
    };
    let url = Some(setup.credentials.endpoint.text.clone());
    let trial = Trial::new(setup);
    let (mut rows, mut defaults) = (vec![try_row(&trial, ROWS[0]).await], Vec::new());
    // If the database is unusable, the other rows would only repeat the same error.
    if rows[0].status != Status::Broken {
        for row in &ROWS[1..] {
            rows.push(try_row(&trial, *row).await);
        }
        defaults.push(sum_up_guard(&rows[PROOFS_OF_THE_GUARD]));
        for row in DEFAULTS {
            defaults.push(try_row(&trial, row).await);
        }
    }
    let ok = rows.iter().chain(&defaults).all(|row| row.status != Status::Broken);
    let billed_commands = trial.setup.meter.lock().billed_commands;
    Report { ok, url, rows, defaults, billed_commands }
}

async fn try_row(trial: &Trial, (name, step, loss): (&'static str, Step, &str)) -> Row {
    let finding = match trial.setup.meter.lock().retries > MOST_RETRIES {
        true => {
            async { Err(Shortfall::Broken("not tried, as requests keep failing".into())) }.boxed()
        }
        false => step(trial),
    };
    let (status, detail) = match finding.await {
        Ok(detail) => (Status::Works, detail),
        Err(Shortfall::NotOffered(_)) if !loss.is_empty() => (Status::NotOffered, loss.into()),
        Err(Shortfall::NotOffered(why) | Shortfall::Broken(why)) => (Status::Broken, why),
    };
    Row { name, status, detail }
}

fn sum_up_guard(proofs: &[Row]) -> Row {
    let status = proofs.iter().map(|row| row.status).max().unwrap_or(Status::Broken);
    let detail = if status == Status::Works {
        ""
    } else {
        "exactlyOnce: 'auto' does not protect writes here"
    };
    Row { name: "No write lands late or twice", status, detail: detail.into() }
}
