//! `setMany` and `deleteMany`: a batch whose commands arrive one by one, no faster than they leave.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::STANDARD;
use super::batch::{Batch, BatchOptions};
use crate::client::{Context, Execution, Operation, Order, REQUESTS_AT_ONCE};
use crate::error::{Error, Result};
use crate::protocol::{Command, DEFAULT_MAX_BYTES, Route, Tally, Value};

/// How long a request that is not full waits for a slow source.
const LINGER: Duration = Duration::from_millis(100);

/// Half the usual size, since several requests are in memory for the whole of a long job.
const REQUEST_BYTES: usize = DEFAULT_MAX_BYTES / 2;

pub struct Feed {
    batch: Batch,
    operation: fn(Vec<Command>) -> Operation,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    group: Vec<Command>,
    tally: Tally,
    group_started: Option<Instant>,
    /// Each with the position of its first command.
    closed: Vec<(usize, Execution)>,
    unfinished_groups: usize,
    offered: usize,
    source_waits: bool,
    /// With the source's failure, if it had one.
    end: Option<Result<()>>,
    is_over: bool,
}

/// What the source is to do next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Demand {
    More,
    /// Until `Source::resume`.
    Wait,
    Stop,
}

pub trait Source: Send + Sync {
    fn resume(&self, demand: Demand);
    /// All that was offered has been sent, so only the source is awaited.
    fn note_idle(&self);
}

#[derive(Debug, Default)]
pub struct Totals {
    pub read: usize,
    pub done: usize,
    /// The sum of the results that are numbers.
    pub sum: f64,
    /// The position of the first command that is not known to be done.
    pub resume_at: usize,
    may_have_run: bool,
}

impl Feed {
    pub fn of_sets(context: &Context, options: BatchOptions, total: Option<usize>) -> Arc<Self> {
        Self::new(context, options, total, |sets| Operation {
            key_label: Some(|key| ["Redis SET ", key].concat()),
            order: Order::StrictAndHedged,
            ..Operation::list(Route::Pipeline, sets, "setMany")
        })
    }

    pub fn of_deletions(
        context: &Context,
        options: BatchOptions,
        total: Option<usize>,
    ) -> Arc<Self> {
        Self::new(context, options, total, |deletions| Operation {
            order: Order::Strict,
            ..Operation::merged("DEL", deletions)
        })
    }

    fn new(
        context: &Context,
        options: BatchOptions,
        total: Option<usize>,
        operation: fn(Vec<Command>) -> Operation,
    ) -> Arc<Self> {
        let options =
            BatchOptions { max_bytes: options.max_bytes.or(Some(REQUEST_BYTES)), ..options };
        let batch = Batch::new(context.call(STANDARD), options, total).stopping_at_failure();
        Arc::new(Self { batch, operation, state: Mutex::default(), changed: Notify::new() })
    }

    pub fn offer(&self, command: Command) -> Demand {
        let (mut state, bytes) = (self.state.lock(), self.batch.call.bytes_of(&command));
        if state.is_over {
            return Demand::Stop;
        }
        if !state.tally.has_room(1, bytes, self.batch.max_bytes) {
            self.close_group(&mut state);
        }
        if state.group.is_empty() {
            state.group_started = Some(Instant::now());
            self.changed.notify_one();
        }
        state.group.push(command);
        state.tally.add(1, bytes);
        state.offered += 1;
        state.source_waits = state.unfinished_groups > REQUESTS_AT_ONCE;
        if state.source_waits { Demand::Wait } else { Demand::More }
    }

    /// What came before a failure of the source is still sent. False means that it is too late.
    pub fn end(&self, outcome: Result<()>) -> bool {
        let mut state = self.state.lock();
        if !state.is_over {
            self.close_group(&mut state);
            state.end.get_or_insert(outcome);
            self.changed.notify_one();
        }
        !state.is_over
    }

    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.unfinished_groups == 0
            && state.group.is_empty()
            && state.end.is_none()
            && !state.is_over
    }

    fn close_group(&self, state: &mut State) {
        let group = take(&mut state.group);
        (state.tally, state.group_started) = (Tally::default(), None);
        if !group.is_empty() {
            let first = state.offered - group.len();
            state.closed.push((first, self.batch.prepare((self.operation)(group))));
            state.unfinished_groups += 1;
        }
    }

    pub async fn run(&self, source: impl Source) -> (Totals, Result<()>) {
        let (pace, mut running) = (&self.batch.pace, FuturesUnordered::new());
        let mut totals = Totals { resume_at: usize::MAX, ..Totals::default() };
        let run = async |(first, execution)| (first, self.batch.run(execution).await);
        loop {
            let linger_until = {
                let mut state = self.state.lock();
                state.is_over |= pace.check().is_err();
                running.extend(take(&mut state.closed).into_iter().map(run));
                if state.source_waits
                    && (state.is_over || state.unfinished_groups <= REQUESTS_AT_ONCE)
                {
                    state.source_waits = false;
                    source.resume(if state.is_over { Demand::Stop } else { Demand::More });
                }
                if running.is_empty() && (state.is_over || state.end.is_some()) {
                    return self.conclude(&mut state, totals);
                }
                state.group_started.filter(|_| running.is_empty()).map(|started| started + LINGER)
            };
            if self.is_idle() && !self.batch.call.retrier.has_deadline() {
                source.note_idle();
            }
            tokio::select! {
                biased;
                Some((first, results)) = running.next() => {
                    totals.add(first, &results);
                    self.state.lock().unfinished_groups -= 1;
                }
                changed = self.batch.call.retrier.bounded(self.changed.notified()), if pace.check().is_ok() => {
                    changed.unwrap_or_else(|ended| pace.stop(ended));
                }
                () = async { sleep_until(linger_until.unwrap_or_else(Instant::now)).await }, if linger_until.is_some() => {
                    self.close_group(&mut self.state.lock());
                }
                else => {}
            }
        }
    }

    fn conclude(&self, state: &mut State, totals: Totals) -> (Totals, Result<()>) {
        state.is_over = true;
        let unsent_from = state.offered - take(&mut state.group).len();
        let outcome = self.batch.pace.check().and(state.end.take().unwrap_or(Ok(())));
        let outcome = outcome.map_err(|error| Error { may_have_run: totals.may_have_run, ..error });
        (
            Totals { read: state.offered, resume_at: totals.resume_at.min(unsent_from), ..totals },
            outcome,
        )
    }
}

impl Totals {
    fn add(&mut self, first: usize, results: &[Result<Value>]) {
        self.done += results.iter().flatten().count();
        self.sum += results.iter().flatten().filter_map(Value::number).sum::<f64>();
        self.may_have_run |=
            results.iter().any(|it| it.as_ref().err().is_none_or(|error| error.may_have_run));
        if let Some(failed) = results.iter().position(Result::is_err) {
            self.resume_at = self.resume_at.min(first + failed);
        }
    }
}
