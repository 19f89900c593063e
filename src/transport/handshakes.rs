//! Bounds the connections that are being opened.
//!
//! When a pooled connection comes free first, hyper uses it and goes on opening the new one. So
//! while handshakes are slow, each request would leave a socket behind.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tower::{Service, ServiceExt, service_fn};

use crate::database::CONNECTIONS;

/// More than the requests in flight, so that clean-up can connect while every write is stalled.
const AT_ONCE: usize = 2 * CONNECTIONS;

/// Unlike tower's own limit, this waits inside the connect timeout, so the queue is bounded too.
pub fn bounded<Target, Connector>(
    connector: Connector,
) -> impl Service<Target, Response = Connector::Response, Error = Connector::Error, Future: Send> + Clone
where
    Target: Send,
    Connector: Service<Target, Future: Send> + Clone + Send,
{
    let permits = Arc::new(Semaphore::new(AT_ONCE));
    service_fn(move |target| {
        let (connector, permits) = (connector.clone(), permits.clone());
        async move {
            let _permit = permits.acquire().await;
            connector.oneshot(target).await
        }
    })
}
