//! A batch whose commands arrive one by one, no faster than they are sent. `setMany`, `deleteMany`,
//! `pipe` and `restore` differ only in their `Plan`.

mod plans;
mod totals;

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use self::plans::{Group, Item, Load};
pub(crate) use self::plans::{Plan, Work};
use self::totals::LoadOutcome;
pub(crate) use self::totals::Totals;
use crate::client::{Driver, Pace, Setup};
use crate::error::Result;
use crate::helpers::PATIENT;
use crate::helpers::common::batch::{Batch, BatchOptions};
use crate::protocol::{Command, DEFAULT_MAX_BYTES, Tally, Value};

/// How long a request that is not full waits for a slow source.
const LINGER: Duration = Duration::from_millis(100);

/// Requests are half the usual size, since several requests are in memory for the whole of a long
/// job.
const REQUEST_BYTES: usize = DEFAULT_MAX_BYTES / 2;

/// The source pauses after this many skipped items, so that a long run of skipped items cannot
/// block the event loop or outlast a deadline.
const SKIPPED_AT_A_TIME: usize = 1000;

pub(crate) struct Feed {
    pub batch: Batch,
    plan: Plan,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    group: Group,
    tally: Tally,
    /// When the group was begun, and the position of its first item.
    group_start: Option<(Instant, usize)>,
    /// The position of the first piece of a key whose last piece is yet to come.
    unfinished_key: Option<usize>,
    skipped: usize,
    closed: VecDeque<Load<Sending>>,
    /// The total weight of the loads that are queued in `closed` or running.
    weight: u32,
    totals: Totals,
    source_waits: bool,
    /// Set once the source has ended. Holds the source's error if the source failed.
    end: Option<Result<()>>,
    is_over: bool,
}

enum Sending {
    Commands(Box<Driver>),
    Steps(BoxFuture<'static, Vec<Result<bool>>>),
}

/// What the source is to do next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Demand {
    More,
    /// Pause until `Source::resume` is called.
    Wait,
    Stop,
}

pub(crate) trait Source: Send + Sync {
    fn resume(&self, demand: Demand);
    /// Called when every offered item has been sent, and the feed is waiting only for the source.
    fn note_idle(&self);
}

/// The source of a feed whose items have all been offered before the feed runs.
pub(crate) struct Exhausted;

impl Source for Exhausted {
    fn resume(&self, _: Demand) {}
    fn note_idle(&self) {}
}

impl Feed {
    pub(crate) fn new(
        setup: &Setup,
        plan: Plan,
        options: BatchOptions,
        total: Option<usize>,
    ) -> Arc<Self> {
        let options =
            BatchOptions { max_bytes: options.max_bytes.or(Some(REQUEST_BYTES)), ..options };
        let batch = Batch::new(setup.call(PATIENT), options, total);
        Arc::new(Self { batch, plan, state: Mutex::default(), changed: Notify::new() })
    }

    pub(crate) fn offer(&self, command: Command) -> Demand {
        self.take_item(|state, position| self.add_command(state, position, command))
    }

    pub(crate) fn skip(&self) -> Demand {
        self.take_item(|state, _| state.skipped += 1)
    }

    /// All the pieces of a key take the position of the first piece, since a feed cannot resume in
    /// the middle of a key.
    pub(crate) fn offer_piece(&self, work: impl Iterator<Item = Work>, is_last: bool) -> Demand {
        self.take_item(|state, position| {
            let position = state.unfinished_key.unwrap_or(position);
            if state.unfinished_key.replace(position).is_none() {
                state.totals.begin(position);
            }
            work.for_each(|work| self.add_work(state, position, work));
            if is_last {
                state.totals.end(position);
                state.unfinished_key = None;
            }
        })
    }

    fn take_item(&self, add: impl FnOnce(&mut State, usize)) -> Demand {
        let state = &mut *self.state.lock();
        if state.is_over {
            return Demand::Stop;
        }
        add(state, state.totals.read);
        state.totals.read += 1;
        state.source_waits = state.weight > Pace::CAPACITY;
        if state.skipped >= SKIPPED_AT_A_TIME {
            (state.skipped, state.source_waits) = (0, true);
            self.changed.notify_one();
        }
        if state.source_waits { Demand::Wait } else { Demand::More }
    }

