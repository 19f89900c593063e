//! Stands between the check and the transport. It listens, and plays the faults of a network.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::error::{ErrorKind, Result};
use crate::observer::{Level, Observer, Trace};
use crate::protocol::guard::RECORD_PREFIX;
use crate::protocol::reply::Reply;
use crate::protocol::ruling::split_count;
use crate::transport::{HttpRequest, HttpResponse, Transport};

/// What happens to the next guarded request.
#[derive(Clone, Copy)]
pub enum Fault {
    /// It arrives twice, and both replies are lost.
    Doubled,
    /// It times out, and is kept for `land_held`.
    Held,
}

pub struct Tap {
    transport: Arc<dyn Transport>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    fault: Option<Fault>,
    held: Option<HttpRequest>,
    has_seen_sync_token: bool,
    billed_commands: usize,
}

impl Tap {
    pub fn new(transport: Arc<dyn Transport>) -> Arc<Self> {
        Arc::new(Self { transport, state: Mutex::default() })
    }

    /// Gives `None` if no request of `call` was guarded, so that the fault was never played.
    pub async fn play<T>(&self, fault: Fault, call: impl Future<Output = T>) -> Option<T> {
        self.state.lock().fault = Some(fault);
        let outcome = call.await;
        self.state.lock().fault.take().is_none().then_some(outcome)
    }

    pub async fn land_held(&self) -> Result<()> {
        let held = self.state.lock().held.take();
        self.send_extra(held.ok_or(ErrorKind::Timeout)?).await.map(drop)
    }

    pub fn has_seen_sync_token(&self) -> bool {
        self.state.lock().has_seen_sync_token
    }

    pub fn billed_commands(&self) -> usize {
        self.state.lock().billed_commands
    }

    /// A copy that no call knows of. Gives whether the guard answered it.
    async fn send_extra(&self, request: HttpRequest) -> Result<bool> {
        let sent = tokio::time::timeout(request.timeout, self.transport.send(request));
        let body = sent.await.or(Err(ErrorKind::Timeout))??.body?;
        let count = Reply { body: &body, status: 0 }.result().and_then(split_count);
        self.state.lock().billed_commands += 1 + count.as_ref().map_or(0, |(count, _)| *count);
        Ok(count.is_ok())
    }
}

impl Transport for Tap {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        let body = String::from_utf8_lossy(request.request.body.as_deref().unwrap_or_default());
        let fault = self.state.lock().fault.take_if(|_| body.contains(RECORD_PREFIX));
        Box::pin(async move {
            match fault {
                Some(Fault::Held) => self.state.lock().held = Some(request),
                Some(Fault::Doubled) if self.send_extra(request.clone()).await? => {
                    self.transport.send(request).await?;
                }
                _ => {
                    let response = self.transport.send(request).await?;
                    let mut state = self.state.lock();
                    state.has_seen_sync_token |= response.sync_token.is_some();
                    // The server turned this form of the script down, and the next may pass.
                    state.fault = state.fault.or(fault);
                    return Ok(response);
                }
            }
            Err(ErrorKind::Timeout.into())
        })
    }
}

impl Observer for Tap {
    fn wants_logs(&self) -> bool {
        false
    }

    fn write(&self, _: Level, _: String) {}

    fn wants_traces(&self) -> bool {
        true
    }

    fn trace(&self, trace: Trace) {
        self.state.lock().billed_commands += trace.billed_commands;
    }
}
