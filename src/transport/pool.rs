//! The pooled HTTP/1.1 connections to one database.
//!
//! HTTP/2 is left out on purpose. It would put a retry or a hedge on the very connection that
//! stalled, while HTTP/1.1 has to close a connection whose request was abandoned.
//!
//! reqwest cannot empty a client's pool or change its idle timeout, so the client is replaced.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Client, Proxy, Url, redirect, retry};
use rustls::ClientConfig;
use tokio::time::Instant;
use tower::layer::layer_fn;

use super::dialer::{Dialer, Resolver};
use crate::error::{Error, Result};

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
/// Node's `fetch` has the same limit. A timeout while connecting proves that nothing was sent.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Upstash documents no idle limit, and a connection that a NAT has forgotten costs a timeout.
const LONGEST_IDLE: Duration = Duration::from_secs(15);
/// A request that follows a reply within this time skips the check for closed connections.
const SHORTEST_IDLE: Duration = Duration::from_millis(5);
/// hyper allows 100 headers by default, while Node limits only their total size.
const MOST_HEADERS: usize = 1024;

pub(super) struct Pool {
    pub proxy: Option<Url>,
    tls: ClientConfig,
    dialer: Arc<Dialer>,
    connections: usize,
    state: Mutex<State>,
}

struct State {
    current: Option<Arc<Generation>>,
    idle_timeout: Duration,
    last_used: Instant,
    last_answer: Instant,
}

/// One reqwest client, and so one set of connections.
pub(super) struct Generation {
    pub client: Client,
    created: Instant,
    idle_timeout: Duration,
}

impl Pool {
    pub(super) fn new(
        url: &Url,
        proxy: Option<Url>,
        tls: ClientConfig,
        connections: usize,
    ) -> Self {
        let port = proxy.as_ref().unwrap_or(url).port_or_known_default().unwrap_or_default();
        // Allow more handshakes than requests, so clean-up can connect while every write stalls.
        let dialer = Dialer::new(port, 2 * connections);
        let now = Instant::now();
        let state =
            State { current: None, idle_timeout: LONGEST_IDLE, last_used: now, last_answer: now };
        Self { proxy, tls, dialer, connections, state: Mutex::new(state) }
    }

    pub(super) fn checkout(&self, needs_new_connection: bool) -> Result<Arc<Generation>> {
        let mut state = self.state.lock();
        let idle_timeout = state.idle_timeout;
        state.last_used = Instant::now();
        if needs_new_connection {
            return self.generation(idle_timeout);
        }
        // A client with a longer idle timeout is safe only until its age reaches the current limit.
        let is_safe = |current: &Arc<Generation>| {
            current.idle_timeout <= idle_timeout || current.created.elapsed() < idle_timeout
        };
        match state.current.clone().filter(is_safe) {
            Some(current) => Ok(current),
            None => Ok(state.current.insert(self.generation(idle_timeout)?).clone()),
        }
    }

    /// A new generation becomes current if no reply has arrived since it was created. A busy pool
    /// is kept, or each reset would cost a handshake for every connection in the pool.
    pub(super) fn note_answer(&self, from: &Arc<Generation>, keep_alive: Option<&str>) {
        let mut state = self.state.lock();
        if from.created > state.last_answer {
            state.current = Some(from.clone());
        }
        state.last_answer = Instant::now();
        if let Some(timeout) = keep_alive.and_then(idle_timeout_under) {
            state.idle_timeout = state.idle_timeout.min(timeout);
        }
    }

    pub(super) fn has_been_idle(&self) -> bool {
        self.state.lock().last_answer.elapsed() > SHORTEST_IDLE
    }

    /// Whether the pool has been unused for so long that all its connections are closed.
    pub(super) fn is_unused(&self) -> bool {
        self.state.lock().last_used.elapsed() > 4 * LONGEST_IDLE
    }

    fn generation(&self, idle_timeout: Duration) -> Result<Arc<Generation>> {
        let dialer = self.dialer.clone();
        let mut builder = Client::builder()
            .tls_backend_preconfigured(self.tls.clone())
            .user_agent(USER_AGENT)
            .no_proxy()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .http1_max_headers(MOST_HEADERS)
            .dns_resolver(Resolver(dialer.clone()))
            .connect_timeout(CONNECT_TIMEOUT)
            .connector_layer(layer_fn(move |connector| dialer.clone().around(connector)))
            .pool_idle_timeout(idle_timeout)
            .pool_max_idle_per_host(self.connections);
        let internal = |error: reqwest::Error| Error::internal(error.without_url());
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(Proxy::all(proxy.clone()).map_err(internal)?);
        }
        let (client, created) = (builder.build().map_err(internal)?, Instant::now());
        Ok(Arc::new(Generation { client, created, idle_timeout }))
    }
}

/// Reads a `Keep-Alive` header. The margin lets a request arrive before the server hangs up.
fn idle_timeout_under(header: &str) -> Option<Duration> {
    let seconds = header.split(',').find_map(|part| {
        let (name, value) = part.split_once('=')?;
        name.trim().eq_ignore_ascii_case("timeout").then(|| value.trim().parse().ok())?
    })?;
    let hint = Duration::from_secs(seconds);
    Some(hint - Duration::from_secs(2).min(hint / 2))
}
