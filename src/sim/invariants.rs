//! The promises of `docs/guarantees.md`, as checks on a `History`.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::gateway::{ALL_RIGHTS, Form};
use super::history::{CallRecord, History, Step, Told, Waits, show};
use super::redis::Words;

const IDEMPOTENT: [&str; 6] = ["SET", "HSET", "DEL", "UNLINK", "EXPIRE", "RESTORE"];
/// With this few faults, nine calls in ten must succeed.
const FEW_FAULTS_PERCENT: u8 = 5;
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

pub(super) fn violations(history: &History) -> Vec<String> {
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
        checker.repeats_no_condition(&steps);
        for step in steps {
            checker.keeps_its_guard(&step);
            checker.runs_at_most_once(&step);
            checker.replaces_the_value_it_read(&step);
            checker.tells_the_truth(&step);
            checker.has_its_lock(&step);
            by_key.entry(&step.step.words[1]).or_default().push(step);
        }
    }
    for steps in by_key.values() {
        for (at, later) in steps.iter().enumerate() {
            for earlier in &steps[..at] {
                checker.keeps_order(earlier, later);
                checker.is_not_sent_again_after(earlier, later);
            }
        }
    }
    checker.mostly_succeeds();
    let outside = &history.keys_outside_prefix;
    checker.require(outside.is_empty(), || format!("keys outside the prefix: {}", show(outside)));
    let leftovers = history.leftovers.iter().map(|what| format!("left behind: {what}"));
    checker.violations.into_iter().chain(leftovers).collect()
}

impl Traced<'_> {
    fn is_write(&self) -> bool {
        self.step.is_write()
    }

    fn name(&self) -> String {
        format!("call {} ({}) {}", self.number, self.call.name, show(&self.step.words))
    }
}

