//! How far a feed has come.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::protocol::Value;

#[derive(Debug, Default)]
pub struct Totals {
    pub read: usize,
    pub done: usize,
    /// The sum of the results that are numbers.
    pub sum: f64,
    /// The first position of each run of items that is unsent, on its way or failed.
    unfinished: BTreeSet<usize>,
}

impl Totals {
    /// The position of the first item that is not known to be done.
    pub fn resume_at(&self) -> usize {
        self.unfinished.first().copied().unwrap_or(self.read)
    }

    pub(super) fn begin(&mut self, first: usize) {
        self.unfinished.insert(first);
    }

    pub(super) fn divide(&mut self, first: usize, firsts_of_parts: impl Iterator<Item = usize>) {
        self.unfinished.remove(&first);
        self.unfinished.extend(firsts_of_parts);
    }

    /// Gives how many more items are done. The `superseded` ones are done if all the others are.
    pub(super) fn finish(
        &mut self,
        positions: &[usize],
        superseded: usize,
        results: &[Result<Value>],
    ) -> usize {
        let failed = results.iter().position(Result::is_err);
        self.divide(positions[0], failed.map(|index| positions[index]).into_iter());
        let done = results.iter().flatten().count() + failed.map_or(superseded, |_| 0);
        self.done += done;
        self.sum += results.iter().flatten().filter_map(Value::number).sum::<f64>();
        done
    }
}
