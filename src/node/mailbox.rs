//! The way back to JavaScript from the network thread.
//!
//! Logs, questions and the outcome all go through one queue, so they arrive in order: a call's logs
//! are written before its promise settles. All that is ready is delivered at once, so calls that
//! were answered together make their next calls together.

use std::collections::HashMap;
use std::mem::take;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use napi::bindgen_prelude::Unknown;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode::NonBlocking};
use napi::{Env, Status, sys};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::output::to_json;
use super::scope::{Scope, apply, take_exception};
use super::value::Js;
use crate::error::{ErrorKind, Result};
use crate::observer::{Level, Observer, Trace};

/// Gives the function that finds a `Call` by its id. It is weak: only a call holds the process.
pub type Doorbell = ThreadsafeFunction<(), Unknown<'static>, (), Status, false, true>;

type Errand = Box<dyn FnOnce(&Scope) -> Result<()> + Send>;
type Listener = Box<dyn FnOnce(Js) + Send>;

/// Shared by the calls of one JavaScript thread.
pub struct Mailbox {
    doorbell: Doorbell,
    /// Each with the id of its call.
    errands: Mutex<Vec<(u32, Errand)>>,
    holders: AtomicU32,
    listeners: Mutex<HashMap<u32, Listener>>,
    tickets: AtomicU32,
}

/// The JavaScript side of one call.
pub struct Caller {
    pub mailbox: Arc<Mailbox>,
    pub id: u32,
    pub wants_logs: bool,
    pub wants_traces: bool,
    pub holds_process: AtomicBool,
}

/// What JavaScript will send under `ticket`. Dropping it withdraws the question.
pub struct Answer<T> {
    pub ticket: u32,
    caller: Arc<Caller>,
    receiver: oneshot::Receiver<Result<T>>,
}

/// A JavaScript value that stays alive until this is dropped.
pub struct Kept {
    pub id: u32,
    mailbox: Arc<Mailbox>,
}

impl Mailbox {
    pub fn new(doorbell: Doorbell) -> Arc<Self> {
        Arc::new(Self {
            doorbell,
            errands: Mutex::default(),
            holders: AtomicU32::new(0),
            listeners: Mutex::default(),
            tickets: AtomicU32::new(0),
        })
    }

    pub fn take_listener(&self, ticket: u32) -> Option<Listener> {
        self.listeners.lock().remove(&ticket)
    }

    fn post(self: &Arc<Self>, id: u32, errand: Errand) {
        let mut errands = self.errands.lock();
        errands.push((id, errand));
        if errands.len() > 1 {
            return;
        }
        drop(errands);
        let mailbox = self.clone();
        match Handle::try_current() {
            // As a task, it rings after the others that are ready have posted too.
            Ok(runtime) => drop(runtime.spawn(async move { mailbox.ring() })),
            Err(_) => mailbox.ring(),
        }
    }

    fn ring(self: Arc<Self>) {
        let mailbox = self.clone();
        let status =
            self.doorbell.call_with_return_value((), NonBlocking, move |find_call, env| {
                if let Ok(find_call) = find_call {
                    mailbox.deliver(env, find_call);
                }
                // napi would make an error here an uncaught exception.
                Ok(())
            });
        if status != Status::Ok {
            // The thread is ending. An errand may post when it is dropped, so not under the lock.
            let undeliverable = take(&mut *self.errands.lock());
            drop(undeliverable);
        }
    }

    fn deliver(self: &Arc<Self>, env: Env, find_call: Unknown) {
        let errands = take(&mut *self.errands.lock());
        for (id, errand) in errands {
            match apply(env, find_call, find_call, (id,)) {
                Ok(call) => {
                    let scope = Scope { env, call, mailbox: self };
                    catch_unwind(AssertUnwindSafe(|| errand(&scope))).ok();
                }
                Err(_) => drop(take_exception(env)),
            }
        }
    }
}

