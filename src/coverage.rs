//! Counts how often a rare branch is reached, so that the simulation can prove that it got there.
//! Outside the tests nothing is counted.

#[cfg(test)]
thread_local! {
    pub static COUNTS: std::cell::RefCell<std::collections::BTreeMap<&'static str, usize>> =
        std::cell::RefCell::default();
}

/// Returns `is_reached`, so that the count can wrap a condition.
pub(crate) fn count_if(is_reached: bool, _name: &'static str) -> bool {
    #[cfg(test)]
    COUNTS.with_borrow_mut(|counts| *counts.entry(_name).or_default() += usize::from(is_reached));
    is_reached
}
