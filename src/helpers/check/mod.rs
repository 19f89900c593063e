//! `seed-redis-native check`: tries a database through the same code that a job uses.

mod basics;
mod guard;
mod tap;
mod trial;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;

use self::trial::{Finding, Shortfall, Trial};
use crate::client::Context;
use crate::error::Result;

type Step = for<'a> fn(&'a Trial) -> BoxFuture<'a, Finding>;

/// Each row's name, its trial, and what a user loses where it is not offered.
#[rustfmt::skip]
const ROWS: [(&str, Step, &str); 13] = [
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
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    ok: bool,
    url: Option<String>,
    rows: Vec<Row>,
    billed_commands: usize,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    status: Status,
    detail: String,
}

#[derive(PartialEq, Serialize)]
enum Status {
    #[serde(rename = "works")]
    Works,
    #[serde(rename = "not offered")]
    NotOffered,
    #[serde(rename = "broken")]
    Broken,
}

pub async fn check(context: Result<Context>) -> Report {
    let context = match context {
        Ok(context) => context,
        Err(error) => {
            let row = Row { name: ROWS[0].0, status: Status::Broken, detail: error.to_string() };
            return Report { ok: false, url: None, rows: vec![row], billed_commands: 0 };
        }
    };
    let url = Some(context.credentials.endpoint.text.clone());
    let (trial, mut rows) = (Trial::new(context), Vec::<Row>::new());
    for (name, step, loss) in ROWS {
        let (status, detail) = match step(&trial).await {
            Ok(detail) => (Status::Works, detail),
            Err(Shortfall::NotOffered(_)) if !loss.is_empty() => (Status::NotOffered, loss.into()),
            Err(Shortfall::NotOffered(why) | Shortfall::Broken(why)) => (Status::Broken, why),
        };
        rows.push(Row { name, status, detail });
        // Without the database, the other rows would only say the same.
        if rows[0].status == Status::Broken {
            break;
        }
    }
    let ok = rows.iter().all(|row| row.status != Status::Broken);
    let billed_commands = trial.context.meter.lock().billed_commands;
    Report { ok, url, rows, billed_commands }
}
