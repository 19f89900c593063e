//! Makes the calls on one key take effect in the order in which they were made, across retries.
//!
//! A ticket joins the queues of all its keys in one step, so it only ever waits for earlier
//! tickets. That is why batches cannot deadlock.
//!
//! An `update` holds its ticket while its function runs. To avoid a deadlock, calls made by that
//! function must not wait for a ticket that may wait for an update, so they have separate queues
//! too.

use std::collections::{BTreeSet, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::protocol::{Key, MAX_COMMANDS};

/// The name prefix of a key's separate queue for calls made inside updates.
const INSIDE_UPDATE: &str = "\0inside an update\0";

#[derive(Default)]
pub(crate) struct KeyOrder(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    issued: u64,
    /// Ticket numbers, rising.
    writes: HashMap<Key, VecDeque<u64>>,
    reads: HashMap<Key, VecDeque<u64>>,
    waiting: HashMap<u64, Waiter>,
    wide_reads: Vec<WideRead>,
    /// The tickets that updates hold.
    updates: BTreeSet<u64>,
}

/// A read of very many keys. It joins a key's queue only if that key also has a write.
struct WideRead {
    number: u64,
    /// The sorted hashes of the keys. A collision only makes a write wait longer than necessary.
    hashes: Vec<u64>,
    joined: Vec<Key>,
}

struct Waiter {
    /// How many queues still hold a ticket that this waiter must wait for.
    queues: usize,
    waits_for_reads: bool,
    is_first: CancellationToken,
}

/// A place in the queue of each of a call's keys. Dropping the ticket leaves the queues.
pub(crate) struct KeyTicket {
    order: Arc<KeyOrder>,
    pub number: u64,
    written: Vec<Key>,
    read: Vec<Key>,
    is_first: Option<CancellationToken>,
}

impl KeyOrder {
    /// A ticket waits for earlier writes to its keys. With `waits_for_reads`, a write also waits
    /// for earlier reads.
    pub(crate) fn reserve<'a>(
        self: &Arc<Self>,
        written: impl Iterator<Item = &'a Key>,
        read: impl Iterator<Item = &'a Key>,
        waits_for_reads: bool,
    ) -> KeyTicket {
        self.reserve_in(&mut self.0.lock(), written, read, waits_for_reads)
    }

    pub(crate) fn reserve_update(self: &Arc<Self>, key: Key, waits_for_reads: bool) -> KeyTicket {
        let queues = &mut *self.0.lock();
        let ticket = self.reserve_in(queues, [key].iter(), [].iter(), waits_for_reads);
        queues.updates.insert(ticket.number);
        ticket
    }

    /// As `reserve`, for a call that an update's function makes.
    pub(crate) fn reserve_inside_update<'a>(
        self: &Arc<Self>,
        written: impl Iterator<Item = &'a Key>,
        read: impl Iterator<Item = &'a Key>,
        waits_for_reads: bool,
    ) -> KeyTicket {
        let queues = &mut *self.0.lock();
        let queues_of = |key: &Key| {
            let usual = (!queues.may_wait_for_an_update(key)).then(|| key.clone());
            usual.into_iter().chain([Key::from([INSIDE_UPDATE, key].concat())])
        };
        let (written, read): (Vec<_>, Vec<_>) =
            (written.flat_map(queues_of).collect(), read.flat_map(queues_of).collect());
        self.reserve_in(queues, written.iter(), read.iter(), waits_for_reads)
    }

    /// As `reserve`, but a long list takes only eight bytes a key.
    pub(crate) fn reserve_reads<'a>(
        self: &Arc<Self>,
        keys: impl ExactSizeIterator<Item = &'a str> + Clone,
    ) -> KeyTicket {
        if keys.len() <= MAX_COMMANDS {
            return self.reserve([].iter(), keys.map(Key::from).collect::<Vec<_>>().iter(), true);
        }
        let mut hashes: Vec<_> = keys.clone().map(hash_of).collect();
        hashes.sort_unstable();
        let queues = &mut *self.0.lock();
        let written: Vec<_> =
            keys.filter(|key| queues.writes.contains_key(*key)).map(Key::from).collect();
        let ticket = self.reserve_in(queues, [].iter(), written.iter(), true);
        queues.wide_reads.push(WideRead { number: ticket.number, hashes, joined: Vec::new() });
        ticket
    }

    fn reserve_in<'a>(
        self: &Arc<Self>,
        queues: &mut Queues,
        written: impl Iterator<Item = &'a Key>,
        read: impl Iterator<Item = &'a Key>,
        waits_for_reads: bool,
    ) -> KeyTicket {
        let Queues { issued, writes, reads, waiting, wide_reads, .. } = queues;
        *issued += 1;
        let number = *issued;
        let enter = |queues: &mut HashMap<Key, VecDeque<u64>>, key: &Key| {
            let queue = queues.entry(key.clone()).or_default();
            (queue.back() != Some(&number)).then(|| queue.push_back(number)).map(|()| key.clone())
        };
        let written: Vec<_> = written.filter_map(|key| enter(writes, key)).collect();
        let read: Vec<_> = read.filter_map(|key| enter(reads, key)).collect();
        for wide in wide_reads {
            written.iter().for_each(|key| wide.join_if_read(key, reads));
        }
        let is_behind = |queue: &&VecDeque<u64>| queue[0] < number;
        let write_queues = written.iter().chain(&read).filter_map(|key| writes.get(key));
        let read_queues =
            written.iter().filter(|_| waits_for_reads).filter_map(|key| reads.get(key));
        let queues = write_queues.chain(read_queues).filter(is_behind).count();
        let is_first = (queues > 0).then(CancellationToken::new);
        let waiter = |is_first| (number, Waiter { queues, waits_for_reads, is_first });
        waiting.extend(is_first.clone().map(waiter));
        KeyTicket { order: self.clone(), number, written, read, is_first }
    }

    #[cfg(test)]
    pub(crate) fn is_idle(&self) -> bool {
        let Queues { writes, reads, waiting, wide_reads, .. } = &*self.0.lock();
        writes.is_empty() && reads.is_empty() && waiting.is_empty() && wide_reads.is_empty()
    }
}