impl Checker<'_> {
    fn require(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        self.violations.extend((!holds).then(violation));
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

    fn keeps_its_guard(&mut self, traced: &Traced) {
        let Traced { call, step, .. } = traced;
        if !(call.wants_guard && traced.is_write()) {
            return;
        }
        for (number, request) in self.history.requests_with(step) {
            let holds = request.form == Form::Guarded
                || request.is_probe
                || self.history.may_lack_guard(number, call, step);
            self.require(holds, || {
                format!("request {number} is {:?}: {}", request.form, traced.name())
            });
        }
    }

    fn runs_at_most_once(&mut self, traced: &Traced) {
        let (history, step) = (self.history, traced.step);
        let is_excused = |runs: &[usize]| {
            (step.is_one_of(&IDEMPOTENT) && history.may_repeat(traced.call, step, runs[0], runs[1]))
                || history.may_run_twice(runs[0], runs[1])
        };
        self.require(!traced.is_write() || traced.runs.windows(2).all(is_excused), || {
            format!("ran twice: {}", traced.name())
        });
    }

    /// The repeat of an `EXPIRE` would see the key that a later command of its request has made.
    fn repeats_no_condition(&mut self, steps: &[Traced]) {
        let history = self.history;
        for (at, expire) in
            steps.iter().enumerate().filter(|(_, it)| it.step.is_one_of(&["EXPIRE"]))
        {
            let &[first, second, ..] = expire.runs else { continue };
            let is_between = |run: &usize| (first..second).contains(run);
            let changes_its_key = |later: &Traced| {
                later.step.words[1] == expire.step.words[1]
                    && later.is_write()
                    && !later.step.is_one_of(&["EXPIRE"])
                    && later.runs.iter().any(is_between)
            };
            let holds = history.landing_of(second).is_late
                || !steps[at..].iter().any(changes_its_key)
                || history.may_run_twice(first, second);
            self.require(holds, || format!("repeated after a write to its key: {}", expire.name()));
        }
    }

    fn replaces_the_value_it_read(&mut self, traced: &Traced) {
        let Some(read) = &traced.call.old_value else { return };
        for &run in traced.runs {
            let replaced = &self.history.executions[run].old_value;
            self.require(replaced == read, || {
                format!("{} read {read:.20} and replaced {replaced:.20}", traced.name())
            });
        }
    }

    fn mostly_succeeds(&mut self) {
        let History { calls, profile, fault_percent, requests, .. } = self.history;
        let is_sound = profile.is_some_and(|it| {
            it.allows_scripts && it.acl == ALL_RIGHTS && it.max_bytes == usize::MAX
        });
        // A limit refuses every request until it is lifted.
        if is_sound
            && *fault_percent <= FEW_FAULTS_PERCENT
            && 10 * self.history.faults <= requests.len()
        {
            let calls: Vec<_> = calls.iter().filter(|call| !call.may_fail_by_itself).collect();
            let failed: Vec<_> = calls.iter().filter(|call| call.failure.is_some()).collect();
            let most = self.history.faults.max(calls.len() / 10);
            self.require(failed.len() <= most, || {
                format!("{} of {} calls failed, with few faults", failed.len(), calls.len())
            });
        }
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
            let is_held = self.holder(key, run) == Some(holder.as_bytes());
            self.require(is_held || self.history.may_lack_fence(run, traced.call), || {
                format!("ran without its lock: {}", traced.name())
            });
        }
    }

    fn knows_its_own_lock(&mut self, number: usize, call: &CallRecord) {
        let (Some(key), Some(ended)) = (&call.lock_refused, call.ended) else { return };
        let executions = &self.history.executions;
        let end = (0..executions.len())
            .take_while(|&run| self.history.landing_of(run).at <= ended)
            .count();
        let last_try = (0..end).rfind(|&run| {
            let words = &executions[run].words;
            words[1] == key.as_bytes()
                && words.contains(&b"NX".into())
                && !self.history.landing_of(run).is_late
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
        let runs = steps.iter().flat_map(|traced| traced.runs).copied();
        self.require(is_whole || self.history.may_be_half_run(runs), || {
            format!("half a transaction ran: {}", first.name())
        });
    }

    fn keeps_order(&mut self, earlier: &Traced, later: &Traced) {
        let is_promised = match (earlier.is_write(), later.is_write()) {
            (false, false) => false,
            // A process neither waits for another's requests, nor cancels them.
            _ if earlier.call.process != later.call.process => false,
            // The order of counters does not change their sum.
            _ if earlier.step.is_one_of(&["INCRBY"]) && later.step.is_one_of(&["INCRBY"]) => false,
            _ if earlier.number == later.number => true,
            _ if earlier.call.ended.is_some_and(|ended| ended < later.call.started) => true,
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

    /// Forwarded writes do not wait for each other, so a retry or a hedge could undo a later write.
    fn is_not_sent_again_after(&mut self, earlier: &Traced, later: &Traced) {
        let only_adds = |traced: &Traced| traced.step.is_one_of(&["INCRBY", "RPUSH"]);
        let is_promised = earlier.call.name == "wrapFetch"
            && (earlier.is_write() && later.is_write())
            && earlier.call.process == later.call.process
            && earlier.call.started < later.call.started
            && !(only_adds(earlier) && only_adds(later));
        let first_of_later = is_promised.then(|| self.history.requests_with(later.step).next());
        let Some((overtaken_at, _)) = first_of_later.flatten() else { return };
        let copies: Vec<_> = self.history.requests_with(earlier.step).collect();
        // A request that follows a refusal of the guard is the program's first, as it would be alone.
        let is_repeated = copies.windows(2).any(|pair| {
            let ((_, before), (number, again)) = (pair[0], pair[1]);
            let names_it = |id| again.guard_numbers.contains(id);
            let is_repeat = before.guard_numbers.first().is_some_and(names_it)
                || (before.form == Form::Plain && again.form == Form::Plain);
            let has_unknown_flag =
                before.asks_for_key_locking && !self.history.profile.unwrap().takes_key_locking;
            let was_refused =
                before.refused.is_some() && (before.broke_guard_at.is_none() || has_unknown_flag);
            is_repeat && !was_refused && number > overtaken_at
        });
        self.require(!is_repeated, || {
            format!("{} was sent again after {}", earlier.name(), later.name())
        });
    }

    /// Only the guard stops a request that was abandoned, and only at a later write.
    fn may_precede(&self, write: &Traced, own: usize, later: &Traced, run: usize) -> bool {
        if own < run {
            return true;
        }
        let (history, landing) = (self.history, self.history.landing_of(own));
        let (number, request) = history.request_of(own);
        let is_guarded = request.form == Form::Guarded;
        // A joined request goes on for its other calls. Without the guard, it holds this call's keys
        // against the calls that wait for keys.
        let was_left = (is_guarded
            || [write, later].iter().any(|it| it.call.waits == Waits::Never))
            && (write.step.told == Told::Nothing
                || history.requests_with(write.step).any(|(other, _)| other > number));
        (landing.is_late || was_left)
            && (!later.is_write() || history.may_land_late(own, later.call, run))
    }

    fn settles_in_time(&mut self, number: usize, call: &CallRecord) {
        let frozen = self.history.time_frozen(call.started, call.ended.unwrap_or(Duration::MAX));
        let due = call.due.map(|due| due + frozen + GRACE);
        let is_in_time = call.ended.is_some_and(|ended| due.is_none_or(|due| ended <= due));
        self.require(is_in_time, || {
            format!("call {number} ({}) did not settle in time", call.name)
        });
    }
}
