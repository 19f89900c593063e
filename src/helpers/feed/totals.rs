//! How far a feed has come.

use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Totals {
    pub read: usize,
    pub done: usize,
    /// The sum of the results that are numbers.
    pub sum: f64,
    /// The first position of each run of items that is unsent, on its way or failed, and how many
    /// runs start there.
    unfinished: BTreeMap<usize, usize>,
}

/// What became of the items of one load.
#[derive(Default)]
pub struct LoadOutcome {
    pub done: usize,
    pub sum: f64,
    /// The index of the first item that failed.
    pub failed: Option<usize>,
}

impl Totals {
    /// The position of the first item that is not known to be done.
    pub fn resume_at(&self) -> usize {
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

    /// Gives how many more items are done. The `superseded` ones are done if all the others are.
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