    /// A group's commands are sent before its steps, so a `SET` starts a new group if the current
    /// group has steps on the same key.
    fn add_work(&self, state: &mut State, position: usize, work: Work) {
        match work {
            Work::Set(set) => {
                if state.group.keys_of_steps.contains(&*set.keys[0]) {
                    self.close_group(state);
                }
                self.add_command(state, position, set);
            }
            Work::Step { key, bytes } => {
                self.make_room(state, position, bytes);
                state.group.keys_of_steps.insert(key);
                state.group.steps.push(Item { position, work: () });
            }
        }
    }

    fn add_command(&self, state: &mut State, position: usize, work: Command) {
        self.make_room(state, position, self.batch.call.bytes_of(&work));
        state.group.commands.push(Item { position, work });
    }

    fn make_room(&self, state: &mut State, position: usize, bytes: usize) {
        if !state.tally.has_room(1, bytes, self.batch.max_bytes) {
            self.close_group(state);
        }
        if state.group.is_empty() {
            state.group_start = Some((Instant::now(), position));
            state.totals.begin(position);
            self.changed.notify_one();
        }
        state.tally.add(1, bytes);
    }

    /// Ends the input. Items offered before a failure of the source are still sent. Returns false
    /// if the feed is already over.
    pub(crate) fn end(&self, outcome: Result<()>) -> bool {
        let mut state = self.state.lock();
        if !state.is_over {
            self.close_group(&mut state);
            state.end.get_or_insert(outcome);
            self.changed.notify_one();
        }
        !state.is_over
    }

    pub(crate) fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.weight == 0 && state.group.is_empty() && state.end.is_none() && !state.is_over
    }

    fn close_group(&self, state: &mut State) {
        let Some((_, first)) = state.group_start.take() else { return };
        let Group { commands, steps, .. } = take(&mut state.group);
        let prepare = |operation| Sending::Commands(self.batch.prepare(operation).into());
        let mut loads: Vec<_> = self
            .plan
            .loads(commands, &self.batch.call)
            .into_iter()
            .map(|load| load.map(prepare))
            .collect();
        if let (Plan::Restore { send_steps, .. }, count @ 1..) = (&self.plan, steps.len()) {
            loads.push(Load::new(steps).map(|_| Sending::Steps(send_steps(count, &self.batch))));
        }
        state.tally = Tally::default();
        state.totals.end(first);
        for load in loads {
            state.totals.begin(load.positions[0]);
            state.weight += load.weight;
            state.closed.push_back(load);
        }
    }

    pub(crate) async fn run(&self, source: impl Source) -> (Totals, Result<()>) {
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
                state
                    .group_start
                    .filter(|_| running.is_empty())
                    .map(|(started, _)| started + LINGER)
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

    /// Returns the load's weight, which the caller subtracts from the total.
    async fn send(&self, load: Load<Sending>) -> u32 {
        // Keeping `report` alive holds the load's place in the batch until progress is reported.
        let mut report;
        let outcome = match load.work {
            Sending::Commands(driver) => {
                report = driver.report().await;
                // `SET … NX` gives null for a key that it leaves alone.
                let is_done = |result: &Value| !self.plan.keeps_existing() || result.is_text("OK");
                self.tally(&report.take_results(), is_done, Value::number)
            }
            Sending::Steps(stored) => self.tally(&stored.await, |is_stored| *is_stored, |_| None),
        };
        let (done, resume_at) = {
            let totals = &mut self.state.lock().totals;
            (totals.finish(&load.positions, load.superseded, outcome), totals.resume_at())
        };
        self.batch.advance(done, Some(resume_at)).await;
        load.weight
    }

    /// Stops the batch on a failure before anything is awaited. Otherwise the next load on the same
    /// keys could be sent in spite of the failure.
    fn tally<T>(
        &self,
        results: &[Result<T>],
        is_done: impl Fn(&T) -> bool,
        number: fn(&T) -> Option<f64>,
    ) -> LoadOutcome {
        if let Some(error) = results.iter().find_map(|result| result.as_ref().err()) {
            self.batch.pace.stop(error.clone());
        }
        LoadOutcome {
            done: results.iter().flatten().filter(|result| is_done(result)).count(),
            sum: results.iter().flatten().filter_map(number).sum(),
            failed: results.iter().position(Result::is_err),
        }
    }

    fn conclude(&self, state: &mut State) -> (Totals, Result<()>) {
        (state.is_over, state.group) = (true, Group::default());
        let totals = take(&mut state.totals);
        let outcome = self.batch.pace.check().and(state.end.take().unwrap_or(Ok(())));
        (totals, outcome.map_err(|error| self.batch.call.failed(error)))
    }
}
