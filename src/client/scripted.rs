//! A transport for tests, which answers from a script.

use std::collections::VecDeque;
use std::sync::Arc;

use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{Credentials, Databases, Defaults, Driver, Link, Operation, Settings, Setup};
use crate::error::Result;
use crate::observer::{Level, Observer, Trace};
use crate::retry::Policy;
use crate::transport::{HttpRequest, HttpResponse, Transport};

/// A status, and the milliseconds until it comes.
pub(crate) type Step = (u16, u64);
pub(crate) const OK: Step = (200, 0);
pub(crate) const UNAVAILABLE: Step = (503, 0);
pub(crate) const STALL: Step = (200, 1_000_000);

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The last step of its script repeats. A 429 asks for five seconds.
pub(crate) struct Server {
    script: Mutex<VecDeque<(Step, &'static str)>>,
    /// When each request came, and its path and body.
    requests: Mutex<Vec<(u128, String)>>,
    started: Instant,
    credentials: Credentials,
    pub logs: Mutex<Vec<String>>,
    pub signal: CancellationToken,
}

impl Server {
    pub(crate) fn new(script: &[Step]) -> Arc<Self> {
        Self::answering(
            &script.iter().map(|&step| (step, r#"{"result":"OK"}"#)).collect::<Vec<_>>(),
        )
    }

    pub(crate) fn answering(script: &[(Step, &'static str)]) -> Arc<Self> {
        Arc::new(Self {
            script: Mutex::new(script.iter().copied().collect()),
            requests: Mutex::default(),
            started: Instant::now(),
            credentials: Credentials::new(
                &Databases::new(0),
                "http://localhost",
                "token",
                ["url", "token"],
            )
            .unwrap(),
            logs: Mutex::default(),
            signal: CancellationToken::new(),
        })
    }

    pub(crate) fn setup(self: &Arc<Self>) -> Setup {
        Setup {
            settings: Settings::default(),
            defaults: Defaults::PLAIN,
            credentials: self.credentials.clone(),
            link: Link { id: 0, transport: self.clone(), timer: None },
            observer: self.clone(),
            meter: Arc::default(),
            cancelled: self.signal.clone(),
            shut_down: CancellationToken::new(),
            fence: None,
            sleep_cap: None,
            logs_retries: true,
            is_inside_update: false,
            may_have_run: Default::default(),
        }
    }

    pub(crate) async fn send(self: &Arc<Self>, policy: Policy, operation: Operation) -> Result<()> {
        Driver::new(&self.setup().call(policy), operation).value().await.map(drop)
    }

    pub(crate) fn now(&self) -> u128 {
        self.started.elapsed().as_millis()
    }

    pub(crate) fn arrivals(&self) -> Vec<u128> {
        self.requests.lock().iter().map(|(at, _)| *at).collect()
    }

    pub(crate) fn requests(&self) -> Vec<String> {
        self.requests.lock().iter().map(|(_, text)| text.clone()).collect()
    }
}

impl Transport for Server {
    fn send(&self, http: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        let body = String::from_utf8_lossy(http.request.body.as_deref().unwrap_or_default());
        self.requests.lock().push((self.now(), format!("{}{body}", http.request.target)));
        let mut script = self.script.lock();
        let ((status, delay), body) =
            if script.len() > 1 { script.pop_front().unwrap() } else { script[0] };
        Box::pin(async move {
            if delay > 0 {
                sleep(ms(delay)).await;
            }
            Ok(HttpResponse {
                ok: status == 200,
                status: Some(status),
                retry_after: Some("5".into()),
                sync_token: None,
                number: None,
                body: Ok(body.into()),
            })
        })
    }
}

impl Observer for Server {
    fn wants_logs(&self) -> bool {
        true
    }

    fn write(&self, _: Level, line: String) {
        self.logs.lock().push(line);
    }

    fn wants_traces(&self) -> bool {
        false
    }

    fn trace(&self, _: Trace) {}
}
