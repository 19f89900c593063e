//! After a 429, holds back a database's other requests while the call that met it waits.
//!
//! The pause ends with that wait, so it is as short as the wait is under a test's timers.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

#[derive(Default)]
pub struct Pause(Mutex<Option<(Instant, CancellationToken)>>);

impl Pause {
    /// Starts a pause, unless one is on. It lasts until `end`, or until the guard is dropped.
    pub fn start(&self, end: Instant) -> Option<Arc<DropGuard>> {
        self.current().is_none().then(|| {
            let lifted = CancellationToken::new();
            *self.0.lock() = Some((end, lifted.clone()));
            Arc::new(lifted.drop_guard())
        })
    }

    /// The wait for its end, if one is on.
    pub fn current(&self) -> Option<impl Future<Output = ()> + use<>> {
        let mut pause = self.0.lock();
        pause.take_if(|(end, lifted)| lifted.is_cancelled() || *end <= Instant::now());
        let (end, lifted) = pause.clone()?;
        Some(async move { timeout_at(end, lifted.cancelled()).await.unwrap_or_default() })
    }
}
