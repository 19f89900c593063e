//! The hash in which `run` keeps a job's latest run. docs/cli.md describes the format.
//!
//! A run sets only its own fields, so the last success stays without being read.

use std::time::Duration;

use crate::client::{Driver, Operation, Priority, Setup};
use crate::protocol::{Command, Route};
use crate::retry::Policy;

pub(crate) const RUN_PREFIX: &str = "seed-run:";
const VERSION: &str = "1";
const LIFE: Duration = Duration::from_secs(90 * 24 * 60 * 60);
const FIELDS: [&str; 7] =
    ["version", "holder", "startedAt", "endedAt", "exitCode", "timedOut", "succeededAt"];
/// A record that is not stored misleads `status`, but a job must not wait long for its record.
const CONTRACT: Policy = Policy {
    retries: 5,
    base_delay: Duration::from_millis(100),
    hedge_after: Some(Duration::from_millis(500)),
    deadline: Some(Duration::from_secs(8)),
    ..Policy::with_timeout_secs(3)
};

/// Times are in milliseconds since 1970.
pub(super) struct Record {
    pub holder: String,
    pub started_at: i64,
    /// `None` while the command runs, and after `run` was killed.
    pub ending: Option<Ending>,
    pub succeeded_at: Option<i64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Ending {
    pub at: i64,
    pub exit_code: i64,
    pub timed_out: bool,
}

/// Every record has all the fields but the last.
pub(crate) fn has_record_fields(names: &[&[u8]]) -> bool {
    FIELDS[..FIELDS.len() - 1].iter().all(|field| names.contains(&field.as_bytes()))
}

/// The write depends on the setup's lock, so a run that has lost the lock cannot overwrite the
/// next run's record. A failure is only logged.
pub(crate) async fn store_run(setup: Setup, name: String, started_at: i64, ending: Option<Ending>) {
    let (call, key) = (setup.call(CONTRACT), [RUN_PREFIX, &name].concat());
    let of_ending =
        |field: fn(Ending) -> i64| ending.map_or(String::new(), |it| field(it).to_string());
    let mut values = vec![
        VERSION.into(),
        setup.fence.as_ref().map_or(String::new(), |fence| fence.holder.clone()),
        started_at.to_string(),
        of_ending(|it| it.at),
        of_ending(|it| it.exit_code),
        of_ending(|it| it.timed_out.into()),
    ];
    values.extend(ending.filter(|it| it.exit_code == 0).map(|it| it.at.to_string()));
    let pairs = FIELDS.iter().zip(&values).flat_map(|(field, value)| [*field, value]);
    let commands = vec![
        Command::of_texts(&Vec::from_iter(["HSET", &key].into_iter().chain(pairs))),
        Command::of_texts(&["EXPIRE", &key, &LIFE.as_secs().to_string()]),
    ];
    let write = Operation::list(Route::Pipeline, commands, "Redis HSET");
    let write = Driver::new(&call, Operation { priority: Priority::CleanUp, ..write });
    if let Some(error) = write.report().await.take_results().into_iter().find_map(Result::err) {
        call.observer().warn(format_args!("WARNING: the run was not recorded in {key}: {error}"));
    }
}

impl Record {
    pub(super) fn read_command(name: &str) -> Command {
        Command::of_texts(&[&["HMGET", &[RUN_PREFIX, name].concat()], &FIELDS[..]].concat())
    }

    /// `json` answers the `read_command`. Returns `None` if that is no record of this version.
    pub(super) fn parse(json: &str) -> Option<Self> {
        let [version, holder, numbers @ ..]: [Option<String>; 7] =
            serde_json::from_str(json).ok()?;
        let [started_at, ended_at, exit_code, timed_out, succeeded_at] =
            numbers.map(|text| text?.parse::<i64>().ok());
        let ending = ended_at.zip(exit_code).map(|(at, exit_code)| Ending {
            at,
            exit_code,
            timed_out: timed_out == Some(1),
        });
        let record = Self { holder: holder?, started_at: started_at?, ending, succeeded_at };
        (version? == VERSION).then_some(record)
    }
}
