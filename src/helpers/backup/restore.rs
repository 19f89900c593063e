//! `restore`: turns rows into the work of a feed.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::row::Row;
use super::steps::{Planner, RowWrite, Steps};
use super::store::store;
use crate::client::Setup;
use crate::helpers::bulk::feed::{Demand, Feed, Plan, Work};
use crate::helpers::common::batch::{Batch, BatchOptions};

pub(crate) struct Restore {
    pub feed: Arc<Feed>,
    planner: Mutex<Planner>,
    unsent: Arc<Mutex<VecDeque<Steps>>>,
}

impl Restore {
    pub(crate) fn new(
        setup: &Setup,
        keeps_existing: bool,
        options: BatchOptions,
        total: Option<usize>,
    ) -> Self {
        let unsent = Arc::<Mutex<VecDeque<Steps>>>::default();
        let queue = unsent.clone();
        let send_steps = Box::new(move |count, Batch { call, pace, .. }: &Batch| {
            store(call, pace, queue.lock().drain(..count).collect(), keeps_existing)
        });
        let feed = Feed::new(setup, Plan::Restore { keeps_existing, send_steps }, options, total);
        let planner = Planner::new(feed.batch.call.clone(), feed.batch.max_bytes, keeps_existing);
        Self { feed, planner: planner.into(), unsent }
    }

    /// `row` is `None` for a skipped row.
    pub(crate) fn offer(&self, row: Option<Row>) -> Demand {
        let Some(row) = row else { return self.feed.skip() };
        let (is_last, writes) = (row.is_last(), self.planner.lock().writes_for(row));
        let work = writes.into_iter().map(|write| match write {
            RowWrite::Set(set) => Work::Set(set),
            RowWrite::Steps(steps) => {
                let bytes = steps.bytes_in_request(self.feed.batch.call.prefix());
                let key = steps.key.clone();
                self.unsent.lock().push_back(steps);
                Work::Step { key, bytes }
            }
        });
        self.feed.offer_piece(work, is_last)
    }
}
