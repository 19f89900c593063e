//! Keeps hedges from doubling the load on a server that is slow already.

use parking_lot::Mutex;
use tokio::time::Instant;

const REQUESTS_PER_HEDGE: u32 = 10;
const FULL: u32 = 10 * REQUESTS_PER_HEDGE;

/// A token bucket that each request adds to, with a capacity of ten hedges.
pub(crate) struct HedgeBudget {
    credit: Mutex<u32>,
    last_spent: Mutex<Option<Instant>>,
}

impl Default for HedgeBudget {
    fn default() -> Self {
        Self { credit: Mutex::new(FULL), last_spent: Mutex::default() }
    }
}

impl HedgeBudget {
    pub(crate) fn count_request(&self) {
        let mut credit = self.credit.lock();
        *credit = FULL.min(*credit) + 1;
    }

    pub(crate) fn try_spend(&self) -> bool {
        let mut credit = self.credit.lock();
        let Some(left) = credit.checked_sub(REQUESTS_PER_HEDGE) else { return false };
        (*credit, *self.last_spent.lock()) = (left, Some(Instant::now()));
        true
    }

    pub(crate) fn last_spent(&self) -> Option<Instant> {
        *self.last_spent.lock()
    }
}

#[test]
fn quick_requests_do_not_save_up_hedges() {
    let budget = HedgeBudget::default();
    let is_hedged = |number: &usize| {
        budget.count_request();
        *number >= 3000 && budget.try_spend()
    };
    assert_eq!((0..3300).filter(is_hedged).count(), 10 + 30);
}

#[test]
fn hedges_are_ten_and_then_a_tenth_of_requests() {
    let budget = HedgeBudget::default();
    let is_hedged = |_: &usize| {
        budget.count_request();
        budget.try_spend()
    };
    assert_eq!((0..200).filter(is_hedged).count(), 10 + 20);
}
