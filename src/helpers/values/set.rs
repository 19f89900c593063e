//! `set`, and the one `SET` with which other helpers store a value.

use std::sync::Arc;

use futures_util::TryFutureExt;

use crate::client::{Call, Driver, Operation, Order, Setup};
use crate::error::Result;
use crate::helpers::STANDARD;
use crate::protocol::{Command, Ttl};

/// A value to store, as it was at the moment of the call.
pub(crate) struct Write {
    pub key: String,
    pub value: String,
    pub ttl: Option<Ttl>,
}

impl Write {
    pub(crate) fn into_command(self) -> Command {
        Command::set(&self.key, &self.value, self.ttl)
    }
}

pub(crate) fn store(
    call: &Arc<Call>,
    set: Command,
    label: String,
) -> impl Future<Output = Result<()>> + use<> {
    let driver =
        Driver::new(call, Operation { label, order: Order::Strict, ..Operation::command(set) });
    async move { driver.value().await.map(drop) }
}

pub(crate) fn set(setup: &Setup, write: Write) -> impl Future<Output = Result<()>> + use<> {
    let label = ["Redis SET ", &write.key].concat();
    // Like other commands, joined `set`s of one key share a request even without the guard.
    let order = if setup.settings.auto_pipeline == Some(true) {
        Order::WhenPipelined
    } else {
        Order::Strict
    };
    let set = Operation { label, order, ..Operation::command(write.into_command()) };
    Driver::new(&setup.call(STANDARD), set).value().map_ok(drop)
}
