//! The default transport: pooled HTTP/1.1 connections.
//!
//! HTTP/2 is left out on purpose. It would put a retry or a hedge on the very connection that
//! stalled, while HTTP/1.1 has to close a connection whose request was abandoned.

use std::time::Duration;

use bstr::ByteVec;
use futures_util::future::BoxFuture;
use reqwest::{Client, Response, redirect, retry};
use tower::layer::layer_fn;

use super::network_fault::network_fault;
use super::{HttpRequest, HttpResponse, RETRY_AFTER, SYNC_TOKEN, Transport, handshakes, tls};
use crate::database::CONNECTIONS;
use crate::error::{Error, Flaw, Result};
use crate::limits::REPLY_BYTES;
use crate::observer::Observer;

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
/// The same as Node's `fetch`. Failing here proves that nothing was sent.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Upstash documents no idle limit, and a connection that a NAT has forgotten costs a timeout.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// Enough of a failure's body to quote it.
const FAILURE_BYTES: usize = 16 * 1024;

pub struct NativeTransport(Client);

impl NativeTransport {
    pub fn new(extra_roots: Option<&str>, observer: &dyn Observer) -> Result<Self> {
        Client::builder()
            .tls_backend_preconfigured(tls::config(extra_roots, observer)?)
            .user_agent(USER_AGENT)
            .no_proxy()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .connector_layer(layer_fn(handshakes::bounded))
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(CONNECTIONS)
            .build()
            .map(Self)
            .map_err(Error::internal)
    }

    async fn exchange(&self, request: HttpRequest) -> reqwest::Result<HttpResponse> {
        let url = request.endpoint.url_of(&request.path);
        let mut builder = match request.body {
            Some(body) => self.0.post(url).body(body),
            None => self.0.get(url),
        };
        for (name, value) in request.headers {
            builder = builder.header(name, value);
        }
        let response = builder.send().await?;
        let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let ok = response.status().is_success();
        Ok(HttpResponse {
            ok,
            status: Some(response.status().as_u16()),
            retry_after: header(RETRY_AFTER),
            sync_token: header(SYNC_TOKEN),
            body: if ok { whole_body(response).await? } else { Ok(body_start(response).await) },
        })
    }
}

impl Transport for NativeTransport {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        Box::pin(async { Ok(self.exchange(request).await.map_err(network_fault)?) })
    }
}

async fn whole_body(mut response: Response) -> reqwest::Result<std::result::Result<String, Flaw>> {
    let announced = response.content_length().unwrap_or(0);
    if announced > REPLY_BYTES as u64 {
        return Ok(Err(Flaw::TooLarge));
    }
    let mut body = Vec::with_capacity(announced as usize);
    while let Some(chunk) = response.chunk().await? {
        if let Err(flaw) = append_within(REPLY_BYTES, &mut body, &chunk) {
            return Ok(Err(flaw));
        }
    }
    Ok(Ok(body.into_string_lossy()))
}

/// Left to itself, a `Vec` doubles to nearly twice the limit, and aborts if that is not to be had.
fn append_within(limit: usize, body: &mut Vec<u8>, chunk: &[u8]) -> std::result::Result<(), Flaw> {
    let needed = body.len() + chunk.len();
    if needed > limit {
        return Err(Flaw::TooLarge);
    }
    if needed > body.capacity() {
        body.reserve_exact(limit.min(2 * needed) - body.len());
    }
    body.extend_from_slice(chunk);
    Ok(())
}

/// The status has said what matters, so a body that breaks off is no further failure.
async fn body_start(mut response: Response) -> String {
    let mut body = Vec::new();
    while body.len() < FAILURE_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body.into_string_lossy()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_fills_the_limit_and_reserves_no_more() {
        for chunk_bytes in 1..=100 {
            let (mut body, chunk) = (Vec::new(), vec![b' '; chunk_bytes]);
            while append_within(100, &mut body, &chunk).is_ok() {}
            assert_eq!(body.len(), 100 - 100 % chunk_bytes);
            assert!(body.capacity() <= 100);
        }
    }
}
