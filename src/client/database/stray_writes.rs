//! The keys of writes that may still be on their way, to a server that has never run the guard.
//!
//! Such a server may be a proxy that answers every script with a 500, which abandons each guarded
//! request. So only a write that got no answer, or a gateway's, is noted here.

use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::protocol::Key;
use crate::protocol::guard::RECORD_LIFE;

/// A short hash of each key bounds the memory. A collision only makes a write more careful.
#[derive(Default)]
pub(crate) struct StrayWrites(Mutex<HashMap<u16, Instant>>);

impl StrayWrites {
    pub(crate) fn note<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        self.0.lock().extend(keys.map(|key| (hash_of(key), Instant::now())));
    }

    pub(crate) fn has_any<'a>(&self, mut keys: impl Iterator<Item = &'a Key>) -> bool {
        let noted = self.0.lock();
        keys.any(|key| noted.get(&hash_of(key)).is_some_and(|at| at.elapsed() < RECORD_LIFE))
    }
}

fn hash_of(key: &str) -> u16 {
    FixedState::default().hash_one(key) as u16
}
