//! Tells a program's forwarded write whether a later write to one of its keys has been sent.
//!
//! Such writes do not wait for each other, since they do not wait without this package. So the
//! earlier write must not be sent again, or its retry would undo the later write.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::process::RequestId;
use crate::protocol::{Command, Key};

#[derive(Default)]
pub(crate) struct LaterWrites(Mutex<State>);

/// Writes are numbered as they begin.
#[derive(Default)]
struct State {
    latest: u64,
    latest_flush: u64,
    /// Only the keys that are being watched.
    keys: HashMap<Key, Writes>,
    /// The guarded retries in flight, which a later write cancels.
    retries: Vec<(Arc<Footprint>, Weak<RequestId>)>,
}

#[derive(Default)]
struct Writes {
    watches: usize,
    latest: u64,
    /// The latest write that did more than add.
    latest_change: u64,
}

struct Footprint {
    number: u64,
    /// Each key, and whether the command only adds to that key.
    keys: Vec<(Key, bool)>,
    flushes: bool,
}

pub(crate) struct Watch {
    writes: Arc<LaterWrites>,
    footprint: Arc<Footprint>,
}

impl LaterWrites {
    /// Notes the writes of an operation that is about to be sent.
    pub(crate) fn note<'a>(&self, writes: impl Iterator<Item = &'a Command>) {
        self.0.lock().note(writes);
    }

    /// As `note`, and watches the keys from then on.
    pub(crate) fn watch<'a>(
        self: &Arc<Self>,
        writes: impl Iterator<Item = &'a Command> + Clone,
    ) -> Watch {
        let state = &mut *self.0.lock();
        let keys_of = |it: &'a Command| it.keys.iter().map(|key| (key.clone(), it.only_adds()));
        let keys: Vec<_> = writes.clone().flat_map(keys_of).collect();
        keys.iter().for_each(|(key, _)| state.keys.entry(key.clone()).or_default().watches += 1);
        state.note(writes.clone());
        let flushes = writes.into_iter().any(Command::flushes);
        Watch {
            writes: self.clone(),
            footprint: Footprint { number: state.latest, keys, flushes }.into(),
        }
    }
}

impl State {
    fn note<'a>(&mut self, writes: impl Iterator<Item = &'a Command>) {
        let number = self.latest + 1;
        for command in writes {
            self.latest = number;
            if command.flushes() {
                self.latest_flush = number;
            }
            for key in &command.keys {
                let Some(writes) = self.keys.get_mut(key) else { continue };
                writes.latest = number;
                if !command.only_adds() {
                    writes.latest_change = number;
                }
            }
        }
        for (footprint, request) in std::mem::take(&mut self.retries) {
            match request.upgrade() {
                Some(request) if self.has_later(&footprint, true) => request.abandon(),
                Some(_) => self.retries.push((footprint, request)),
                None => {}
            }
        }
    }

    fn has_later(
        &self,
        Footprint { number, keys, flushes }: &Footprint,
        allows_adding: bool,
    ) -> bool {
        let latest_on = |(key, only_adds): &(Key, bool)| match *only_adds && allows_adding {
            true => self.keys.get(key).map_or(0, |writes| writes.latest_change),
            false => self.keys.get(key).map_or(0, |writes| writes.latest),
        };
        let latest_anywhere = if *flushes { self.latest } else { self.latest_flush };
        keys.iter().map(latest_on).chain([latest_anywhere]).any(|latest| latest > *number)
    }
}

impl Watch {
    /// Whether a repeat could undo a later write. Two writes that only add may run in either order.
    pub(crate) fn is_overtaken(&self) -> bool {
        self.writes.0.lock().has_later(&self.footprint, true)
    }

    pub(crate) fn has_any_later_write(&self) -> bool {
        self.writes.0.lock().has_later(&self.footprint, false)
    }

    /// A write that overtakes the watched one will cancel `retry`.
    pub(crate) fn note_retry(&self, retry: &Arc<RequestId>) {
        self.writes.0.lock().retries.push((self.footprint.clone(), Arc::downgrade(retry)));
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let keys = &mut self.writes.0.lock().keys;
        for (key, _) in &self.footprint.keys {
            let writes = keys.get_mut(key).expect("a watched key has an entry");
            writes.watches -= 1;
            if writes.watches == 0 {
                keys.remove(key);
            }
        }
    }
}
