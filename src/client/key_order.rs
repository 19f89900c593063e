//! Makes the writes to one key take effect in the order of the calls, across retries.
//!
//! A ticket joins the queues of all its keys in one step, so it only ever waits for earlier
//! tickets. That is why batches cannot deadlock.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::protocol::Key;

#[derive(Default)]
pub struct KeyOrder(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    issued: u64,
    /// Ticket numbers, rising.
    by_key: HashMap<Key, VecDeque<u64>>,
    /// For each ticket that waits: on how many keys, and how to wake it.
    waiting: HashMap<u64, (usize, CancellationToken)>,
}

/// A place in the queue of each of its keys, which is left on drop.
pub struct KeyTicket {
    order: Arc<KeyOrder>,
    pub number: u64,
    keys: Vec<Key>,
    is_first: Option<CancellationToken>,
}

impl KeyOrder {
    pub fn reserve<'a>(self: &Arc<Self>, keys: impl Iterator<Item = &'a Key>) -> KeyTicket {
        let mut queues = self.0.lock();
        queues.issued += 1;
        let (number, mut own_keys, mut busy_keys) = (queues.issued, Vec::new(), 0);
        for key in keys {
            let queue = queues.by_key.entry(key.clone()).or_default();
            if queue.back() != Some(&number) {
                busy_keys += usize::from(!queue.is_empty());
                queue.push_back(number);
                own_keys.push(key.clone());
            }
        }
        let is_first = (busy_keys > 0).then(CancellationToken::new);
        queues.waiting.extend(is_first.clone().map(|token| (number, (busy_keys, token))));
        KeyTicket { order: self.clone(), number, keys: own_keys, is_first }
    }

    /// The tickets that come directly after `number` on its `keys`.
    pub fn next_after<'a>(&self, number: u64, keys: impl Iterator<Item = &'a Key>) -> Vec<u64> {
        let queues = self.0.lock();
        let next = |key| {
            let queue = queues.by_key.get(key)?;
            queue.get(queue.binary_search(&number).ok()? + 1).copied()
        };
        keys.filter_map(next).collect()
    }

    /// Whether `number` waits for no tickets but `these`.
    pub fn waits_only_for<'a>(
        &self,
        these: &HashSet<u64>,
        number: u64,
        keys: impl Iterator<Item = &'a Key>,
    ) -> bool {
        let queues = self.0.lock();
        let previous = |key| {
            let queue = queues.by_key.get(key)?;
            queue.get(queue.binary_search(&number).ok()?.checked_sub(1)?)
        };
        keys.filter_map(previous).all(|earlier| these.contains(earlier))
    }
}

impl KeyTicket {
    pub fn is_first(&self) -> bool {
        self.is_first.as_ref().is_none_or(CancellationToken::is_cancelled)
    }

    pub async fn wait_for_earlier_writes(&self) {
        if let Some(is_first) = &self.is_first {
            is_first.cancelled().await;
        }
    }
}

impl Drop for KeyTicket {
    fn drop(&mut self) {
        let Queues { by_key, waiting, .. } = &mut *self.order.0.lock();
        waiting.remove(&self.number);
        for key in &self.keys {
            let Some(queue) = by_key.get_mut(key) else { continue };
            let was_first = queue.front() == Some(&self.number);
            queue.binary_search(&self.number).map(|place| queue.remove(place)).ok();
            match queue.front().and_then(|next| waiting.get_mut(next)).filter(|_| was_first) {
                Some((1, is_first)) => is_first.cancel(),
                Some((busy_keys, _)) => *busy_keys -= 1,
                None if queue.is_empty() => drop(by_key.remove(key)),
                None => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tickets<const N: usize>(order: &Arc<KeyOrder>, lists: [&str; N]) -> [KeyTicket; N] {
        lists.map(|list| order.reserve(list.split(' ').map(Key::from).collect::<Vec<_>>().iter()))
    }

    #[test]
    fn a_key_waits_only_for_itself() {
        let [first, second, other] = tickets(&Arc::default(), ["a", "a", "ab"]);
        assert!(!second.is_first() && other.is_first());
        drop(first);
        assert!(second.is_first());
    }

    #[test]
    fn a_ticket_waits_for_all_its_keys() {
        let [a, b, both] = tickets(&Arc::default(), ["a", "b", "a b a"]);
        drop(b);
        assert!(!both.is_first());
        drop(a);
        assert!(both.is_first());
    }

    #[test]
    fn leaving_the_queue_lets_nobody_overtake() {
        let [first, cancelled, last] = tickets(&Arc::default(), ["a"; 3]);
        drop(cancelled);
        assert!(!last.is_first());
        drop(first);
        assert!(last.is_first());
    }

    #[test]
    fn nothing_is_kept_for_an_idle_key() {
        let order = Arc::default();
        drop(tickets(&order, ["a", "b a", "a"]));
        let queues = order.0.lock();
        assert!(queues.by_key.is_empty() && queues.waiting.is_empty());
    }
}
