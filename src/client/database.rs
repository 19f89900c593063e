//! What all calls to one database share, across the clients and the threads of a process.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::dispatcher::Dispatcher;
use super::hedge_budget::HedgeBudget;
use super::key_order::KeyOrder;
use super::operation::Priority;
use super::pause::Pause;
use super::pending_hedges::PendingHedges;
use super::silence::Silence;
use super::sync_token::SyncToken;

pub const CONNECTIONS: usize = 128;
/// Further connections for locks and TTLs, so that clean-up never queues behind stalled writes.
const SPARE_CONNECTIONS: usize = 16;

static KNOWN: Mutex<BTreeMap<String, Weak<Database>>> = Mutex::new(BTreeMap::new());

/// The right to have one request in flight.
pub type Slot = OwnedSemaphorePermit;

pub struct Database {
    url: String,
    slots: Arc<Semaphore>,
    spare_slots: Arc<Semaphore>,
    pub key_order: Arc<KeyOrder>,
    pub dispatcher: Dispatcher,
    pub pending_hedges: Arc<PendingHedges>,
    pub hedge_budget: HedgeBudget,
    pub pause: Pause,
    pub silence: Silence,
    pub sync_token: SyncToken,
    /// It has answered `/get/` with "no such endpoint".
    pub lacks_paths: AtomicBool,
    pub sends_base64: AtomicBool,
    /// By token.
    pub allows_scripts: Mutex<HashMap<Arc<str>, bool>>,
    pub warnings: Mutex<HashSet<&'static str>>,
}

impl Database {
    pub fn at(url: &str) -> Arc<Self> {
        let mut known = KNOWN.lock();
        known.get(url).and_then(Weak::upgrade).unwrap_or_else(|| {
            let database = Arc::new(Self {
                url: url.to_owned(),
                slots: Arc::new(Semaphore::new(CONNECTIONS)),
                spare_slots: Arc::new(Semaphore::new(SPARE_CONNECTIONS)),
                key_order: Arc::default(),
                dispatcher: Dispatcher::default(),
                pending_hedges: Arc::default(),
                hedge_budget: HedgeBudget::default(),
                pause: Pause::default(),
                silence: Silence::default(),
                sync_token: SyncToken::default(),
                lacks_paths: AtomicBool::default(),
                sends_base64: AtomicBool::default(),
                allows_scripts: Mutex::default(),
                warnings: Mutex::default(),
            });
            known.insert(url.to_owned(), Arc::downgrade(&database));
            database
        })
    }

    /// Waits for a connection, and for the end of any pause.
    pub async fn admit(&self, priority: Priority) -> Slot {
        loop {
            let slot = tokio::select! {
                biased;
                slot = self.slots.clone().acquire_owned() => slot,
                slot = self.spare_slots.clone().acquire_owned(), if priority > Priority::Normal => slot,
            };
            match self.pause.current().filter(|_| priority != Priority::Lock) {
                Some(pause) => {
                    drop(slot);
                    Box::pin(pause).await;
                }
                None => return slot.expect("the semaphores are never closed"),
            }
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let mut known = KNOWN.lock();
        // Another thread may have put a new one in its place.
        if known.get(&self.url).is_some_and(|entry| entry.strong_count() == 0) {
            known.remove(&self.url);
        }
    }
}

#[test]
fn a_database_is_shared_by_url_and_then_forgotten() {
    let url = "http://localhost/forgotten";
    let (first, second) = (Database::at(url), Database::at(url));
    assert!(Arc::ptr_eq(&first, &second));
    drop((first, second));
    assert!(!KNOWN.lock().contains_key(url));
}
