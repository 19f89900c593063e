//! The JavaScript side of one call, as the network thread sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::oneshot;

use super::engine::settlement;
use super::mailbox::Mailbox;
use super::scope::{Kept, Scope};
use super::value::Js;
use crate::error::{ErrorKind, Result};
use crate::observer::{Level, Observer, Trace};

pub struct JsChannel {
    pub mailbox: Arc<Mailbox>,
    pub id: u32,
    pub wants_logs: bool,
    pub wants_traces: bool,
    pub wants_debug: bool,
    pub holds_process: AtomicBool,
}

/// The answer that JavaScript will send under `ticket`. Dropping the question cancels its work.
pub struct Question<T> {
    pub ticket: u32,
    channel: Arc<JsChannel>,
    receiver: oneshot::Receiver<Result<T>>,
}

impl JsChannel {
    /// Sets whether this call keeps the event loop alive. A call that is only waiting for the
    /// caller's code does not need to.
    pub fn hold_process(&self, scope: &Scope, holds: bool) {
        if self.holds_process.swap(holds, Relaxed) != holds {
            self.mailbox.count_holder(scope.env, holds);
        }
    }

    /// Runs `task` on JavaScript's thread, unless that thread is ending.
    pub fn post(&self, task: impl FnOnce(&Scope) -> Result<()> + Send + 'static) {
        Scope::post(&self.mailbox, self.id, task);
    }

    /// Runs `task` on JavaScript's thread, and gives its outcome.
    pub fn visit<T, E>(&self, task: E) -> impl Future<Output = Result<T>> + use<T, E>
    where
        T: Send + 'static,
        E: FnOnce(&Scope) -> Result<T> + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        self.post(|scope| {
            sender.send(task(scope)).ok();
            Ok(())
        });
        receive(receiver)
    }

    /// `read` runs on JavaScript's thread, synchronously, when JavaScript answers.
    pub fn expect<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(Js) -> Result<T> + Send + 'static,
    ) -> Question<T> {
        let (sender, receiver) = oneshot::channel();
        let ticket = self.mailbox.listen(Box::new(|env, call, mailbox, answer| {
            sender.send(read(Js::new(&Scope { env, call, mailbox }, answer))).ok();
        }));
        Question { ticket, channel: self.clone(), receiver }
    }

    /// Calls the caller's `callback`, awaits the result, and converts that result with `read`.
    pub fn call_back<T, Argument, Read>(
        self: &Arc<Self>,
        callback: Arc<Kept>,
        argument: Argument,
        read: Read,
    ) -> impl Future<Output = Result<T>> + use<T, Argument, Read>
    where
        T: Send + 'static,
        Argument: for<'a> FnOnce(&'a Scope<'a>) -> Result<Js<'a>> + Send + 'static,
        Read: FnOnce(Js) -> Result<T> + Send + 'static,
    {
        let channel = self.clone();
        let started = self.visit(move |scope| {
            channel.after(scope.call_back(scope.kept(&callback)?, argument(scope)?)?, read)
        });
        async { started.await?.answer().await }
    }

    /// Awaits a value from the caller's code without keeping the process alive, then calls `next`.
    pub fn after<T: Send + 'static>(
        self: &Arc<Self>,
        pending: Js,
        next: impl FnOnce(Js) -> Result<T> + Send + 'static,
    ) -> Result<Question<T>> {
        let channel = self.clone();
        let answer = self.expect(move |report| {
            channel.hold_process(report.scope, true);
            next(settlement(report)?)
        });
        pending.scope.await_value(answer.ticket, pending)?;
        self.hold_process(pending.scope, false);
        Ok(answer)
    }
}

impl Observer for JsChannel {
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
        let trace = serde_json::json!(trace).to_string();
        self.post(|scope| scope.trace(trace));
    }

    fn wants_debug(&self) -> bool {
        self.wants_debug
    }

    fn debug(&self, line: String) {
        self.post(|scope| scope.debug(line));
    }

    fn delay_exit(&self) -> Box<dyn Send> {
        self.mailbox.post_holder(true);
        Box::new(ProcessHold(self.mailbox.clone()))
    }
}

struct ProcessHold(Arc<Mailbox>);

impl Drop for ProcessHold {
    fn drop(&mut self) {
        self.0.post_holder(false);
    }
}

impl<T> Question<T> {
    pub async fn answer(&mut self) -> Result<T> {
        receive(&mut self.receiver).await
    }
}

impl<T> Drop for Question<T> {
    fn drop(&mut self) {
        let ticket = self.ticket;
        if self.channel.mailbox.take_listener(ticket).is_some() {
            self.channel.post(move |scope| scope.withdraw(ticket));
        }
    }
}

/// A sender is dropped unused only when JavaScript's thread is ending.
async fn receive<T, E>(receiver: impl Future<Output = Result<Result<T>, E>>) -> Result<T> {
    receiver.await.unwrap_or_else(|_| Err(ErrorKind::Aborted.into()))
}
