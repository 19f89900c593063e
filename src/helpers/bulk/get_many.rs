//! `getMany`: reads many values in a few requests, and keeps only a few replies in memory.

use std::iter::from_fn;

use futures_util::stream::{self, TryStreamExt};

use crate::client::{Operation, Pace, Setup};
use crate::error::Result;
use crate::helpers::STANDARD;
use crate::helpers::common::batch::{Batch, BatchOptions};
use crate::protocol::{Command, DEFAULT_MAX_BYTES, Key, Stored, Tally};

/// A list of keys that share one buffer, since there may be millions of keys.
#[derive(Default)]
pub(crate) struct KeyList {
    text: String,
    ends: Vec<usize>,
}

impl KeyList {
    pub(crate) fn push(&mut self, key: &str) {
        self.text.push_str(key);
        self.ends.push(self.text.len());
    }

    fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.ends.len()).map(|index| self.key(index))
    }

    fn key(&self, index: usize) -> &str {
        &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    /// The `GET`s for one request, from the key at `first` on.
    fn gets_from(&self, first: usize) -> Vec<Command> {
        let mut tally = Tally::default();
        let fits = |get: &Command| {
            let has_room = tally.has_room(1, get.bytes(), DEFAULT_MAX_BYTES);
            tally.add(1, get.bytes());
            has_room
        };
        let gets = (first..self.ends.len()).map(|index| Command::on_key("GET", self.key(index)));
        gets.take_while(fits).collect()
    }
}

/// Passes each group of values to `take` as it arrives, with the index of its first key. A group is
/// parsed while later groups are in flight, so all the text is never in memory at once.
pub(crate) fn get_many<Take, Taken>(
    setup: &Setup,
    keys: KeyList,
    take: Take,
) -> impl Future<Output = Result<()>> + use<Take, Taken>
where
    Take: Fn(usize, Vec<(Key, Stored)>) -> Taken + Send + Sync,
    Taken: Future<Output = Result<()>> + Send,
{
    let batch = Batch::new(setup.call(STANDARD), BatchOptions::default(), None);
    let place = batch.call.reserve_reads(keys.iter());
    async move {
        let mut next = 0;
        let groups = from_fn(move || {
            let gets = keys.gets_from(next);
            let first = next;
            next += gets.len();
            (!gets.is_empty()).then_some(Ok((first, gets)))
        });
        let (batch, place, take) = (&batch, &place, &take);
        let read = move |(first, gets): (usize, Vec<Command>)| async move {
            let keys: Vec<_> = gets.iter().map(|get| get.keys[0].clone()).collect();
            let key_label = Some((|key| ["Redis GET ", key].concat()) as fn(&str) -> String);
            let operation =
                Operation { checks_text: true, key_label, ..Operation::merged("MGET", gets) };
            let mut report = batch.prepare(operation).in_place(place).report().await;
            let values = keys.into_iter().zip(report.take_results());
            let found = values.map(|(key, value)| Ok((key, value?.into_stored())));
            take(first, found.collect::<Result<_>>()?).await
        };
        stream::iter(groups).try_for_each_concurrent(Pace::REQUESTS, read).await
    }
}
