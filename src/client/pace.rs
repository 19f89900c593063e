//! How fast the operations of one batch go out.
//!
//! Several large requests at once are fastest, but on a slow link they all time out. So after a
//! timeout the batch sends one command at a time, and grows its requests while answers come
//! quickly.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{MutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::error::{Error, Result};
use crate::limits::KIB;
use crate::protocol::MAX_COMMANDS;

const FASTEST_GROWTH: usize = 8;
/// A quick answer to a request of this size shows that the link is not slow.
const CONVINCING_BYTES: usize = 256 * KIB;

pub(crate) struct Pace {
    permits: Arc<Semaphore>,
    single_file: tokio::sync::Mutex<()>,
    /// The most commands in a request, while the link seems slow.
    window: Mutex<Option<usize>>,
    stopped: OnceLock<Error>,
}

impl Pace {
    /// How many full requests may be in flight at once.
    pub(crate) const REQUESTS: usize = 4;
    /// The weight of a full request. A small command that must be sent alone weighs 1.
    pub(crate) const FULL: u32 = 16;
    /// The total weight that may be in flight at once.
    pub(crate) const CAPACITY: u32 = Self::REQUESTS as u32 * Self::FULL;

    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            permits: Arc::new(Semaphore::new(Self::CAPACITY as usize)),
            single_file: Default::default(),
            window: Mutex::default(),
            stopped: OnceLock::new(),
        })
    }

    /// Operations that have not begun now fail with `error`.
    pub(crate) fn stop(&self, error: Error) {
        self.stopped.get_or_init(|| Error { stops_retries: true, ..error });
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.stopped.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) async fn permit(&self, weight: u32) -> Result<OwnedSemaphorePermit> {
        let permit =
            self.permits.clone().acquire_many_owned(weight).await.map_err(Error::internal)?;
        self.check().map(|()| permit)
    }

    pub(super) async fn single_file(&self) -> Option<MutexGuard<'_, ()>> {
        self.window()?;
        Some(self.single_file.lock().await)
    }

    pub(super) fn window(&self) -> Option<usize> {
        *self.window.lock()
    }

    pub(super) fn note_timeout(&self) {
        *self.window.lock() = Some(1);
    }

    /// Aims at requests that take a quarter of their timeout.
    pub(super) fn note_answer(
        &self,
        commands: usize,
        bytes: usize,
        took: Duration,
        timeout: Duration,
    ) {
        let growth = ((timeout / 4).div_duration_f64(took) as usize).clamp(1, FASTEST_GROWTH);
        let was_large = bytes >= CONVINCING_BYTES || commands >= MAX_COMMANDS / 2;
        let mut window = self.window.lock();
        if window.is_some() {
            *window = Some(commands * growth).filter(|_| !(was_large && growth == FASTEST_GROWTH));
        }
    }
}
