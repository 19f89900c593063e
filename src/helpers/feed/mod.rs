//! A batch whose commands arrive one by one, no faster than they leave. `setMany`, `deleteMany`,
//! `pipe` and `restore` differ only in their `Plan`.

mod plans;
mod totals;

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

pub use self::plans::Plan;
use self::plans::{Item, Load};
pub use self::totals::Totals;
use super::STANDARD;
use super::batch::{Batch, BatchOptions};
use super::bytes::explain_raw_body;
use crate::client::{Context, Execution, Pace};
use crate::error::Result;
use crate::protocol::{Command, DEFAULT_MAX_BYTES, Tally};

/// How long a request that is not full waits for a slow source.
const LINGER: Duration = Duration::from_millis(100);

/// Half the usual size, since several requests are in memory for the whole of a long job.
const REQUEST_BYTES: usize = DEFAULT_MAX_BYTES / 2;

pub struct Feed {
    batch: Batch,
    plan: Plan,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    group: Vec<Item>,
    tally: Tally,
    group_started: Option<Instant>,
    closed: VecDeque<Load<Execution>>,
    /// That of the loads which are closed or running.
    weight: u32,
    totals: Totals,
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

impl Feed {
    pub fn new(
        context: &Context,
        plan: Plan,
        options: BatchOptions,
        total: Option<usize>,
    ) -> Arc<Self> {
        let options =
            BatchOptions { max_bytes: options.max_bytes.or(Some(REQUEST_BYTES)), ..options };
        let batch = Batch::new(context.call(STANDARD), options, total);
        Arc::new(Self { batch, plan, state: Mutex::default(), changed: Notify::new() })
    }

    /// `None` is an item for which nothing is to be sent.
    pub fn offer(&self, command: Option<Command>) -> Demand {
        let mut state = self.state.lock();
        if state.is_over {
            return Demand::Stop;
        }
        let position = state.totals.read;
        state.totals.read += 1;
        if let Some(command) = command {
            let bytes = self.batch.call.bytes_of(&command);
            if !state.tally.has_room(1, bytes, self.batch.max_bytes) {
                self.close_group(&mut state);
            }
            if state.group.is_empty() {
                state.group_started = Some(Instant::now());
                state.totals.begin(position);
                self.changed.notify_one();
            }
            state.group.push(Item { position, command });
            state.tally.add(1, bytes);
        }
        state.source_waits = state.weight > Pace::CAPACITY;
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
        state.weight == 0 && state.group.is_empty() && state.end.is_none() && !state.is_over
    }

    fn close_group(&self, state: &mut State) {
        let group = take(&mut state.group);
        (state.tally, state.group_started) = (Tally::default(), None);
        let Some(first) = group.first().map(|item| item.position) else { return };
        let loads = self.plan.loads(group, &self.batch.call);
        state.totals.divide(first, loads.iter().map(|load| load.positions[0]));
        for load in loads {
            state.weight += load.weight;
            state.closed.push_back(load.map(|operation| self.batch.prepare(operation)));
        }
    }

    pub async fn run(&self, source: impl Source) -> (Totals, Result<()>) {
        let (pace, mut running, mut runs_alone) =
            (&self.batch.pace, FuturesUnordered::new(), false);
        loop {
            let linger_until = {
                let mut state = self.state.lock();
                state.is_over |= pace.check().is_err();
                while let Some(next) = state.closed.front()
                    && (running.is_empty() || !(runs_alone || next.runs_alone))
                {
                    runs_alone = next.runs_alone;
                    running.extend(state.closed.pop_front().map(|load| self.send(load)));
                }
                if state.source_waits && (state.is_over || state.weight <= Pace::CAPACITY) {
                    state.source_waits = false;
                    source.resume(if state.is_over { Demand::Stop } else { Demand::More });
                }
                if running.is_empty() && (state.is_over || state.end.is_some()) {
                    return self.conclude(&mut state);
                }
                state.group_started.filter(|_| running.is_empty()).map(|started| started + LINGER)
            };
            if self.is_idle() && !self.batch.call.retrier.has_deadline() {
                source.note_idle();
            }
            tokio::select! {
                biased;
                Some(weight) = running.next() => self.state.lock().weight -= weight,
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

    /// Gives the load's weight back.
    async fn send(&self, load: Load<Execution>) -> u32 {
        let mut report = load.work.report().await;
        let results = report.take_results();
        // Before anything is awaited, or the next load on the same keys would overtake a failure.
        if let Some(error) = results.iter().find_map(|result| result.as_ref().err()).cloned() {
            self.batch.pace.stop(if load.has_bytes {
                explain_raw_body("restore", error)
            } else {
                error
            });
        }
        let (done, resume_at) = {
            let totals = &mut self.state.lock().totals;
            (totals.finish(&load.positions, load.superseded, &results), totals.resume_at())
        };
        self.batch.advance(done, Some(resume_at)).await;
        load.weight
    }

    fn conclude(&self, state: &mut State) -> (Totals, Result<()>) {
        (state.is_over, state.group) = (true, Vec::new());
        let totals = take(&mut state.totals);
        let outcome = self.batch.pace.check().and(state.end.take().unwrap_or(Ok(())));
        (totals, outcome.map_err(|error| self.batch.call.failed(error)))
    }
}
