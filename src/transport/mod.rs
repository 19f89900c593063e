//! How one HTTP request travels. `native` does it with reqwest, `node::fetch` through JavaScript.

mod endpoint;
mod handshakes;
mod native;
mod network_fault;
mod tls;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;

pub use endpoint::Endpoint;
pub use native::NativeTransport;

use crate::error::{Flaw, Result};

pub const SYNC_TOKEN: &str = "upstash-sync-token";
pub const RETRY_AFTER: &str = "retry-after";

pub struct HttpRequest {
    pub endpoint: Arc<Endpoint>,
    pub path: Cow<'static, str>,
    pub headers: Vec<(&'static str, String)>,
    /// A request with a body is a POST, and one without is a GET.
    pub body: Option<Bytes>,
    pub timeout: Duration,
}

pub struct HttpResponse {
    pub ok: bool,
    /// A stub of `fetch` may leave it out.
    pub status: Option<u16>,
    pub retry_after: Option<String>,
    pub sync_token: Option<String>,
    /// All of a success's body, or the start of a failure's.
    pub body: std::result::Result<String, Flaw>,
}

pub trait Transport: Send + Sync {
    /// Sends the request once. Dropping the future abandons the request and its connection.
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>>;

    /// Belongs to the transport because tests that replace `fetch` replace `setTimeout` too.
    fn sleep(&self, duration: Duration) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            tokio::time::sleep(duration).await;
            Ok(())
        })
    }
}
