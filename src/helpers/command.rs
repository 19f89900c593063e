//! `redisCommand`: any one command, retried wherever a repeat cannot do harm.

use super::{Task, task};
use crate::error::{Error, Result};
use crate::input::{Arg, Invocation};
use crate::node::Output;
use crate::retry::Policy;
use crate::upstash::{Request, reply};

pub const CONTRACT: Policy = Policy::with_timeout_secs(15);

pub fn redis_command(invocation: &Invocation) -> Result<Task> {
    let [url, token, command, options] =
        invocation.arguments(["url", "token", "command", "options"])?;
    let command = command.command()?;
    let mut options = invocation.established_options(&options, &["label", "idempotent"])?;
    let label = options.get("label", Arg::string)?.filter(|label| !label.is_empty());
    let idempotent = options.get("idempotent", Arg::flag)?;
    let url = url.optional(Arg::string)?.unwrap_or_default();
    let token = token.optional(Arg::string)?.unwrap_or_default();
    options.tuning.credentials =
        Some(invocation.session.credentials([url, token], ["url", "token"])?);
    let call = invocation.call(CONTRACT, &options)?;

    task(async move {
        let mut request = Request::command(command.encode()).declared_idempotent(idempotent);
        request.label = label.unwrap_or(request.label);
        call.send(request, reply::whole).await.map(Output::json).map_err(Error::final_if_retried)
    })
}
