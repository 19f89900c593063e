//! Many independent commands, in few requests that go out several at a time.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::OwnedSemaphorePermit;

use super::progress::{OnProgress, Progress};
use crate::client::{Call, Execution, Operation, Pace};
use crate::error::Result;
use crate::protocol::{Command, DEFAULT_MAX_BYTES, Value, split};

#[derive(Default)]
pub struct BatchOptions {
    pub max_bytes: Option<usize>,
    pub on_progress: Option<OnProgress>,
}

pub struct Batch {
    pub call: Arc<Call>,
    pub pace: Arc<Pace>,
    pub max_bytes: usize,
    /// After a failure, no further request starts.
    pub stops_at_failure: bool,
    progress: Progress,
}

impl Batch {
    pub fn new(call: Arc<Call>, options: BatchOptions, total: Option<usize>) -> Self {
        let max_bytes = options.max_bytes.unwrap_or(DEFAULT_MAX_BYTES);
        let progress = Progress::new(options.on_progress, total);
        Self { call, pace: Pace::new(), max_bytes, stops_at_failure: false, progress }
    }

    pub fn stopping_at_failure(self) -> Self {
        Self { stops_at_failure: true, ..self }
    }

    pub fn prepare(&self, operation: Operation) -> Execution {
        Execution::new(&self.call, Operation { pace: Some(self.pace.clone()), ..operation })
    }

    /// `operation` says how to send each group of the commands.
    pub fn prepare_all(
        &self,
        commands: impl IntoIterator<Item = Command>,
        operation: impl Fn(Vec<Command>) -> Operation,
    ) -> Vec<Execution> {
        let groups = split(commands, self.max_bytes, |command| self.call.bytes_of(command));
        groups.into_iter().map(|group| self.prepare(operation(group))).collect()
    }

    /// A result for each command.
    pub async fn run(&self, execution: Execution) -> Vec<Result<Value>> {
        self.run_with_permit(execution).await.0
    }

    /// The batch starts another operation only once the permit is dropped.
    pub async fn run_with_permit(
        &self,
        execution: Execution,
    ) -> (Vec<Result<Value>>, Option<OwnedSemaphorePermit>) {
        let mut report = execution.report().await;
        let results = report.take_results();
        let told = self.progress.advance(results.iter().flatten().count()).await;
        let mut failures = results.iter().filter_map(|result| result.as_ref().err());
        if let Some(error) = told.as_ref().err().or(failures.find(|_| self.stops_at_failure)) {
            self.pace.stop(error.clone());
        }
        (results, report.batch_permit)
    }

    pub async fn run_all(&self, executions: Vec<Execution>) -> Vec<Result<Value>> {
        let groups = join_all(executions.into_iter().map(|execution| self.run(execution))).await;
        groups.into_iter().flatten().collect()
    }
}