impl Queues {
    /// Tickets wait only for earlier tickets, so a ticket older than every update waits for no
    /// update.
    fn may_wait_for_an_update(&self, key: &Key) -> bool {
        let Some(&oldest) = self.updates.first() else { return false };
        let last_tickets = [&self.writes, &self.reads].map(|queues| queues.get(key)?.back());
        let wide_reads = self.wide_reads.iter().map(|wide| &wide.number);
        last_tickets.into_iter().flatten().chain(wide_reads).any(|&number| number >= oldest)
    }
}

impl WideRead {
    fn join_if_read(&mut self, key: &Key, reads: &mut HashMap<Key, VecDeque<u64>>) {
        if self.hashes.binary_search(&hash_of(key)).is_ok() {
            let queue = reads.entry(key.clone()).or_default();
            if let Err(place) = queue.binary_search(&self.number) {
                queue.insert(place, self.number);
                self.joined.push(key.clone());
            }
        }
    }
}

fn hash_of(key: &str) -> u64 {
    FixedState::default().hash_one(key)
}

impl KeyTicket {
    pub(crate) fn is_first(&self) -> bool {
        self.is_first.as_ref().is_none_or(CancellationToken::is_cancelled)
    }

    pub(crate) async fn wait_for_turn(&self) {
        if let Some(is_first) = &self.is_first {
            is_first.cancelled().await;
        }
    }

    /// The tickets that are next on a key once this ticket's write has ended.
    pub(crate) fn successors(&self) -> Vec<u64> {
        let Queues { writes, reads, .. } = &*self.order.0.lock();
        let on_key = |key| {
            let next = between(writes.get(key), self.number, None).next();
            between(reads.get(key), self.number, next).chain(next)
        };
        self.written.iter().flat_map(on_key).collect()
    }

    /// Whether this ticket waits for no read, and `is_included` accepts each write just ahead of
    /// it.
    pub(crate) fn waits_only_for(&self, is_included: impl Fn(u64) -> bool) -> bool {
        let Queues { writes, reads, .. } = &*self.order.0.lock();
        let previous = |queue: Option<&VecDeque<u64>>| {
            queue?
                .get(queue?.partition_point(|&other| other < self.number).checked_sub(1)?)
                .copied()
        };
        let keys = self.written.iter().chain(&self.read);
        keys.filter_map(|key| previous(writes.get(key))).all(is_included)
            && self.written.iter().all(|key| previous(reads.get(key)).is_none())
    }
}

