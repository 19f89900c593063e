//! The promises of `docs/guarantees.md`, as checks on a `History`.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::history::{CallRecord, History, Landing, Step, Told, Waits, show};
use super::redis::Words;

const READS: [&str; 3] = ["GET", "GETRANGE", "LRANGE"];
const IDEMPOTENT: [&str; 5] = ["SET", "DEL", "UNLINK", "EXPIRE", "RESTORE"];
/// After a longer freeze the guard's records may be gone, and an idempotent write is sent again.
const HARMLESS_FREEZE: Duration = Duration::from_secs(100);
/// What a call may take past its deadline to release a lock, or to wake from a freeze.
const GRACE: Duration = Duration::from_millis(1100);

/// A step, with each place in the log where it ran.
struct Traced<'a> {
    number: usize,
    call: &'a CallRecord,
    step: &'a Step,
    runs: &'a [usize],
}

struct Checker<'a> {
    history: &'a History,
    violations: Vec<String>,
}

pub fn violations(history: &History) -> Vec<String> {
    let mut runs: HashMap<&Words, Vec<usize>> = HashMap::new();
    for (at, execution) in history.executions.iter().enumerate() {
        runs.entry(&execution.words).or_default().push(at);
    }
    let mut checker = Checker { history, violations: Vec::new() };
    let mut by_key: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (number, call) in history.calls.iter().enumerate() {
        let runs_of = |step: &Step| runs.get(&step.words).map_or(&[][..], |runs| runs);
        let traced =
            call.steps.iter().map(|step| Traced { number, call, step, runs: runs_of(step) });
        let steps: Vec<_> = traced.collect();
        checker.settles_in_time(number, call);
        checker.knows_its_own_lock(number, call);
        checker.is_all_or_nothing(&steps);
        for step in steps {
            checker.runs_at_most_once(&step);
            checker.tells_the_truth(&step);
            checker.has_its_lock(&step);
            by_key.entry(&step.step.words[1]).or_default().push(step);
        }
    }
    for steps in by_key.values() {
        for (at, later) in steps.iter().enumerate() {
            steps[..at].iter().for_each(|earlier| checker.keeps_order(earlier, later));
        }
    }
    let leftovers = history.leftovers.iter().map(|what| format!("left behind: {what}"));
    checker.violations.into_iter().chain(leftovers).collect()
}

impl Traced<'_> {
    fn is_one_of(&self, names: &[&str]) -> bool {
        names.iter().any(|name| name.as_bytes() == self.step.words[0])
    }

    fn is_write(&self) -> bool {
        !self.is_one_of(&READS)
    }

    fn name(&self) -> String {
        format!("call {} ({}) {}", self.number, self.call.name, show(&self.step.words))
    }
}

