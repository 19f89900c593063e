//! What `lib/` needs beside the helpers.

use napi::Env;
use napi::bindgen_prelude::{External, Unknown};
use napi_derive::napi;
use tokio_util::sync::CancellationToken;

use crate::node::bridge::mailbox::Mailbox;
use crate::node::bridge::thread::Thread;
use crate::node::bridge::threadsafe_function::ThreadsafeFunction;
use crate::node::client::Client;
use crate::node::js_call::JsCall;

/// Each JavaScript thread calls this once, and gets the client of its top-level exports.
#[napi(catch_unwind)]
pub fn open_thread(
    env: Env,
    find_call: Unknown,
    resource: Unknown,
    wants_debug: bool,
) -> napi::Result<External<Client>> {
    let mailbox = Mailbox::new(ThreadsafeFunction::new(env, find_call, resource)?);
    Ok(External::new(Client::top_level(Thread::new(mailbox, wants_debug))))
}

/// Delivers what Rust asked for under `ticket`. A late answer is ignored.
#[napi(catch_unwind)]
pub fn answer(call: JsCall, ticket: u32, value: Unknown) {
    let scope = call.scope();
    if let Some(listener) = scope.mailbox.take_listener(ticket) {
        listener(scope.env, scope.call, scope.mailbox, value);
    }
}

/// A token for `lib/core/signals.js` to keep with a signal. The end of the thread cancels it too.
#[napi(catch_unwind)]
pub fn new_cancellation(call: JsCall) -> External<CancellationToken> {
    External::new(call.client().thread.ended.child_token())
}

/// The token's signal has been aborted.
#[napi(catch_unwind)]
pub fn cancel(token: &External<CancellationToken>) {
    token.cancel();
}
