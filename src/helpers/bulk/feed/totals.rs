//! The progress of a feed.

use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub(crate) struct Totals {
    pub read: usize,
    pub done: usize,
    /// The sum of the results that are numbers.
    pub sum: f64,
    /// Counts the runs of items that are unsent, in flight or failed, by their first position.
    unfinished: BTreeMap<usize, usize>,
}

/// The outcome of the items of one load.
#[derive(Default)]
pub(super) struct LoadOutcome {
    pub done: usize,
    pub sum: f64,
    /// The index of the first item that failed.
    pub failed: Option<usize>,
}

impl Totals {
    /// The position of the first item that is not known to be done.
    pub(crate) fn resume_at(&self) -> usize {
        self.unfinished.keys().next().copied().unwrap_or(self.read)
    }

    pub(super) fn begin(&mut self, first: usize) {
        *self.unfinished.entry(first).or_default() += 1;
    }

    pub(super) fn end(&mut self, first: usize) {
        match self.unfinished.remove(&first) {
            Some(runs) if runs > 1 => self.unfinished.insert(first, runs - 1),
            _ => None,
        };
    }

    /// Returns how many more items are done. Superseded items count only if no item failed.
    pub(super) fn finish(
        &mut self,
        positions: &[usize],
        superseded: usize,
        outcome: LoadOutcome,
    ) -> usize {
        self.end(positions[0]);
        outcome.failed.inspect(|&index| self.begin(positions[index]));
        let done = outcome.done + outcome.failed.map_or(superseded, |_| 0);
        self.done += done;
        self.sum += outcome.sum;
        done
    }
}
