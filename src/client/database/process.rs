//! What belongs to the process and not to one database, since two URLs may be one Redis.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

#[derive(Default)]
pub struct Process {
    pub id: u64,
    issued: AtomicU64,
    /// The guarded requests whose answers are still wanted. Any other has been given up.
    awaited: Mutex<BTreeSet<u64>>,
}

/// A guarded request, which its hedges share.
pub struct RequestId {
    pub number: u64,
    process: Arc<Process>,
}

impl Process {
    pub fn new(id: u64) -> Arc<Self> {
        Arc::new(Self { id, ..Self::default() })
    }

    pub fn unique_id(&self) -> String {
        format!("{:016x}{:x}", self.id, self.issued.fetch_add(1, Relaxed))
    }

    /// Also gives the earlier requests that are still awaited.
    pub fn begin_request(self: &Arc<Self>) -> (Arc<RequestId>, Vec<u64>) {
        let mut awaited = self.awaited.lock();
        let (number, earlier) =
            (self.issued.fetch_add(1, Relaxed), Vec::from_iter(awaited.clone()));
        awaited.insert(number);
        (Arc::new(RequestId { number, process: self.clone() }), earlier)
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        self.awaited.lock().is_empty()
    }
}

impl RequestId {
    /// The next guarded request tells Redis not to run this one any more.
    pub fn give_up(&self) {
        self.process.awaited.lock().remove(&self.number);
    }

    pub fn is_awaited(&self) -> bool {
        self.process.awaited.lock().contains(&self.number)
    }
}
