//! Keys that a request may still overwrite after its call has moved on: the slower copy of a hedged
//! write, or a joined request that goes on for the other calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::protocol::Key;

/// How long a key is held against clean-up, and by a forwarded request, whose timeout is minutes.
/// Both have only seconds until their signal.
pub const BRIEF_HOLD: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct HeldKeys {
    copies_by_key: Mutex<BTreeMap<Key, usize>>,
    one_ended: Notify,
}

/// Holds its keys until it is dropped.
pub struct Hold {
    all: Arc<HeldKeys>,
    keys: Vec<Key>,
}

impl HeldKeys {
    pub fn hold(self: &Arc<Self>, keys: Vec<Key>) -> Hold {
        let mut copies = self.copies_by_key.lock();
        for key in &keys {
            *copies.entry(key.clone()).or_default() += 1;
        }
        Hold { all: self.clone(), keys }
    }

    pub async fn wait_for<'a>(&self, keys: impl Iterator<Item = &'a Key> + Clone) {
        loop {
            // Made before the check, so that an ending in between is not missed.
            let one_ended = self.one_ended.notified();
            if !self.holds_any(keys.clone()) {
                return;
            }
            one_ended.await;
        }
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        self.copies_by_key.lock().is_empty()
    }

    pub fn holds_any<'a>(&self, mut keys: impl Iterator<Item = &'a Key>) -> bool {
        let copies = self.copies_by_key.lock();
        !copies.is_empty() && keys.any(|key| copies.contains_key(key))
    }
}

impl Drop for Hold {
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
