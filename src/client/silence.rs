//! When an attempt times out.
//!
//! Time in a queue counts against an attempt only while the database answers nothing. So a slow
//! server fails no queued call, and a silent one fails them all about as soon as the first.

use std::future::pending;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until};

/// A timer that is later than this shows that the process was frozen.
const FROZEN_FOR: Duration = Duration::from_millis(50);
const LONGEST_GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Silence(Mutex<State>);

#[derive(Default)]
struct State {
    in_flight: usize,
    /// Since when requests have gone unanswered.
    since: Option<Instant>,
    /// A pause that the server asked for is no silence.
    excused_until: Option<Instant>,
}

/// A request that awaits its answer.
pub struct Awaited<'a>(&'a Silence);

/// The time that one attempt has.
pub struct Clock {
    pub queued_at: Instant,
    pub timeout: Duration,
    stage: Mutex<Stage>,
}

#[derive(Clone, Copy)]
pub enum Stage {
    Queued,
    Sent(Instant),
    /// The request's own timer has taken over.
    HandedOver,
}

impl Silence {
    pub fn note_request(&self) -> Awaited<'_> {
        let mut state = self.0.lock();
        state.in_flight += 1;
        state.since.get_or_insert_with(Instant::now);
        Awaited(self)
    }

    pub fn excuse_until(&self, end: Instant) {
        self.0.lock().excused_until = Some(end);
    }

    fn due_in_queue(&self, queued_at: Instant, timeout: Duration) -> Instant {
        let state = self.0.lock();
        let since = state.since.unwrap_or_else(Instant::now).max(queued_at);
        state.excused_until.map_or(since, |end| since.max(end)) + timeout
    }

    /// A request that leaves at the last moment still gets a part of its time.
    pub fn due(&self, queued_at: Instant, sent_at: Instant, timeout: Duration) -> Instant {
        self.due_in_queue(queued_at, timeout).clamp(sent_at + timeout / 8, sent_at + timeout)
    }
}

impl Awaited<'_> {
    pub fn note_answer(self) {
        let mut state = self.0.0.lock();
        state.since = (state.in_flight > 1).then(Instant::now);
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.0.lock().in_flight -= 1;
    }
}

impl Clock {
    pub fn start(timeout: Duration) -> Self {
        Self { queued_at: Instant::now(), timeout, stage: Mutex::new(Stage::Queued) }
    }

    pub fn enter(&self, stage: Stage) {
        *self.stage.lock() = stage;
    }

    pub async fn expiry(&self, silence: &Silence) {
        expiry(|| match *self.stage.lock() {
            Stage::Queued => Some(silence.due_in_queue(self.queued_at, self.timeout)),
            Stage::Sent(at) => Some(silence.due(self.queued_at, at, self.timeout)),
            Stage::HandedOver => None,
        })
        .await;
    }
}

/// Ends when the time that `due` gives has come. That time may move on meanwhile.
pub async fn expiry(due: impl Fn() -> Option<Instant>) {
    let mut had_grace = false;
    loop {
        let Some(at) = due() else { return pending().await };
        if at > Instant::now() {
            sleep_until(at).await;
        } else if had_grace {
            return;
        } else {
            // The reply may have come while the process was frozen, and be waiting to be read.
            had_grace = true;
            match at.elapsed() {
                late if late > FROZEN_FOR => sleep(late.min(LONGEST_GRACE)).await,
                _ => yield_now().await,
            }
        }
    }
}
