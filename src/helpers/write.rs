//! `writeExtraKey`, and the ordered `SET` that the meta writers share with it.

use std::sync::Arc;

use super::{Task, envelope, task};
use crate::call::Call;
use crate::database::Turn;
use crate::error::{Error, Result};
use crate::input::{Arg, Invocation};
use crate::node::{Js, Output};
use crate::observer::Level;
use crate::retry::Policy;
use crate::upstash::{Encoded, Request, Ttl, reply};

pub const CONTRACT: Policy = Policy::with_timeout_secs(10);

/// A value to store, as it was at the moment of the call.
pub struct Write {
    pub key: String,
    pub value: String,
    pub ttl: Ttl,
}

pub fn write_extra_key(invocation: &Invocation) -> Result<Task> {
    let [key, data, ttl, meta, options] =
        invocation.arguments(["key", "data", "ttl", "envelopeMeta", "options"])?;
    let write = Write::extra_key(&key, &data, &ttl, meta.if_truthy(Arg::record)?)?;
    let call = invocation.call(CONTRACT, &invocation.options(&options, &[])?)?;
    let [turn] = call.database().turns.take([&write.key]);

    task(async move {
        write.send_as_extra_key(&call, turn).await?;
        Ok(Output::undefined())
    })
}

pub fn label(key: &str) -> String {
    ["Extra key ", key].concat()
}

impl Write {
    pub fn extra_key(key: &Arg, data: &Arg, ttl: &Arg, meta: Option<Js>) -> Result<Self> {
        let key = key.string()?;
        let name_the_key = |error: Error| error.about(label(&key));
        let ttl = ttl.ttl().map_err(name_the_key)?;
        let value = envelope::wrap(&key, data, meta).map_err(name_the_key)?;
        Ok(Self { key, value, ttl })
    }

    pub fn encode(self) -> (String, Encoded) {
        let command = Encoded::set(&self.key, Arc::new(self.value), Some(self.ttl));
        (self.key, command)
    }

    pub async fn send(self, call: &Arc<Call>, mut turn: Turn, label: &str) -> Result<()> {
        let (_, command) = self.encode();
        call.wait_for(&mut turn).await?;
        call.send(Request::command(command).labelled(label).hedged_write(), reply::success).await
    }

    pub async fn send_as_extra_key(self, call: &Arc<Call>, turn: Turn) -> Result<()> {
        let label = label(&self.key);
        self.send(call, turn, &label).await?;
        call.observer().log(Level::Log, format_args!("  {label}: written"));
        Ok(())
    }
}
