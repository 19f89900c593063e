//! Keeps hedges from doubling the load on a server that is slow already.

use parking_lot::Mutex;

const REQUESTS_PER_HEDGE: u32 = 10;
const FULL: u32 = 10 * REQUESTS_PER_HEDGE;

/// A bucket that each request adds to, and that holds ten hedges.
pub struct HedgeBudget(Mutex<u32>);

impl Default for HedgeBudget {
    fn default() -> Self {
        Self(Mutex::new(FULL))
    }
}

impl HedgeBudget {
    pub fn count_request(&self) {
        let mut credit = self.0.lock();
        *credit = FULL.min(*credit) + 1;
    }

    pub fn try_spend(&self) -> bool {
        let mut credit = self.0.lock();
        credit.checked_sub(REQUESTS_PER_HEDGE).map(|left| *credit = left).is_some()
    }
}
