//! Any commands, in order, in as few requests as servers accept.

use std::borrow::Cow;
use std::sync::Arc;

use super::command::CommandOptions;
use crate::client::{Call, Driver, Operation, Order, Setup};
use crate::error::Error;
use crate::helpers::STANDARD;
use crate::helpers::common::batch::BatchOptions;
use crate::helpers::common::progress::Progress;
use crate::protocol::{Command, DEFAULT_MAX_BYTES, Effect, Entry, Route, effect_of_all, split};

#[derive(Default)]
pub(crate) struct PipelineOptions {
    pub command: CommandOptions,
    pub batch: BatchOptions,
    pub atomic: bool,
    pub keep_errors: bool,
}

/// The commands with `results` come first, then the `unconfirmed`, then the `unsent` commands.
#[derive(Debug)]
pub(crate) struct PipelineError {
    pub error: Error,
    pub results: Vec<Entry>,
    pub unconfirmed: usize,
    pub unsent: usize,
}

struct Pipeline {
    call: Arc<Call>,
    label: String,
    names: Vec<Cow<'static, str>>,
    keep_errors: bool,
    progress: Progress,
}

pub(crate) fn run_pipeline(
    setup: &Setup,
    commands: Vec<Command>,
    options: PipelineOptions,
) -> impl Future<Output = Result<Vec<Entry>, PipelineError>> + use<> {
    let PipelineOptions {
        command: CommandOptions { label, declared_effect },
        batch,
        atomic,
        keep_errors,
    } = options;
    let call = setup.call(STANDARD);
    let pipeline = Pipeline {
        call: call.clone(),
        label: label.unwrap_or_else(|| "Redis pipeline".into()),
        names: commands.iter().map(|command| command.name.clone()).collect(),
        keep_errors,
        progress: Progress::new(batch.on_progress, Some(commands.len())),
    };
    // Find the longest idempotent prefix. Once more than that has run, starting over is harmful.
    let is_harmful = |count| {
        effect_of_all(&commands[..count]).declared(declared_effect) == Effect::NotIdempotent
    };
    let harmless =
        (1..=commands.len()).collect::<Vec<_>>().partition_point(|&count| !is_harmful(count));
    let (route, groups) = if atomic {
        (Route::Transaction, vec![commands])
    } else {
        let max_bytes = batch.max_bytes.unwrap_or(DEFAULT_MAX_BYTES);
        (Route::Pipeline, split(commands, max_bytes, |command| call.bytes_of(command)))
    };
    let prepare = |group| {
        let operation = Operation::list(route, group, &pipeline.label);
        Driver::new(
            &call,
            Operation {
                declared_effect,
                checks_text: true,
                order: Order::WhenPipelined,
                ..operation
            },
        )
    };
    let drivers = groups.into_iter().map(prepare).collect();
    pipeline.run(drivers, harmless)
}

impl Pipeline {
    async fn run(self, drivers: Vec<Driver>, harmless: usize) -> Result<Vec<Entry>, PipelineError> {
        let mut results = Vec::with_capacity(self.names.len());
        let mut attempts = 0;
        for driver in drivers {
            let mut report = driver.report().await;
            let (before, reached) = (results.len(), results.len() + report.reached());
            results.extend(report.take_entries());
            attempts = report.attempts;
            let outcome = match report.failure {
                Some(error) => Err(error),
                None => self.progress.advance(results.len() - before, None).await,
            };
            if let Err(error) = outcome {
                let error = Error { is_final: results.len() > harmless, ..self.call.failed(error) };
                let (unconfirmed, unsent) = (reached - results.len(), self.names.len() - reached);
                return Err(PipelineError {
                    error: error.final_if_retried(),
                    results,
                    unconfirmed,
                    unsent,
                });
            }
        }

        let refusal = results
            .iter()
            .enumerate()
            .find_map(|(index, entry)| Some((index, entry.as_ref().err()?)));
        let Some((index, refusal)) = refusal.filter(|_| !self.keep_errors) else {
            return Ok(results);
        };
        let label = format!("{}: command {index} ({})", self.label, self.names[index]);
        let error = Error::reply(label, refusal.clone().into()).after(attempts);
        let error = Error { is_final: true, ..self.call.failed(error) };
        Err(PipelineError { error, results, unconfirmed: 0, unsent: 0 })
    }
}
