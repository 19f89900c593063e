//! Keys that the slower copy of a hedged write may still overwrite.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Stragglers {
    copies_by_key: Mutex<BTreeMap<String, usize>>,
    one_ended: Notify,
}

/// Holds its keys until it is dropped.
pub struct Straggler {
    all: Arc<Stragglers>,
    keys: Vec<String>,
}

impl Stragglers {
    pub fn hold(self: &Arc<Self>, keys: Vec<String>) -> Straggler {
        let mut copies = self.copies_by_key.lock();
        for key in &keys {
            *copies.entry(key.clone()).or_default() += 1;
        }
        Straggler { all: self.clone(), keys }
    }

    pub async fn clear_of(&self, names: &[String]) {
        loop {
            // Made before the check, so that an ending in between is not missed.
            let one_ended = self.one_ended.notified();
            if !self.hold_any(names) {
                return;
            }
            one_ended.await;
        }
    }

    fn hold_any(&self, names: &[String]) -> bool {
        let copies = self.copies_by_key.lock();
        names.iter().any(|name| copies.contains_key(name))
    }
}

impl Drop for Straggler {
    fn drop(&mut self) {
        let mut copies = self.all.copies_by_key.lock();
        for key in &self.keys {
            match copies.get_mut(key) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(copies.remove(key)),
            }
        }
        self.all.one_ended.notify_waiters();
    }
}