impl Checker<'_> {
    fn require(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        self.violations.extend((!holds).then(violation));
    }

    fn landing(&self, run: usize) -> &Landing {
        &self.history.landings[self.history.executions[run].landing]
    }

    fn has_warned(&self, words: &str) -> bool {
        self.history.warnings.iter().any(|warning| warning.contains(words))
    }

    fn time_frozen_during(&self, call: &CallRecord) -> Duration {
        let ended = call.ended.unwrap_or(Duration::MAX);
        let during =
            |freeze: &&std::ops::Range<_>| freeze.end > call.started && freeze.start < ended;
        self.history.freezes.iter().filter(during).map(|freeze| freeze.end - freeze.start).sum()
    }

    /// The runs that can have given the result that the call gave.
    fn answering_runs(&self, traced: &Traced) -> Vec<usize> {
        let answers = |run: &usize| match &traced.step.told {
            Told::Result(told) => *told == self.history.executions[*run].result,
            _ => true,
        };
        traced.runs.iter().copied().filter(answers).collect()
    }

    /// Who held the lock at `key` just before the execution at `run`.
    fn holder(&self, key: &str, run: usize) -> Option<&[u8]> {
        let changes = self.history.executions[..run].iter().rev().filter(|execution| {
            let name = &execution.words[0];
            execution.words[1] == key.as_bytes()
                && (name == b"DEL" || (name == b"SET" && execution.result == "OK"))
        });
        changes.map(|change| change.words.get(2)).next()?.map(|holder| &holder[..])
    }

    fn runs_at_most_once(&mut self, traced: &Traced) {
        let CallRecord { is_guarded, cancels_late_requests: has_option, .. } = *traced.call;
        let wants_guard =
            is_guarded || (has_option && !traced.is_one_of(&["SET", "EXPIRE", "RESTORE"]));
        // A lock alone promises no record.
        let is_excused = !has_option || self.has_warned("exactlyOnce is off");
        let is_unguarded = !wants_guard
            || (is_excused && traced.runs.iter().any(|&run| !self.landing(run).is_guarded))
            // Between two guarded runs, it may have left the guard in vain.
            || self.has_warned("will not store its records")
            || !(has_option || self.history.can_record);
        let may_repeat = traced.is_one_of(&IDEMPOTENT)
            && (is_unguarded || self.time_frozen_during(traced.call) > HARMLESS_FREEZE);
        self.require(traced.runs.len() <= 1 || may_repeat || !traced.is_write(), || {
            format!("ran twice: {}", traced.name())
        });
    }

    fn tells_the_truth(&mut self, traced: &Traced) {
        let told = &traced.step.told;
        self.require(*told == Told::Nothing || !self.answering_runs(traced).is_empty(), || {
            format!("no run gave its result: {} was told {told:.60?}", traced.name())
        });
        if let Some(failure) = &traced.call.failure {
            self.require(
                failure.may_have_run || !traced.is_write() || traced.runs.is_empty(),
                || format!("ran without mayHaveRun: {}: {}", traced.name(), failure.message),
            );
        }
    }

    fn has_its_lock(&mut self, traced: &Traced) {
        let Some((key, holder)) = traced.call.fence.as_ref().filter(|_| traced.is_write()) else {
            return;
        };
        for &run in traced.runs {
            let is_excused = !self.landing(run).is_guarded && self.has_warned("withLock cannot");
            self.require(is_excused || self.holder(key, run) == Some(holder.as_bytes()), || {
                format!("ran without its lock: {}", traced.name())
            });
        }
    }

    fn knows_its_own_lock(&mut self, number: usize, call: &CallRecord) {
        let (Some(key), Some(ended)) = (&call.lock_refused, call.ended) else { return };
        let executions = &self.history.executions;
        let end = (0..executions.len()).take_while(|&run| self.landing(run).at <= ended).count();
        let last_try = (0..end).rfind(|&run| {
            let words = &executions[run].words;
            words[1] == key.as_bytes()
                && words.contains(&b"NX".into())
                && !self.landing(run).is_late
        });
        let is_its_own = last_try.is_some_and(|run| {
            let own = Some(&executions[run].words[2][..]);
            self.holder(key, run) == own && self.holder(key, end) == own
        });
        self.require(!is_its_own, || format!("call {number} took its own lock for another's"));
    }

    fn is_all_or_nothing(&mut self, steps: &[Traced]) {
        let landings = |traced: &Traced| -> Vec<_> {
            traced.runs.iter().map(|&run| self.history.executions[run].landing).collect()
        };
        let mut writes = steps.iter().filter(|traced| traced.call.is_atomic && traced.is_write());
        let Some(first) = writes.next() else { return };
        let is_whole = writes.all(|other| landings(other) == landings(first));
        self.require(is_whole, || format!("half a transaction ran: {}", first.name()));
    }

    fn keeps_order(&mut self, earlier: &Traced, later: &Traced) {
        let is_promised = match (earlier.is_write(), later.is_write()) {
            (false, false) => false,
            // The order of counters does not change their sum.
            _ if earlier.is_one_of(&["INCRBY"]) && later.is_one_of(&["INCRBY"]) => false,
            _ if earlier.number == later.number => true,
            _ if earlier.call.waits == Waits::Never => false,
            (true, true) => later.call.waits != Waits::Never,
            (true, false) => later.call.waits == Waits::ForReadsAndWrites,
            (false, true) => {
                [earlier, later].map(|it| it.call.waits) == [Waits::ForReadsAndWrites; 2]
            }
        };
        if !is_promised {
            return;
        }
        let holds = if earlier.is_write() {
            // A copy that lands after a read, and after another copy, changes nothing for it.
            let is_seen =
                |run| !later.is_write() && earlier.runs.first().is_some_and(|&own| own < run);
            let follows = |run| {
                is_seen(run)
                    || earlier.runs.iter().all(|&own| self.may_precede(earlier, own, later, run))
            };
            later.step.told == Told::Nothing || self.answering_runs(later).into_iter().any(follows)
        } else {
            let precedes = |run| later.runs.iter().all(|&write| run < write);
            earlier.step.told == Told::Nothing
                || self.answering_runs(earlier).into_iter().any(precedes)
        };
        self.require(holds, || {
            format!("out of order: {} and then {}", earlier.name(), later.name())
        });
    }

    /// Only the guard stops a request that was given up, and only after a later guarded write.
    fn may_precede(&self, write: &Traced, own: usize, later: &Traced, run: usize) -> bool {
        let (landing, next) = (self.landing(own), self.landing(run));
        let (is_write, is_always_guarded) =
            (later.is_write(), !self.has_warned("exactlyOnce is off"));
        // Under `'auto'` a plain write is guarded while there is a request to cancel.
        let would_cancel =
            later.call.cancels_late_requests && is_always_guarded && self.history.can_record;
        // A joined request goes on for its other calls, and holds back only writes.
        let had_ended = write.call.ended.is_some_and(|ended| ended <= landing.at)
            // It outlives a request that timed out, to wait for its others.
            || (write.call.name == "restore"
                && write.call.failure.as_ref().is_some_and(|it| it.message.contains("timeout")));
        let was_given_up = landing.is_late || (had_ended && (landing.is_guarded || !is_write));
        own < run
            || (was_given_up
                && !(landing.is_guarded && (next.is_guarded || would_cancel) && is_write))
    }

    fn settles_in_time(&mut self, number: usize, call: &CallRecord) {
        let due = call.due.map(|due| due + self.time_frozen_during(call) + GRACE);
        let is_in_time = call.ended.is_some_and(|ended| due.is_none_or(|due| ended <= due));
        self.require(is_in_time, || {
            format!("call {number} ({}) did not settle in time", call.name)
        });
    }
}
