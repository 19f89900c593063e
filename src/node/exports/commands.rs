//! Commands and pipelines that the caller writes out.

use futures_util::FutureExt;
use napi_derive::napi;

use crate::error::Result;
use crate::helpers::values::command::{CommandOptions, run_command, run_command_for_bytes};
use crate::helpers::values::pipeline::{PipelineError, PipelineOptions, run_pipeline};
use crate::node::input::argument::Arg;
use crate::node::input::options::Options;
use crate::node::js_call::{BATCH_OPTIONS, Inputs, JsCall, Task, ready, resolve, task};
use crate::node::output::{DetailedError, Output};
use crate::protocol::{Command, Effect};

const COMMAND_OPTIONS: [&str; 2] = ["label", "idempotent"];
const BYTES: &str = "bytes";

/// Takes its URL and token as arguments, and only warns of an unknown option.
#[napi]
pub fn redis_command(call: JsCall) {
    call.run(|inputs| {
        let [url, token, command, options] = inputs.arguments(["url", "token", "command", "options"])?;
        let command = command.lone_command()?;
        let own_names = [&COMMAND_OPTIONS[..], &[BYTES, "url", "token"]].concat();
        let mut options = inputs.established_options(&options, &own_names)?;
        if options.get("url", |_| Ok(()))?.or(options.get("token", |_| Ok(()))?).is_some() {
            inputs.observer().warn(format_args!(
                "WARNING: ignoring url and token in the options: redisCommand uses its first two arguments"
            ));
        }
        let pair = [url.optional(Arg::string)?, token.optional(Arg::string)?];
        let credentials = inputs.client.thread.credentials(pair.map(Option::unwrap_or_default), ["url", "token"]);
        options.settings.credentials = Some(credentials?);
        start_command(inputs, command, &options)
    });
}

/// A client's form of `redisCommand`.
#[napi]
pub fn command(call: JsCall) {
    call.run(|inputs| {
        let [command, options] = inputs.arguments(["command", "options"])?;
        let own_names = [&COMMAND_OPTIONS[..], &[BYTES]].concat();
        start_command(inputs, command.lone_command()?, &inputs.options(&options, &own_names)?)
    });
}

/// Also a client's `pipeline`.
#[napi]
pub fn redis_pipeline(call: JsCall) {
    call.run(|inputs| {
        let [commands, options] = inputs.arguments(["commands", "options"])?;
        let commands = read_commands(&commands)?;
        let own_names = [&["atomic", "keepErrors"][..], &COMMAND_OPTIONS, &BATCH_OPTIONS].concat();
        let options = inputs.options(&options, &own_names)?;
        let pipeline = PipelineOptions {
            command: command_options(&options)?,
            batch: inputs.batch_options(&options)?,
            atomic: options.is_on("atomic")?,
            keep_errors: options.is_on("keepErrors")?,
        };
        start_pipeline(inputs, commands, &options, pipeline)
    });
}

pub(super) fn read_commands(commands: &Arg) -> Result<Vec<Command>> {
    commands.each(|command| command.command())
}

fn command_options(options: &Options) -> Result<CommandOptions> {
    let [label, idempotent] = COMMAND_OPTIONS;
    Ok(CommandOptions {
        label: options.get(label, Arg::string)?,
        declared_effect: options.get(idempotent, Arg::flag)?.map(Effect::of_option),
    })
}

fn start_command(inputs: &Inputs, command: Command, options: &Options) -> Result<Task> {
    options.settings.prefix.check(&command)?;
    let (own, integers) = (command_options(options)?, inputs.integers());
    let setup = inputs.setup(options)?;
    if options.is_on(BYTES)? {
        return resolve(run_command_for_bytes(&setup, command, own), move |result| {
            Output::with(move |scope| {
                let reply = scope.object()?;
                reply.set("result", Output::decoded(result, integers).make(scope)?).map(|()| reply)
            })
        });
    }
    let value = run_command(&setup, command, own);
    resolve(value, move |value| Output::result(value.into_object(), integers))
}

pub(super) fn start_pipeline(
    inputs: &Inputs,
    commands: Vec<Command>,
    options: &Options,
    pipeline: PipelineOptions,
) -> Result<Task> {
    commands.iter().try_for_each(|command| options.settings.prefix.check(command))?;
    if commands.is_empty() {
        return ready(Output::json("[]".into()));
    }
    let (outcome, integers) =
        (run_pipeline(&inputs.setup(options)?, commands, pipeline), inputs.integers());
    task(outcome.map(move |outcome| {
        Ok(match outcome {
            Ok(entries) => Output::entries(entries, integers),
            Err(PipelineError { error, results, unconfirmed, unsent }) => {
                let fields = vec![
                    ("ranCount", Output::of(&results.len())),
                    ("unconfirmedCount", Output::of(&unconfirmed)),
                    ("unsentCount", Output::of(&unsent)),
                    ("results", Output::entries(results, integers)),
                ];
                Output::failure(DetailedError { error, fields, by_key: None })
            }
        })
    }))
}
