//! Any one command, retried wherever a repeat cannot do harm.

use super::STANDARD;
use crate::client::{Context, Execution, Operation, Order, Reading};
use crate::error::{Error, Result};
use crate::protocol::{Command, Value};

#[derive(Default)]
pub struct CommandOptions {
    pub label: Option<String>,
    pub idempotent: Option<bool>,
}

pub fn run_command(
    context: &Context,
    command: Command,
    options: CommandOptions,
) -> impl Future<Output = Result<Value>> + use<> {
    let operation = Operation::command(command);
    let execution = Execution::new(
        &context.call(STANDARD),
        Operation {
            label: options.label.filter(|label| !label.is_empty()).unwrap_or(operation.label),
            idempotent: options.idempotent,
            reading: Reading::WholeObject,
            order: Order::WhenPipelined,
            ..operation
        },
    );
    async move { Ok(execution.value().await.map_err(Error::final_if_retried)?.0) }
}
