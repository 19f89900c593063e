//! Tracks how long a database has answered nothing, for timeouts that count only that time.
//!
//! A slow server fails no queued call, and a silent one fails them all about as soon as the first.

use std::future::pending;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until};

/// A timer that fires more than this late shows that the process was frozen.
const FROZEN_FOR: Duration = Duration::from_millis(50);
const LONGEST_GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Silence(Mutex<State>);

#[derive(Default)]
struct State {
    in_flight: usize,
    /// Since when requests have gone unanswered.
    since: Option<Instant>,
}

/// A request that awaits its answer.
pub(crate) struct Awaited<'a>(&'a Silence);

impl Silence {
    pub(crate) fn note_request(&self) -> Awaited<'_> {
        let mut state = self.0.lock();
        state.in_flight += 1;
        state.since.get_or_insert_with(Instant::now);
        Awaited(self)
    }

    pub(crate) fn since(&self) -> Option<Instant> {
        self.0.lock().since
    }
}

impl Awaited<'_> {
    pub(crate) fn note_answer(self) {
        let mut state = self.0.0.lock();
        state.since = (state.in_flight > 1).then(Instant::now);
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.0.lock().in_flight -= 1;
    }
}

/// Waits until the time that `due` returns, which may move later during the wait.
pub(crate) async fn expiry(due: impl Fn() -> Option<Instant>) {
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
