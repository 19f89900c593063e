//! Opens the connections to one server: finds an address that answers, and bounds the handshakes.

use std::error::Error;
use std::future::pending;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, select_ok};
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, sleep};
use tower::{Service, ServiceExt, service_fn};

/// The time that Node gives an address before it tries the next.
const SLOW_CONNECT: Duration = Duration::from_millis(250);
const PROBE_STAGGER: Duration = Duration::from_millis(100);
const PROBE_VALID_FOR: Duration = Duration::from_secs(2);
/// A burst of new connections shares one look-up.
const LOOKUP_SHARED_FOR: Duration = Duration::from_millis(250);

type BoxError = Box<dyn Error + Send + Sync>;
type Lookup = Shared<BoxFuture<'static, Result<Vec<SocketAddr>, Arc<io::Error>>>>;

/// Ends a connect, so that the request starts again on an address that answers.
#[derive(Debug, thiserror::Error)]
#[error("another address of the server answered first")]
pub(super) struct Redial;

pub(super) struct Dialer {
    port: u16,
    /// Limits concurrent handshakes. If a pooled connection becomes free first, hyper uses it but
    /// keeps opening the new connection. With slow handshakes, each request would leave a socket.
    handshakes: Semaphore,
    lookup: Mutex<Option<(Instant, Lookup)>>,
    preferred: Mutex<Option<IpAddr>>,
    probed_at: tokio::sync::Mutex<Option<Instant>>,
}

/// The resolver that reqwest asks.
pub(super) struct Resolver(pub Arc<Dialer>);

impl Dialer {
    pub(super) fn new(port: u16, handshakes: usize) -> Arc<Self> {
        Arc::new(Self {
            port,
            handshakes: Semaphore::new(handshakes),
            lookup: Mutex::default(),
            preferred: Mutex::default(),
            probed_at: Default::default(),
        })
    }

    /// Limits the handshakes of `connector`. Unlike with tower's own limit, the wait counts against
    /// the connect timeout, so the queue is bounded too.
    pub(super) fn around<Target, Connector>(
        self: Arc<Self>,
        connector: Connector,
    ) -> impl Service<Target, Response = Connector::Response, Error = BoxError, Future: Send> + Clone
    where
        Target: Send,
        Connector: Service<Target, Error = BoxError, Future: Send, Response: Send> + Clone + Send,
    {
        service_fn(move |target| {
            let (connector, dialer) = (connector.clone(), self.clone());
            async move {
                let _permit = dialer.handshakes.acquire().await;
                tokio::select! {
                    biased;
                    connection = connector.oneshot(target) => connection,
                    () = dialer.better_address() => Err(Redial.into()),
                }
            }
        })
    }

    /// reqwest tries the addresses of one family in turn, and spends seconds on an address that
    /// drops packets. So when a connect is slow, this races all the addresses. It returns only if
    /// the preferred address has changed.
    async fn better_address(&self) {
        let preferred_at_start = *self.preferred.lock();
        sleep(SLOW_CONNECT).await;
        let mut probed_at = self.probed_at.lock().await;
        let lookup = self.lookup.lock().as_ref().map(|(_, lookup)| lookup.clone());
        if *self.preferred.lock() == preferred_at_start
            && probed_at.is_none_or(|at| at.elapsed() > PROBE_VALID_FOR)
            && let Some(lookup) = lookup
            && let Ok(addresses @ [_, _, ..]) = self.ranked(lookup).await.as_deref()
        {
            let probes = addresses.iter().zip(0..).map(|(&address, rank)| {
                Box::pin(async move {
                    sleep(PROBE_STAGGER * rank).await;
                    TcpStream::connect(address).await.map(|_| address)
                })
            });
            if let Ok((winner, _)) = select_ok(probes).await
                && winner != addresses[0]
            {
                *self.preferred.lock() = Some(winner.ip());
            }
            *probed_at = Some(Instant::now());
        }
        drop(probed_at);
        if *self.preferred.lock() == preferred_at_start {
            pending().await
        }
    }

    async fn ranked(&self, lookup: Lookup) -> Result<Vec<SocketAddr>, Arc<io::Error>> {
        let mut addresses = lookup.await?;
        let preferred = *self.preferred.lock();
        addresses.sort_by_key(|address| Some(address.ip()) != preferred);
        Ok(addresses)
    }

    /// The look-up gets its own thread, because tokio's pool panics when it cannot start a thread.
    fn look_up(&self, name: &str) -> Lookup {
        let mut latest = self.lookup.lock();
        if let Some((started, lookup)) = &*latest
            && started.elapsed() < LOOKUP_SHARED_FOR
        {
            return lookup.clone();
        }
        let (address, (sender, receiver)) = ((name.to_owned(), self.port), oneshot::channel());
        let thread = thread::Builder::new().spawn(move || sender.send(address.to_socket_addrs()));
        let addresses = async {
            thread?;
            Ok(receiver.await.map_err(io::Error::other)??.collect())
        };
        latest.insert((Instant::now(), addresses.boxed().shared())).1.clone()
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (dialer, lookup) = (self.0.clone(), self.0.look_up(name.as_str()));
        Box::pin(async move { Ok(Box::new(dialer.ranked(lookup).await?.into_iter()) as Addrs) })
    }
}
