//! Sends one HTTP request. `native` uses reqwest, and `node::bridge::fetch` uses JavaScript.

mod body;
mod dialer;
mod native;
mod network_error;
mod pool;
mod proxy;
mod tls;
mod upload;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) use native::NativeTransport;
pub(crate) use proxy::ProxySettings;
pub(crate) use tls::Trust;

use crate::error::{BadReply, Result};
use crate::protocol::{Endpoint, Request};

pub(crate) const SYNC_TOKEN: &str = "upstash-sync-token";
pub(crate) const RETRY_AFTER: &str = "retry-after";

pub(crate) type Header = (Cow<'static, str>, String);

pub trait Transport: Send + Sync {
    /// Sends the request once. Dropping the future abandons the request and its connection.
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>>;
}

#[derive(Clone)]
pub struct HttpRequest {
    pub endpoint: Arc<Endpoint>,
    pub request: Request,
    pub headers: Vec<Header>,
    /// The client enforces this timeout. The transport only uses it to bound its own waits.
    pub timeout: Duration,
    pub reply_limit: usize,
    /// The last attempt's connection failed, so the other pooled connections may be dead too.
    pub needs_new_connection: bool,
    /// This is a program's own request, exactly as the program wrote it.
    pub is_verbatim: bool,
    /// Even with no fault, another request may have to follow before the program's commands run.
    pub is_tentative: bool,
    pub download: Option<Arc<Download>>,
}

#[derive(Clone, Debug)]
pub struct HttpResponse {
    pub ok: bool,
    /// A stub of `fetch` may omit the status.
    pub status: Option<u16>,
    pub retry_after: Option<String>,
    pub sync_token: Option<String>,
    /// For a forwarded request, the number under which the transport keeps the whole response.
    pub number: Option<u32>,
    /// All of a success's body, or the start of a failure's.
    pub body: Result<String, BadReply>,
}

/// The time until which a successful reply is known to be arriving. A hedge before then would only
/// compete for bandwidth.
#[derive(Default)]
pub struct Download(Mutex<Option<Instant>>);

impl Download {
    pub fn set_active_until(&self, until: Instant) {
        *self.0.lock() = Some(until);
    }

    pub fn last_active(&self) -> Option<Instant> {
        *self.0.lock()
    }
}

impl HttpResponse {
    pub fn bytes(&self) -> usize {
        self.body.as_ref().map_or(0, String::len)
    }
}

impl HttpRequest {
    /// A failure's status already says what matters, so its body is awaited only briefly.
    pub fn patience_for_failure_body(&self) -> Duration {
        Duration::from_secs(1).min(self.timeout / 4)
    }
}

pub(crate) fn is_header_text(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}
