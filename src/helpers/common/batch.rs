//! Sends many independent commands in a few concurrent requests.

use std::sync::Arc;

use foldhash::HashSet;
use futures_util::future::join_all;

use super::progress::{OnProgress, Progress};
use crate::client::{Call, Driver, Operation, Pace};
use crate::error::Result;
use crate::protocol::{Command, DEFAULT_MAX_BYTES, Value, split};

#[derive(Default)]
pub struct BatchOptions {
    pub max_bytes: Option<usize>,
    pub on_progress: Option<OnProgress>,
}

pub(crate) struct Batch {
    pub call: Arc<Call>,
    pub pace: Arc<Pace>,
    pub max_bytes: usize,
    progress: Progress,
}

impl Batch {
    pub(crate) fn new(call: Arc<Call>, options: BatchOptions, total: Option<usize>) -> Self {
        let max_bytes = options.max_bytes.unwrap_or(DEFAULT_MAX_BYTES);
        let progress = Progress::new(options.on_progress, total);
        Self { call, pace: Pace::new(), max_bytes, progress }
    }

    pub(crate) fn prepare(&self, operation: Operation) -> Driver {
        Driver::new(&self.call, Operation { pace: Some(self.pace.clone()), ..operation })
    }

    /// `operation` builds the operation that sends one group of the commands.
    pub(crate) fn prepare_all(
        &self,
        commands: impl IntoIterator<Item = Command>,
        operation: impl Fn(Vec<Command>) -> Operation,
    ) -> Vec<Driver> {
        let groups = split(commands, self.max_bytes, |command| self.call.bytes_of(command));
        groups.into_iter().map(|group| self.prepare(operation(group))).collect()
    }

    /// An exception from `onProgress` stops the batch.
    pub(crate) async fn advance(&self, count: usize, resume_at: Option<usize>) {
        self.progress.advance(count, resume_at).await.unwrap_or_else(|error| self.pace.stop(error));
    }

    /// Returns a result for each command. A failed command does not stop the other commands.
    pub(crate) async fn run_all(&self, drivers: Vec<Driver>) -> Vec<Result<Value>> {
        let run = async |driver: Driver| {
            let mut report = driver.report().await;
            let results = report.take_results();
            self.advance(results.iter().flatten().count(), None).await;
            results
        };
        join_all(drivers.into_iter().map(run)).await.into_iter().flatten().collect()
    }
}

/// Removes all but the last command for each key. Each command must replace one whole key.
pub(crate) fn keep_last_for_each_key<T>(items: &mut Vec<T>, command_of: fn(&T) -> &Command) {
    let mut seen = HashSet::default();
    items.reverse();
    items.retain(|item| seen.insert(command_of(item).keys[0].clone()));
    items.reverse();
}
