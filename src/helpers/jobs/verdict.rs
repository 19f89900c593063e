//! Says how a job is, from its lock, its record and its seeder's meta key.

use serde::Serialize;

use super::locks::Holder;
use super::record::Record;

/// What the three keys of one name hold.
#[derive(Default)]
pub(super) struct Facts {
    pub holder: Option<String>,
    pub record: Option<Record>,
    pub fetched_at: Option<i64>,
    pub record_count: Option<i64>,
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum State {
    Ok,
    Running,
    Failed,
    Stale,
    /// None of the job's keys could be understood.
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Failure {
    Exit,
    Timeout,
    Killed,
}

/// index.d.ts describes the fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JobStatus {
    name: String,
    state: State,
    pub(super) failure: Option<Failure>,
    exit_code: Option<i64>,
    last_success_at: Option<i64>,
    duration_ms: Option<i64>,
    host: Option<String>,
    holder: Option<String>,
    fetched_at: Option<i64>,
    record_count: Option<i64>,
    problems: Vec<String>,
}

impl Facts {
    /// Returns `None` if the job's keys have gone since the scan.
    pub(super) fn verdict(self, name: String, now: i64, max_age: Option<i64>) -> Option<JobStatus> {
        let Self { holder, record, fetched_at, record_count, problems } = self;
        let is_known = holder.is_some() || record.is_some() || fetched_at.is_some();
        let last_success_at = record.as_ref().and_then(|it| it.succeeded_at).or(fetched_at);
        // The lock can outlast its run, as under `--min-hold`.
        let has_ended = |it: &Record| it.ending.is_some() && Some(&it.holder) == holder.as_ref();
        let is_running = holder.is_some() && !record.as_ref().is_some_and(has_ended);
        // A record says nothing about another holder's run.
        let latest =
            record.as_ref().filter(|it| holder.as_ref().is_none_or(|now| *now == it.holder));
        let runner =
            holder.as_ref().or(latest.map(|it| &it.holder)).and_then(|it| Holder::parse(it));
        let started_at = latest.map(|it| it.started_at).or(runner.as_ref().map(|it| it.since));
        let ending = latest.and_then(|it| it.ending);
        let ended_at = if is_running { Some(now) } else { ending.map(|it| it.at) };
        let failure = latest.filter(|_| !is_running).and_then(|_| match ending {
            None => Some(Failure::Killed),
            Some(ending) if ending.timed_out => Some(Failure::Timeout),
            Some(ending) => (ending.exit_code != 0).then_some(Failure::Exit),
        });
        // A job that has never succeeded is as old as its present run.
        let is_stale = [last_success_at.or(started_at), fetched_at]
            .into_iter()
            .flatten()
            .any(|time| max_age.is_some_and(|most| now.saturating_sub(time) > most));
        let state = match failure {
            Some(_) => State::Failed,
            None if is_stale => State::Stale,
            None if is_running => State::Running,
            None if is_known => State::Ok,
            None if problems.is_empty() => return None,
            None => State::Unknown,
        };
        Some(JobStatus {
            name,
            state,
            failure,
            exit_code: ending.map(|it| it.exit_code),
            last_success_at,
            duration_ms: ended_at
                .zip(started_at)
                .map(|(end, start)| end.saturating_sub(start).max(0)),
            host: runner.map(|it| it.host.into()),
            holder: holder.clone().filter(|_| is_running),
            fetched_at,
            record_count,
            problems,
        })
    }
}
