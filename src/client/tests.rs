//! Waits, deadlines and hedges on a paused clock, against a scripted transport.

use std::collections::VecDeque;
use std::fmt::Arguments;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Call;
use crate::database::{CONNECTIONS, Credentials};
use crate::error::{Fault, Result};
use crate::observer::{Level, Observer, Trace};
use crate::retry::{Policy, Retrier};
use crate::transport::{HttpRequest, HttpResponse, Transport};
use crate::upstash::{Command, Request, Word, reply};

const STANDARD: Policy = Policy::with_timeout_secs(10);
const HEDGED: Policy = Policy { hedge_after: Some(ms(500)), ..STANDARD };

/// A status, and the milliseconds until it comes.
type Step = (u16, u64);
const OK: Step = (200, 0);
const UNAVAILABLE: Step = (503, 0);
const STALL: Step = (200, 1_000_000);

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The last step of its script repeats. A 429 asks for five seconds.
struct Server {
    script: Mutex<VecDeque<Step>>,
    arrivals: Mutex<Vec<u128>>,
    started: Instant,
    credentials: Credentials,
    signal: CancellationToken,
}

impl Server {
    fn new(script: &[Step]) -> Arc<Self> {
        static DATABASES: AtomicU32 = AtomicU32::new(0);
        let url = format!("http://localhost/{}", DATABASES.fetch_add(1, Relaxed));
        Arc::new(Self {
            script: Mutex::new(script.iter().copied().collect()),
            arrivals: Mutex::default(),
            started: Instant::now(),
            credentials: Credentials::new(&url, "token", ["url", "token"]).unwrap(),
            signal: CancellationToken::new(),
        })
    }

    async fn send(self: &Arc<Self>, policy: Policy, request: Request) -> Result<()> {
        let retrier = Retrier::new(policy, self.clone(), self.clone(), self.signal.clone());
        Call::new(retrier, self.credentials.clone()).send(request, reply::success).await
    }

    fn now(&self) -> u128 {
        self.started.elapsed().as_millis()
    }

    fn arrivals(&self) -> Vec<u128> {
        self.arrivals.lock().clone()
    }
}

impl Transport for Server {
    fn send(&self, _: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        self.arrivals.lock().push(self.now());
        let mut script = self.script.lock();
        let (status, delay) =
            if script.len() > 1 { script.pop_front().unwrap() } else { script[0] };
        Box::pin(async move {
            sleep(ms(delay)).await;
            Ok(HttpResponse {
                ok: status == 200,
                status: Some(status),
                retry_after: Some("5".into()),
                sync_token: None,
                body: Ok(r#"{"result":"OK"}"#.into()),
            })
        })
    }
}

impl Observer for Server {
    fn log(&self, _: Level, _: Arguments) {}

    fn wants_traces(&self) -> bool {
        false
    }

