//! The `Requester` through which `@upstash/redis` sends. See `lib/core/requester.js`.

use futures_util::FutureExt;
use napi_derive::napi;

use super::commands::{read_commands, start_pipeline};
use crate::error::{Error, Refusal};
use crate::helpers::values::command::{CommandOptions, run_command};
use crate::helpers::values::pipeline::PipelineOptions;
use crate::node::input::argument::Arg;
use crate::node::input::options::SIGNAL;
use crate::node::js_call::{JsCall, task};
use crate::node::output::Output;
use crate::protocol::{Route, entry_json};

/// One request of `@upstash/redis`.
#[napi]
pub fn request(call: JsCall) {
    call.run(|inputs| {
        let [request] = inputs.arguments(["request"])?;
        let mut options = inputs.no_options();
        if let Some(signal) = request.member(c"signal")?.optional(|_| request.field(c"signal"))? {
            options.add(SIGNAL, signal);
        }
        let (path, body) = (request.member(c"path")?, request.member(c"body")?);
        let path = path.optional(|path| path.each(|part| part.string()))?;
        let route = Route::at(&path.unwrap_or_default().join("/")).ok_or_else(|| {
            Error::bad_input(
                "the requester takes commands, pipelines and transactions, but no subscriptions",
            )
        })?;
        if route != Route::Command {
            let pipeline = PipelineOptions {
                atomic: route == Route::Transaction,
                keep_errors: true,
                ..Default::default()
            };
            return start_pipeline(inputs, read_commands(&body)?, &options, pipeline);
        }
        let integers = inputs.integers();
        let (setup, command) = (inputs.setup(&options)?, body.command()?);
        options.settings.prefix.check(&command)?;
        let is_script = command.is_script();
        let outcome = run_command(&setup, command, CommandOptions::default());
        task(outcome.map(move |outcome| {
            let entry = outcome
                .map(Ok)
                .or_else(|error| as_answer(&error, is_script).map(Err).ok_or(error))?;
            Ok(Output::result(entry_json(entry), integers))
        }))
    });
}

/// The SDK treats Redis's refusal of a command as an answer, and throws its own error. That error
/// cannot say that an earlier attempt may have run, so the refusal is passed on only if no attempt
/// may have run, or if the refusal may be a script's own result.
fn as_answer(error: &Error, is_script: bool) -> Option<Refusal> {
    let refusal = error.kind.refusal()?;
    let is_whole_truth = !error.may_have_run || (is_script && refusal.may_come_from_a_script());
    is_whole_truth.then(|| refusal.clone())
}

/// The SDK reads the token before each command, so the command reports any bad credentials.
#[napi]
pub fn sync_token(call: JsCall) {
    call.run_sync(|inputs| {
        let credentials = inputs.credentials(&inputs.no_options(), None);
        Ok(Output::of(&credentials.ok().and_then(|it| it.sync_token()).unwrap_or_default()))
    });
}

/// The setter of the requester's `upstashSyncToken`.
#[napi]
pub fn set_sync_token(call: JsCall) {
    call.run_sync(|inputs| {
        let [token] = inputs.arguments(["readYourWritesSyncToken"])?;
        let token = token.optional(Arg::string)?.unwrap_or_default();
        inputs.credentials(&inputs.no_options(), None)?.adopt_sync_token(&token)?;
        Ok(Output::undefined())
    });
}
