//! Runs any single command, and retries it when a repeat is harmless.

use std::sync::Arc;

use super::bytes::{confirm_base64, confirm_raw_bodies, explain_raw_body, explain_size};
use crate::client::{Call, Driver, Operation, Order, Reading, Setup};
use crate::error::{Error, Result};
use crate::helpers::STANDARD;
use crate::protocol::{Command, Decoded, Effect, Value};

const WITH_BYTES: &str = "A command with a Buffer";

#[derive(Default)]
pub(crate) struct CommandOptions {
    pub label: Option<String>,
    pub declared_effect: Option<Effect>,
}

pub(crate) fn run_command(
    setup: &Setup,
    command: Command,
    options: CommandOptions,
) -> impl Future<Output = Result<Value>> + use<> {
    start(setup.call(STANDARD), command, options, false)
}

/// Gives the strings of the result as bytes.
pub(crate) fn run_command_for_bytes(
    setup: &Setup,
    command: Command,
    options: CommandOptions,
) -> impl Future<Output = Result<Decoded>> + use<> {
    let label = ["Redis ", &command.name].concat();
    let call = setup.call(STANDARD);
    let value = start(call.clone(), command, options, true);
    async move {
        let decoded = Decoded::of_value(&value.await.map_err(explain_size)?, true);
        decoded.map_err(|problem| call.failed(Error::reply(label, problem)))
    }
}

fn start(
    call: Arc<Call>,
    command: Command,
    options: CommandOptions,
    in_base64: bool,
) -> impl Future<Output = Result<Value>> + use<> {
    let has_bytes = command.is_binary() && command.is_well_formed;
    let is_risky = command.could_run_without_its_bytes();
    let operation = Operation::command(command);
    let driver = Driver::new(
        &call,
        Operation {
            label: options.label.filter(|label| !label.is_empty()).unwrap_or(operation.label),
            declared_effect: options.declared_effect,
            reading: Reading::WholeObject,
            order: Order::WhenPipelined,
            in_base64,
            checks_text: !in_base64,
            ..operation
        },
    );
    async move {
        if is_risky {
            Box::pin(confirm_raw_bodies(&call, WITH_BYTES)).await?;
        }
        if in_base64 {
            Box::pin(confirm_base64(&call, "The option bytes")).await?;
        }
        let explain = |error| if has_bytes { explain_raw_body(WITH_BYTES, error) } else { error };
        Ok(driver.value().await.map_err(explain).map_err(Error::final_if_retried)?.0)
    }
}
