//! The client's half of `protocol/guard.lua`: which requests are awaited, and which lock is held.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind};
use crate::protocol::guard::Position;

/// One for the process, so that a later write cancels an earlier one whichever client made it.
static PROCESS: LazyLock<String> = LazyLock::new(unique_id);
static FLIGHTS: Mutex<Flights> = Mutex::new(Flights { issued: 0, awaited: BTreeSet::new() });

struct Flights {
    issued: u64,
    awaited: BTreeSet<u64>,
}

/// A guarded request. Once it is given up, the next one tells Redis not to run it any more.
pub struct Flight {
    pub number: u64,
    earlier: Vec<u64>,
}

/// A lock that a write depends on.
pub struct Fence {
    /// That of its database.
    pub url: String,
    pub key: String,
    pub holder: String,
    /// Cancelled once the lock is known not to be held.
    pub lost: CancellationToken,
}

/// 128 bits from the keys that the system gives `RandomState`.
pub fn unique_id() -> String {
    let keys = RandomState::new();
    format!("{:016x}{:016x}", keys.hash_one(0), keys.hash_one(1))
}

impl Flight {
    pub fn begin() -> Self {
        let mut flights = FLIGHTS.lock();
        flights.issued += 1;
        let flight =
            Self { number: flights.issued, earlier: flights.awaited.iter().copied().collect() };
        flights.awaited.insert(flight.number);
        flight
    }

    pub fn position(&self) -> Position<'_> {
        Position { process: &PROCESS, number: self.number, in_flight: &self.earlier }
    }

    pub fn give_up(number: u64) {
        FLIGHTS.lock().awaited.remove(&number);
    }

    pub fn is_awaited(&self) -> bool {
        FLIGHTS.lock().awaited.contains(&self.number)
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        Self::give_up(self.number);
    }
}

impl Fence {
    pub const WITHOUT_SCRIPTS: &str = "withLock cannot use a script here, so the lock is checked \
        just before each step, and could be lost in between";

    pub fn new(url: String, key: String, holder: String) -> Self {
        Self { url, key, holder, lost: CancellationToken::new() }
    }

    pub(super) fn lose(&self) -> Error {
        self.lost.cancel();
        self.error()
    }

    pub fn error(&self) -> Error {
        ErrorKind::LockLost { key: self.key.clone() }.into()
    }
}
