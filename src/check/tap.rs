//! Wraps the transport during the check, to observe requests and inject network faults.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::client::{Meter, Setup};
use crate::error::{ErrorKind, Result};
use crate::protocol::guard::RECORD_PREFIX;
use crate::protocol::reply::Reply;
use crate::protocol::ruling::split_count;
use crate::transport::{HttpRequest, HttpResponse, Transport};

/// What happens to the next guarded request.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    /// The request arrives twice, and both replies are lost.
    Doubled,
    /// The request times out unsent, and is kept for `land_held`.
    Held,
}

pub(super) struct Tap {
    transport: Arc<dyn Transport>,
    meter: Arc<Meter>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    fault: Option<Fault>,
    held: Option<HttpRequest>,
    has_seen_sync_token: bool,
    was_latest_guarded: bool,
}

impl Tap {
    pub(super) fn new(Setup { link, meter, .. }: &Setup) -> Arc<Self> {
        Arc::new(Self {
            transport: link.transport.clone(),
            meter: meter.clone(),
            state: Mutex::default(),
        })
    }

    /// Returns `None` if no request of `call` was guarded, so that no fault was injected.
    pub(super) async fn play<T>(&self, fault: Fault, call: impl Future<Output = T>) -> Option<T> {
        self.state.lock().fault = Some(fault);
        let outcome = call.await;
        self.state.lock().fault.take().is_none().then_some(outcome)
    }

    pub(super) async fn land_held(&self) -> Result<()> {
        let held = self.state.lock().held.take();
        self.send_unseen(held.ok_or(ErrorKind::Timeout)?).await.map(drop)
    }

    pub(super) fn has_seen_sync_token(&self) -> bool {
        self.state.lock().has_seen_sync_token
    }

    pub(super) fn was_latest_guarded(&self) -> bool {
        self.state.lock().was_latest_guarded
    }

    /// Sends a copy whose reply no call sees. Returns how many commands the guard ran, if known.
    async fn send_unseen(&self, request: HttpRequest) -> Result<Option<usize>> {
        let sent = tokio::time::timeout(request.timeout, self.transport.send(request));
        let body = sent.await.or(Err(ErrorKind::Timeout))??.body?;
        let count = Reply { body: &body, status: 0 }.result().and_then(split_count);
        Ok(count.ok().map(|(count, _)| count))
    }
}

impl Transport for Tap {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        let body = String::from_utf8_lossy(request.request.body.as_deref().unwrap_or_default());
        let is_guarded = request.request.target.is_empty() && body.contains(RECORD_PREFIX);
        self.state.lock().was_latest_guarded = is_guarded;
        let fault = self.state.lock().fault.take_if(|_| is_guarded);
        Box::pin(async move {
            match fault {
                Some(Fault::Held) => self.state.lock().held = Some(request),
                Some(Fault::Doubled) if self.send_unseen(request.clone()).await?.is_some() => {
                    // The call already counts one of the two copies as billed.
                    let inner_commands = self.send_unseen(request).await?.unwrap_or_default();
                    self.meter.lock().billed_commands += 1 + inner_commands;
                }
                _ => {
                    let response = self.transport.send(request).await?;
                    let mut state = self.state.lock();
                    state.has_seen_sync_token |= response.sync_token.is_some();
                    // If the server refused this form of the script, keep the fault for the next.
                    state.fault = state.fault.or(fault);
                    return Ok(response);
                }
            }
            Err(ErrorKind::Timeout.into())
        })
    }
}