impl Drop for KeyTicket {
    fn drop(&mut self) {
        let Queues { writes, reads, waiting, wide_reads, updates, .. } = &mut *self.order.0.lock();
        updates.remove(&self.number);
        for wide in wide_reads.extract_if(.., |wide| wide.number == self.number) {
            self.read.extend(wide.joined);
        }
        waiting.remove(&self.number);
        let mut wake = |number, was_read: bool| {
            if let Some(waiter) =
                waiting.get_mut(&number).filter(|it| it.waits_for_reads || !was_read)
            {
                waiter.queues -= 1;
                if waiter.queues == 0 {
                    waiter.is_first.cancel();
                }
            }
        };
        for key in &self.written {
            if let Some(next) = leave(writes, key, self.number) {
                let freed = between(reads.get(key), self.number, next).chain(next);
                freed.for_each(|number| wake(number, false));
            }
        }
        for key in &self.read {
            if let Some(next) = leave(reads, key, self.number) {
                between(writes.get(key), self.number, next).for_each(|number| wake(number, true));
            }
        }
    }
}

/// Removes `number` from the queue. If it was first, returns the new first ticket, if any.
fn leave(queues: &mut HashMap<Key, VecDeque<u64>>, key: &Key, number: u64) -> Option<Option<u64>> {
    let queue = queues.get_mut(key)?;
    let place = queue.binary_search(&number).ok()?;
    queue.remove(place);
    let first = queue.front().copied();
    if first.is_none() {
        queues.remove(key);
    }
    (place == 0).then_some(first)
}

/// The tickets after `start`, up to and including `end`.
fn between(
    queue: Option<&VecDeque<u64>>,
    start: u64,
    end: Option<u64>,
) -> impl Iterator<Item = u64> {
    let later =
        queue.into_iter().flat_map(move |it| it.range(it.partition_point(|&n| n <= start)..));
    later.copied().take_while(move |&number| end.is_none_or(|end| number <= end))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A key with a `?` is read.
    fn tickets<const N: usize>(order: &Arc<KeyOrder>, lists: [&str; N]) -> [KeyTicket; N] {
        lists.map(|list| {
            let keys = |is_read| -> Vec<Key> {
                let own = list.split(' ').filter(|key| key.ends_with('?') == is_read);
                own.map(|key| key.trim_end_matches('?').into()).collect()
            };
            order.reserve(keys(false).iter(), keys(true).iter(), true)
        })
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
    fn reads_wait_for_writes_and_writes_for_reads_but_reads_go_together() {
        let [write, read, both_ways, last] = tickets(&Arc::default(), ["a", "a?", "a?", "a a?"]);
        assert!(!read.is_first());
        drop(write);
        assert!(read.is_first() && both_ways.is_first());
        drop(read);
        assert!(!last.is_first());
        drop(both_ways);
        assert!(last.is_first());
    }

    #[test]
    fn a_write_without_the_option_waits_for_no_read() {
        let order = Arc::default();
        let _read = tickets(&order, ["a?"]);
        assert!(order.reserve([Key::from("a")].iter(), [].iter(), false).is_first());
    }

    #[test]
    fn a_wide_read_has_its_place_on_each_of_its_keys() {
        let (order, keys) = (Arc::default(), Vec::from_iter((0..2000).map(|key| key.to_string())));
        let [before] = tickets(&order, ["7"]);
        let wide = order.reserve_reads(keys.iter().map(|key| &**key));
        let [read, same, after, other] = tickets(&order, ["8?", "7", "8", "other"]);
        assert!(!wide.is_first() && other.is_first());
        drop((before, read));
        assert!(wide.is_first() && !same.is_first() && !after.is_first());
        drop(wide);
        assert!(same.is_first() && after.is_first());
        drop((same, after, other));
        assert!(order.is_idle());
    }

    #[test]
    fn a_call_inside_an_update_waits_for_earlier_calls_but_for_no_update() {
        let order = Arc::default();
        let [before] = tickets(&order, ["c"]);
        let _update = order.reserve_update("a".into(), true);
        let _behind_it = tickets(&order, ["a b"]);
        let inside = |key: &str| order.reserve_inside_update([key.into()].iter(), [].iter(), true);
        let [a, b, c, second_a] = ["a", "b", "c", "a"].map(inside);
        assert!(a.is_first() && b.is_first() && !c.is_first() && !second_a.is_first());
        drop((a, before));
        assert!(c.is_first() && second_a.is_first());
    }

    #[test]
    fn nothing_is_kept_for_an_idle_key() {
        let order = Arc::default();
        drop(tickets(&order, ["a", "b a?", "a"]));
        assert!(order.is_idle());
    }
}
