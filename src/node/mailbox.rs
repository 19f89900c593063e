//! The way back to JavaScript from the network thread.
//!
//! Logs, questions and the outcome all go through one queue, so they arrive in order: a call's logs
//! are written before its promise settles.

use std::collections::HashMap;
use std::fmt::Arguments;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use napi::bindgen_prelude::Unknown;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode::NonBlocking};
use napi::{Status, sys};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::output::to_json;
use super::{Js, Scope};
use crate::error::{Fault, Result};
use crate::observer::{Level, Observer, Trace};

/// Finds a JavaScript `Call` by its id. It is weak: only a pending call holds the process.
pub type FindCall = ThreadsafeFunction<u32, Unknown<'static>, u32, Status, false, true>;

type Listener = Box<dyn FnOnce(Js) + Send>;

/// Shared by the calls of one JavaScript thread.
pub struct Mailbox {
    find_call: FindCall,
    pending_calls: AtomicU32,
    listeners: Mutex<HashMap<u32, Listener>>,
    tickets: AtomicU32,
}

#[derive(Clone)]
pub struct Caller {
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) id: u32,
    pub(super) wants_logs: bool,
    pub(super) wants_traces: bool,
}

/// What JavaScript will send under `ticket`. Dropping it withdraws the question.
pub struct Answer<T> {
    pub ticket: u32,
    caller: Caller,
    receiver: oneshot::Receiver<Result<T>>,
}

impl Mailbox {
    pub fn new(find_call: FindCall) -> Arc<Self> {
        Arc::new(Self {
            find_call,
            pending_calls: AtomicU32::new(0),
            listeners: Mutex::default(),
            tickets: AtomicU32::new(0),
        })
    }

    /// Makes the event loop wait for one more call.
    pub fn hold_process(&self, scope: &Scope) {
        if self.pending_calls.fetch_add(1, Relaxed) == 0 {
            // SAFETY: a scope exists only on the function's thread, and `self` has not released it.
            unsafe { sys::napi_ref_threadsafe_function(scope.env.raw(), self.find_call.raw()) };
        }
    }

    pub fn release_process(&self, scope: &Scope) {
        if self.pending_calls.fetch_sub(1, Relaxed) == 1 {
            // SAFETY: as in `hold_process`.
            unsafe { sys::napi_unref_threadsafe_function(scope.env.raw(), self.find_call.raw()) };
        }
    }

    pub fn take_listener(&self, ticket: u32) -> Option<Listener> {
        self.listeners.lock().remove(&ticket)
    }
}

impl Caller {
    /// Runs `task` on JavaScript's thread, unless that thread is ending.
    pub(super) fn post(&self, task: impl FnOnce(&Scope) -> Result<()> + Send + 'static) {
        self.mailbox.find_call.call_with_return_value(self.id, NonBlocking, |call, env| {
            if let Ok(call) = call {
                task(&Scope::new(env, call)).ok();
            }
            // napi would make an error here an uncaught exception.
            Ok(())
        });
    }

    /// Runs `task` on JavaScript's thread and waits for it.
    pub async fn visit(
        &self,
        task: impl FnOnce(&Scope) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (sender, receiver) = oneshot::channel();
        self.post(|scope| {
            sender.send(task(scope)).ok();
            Ok(())
        });
        receive(receiver).await
    }

    /// `read` runs on JavaScript's thread at the very moment of the answer.
    pub fn expect<T: Send + 'static>(
        &self,
        read: impl FnOnce(Js) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let (sender, receiver) = oneshot::channel();
        let ticket = self.mailbox.tickets.fetch_add(1, Relaxed);
        let listener = Box::new(|answer: Js| drop(sender.send(read(answer))));
        self.mailbox.listeners.lock().insert(ticket, listener);
        Answer { ticket, caller: self.clone(), receiver }
    }

    pub fn warn(&self, line: Arguments) {
        self.log(Level::Warn, line);
    }
}

impl Observer for Caller {
    fn log(&self, level: Level, line: Arguments) {
        if self.wants_logs {
            let method = match level {
                Level::Log => "log",
                Level::Warn => "warn",
                Level::Error => "error",
            };
            let line = line.to_string();
            self.post(move |scope| scope.invoke("log", (method, line)).map(drop));
        }
    }

    fn wants_traces(&self) -> bool {
        self.wants_traces
    }

    fn trace(&self, trace: Trace) {
        let trace = to_json(&trace);
        self.post(|scope| scope.invoke("trace", (trace,)).map(drop));
    }
}

impl<T> Answer<T> {
    pub async fn get(mut self) -> Result<T> {
        receive(&mut self.receiver).await
    }
}

impl<T> Drop for Answer<T> {
    fn drop(&mut self) {
        let ticket = self.ticket;
        if self.caller.mailbox.take_listener(ticket).is_some() {
            self.caller.post(move |scope| scope.invoke("withdraw", (ticket,)).map(drop));
        }
    }
}

/// A sender is dropped unused only when JavaScript's thread is ending.
async fn receive<T, E>(
    receiver: impl Future<Output = std::result::Result<Result<T>, E>>,
) -> Result<T> {
    receiver.await.unwrap_or_else(|_| Err(Fault::Aborted.into()))
}
