//! Decides when a request may be sent, and when it times out.
//!
//! After a 429, the database's other requests are held back while the call that received the 429
//! waits. The pause ends with that wait, so a test's fake timers shorten the pause too.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::silence::Silence;

pub(crate) const CONNECTIONS: usize = 128;
/// Further connections for locks and TTLs, so that clean-up never queues behind stalled writes.
const SPARE_CONNECTIONS: usize = 16;

/// The right to have one request in flight.
pub(crate) type Permit = Option<OwnedSemaphorePermit>;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Priority {
    Normal,
    /// For locks and TTLs, which may expire, or whose process may be killed, during a wait. Such a
    /// request may use a spare connection, and is sent even during a pause.
    CleanUp,
    /// For a program's own request, whose own stack limits the connections and orders the queue.
    Unlimited,
}

/// The time that one attempt has.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub queued_at: Instant,
    pub timeout: Duration,
}

pub(crate) struct Admission {
    pub silence: Silence,
    permits: Arc<Semaphore>,
    spare_permits: Arc<Semaphore>,
    /// The end of the latest pause, and the token that lifts the pause early.
    pause: Mutex<Option<(Instant, CancellationToken)>>,
}

impl Default for Admission {
    fn default() -> Self {
        let [permits, spare_permits] =
            [CONNECTIONS, SPARE_CONNECTIONS].map(|count| Arc::new(Semaphore::new(count)));
        Self { silence: Silence::default(), permits, spare_permits, pause: Mutex::default() }
    }
}

impl Admission {
    /// Waits for a connection, and for the end of any pause.
    pub(crate) async fn admit(&self, priority: Priority) -> Permit {
        if priority == Priority::Unlimited {
            return None;
        }
        loop {
            let permit = tokio::select! {
                biased;
                permit = self.permits.clone().acquire_owned() => permit,
                permit = self.spare_permits.clone().acquire_owned(), if priority > Priority::Normal => permit,
            };
            let pause = self.latest_pause().filter(|(end, _)| *end > Instant::now());
            let Some((end, lifted)) = pause.filter(|_| priority == Priority::Normal) else {
                return Some(permit.expect("the semaphores are never closed"));
            };
            drop(permit);
            Box::pin(timeout_at(end, lifted.cancelled())).await.ok();
        }
    }

    /// Starts a pause, unless a pause is active. It lasts until `end` or the `DropGuard` is
    /// dropped.
    pub(crate) fn pause_until(&self, end: Instant) -> Option<Arc<DropGuard>> {
        self.latest_pause().is_none_or(|(end, _)| end <= Instant::now()).then(|| {
            let lifted = CancellationToken::new();
            *self.pause.lock() = Some((end, lifted.clone()));
            Arc::new(lifted.drop_guard())
        })
    }

    /// When an attempt times out. A queued call does not time out while the database is answering
    /// other calls, or is paused. A request that is sent late still gets an eighth of its timeout.
    pub(crate) fn due(
        &self,
        Clock { queued_at, timeout }: Clock,
        sent_at: Option<Instant>,
    ) -> Instant {
        let now = Instant::now();
        let paused_until = self.latest_pause().map_or(queued_at, |(end, _)| end.min(now));
        let due = self.silence.since().unwrap_or(now).max(queued_at).max(paused_until) + timeout;
        sent_at.map_or(due, |at| due.clamp(at + timeout / 8, at + timeout))
    }

    fn latest_pause(&self) -> Option<(Instant, CancellationToken)> {
        let mut pause = self.pause.lock();
        let (end, lifted) = pause.as_mut()?;
        if lifted.is_cancelled() {
            *end = Instant::now().min(*end);
        }
        pause.clone()
    }
}
