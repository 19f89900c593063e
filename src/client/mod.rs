//! What all calls to one database share, across the threads of a process.

mod credentials;
mod hedge_budget;
mod stragglers;
mod turns;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use credentials::Credentials;
pub use turns::Turn;

use hedge_budget::HedgeBudget;
use stragglers::Stragglers;
use turns::Turns;

pub const CONNECTIONS: usize = 128;
/// Further connections for locks and TTLs, so that clean-up never queues behind stalled writes.
const SPARE_CONNECTIONS: usize = 16;

/// The right to have one request in flight.
pub type Slot = OwnedSemaphorePermit;

pub struct Database {
    pub turns: Arc<Turns>,
    pub stragglers: Arc<Stragglers>,
    pub hedge_budget: HedgeBudget,
    slots: Arc<Semaphore>,
    spare_slots: Arc<Semaphore>,
    sync_token: Mutex<Option<String>>,
}

impl Database {
    fn at(address: &str) -> Arc<Self> {
        static KNOWN: Mutex<BTreeMap<String, Arc<Database>>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock();
        let database = known.entry(address.to_owned()).or_insert_with(|| {
            Arc::new(Self {
                turns: Arc::default(),
                stragglers: Arc::default(),
                hedge_budget: HedgeBudget::default(),
                slots: Arc::new(Semaphore::new(CONNECTIONS)),
                spare_slots: Arc::new(Semaphore::new(SPARE_CONNECTIONS)),
                sync_token: Mutex::default(),
            })
        });
        database.clone()
    }

    pub async fn slot(&self, urgent: bool) -> Slot {
        let slot = tokio::select! {
            biased;
            slot = self.slots.clone().acquire_owned() => slot,
            slot = self.spare_slots.clone().acquire_owned(), if urgent => slot,
        };
        slot.expect("the semaphores are never closed")
    }

    /// Sending this back makes a replica catch up with our writes before it answers.
    pub fn sync_token(&self) -> Option<String> {
        self.sync_token.lock().clone()
    }

    pub fn remember_sync_token(&self, token: String) {
        // One that cannot be sent back would fail every later request.
        if !token.is_empty() && credentials::is_header_text(&token) {
            *self.sync_token.lock() = Some(token);
        }
    }
}
