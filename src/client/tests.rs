//! Waits, deadlines, queues and hedges on a paused clock, against a scripted transport.

use futures_util::future::join_all;
use tokio::time::{advance, sleep};

use super::moment::TIME_ASLEEP;
use super::scripted::{OK, STALL, Server, UNAVAILABLE, ms};
use super::{CONNECTIONS, Driver, ExactlyOnce, Operation, Order, Priority};
use crate::error::ErrorKind;
use crate::protocol::Command;
use crate::retry::Policy;

const STANDARD: Policy = Policy::with_timeout_secs(10);
const HEDGED: Policy = Policy { hedge_after: Some(ms(500)), ..STANDARD };

fn request(command: &str) -> Operation {
    Operation::command(Command::parse(command))
}

fn ordered_set() -> Operation {
    Operation { order: Order::Strict, ..request("SET k v") }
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
    assert!(matches!(*error.kind, ErrorKind::Timeout));
    assert_eq!((server.now(), error.attempts), (4000, 2));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_would_not_fit_is_not_begun() {
    let server = Server::new(&[UNAVAILABLE]);
    let policy = Policy { deadline: Some(ms(2500)), ..STANDARD };
    let error = server.send(policy, request("GET k")).await.unwrap_err();
    assert_eq!(error.kind.status(), Some(503));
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
        server
            .send(STANDARD, Operation { priority: Priority::CleanUp, ..request("DEL lock") })
            .await
            .unwrap();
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
    server.send(HEDGED, request("GET k")).await.unwrap();
    assert_eq!((server.arrivals(), server.now()), (vec![0, 500], 800));
}

#[tokio::test(start_paused = true)]
async fn a_hint_survives_the_other_copys_failure() {
    let server = Server::new(&[(503, 800), (429, 0), OK]);
    server.send(HEDGED, request("GET k")).await.unwrap();
    assert_eq!(server.arrivals(), [0, 500, 5800]);
}

#[tokio::test(start_paused = true)]
async fn a_write_without_the_guard_is_never_hedged() {
    let server = Server::new(&[(200, 800)]);
    server.send(HEDGED, ordered_set()).await.unwrap();
    assert_eq!(server.arrivals(), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_always_slow_is_hedged_only_until_that_is_known() {
    let server = Server::new(&[(200, 600)]);
    for _ in 0..200 {
        server.send(HEDGED, request("GET k")).await.unwrap();
    }
    assert_eq!(server.arrivals().len(), 200 + 1);
}

#[tokio::test(start_paused = true)]
async fn the_hedge_delay_follows_the_latency_up_and_down() {
    let slow = vec![(200, 800); 7];
    let server = Server::new(&[slow, vec![OK; 3], vec![STALL, OK]].concat());
    for _ in 0..10 {
        server.send(HEDGED, request("GET k")).await.unwrap();
    }
    assert_eq!(server.arrivals()[..7], [0, 500, 800, 1600, 2400, 3200, 4000]);
    assert_eq!(server.arrivals()[10..], [4800, 5300]);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_fails_is_replaced() {
    let server = Server::new(&[STALL, UNAVAILABLE, OK]);
    server.send(HEDGED, request("GET k")).await.unwrap();
    assert_eq!((server.arrivals(), server.now()), (vec![0, 500, 1000], 1000));
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_fails_many_calls_about_as_soon_as_one() {
    for same_key in [false, true] {
        let server = Server::new(&[STALL]);
        let set = |at| request(&format!("SET k{} v", if same_key { 0 } else { at }));
        let calls = (0..5000)
            .map(|at| server.send(STANDARD, Operation { order: Order::Strict, ..set(at) }));
        assert!(
            join_all(calls).await.iter().all(|outcome| outcome.as_ref().unwrap_err().attempts == 3)
        );
        assert!((33_000..=37_000).contains(&server.now()), "{}", server.now());
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_behind_stalled_writes_keeps_its_own_timeout() {
    let server = Server::new(&[STALL]);
    let writes = join_all((0..640).map(|_| server.send(STANDARD, request("SET k v"))));
    let read = async {
        server.send(Policy::with_timeout_secs(5), request("GET k")).await.unwrap_err();
        server.now()
    };
    assert!((18_000..=22_000).contains(&tokio::join!(writes, read).1));
}

#[tokio::test(start_paused = true)]
async fn a_slow_server_fails_no_write_that_waits_for_its_key() {
    let server = Server::new(&[(200, 9000)]);
    let calls = (0..10).map(|_| server.send(Policy { retries: 0, ..STANDARD }, ordered_set()));
    assert!(join_all(calls).await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_times_out_a_write_that_waits_for_its_key() {
    let server = Server::new(&[STALL, OK]);
    let hasty = async {
        let policy = Policy { retries: 0, ..Policy::with_timeout_secs(1) };
        (server.send(policy, ordered_set()).await.unwrap_err(), server.now())
    };
    let (first, (error, failed_at)) = tokio::join!(server.send(STANDARD, ordered_set()), hasty);
    assert!(first.is_ok() && error.is_timeout() && !error.may_have_run);
    assert_eq!((failed_at, server.arrivals()), (1000, vec![0, 11_000]));
}

#[tokio::test(start_paused = true)]
async fn the_first_429_pauses_the_database() {
    let server = Server::new(&[(429, 0), OK]);
    let later = async {
        sleep(ms(100)).await;
        let hurried = server.send(Policy { deadline: Some(ms(200)), ..STANDARD }, request("GET a"));
        let patient =
            server.send(Policy { retries: 0, ..Policy::with_timeout_secs(1) }, request("GET b"));
        tokio::join!(hurried, patient)
    };
    let (first, (hurried, patient)) = tokio::join!(server.send(STANDARD, request("GET k")), later);
    assert!(first.is_ok() && patient.is_ok());
    assert!(hurried.is_err_and(|error| error.is_timeout() && !error.may_have_run));
    assert_eq!(server.arrivals(), [0, 5000, 5000]);
}

#[tokio::test(start_paused = true)]
async fn hedges_that_slow_the_link_fail_none_of_their_neighbours() {
    let server = Server::new(&[(200, 15_000)]);
    let large = |at| request(&format!("GET k{at}{}", "x".repeat(100_000)));
    let calls = (0..25).map(|at| server.send(Policy { retries: 0, ..HEDGED }, large(at)));
    assert!(join_all(calls).await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_pause_that_nobody_waits_for_delays_no_timeout() {
    let server = Server::new(&[(429, 0), STALL]);
    let policy = Policy { retries: 0, timeout: ms(200), ..STANDARD };
    server.send(policy, request("GET k")).await.unwrap_err();
    let writes = join_all((0..15).map(|_| server.send(policy, ordered_set()))).await;
    assert!(writes.iter().all(|write| write.as_ref().is_err_and(|error| error.is_timeout())));
    assert!((200..=250).contains(&server.now()), "{} ms", server.now());
}

#[tokio::test(start_paused = true)]
async fn a_guarded_counter_is_not_retried_once_its_record_may_be_gone() {
    for is_asleep in [false, true] {
        let server = Server::new(&[UNAVAILABLE]);
        let mut setup = server.setup();
        setup.settings.exactly_once = Some(ExactlyOnce::On);
        let counter = Driver::new(&setup.call(STANDARD), request("INCR k")).value();
        let freeze = async {
            sleep(ms(500)).await;
            if is_asleep { TIME_ASLEEP.set(ms(605_000)) } else { advance(ms(605_000)).await }
        };
        let (outcome, ()) = tokio::join!(counter, freeze);
        assert!(outcome.is_err_and(|error| error.may_have_run));
        assert_eq!(server.arrivals(), [0]);
    }
}
