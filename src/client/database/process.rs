//! What belongs to the process and not to one database, since two URLs may be one Redis.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::limits::{LARGE_BYTES, REMEMBERED_SCRIPT_BYTES};
use crate::protocol::Key;
use crate::protocol::guard::{AwaitedList, RECORD_LIFE, Record};
use crate::protocol::script::Script;

#[derive(Default)]
pub(crate) struct Process {
    pub id: u64,
    issued: AtomicU64,
    requests: Mutex<Requests>,
    /// The scripts that callers have sent, by hash, and their total size.
    scripts: Mutex<(HashMap<String, Arc<Script>>, usize)>,
}

#[derive(Default)]
struct Requests {
    /// The guarded requests whose answers are still wanted.
    awaited: BTreeSet<u64>,
    slots: usize,
    free_slots: BTreeSet<usize>,
}

/// What became of the guarded requests to one URL, under one prefix.
#[derive(Default)]
pub(crate) struct GuardHistory(Mutex<History>);

#[derive(Default)]
struct History {
    /// The time at which a request was last abandoned, and the lowest request number whose list
    /// omits that request.
    abandoned: Option<(Instant, u64)>,
    /// The highest request number that the guard has answered. That request has stored its list, if
    /// a list was needed.
    latest_answered: u64,
    /// The number of the last request known to be recorded in each slot.
    last_recorded: HashMap<usize, u64>,
}

/// The identity of a guarded request and its hedges. The slot stays reserved until this is dropped.
pub(crate) struct RequestId {
    pub record: Record,
    /// Set while an abandoned request to this database may still arrive.
    pub list: Option<AwaitedList>,
    /// For each key, the place of the first part that has run again on it.
    first_repeated: Mutex<HashMap<Key, usize>>,
    /// The size of the replies that this request's record has served.
    reply_bytes: AtomicUsize,
    /// Set once a task waits to shrink the record. The task wakes when this is dropped.
    shrinking: OnceLock<DropGuard>,
    process: Arc<Process>,
    history: Arc<GuardHistory>,
}

impl Process {
    pub(crate) fn new(id: u64) -> Arc<Self> {
        Arc::new(Self { id, ..Self::default() })
    }

    pub(crate) fn unique_id(&self) -> String {
        format!("{:016x}{:x}", self.id, self.issued.fetch_add(1, Relaxed))
    }

    pub(crate) fn begin_request(self: &Arc<Self>, history: &Arc<GuardHistory>) -> Arc<RequestId> {
        let Requests { awaited, slots, free_slots } = &mut *self.requests.lock();
        let History { abandoned, latest_answered, last_recorded } = &*history.0.lock();
        // A stored list can be evicted or flushed, so requests keep carrying a list for
        // `RECORD_LIFE`.
        let list = abandoned
            .filter(|(at, first)| first > latest_answered || at.elapsed() < RECORD_LIFE)
            .map(|(_, oldest_good)| AwaitedList {
                numbers: Vec::from_iter(awaited.clone()),
                oldest_good,
            });
        let slot = free_slots.pop_first().unwrap_or(*slots);
        let previous = last_recorded.get(&slot).copied().unwrap_or(0);
        let record = Record { number: self.issued.fetch_add(1, Relaxed) + 1, slot, previous };
        *slots = (slot + 1).max(*slots);
        assert!(previous < record.number, "the numbers in a slot only rise");
        assert!(awaited.last() < Some(&record.number), "a list names only earlier requests");
        awaited.insert(record.number);
        Arc::new(RequestId {
            record,
            list,
            first_repeated: Mutex::default(),
            reply_bytes: 0.into(),
            shrinking: OnceLock::new(),
            process: self.clone(),
            history: history.clone(),
        })
    }

    /// The cache is cleared when it passes its limit, since a program may generate scripts forever.
    pub(crate) fn remember(&self, script: &Arc<Script>) {
        let (by_hash, bytes) = &mut *self.scripts.lock();
        if !by_hash.contains_key(&script.hash) {
            if *bytes > REMEMBERED_SCRIPT_BYTES {
                (*by_hash, *bytes) = Default::default();
            }
            *bytes += script.text.len() + 2 * script.hash.len();
            by_hash.insert(script.hash.clone(), script.clone());
        }
    }

    pub(crate) fn script(&self, hash: &str) -> Option<Arc<Script>> {
        self.scripts.lock().0.get(hash).cloned()
    }

    #[cfg(test)]
    pub(crate) fn is_idle(&self) -> bool {
        let requests = self.requests.lock();
        requests.awaited.is_empty() && requests.free_slots.len() == requests.slots
    }
}

impl GuardHistory {
    pub(crate) fn has_request_to_cancel(&self) -> bool {
        let history = self.0.lock();
        history.abandoned.is_some_and(|(_, first)| first > history.latest_answered)
    }
}

impl RequestId {
    /// Unless this request has ended, makes the next guarded request tell Redis not to run it.
    pub(crate) fn abandon(&self) {
        let awaited = &mut self.process.requests.lock().awaited;
        if awaited.remove(&self.record.number) {
            let next_number = self.process.issued.load(Relaxed) + 1;
            let mut history = self.history.0.lock();
            history.abandoned = Some((Instant::now(), next_number));
            history.last_recorded.remove(&self.record.slot);
        }
    }

    /// Notes that the guard accepted this request, and so has stored its list if one was needed.
    pub(crate) fn note_answer(&self) {
        let mut history = self.history.0.lock();
        history.latest_answered = history.latest_answered.max(self.record.number);
        history.last_recorded.insert(self.record.slot, self.record.number);
    }

    /// Notes that no copy of this request can run any more.
    pub(crate) fn end(&self) {
        self.process.requests.lock().awaited.remove(&self.record.number);
    }

    /// Marks the later results on `keys` as outdated, because the part at `place` has run again.
    pub(crate) fn distrust_results_after<'a>(
        &self,
        place: usize,
        keys: impl Iterator<Item = &'a Key>,
    ) {
        let first_repeated = &mut *self.first_repeated.lock();
        for key in keys {
            let first = first_repeated.entry(key.clone()).or_insert(place);
            *first = place.min(*first);
        }
    }

    pub(crate) fn has_outdated_result<'a>(
        &self,
        place: usize,
        mut keys: impl Iterator<Item = &'a Key>,
    ) -> bool {
        let first_repeated = self.first_repeated.lock();
        keys.any(|key| first_repeated.get(key).is_some_and(|&first| place > first))
    }

    pub(crate) fn note_reply(&self, bytes: usize) {
        self.reply_bytes.fetch_add(bytes, Relaxed);
    }

    /// For a large record, gives a token that is cancelled once no call needs the record. Only the
    /// first caller gets the token.
    pub(crate) fn claim_shrinking(&self) -> Option<CancellationToken> {
        let released =
            (self.reply_bytes.load(Relaxed) > LARGE_BYTES).then(CancellationToken::new)?;
        self.shrinking.set(released.clone().drop_guard()).is_ok().then_some(released)
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.process.requests.lock().awaited.contains(&self.record.number)
    }
}

impl Drop for RequestId {
    fn drop(&mut self) {
        let Requests { awaited, free_slots, .. } = &mut *self.process.requests.lock();
        let was_in_use = free_slots.insert(self.record.slot);
        // A panic here could abort the process, so only tests make these checks.
        debug_assert!(was_in_use, "a slot serves one request at a time");
        debug_assert!(!awaited.contains(&self.record.number), "an awaited request keeps its slot");
    }
}