impl Caller {
    /// Says whether the event loop is to wait for this call. It need not while the call itself only
    /// waits for the caller's code.
    pub fn hold_process(&self, scope: &Scope, holds: bool) {
        if self.holds_process.swap(holds, Relaxed) == holds {
            return;
        }
        let (env, Mailbox { doorbell, holders, .. }) = (scope.env.raw(), &*self.mailbox);
        // SAFETY: a scope exists only on the function's thread, and the mailbox has not released it.
        unsafe {
            if holds && holders.fetch_add(1, Relaxed) == 0 {
                sys::napi_ref_threadsafe_function(env, doorbell.raw());
            } else if !holds && holders.fetch_sub(1, Relaxed) == 1 {
                sys::napi_unref_threadsafe_function(env, doorbell.raw());
            }
        }
    }

    /// Runs `errand` on JavaScript's thread, unless that thread is ending.
    pub fn post(&self, errand: impl FnOnce(&Scope) -> Result<()> + Send + 'static) {
        self.mailbox.post(self.id, Box::new(errand));
    }

    /// Runs `errand` on JavaScript's thread, and gives its outcome.
    pub fn visit<T, E>(&self, errand: E) -> impl Future<Output = Result<T>> + use<T, E>
    where
        T: Send + 'static,
        E: FnOnce(&Scope) -> Result<T> + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        self.post(|scope| {
            sender.send(errand(scope)).ok();
            Ok(())
        });
        receive(receiver)
    }

    /// `read` runs on JavaScript's thread at the very moment of the answer.
    pub fn expect<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(Js) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let (sender, receiver) = oneshot::channel();
        let ticket = self.mailbox.tickets.fetch_add(1, Relaxed);
        let listener = Box::new(|answer: Js| drop(sender.send(read(answer))));
        self.mailbox.listeners.lock().insert(ticket, listener);
        Answer { ticket, caller: self.clone(), receiver }
    }

    /// Awaits a value from the caller's code, which holds nothing open, and then calls `next`.
    pub fn after<T: Send + 'static>(
        self: &Arc<Self>,
        pending: Js,
        next: impl FnOnce(Js) -> Result<T> + Send + 'static,
    ) -> Result<Answer<T>> {
        let caller = self.clone();
        let answer = self.expect(move |report| {
            caller.hold_process(report.scope, true);
            next(super::engine::settlement(report)?)
        });
        pending.scope.await_value(answer.ticket, pending)?;
        self.hold_process(pending.scope, false);
        Ok(answer)
    }
}

impl Observer for Caller {
    fn wants_logs(&self) -> bool {
        self.wants_logs
    }

    fn write(&self, level: Level, line: String) {
        self.post(move |scope| scope.log(level, line));
    }

    fn wants_traces(&self) -> bool {
        self.wants_traces
    }

    fn trace(&self, trace: Trace) {
        let trace = to_json(&trace);
        self.post(|scope| scope.trace(trace));
    }
}

impl<T> Answer<T> {
    pub async fn get(&mut self) -> Result<T> {
        receive(&mut self.receiver).await
    }
}

impl<T> Drop for Answer<T> {
    fn drop(&mut self) {
        let ticket = self.ticket;
        if self.caller.mailbox.take_listener(ticket).is_some() {
            self.caller.post(move |scope| scope.withdraw(ticket));
        }
    }
}

impl Kept {
    pub fn new(mailbox: &Arc<Mailbox>, id: u32) -> Self {
        Self { id, mailbox: mailbox.clone() }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        let id = self.id;
        self.mailbox.post(0, Box::new(move |scope| scope.forget(id)));
    }
}

/// A sender is dropped unused only when JavaScript's thread is ending.
async fn receive<T, E>(
    receiver: impl Future<Output = std::result::Result<Result<T>, E>>,
) -> Result<T> {
    receiver.await.unwrap_or_else(|_| Err(ErrorKind::Aborted.into()))
}
