//! The default transport, on reqwest.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::{Client, Response};
use rustls::ClientConfig;
use tokio::task::yield_now;

use super::network_error::{is_redial, network_error};
use super::pool::Pool;
use super::proxy::{ProxySettings, blank_password};
use super::tls::Trust;
use super::{HttpRequest, HttpResponse, RETRY_AFTER, SYNC_TOKEN, Transport, body, upload};
use crate::error::{Error, Result};
use crate::limits::KIB;
use crate::observer::Observer;
use crate::protocol::Endpoint;

/// Enough of a failure's body to hold a long Lua error.
const FAILURE_BYTES: usize = 64 * KIB;
const MOST_POOLS: usize = 64;

pub(crate) struct NativeTransport {
    tls: ClientConfig,
    proxies: ProxySettings,
    connections: usize,
    /// Each database has its own pool, so that a database that hangs cannot starve the others.
    pools: Mutex<HashMap<String, Arc<Pool>>>,
}

impl NativeTransport {
    /// `connections` is the maximum number of requests in flight to one database.
    pub(crate) fn new(
        trust: &Trust,
        proxies: ProxySettings,
        connections: usize,
        observer: &dyn Observer,
    ) -> Result<Self> {
        Ok(Self { tls: trust.config(observer)?, proxies, connections, pools: Mutex::default() })
    }

    fn pool(&self, endpoint: &Endpoint) -> Result<Arc<Pool>> {
        let mut pools = self.pools.lock();
        if let Some(pool) = pools.get(endpoint.url.as_str()) {
            return Ok(pool.clone());
        }
        let is_crowded = pools.len() >= MOST_POOLS;
        pools.retain(|_, pool| Arc::strong_count(pool) > 1 || !(is_crowded || pool.is_unused()));
        let proxy = self.proxies.for_url(&endpoint.url)?;
        let pool = Arc::new(Pool::new(&endpoint.url, proxy, self.tls.clone(), self.connections));
        pools.insert(endpoint.url.as_str().into(), pool.clone());
        Ok(pool)
    }

    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse> {
        let failed = |error| Error::from(network_error(error, request.request.bytes()));
        let pool = self.pool(&request.endpoint)?;
        // A process that was frozen has yet to see that the server closed its idle connections.
        // Yielding lets the runtime read the sockets first.
        if pool.has_been_idle() {
            yield_now().await;
            yield_now().await;
        }
        let generation = pool.checkout(request.needs_new_connection)?;
        let response = loop {
            match send(&generation.client, &request).await {
                Err(error) if is_redial(&error) => {}
                response => break response.map_err(failed)?,
            }
        };
        let header = |name| response.headers().get(name)?.to_str().ok();
        pool.note_answer(&generation, header("keep-alive"));
        let (retry_after, sync_token) = (header(RETRY_AFTER), header(SYNC_TOKEN));
        let ok = response.status().is_success();
        Ok(HttpResponse {
            ok,
            status: Some(response.status().as_u16()),
            retry_after: retry_after.map(String::from),
            sync_token: sync_token.map(String::from),
            number: None,
            body: if ok {
                let download = request.download.as_deref();
                body::whole(response, request.reply_limit, download).await.map_err(failed)?
            } else {
                let text =
                    body::start(response, FAILURE_BYTES, request.patience_for_failure_body()).await;
                Ok(pool.proxy.iter().fold(text, |text, proxy| blank_password(proxy, text)))
            },
        })
    }
}

impl Transport for NativeTransport {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        Box::pin(self.exchange(request))
    }
}

fn send(
    client: &Client,
    request: &HttpRequest,
) -> impl Future<Output = reqwest::Result<Response>> + use<> {
    let url = request.endpoint.url_of(&request.request.target);
    let mut builder = match &request.request.body {
        Some(body) => client.post(url).body(upload::body(body.clone())),
        None => client.get(url),
    };
    for (name, value) in &request.headers {
        builder = builder.header(&**name, value);
    }
    builder.send()
}
