//! The addon's one export. Each JavaScript thread makes its own, in `lib/call.js`.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use napi::Env;
use napi::bindgen_prelude::{External, Unknown};
use napi_derive::napi;
use tokio_util::sync::CancellationToken;

use super::caller::{FindCall, Mailbox};
use super::output::settle;
use super::{Caller, Js, Scope, runtime};
use crate::error::Error;
use crate::helpers::{self, Helper};
use crate::input::{Invocation, Session};

#[napi]
pub struct Bridge {
    mailbox: Arc<Mailbox>,
    session: Session,
}

#[napi]
impl Bridge {
    #[napi(constructor, catch_unwind)]
    pub fn new(find_call: FindCall) -> Self {
        Self { mailbox: Mailbox::new(find_call), session: Session::default() }
    }

    /// Reads the call's arguments and takes its turns before it returns, so that values are those
    /// of the moment of the call, and calls queue in the order in which they were made.
    #[napi(catch_unwind)]
    pub fn start(
        &self,
        env: Env,
        call: Unknown,
        id: u32,
        name: String,
        wants_traces: bool,
    ) -> napi::Result<()> {
        let scope = Scope::new(env, call);
        let wants_logs = self.session.wants_logs();
        let caller = Caller { mailbox: self.mailbox.clone(), id, wants_logs, wants_traces };
        let invocation = Invocation::new(&scope, &self.session, caller.clone());
        let task = match helpers::named(&name) {
            Some(Helper::Async(helper)) => helper(&invocation),
            Some(Helper::Sync(helper)) => {
                let settled = settle(&scope, helper(&invocation));
                return settled.map_err(|error| napi::Error::from_reason(error.to_string()));
            }
            None => return Err(napi::Error::from_reason(format!("No helper is named {name}"))),
        };
        self.mailbox.hold_process(&scope);
        runtime::spawn(async move {
            let outcome = AssertUnwindSafe(async { task?.await }).catch_unwind().await;
            let outcome =
                outcome.unwrap_or_else(|_| Err(Error::internal("a panic, shown on stderr")));
            let mailbox = caller.mailbox.clone();
            caller.post(move |scope| {
                mailbox.release_process(scope);
                settle(scope, outcome)
            });
        });
        Ok(())
    }

    /// A token for `lib/signals.js` to keep with a signal.
    #[napi(catch_unwind)]
    pub fn new_cancellation(&self) -> External<CancellationToken> {
        External::new(self.session.cancellation())
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self, token: &External<CancellationToken>) {
        token.cancel();
    }

    /// Delivers what Rust asked for under `ticket`. A late answer is ignored.
    #[napi(catch_unwind)]
    pub fn answer(&self, env: Env, call: Unknown, ticket: u32, value: Unknown) {
        if let Some(listener) = self.mailbox.take_listener(ticket) {
            listener(Js::new(&Scope::new(env, call), value));
        }
    }
}