    fn trace(&self, _: Trace) {}
}

fn request(command: &str) -> Request {
    Request::command(Command(command.split(' ').map(Word::from).collect()).encode())
}

fn hedged_set() -> Request {
    request("SET k v").hedged_write()
}

#[tokio::test(start_paused = true)]
async fn waits_double_and_none_follows_the_last_attempt() {
    let server = Server::new(&[UNAVAILABLE]);
    let error = server.send(STANDARD, request("GET k")).await.unwrap_err();
    assert_eq!((server.arrivals(), server.now(), error.attempts), (vec![0, 1000, 3000], 3000, 3));
}

#[tokio::test(start_paused = true)]
async fn a_stall_costs_the_timeout_and_a_429_its_hint() {
    let server = Server::new(&[STALL, (429, 0), OK]);
    server.send(STANDARD, request("GET k")).await.unwrap();
    assert_eq!(server.arrivals(), [0, 11_000, 16_000]);
}

#[tokio::test(start_paused = true)]
async fn the_deadline_cuts_an_attempt() {
    let server = Server::new(&[UNAVAILABLE, STALL]);
    let policy = Policy { deadline: Some(ms(4000)), ..STANDARD };
    let error = server.send(policy, request("GET k")).await.unwrap_err();
    assert!(matches!(*error.fault, Fault::Timeout));
    assert_eq!((server.now(), error.attempts), (4000, 2));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_would_not_fit_is_not_begun() {
    let server = Server::new(&[UNAVAILABLE]);
    let policy = Policy { deadline: Some(ms(2500)), ..STANDARD };
    let error = server.send(policy, request("GET k")).await.unwrap_err();
    assert!(matches!(*error.fault, Fault::Http { status: Some(503), .. }));
    assert_eq!(server.now(), 1000);
}

#[tokio::test(start_paused = true)]
async fn a_signal_ends_a_wait_at_once() {
    let server = Server::new(&[UNAVAILABLE]);
    let abort = async {
        sleep(ms(300)).await;
        server.signal.cancel();
    };
    let (outcome, ()) = tokio::join!(server.send(STANDARD, request("GET k")), abort);
    assert!(outcome.unwrap_err().is_aborted());
    assert_eq!((server.arrivals(), server.now()), (vec![0], 300));
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_connection_does_not_use_up_the_timeout() {
    let server = Server::new(&[(200, 9000)]);
    let calls = (0..3 * CONNECTIONS).map(|_| server.send(STANDARD, request("INCR k")));
    assert!(join_all(calls).await.iter().all(Result::is_ok));
    assert_eq!(server.now(), 27_000);
}

#[tokio::test(start_paused = true)]
async fn clean_up_does_not_queue_behind_stalled_requests() {
    let server = Server::new(&[vec![STALL; CONNECTIONS], vec![OK]].concat());
    let stalled = join_all((0..2 * CONNECTIONS).map(|_| server.send(STANDARD, request("INCR k"))));
    let clean_up = async {
        sleep(ms(100)).await;
        server.send(STANDARD, request("DEL lock").urgent()).await.unwrap();
        server.now()
    };
    assert_eq!(tokio::join!(stalled, clean_up).1, 100);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_ends_a_stall_after_its_delay() {
    let server = Server::new(&[STALL, (200, 20)]);
    server.send(HEDGED, request("GET k")).await.unwrap();
    assert_eq!((server.arrivals(), server.now()), (vec![0, 500], 520));
}

#[tokio::test(start_paused = true)]
async fn a_failed_copy_waits_for_the_other() {
    let server = Server::new(&[(200, 800), UNAVAILABLE]);
    server.send(HEDGED, hedged_set()).await.unwrap();
    assert_eq!((server.arrivals(), server.now()), (vec![0, 500], 800));
}

#[tokio::test(start_paused = true)]
async fn a_hint_survives_the_other_copys_failure() {
    let server = Server::new(&[(503, 800), (429, 0), OK]);
    server.send(HEDGED, hedged_set()).await.unwrap();
    assert_eq!(server.arrivals(), [0, 500, 5800]);
}

#[tokio::test(start_paused = true)]
async fn a_slower_write_holds_its_key_until_its_timeout_whatever_the_deadline() {
    let server = Server::new(&[STALL, OK]);
    server.send(Policy { deadline: Some(ms(600)), ..HEDGED }, hedged_set()).await.unwrap();
    for command in ["GET k", "DEL other", "DEL other k"] {
        server.send(STANDARD, request(command)).await.unwrap();
    }
    assert_eq!(server.arrivals(), [0, 500, 500, 500, 10_000]);
}

#[tokio::test(start_paused = true)]
async fn hedges_are_ten_and_then_a_tenth_of_requests() {
    let server = Server::new(&[(200, 600)]);
    for _ in 0..200 {
        server.send(HEDGED, request("GET k")).await.unwrap();
    }
    assert_eq!(server.arrivals().len(), 200 + 10 + 20);
}
