//! Keeps hedges from doubling the load on a server that is slow already.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const ALLOWANCE: u64 = 10;
const REQUESTS_PER_HEDGE: u64 = 10;

#[derive(Default)]
pub struct HedgeBudget {
    requests: AtomicU64,
    hedges: AtomicU64,
}

impl HedgeBudget {
    pub fn count_request(&self) {
        self.requests.fetch_add(1, Relaxed);
    }

    pub fn try_spend(&self) -> bool {
        let earned = ALLOWANCE + self.requests.load(Relaxed) / REQUESTS_PER_HEDGE;
        let spend = |spent| (spent < earned).then_some(spent + 1);
        self.hedges.fetch_update(Relaxed, Relaxed, spend).is_ok()
    }
}
