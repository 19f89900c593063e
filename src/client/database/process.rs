//! What belongs to the process and not to one database, since two URLs may be one Redis.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::limits::REMEMBERED_SCRIPT_BYTES;
use crate::protocol::guard::Record;
use crate::protocol::script::Script;

#[derive(Default)]
pub struct Process {
    pub id: u64,
    issued: AtomicU64,
    requests: Mutex<Requests>,
    /// Those that callers have sent, by hash, and their total size.
    scripts: Mutex<(HashMap<String, Arc<Script>>, usize)>,
}

#[derive(Default)]
struct Requests {
    /// The guarded requests whose answers are still wanted.
    awaited: BTreeSet<u64>,
    slots: usize,
    free_slots: BTreeSet<usize>,
}

/// Counts the guarded requests to one URL that were given up, and how many of those can no longer run.
#[derive(Default)]
pub struct Abandoned {
    count: AtomicU64,
    cancelled: AtomicU64,
}

/// A guarded request, which its hedges share. It holds its slot for as long as anything refers to it.
pub struct RequestId {
    pub record: Record,
    process: Arc<Process>,
    abandoned: Arc<Abandoned>,
    /// It cancels this many, if it is recorded.
    cancels: u64,
}

impl Process {
    pub fn new(id: u64) -> Arc<Self> {
        Arc::new(Self { id, ..Self::default() })
    }

    pub fn unique_id(&self) -> String {
        format!("{:016x}{:x}", self.id, self.issued.fetch_add(1, Relaxed))
    }

    /// If there are requests to cancel, it also gives the earlier ones that are still awaited.
    pub fn begin_request(
        self: &Arc<Self>,
        abandoned: &Arc<Abandoned>,
    ) -> (Arc<RequestId>, Option<Vec<u64>>) {
        let Requests { awaited, slots, free_slots } = &mut *self.requests.lock();
        let earlier = abandoned.can_still_run().then(|| Vec::from_iter(awaited.clone()));
        let slot = free_slots.pop_first().unwrap_or(*slots);
        let record = Record { number: self.issued.fetch_add(1, Relaxed) + 1, slot };
        *slots = (slot + 1).max(*slots);
        awaited.insert(record.number);
        let (process, cancels) = (self.clone(), abandoned.count.load(Relaxed));
        (Arc::new(RequestId { record, process, abandoned: abandoned.clone(), cancels }), earlier)
    }

    /// Past the limit it starts afresh, since a program may make up scripts for ever.
    pub fn remember(&self, script: &Arc<Script>) {
        let (by_hash, bytes) = &mut *self.scripts.lock();
        if !by_hash.contains_key(&script.hash) {
            if *bytes > REMEMBERED_SCRIPT_BYTES {
                (*by_hash, *bytes) = Default::default();
            }
            *bytes += script.text.len() + 2 * script.hash.len();
            by_hash.insert(script.hash.clone(), script.clone());
        }
    }

    pub fn script(&self, hash: &str) -> Option<Arc<Script>> {
        self.scripts.lock().0.get(hash).cloned()
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        let requests = self.requests.lock();
        requests.awaited.is_empty() && requests.free_slots.len() == requests.slots
    }
}

impl Abandoned {
    pub fn can_still_run(&self) -> bool {
        self.count.load(Relaxed) > self.cancelled.load(Relaxed)
    }
}

impl RequestId {
    /// Unless it is over, the next guarded request tells Redis not to run it any more.
    pub fn give_up(&self) {
        let awaited = &mut self.process.requests.lock().awaited;
        self.abandoned.count.fetch_add(awaited.remove(&self.record.number).into(), Relaxed);
    }

    /// No copy of it can run any more.
    pub fn end(&self, is_recorded: bool) {
        self.process.requests.lock().awaited.remove(&self.record.number);
        if is_recorded {
            self.abandoned.cancelled.fetch_max(self.cancels, Relaxed);
        }
    }

    pub fn is_awaited(&self) -> bool {
        self.process.requests.lock().awaited.contains(&self.record.number)
    }
}

impl Drop for RequestId {
    fn drop(&mut self) {
        self.process.requests.lock().free_slots.insert(self.record.slot);
    }
}
