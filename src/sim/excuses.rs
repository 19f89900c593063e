//! When a promise does not hold. Each excuse is a fault that the server really played, or a fact of
//! its profile. What the client logs or reports excuses nothing. Each use is counted, so an
//! excuse is asked only where a check would otherwise fail.

use std::time::Duration;

use super::gateway::{ALL_RIGHTS, Form, Refused};
use super::history::{CallRecord, History, Landing, READS, SentRequest, Step, mark_in};
use crate::coverage::count_if as excuse;

/// On a server that has never run the guard, a failed script suspends the guard for a minute.
const SUSPENSION: Duration = Duration::from_secs(62);
/// After this long the guard's records may be gone, and an idempotent write is sent afresh.
const RETRY_WINDOW: Duration = Duration::from_secs(300);
/// The longest default timeout.
const LONGEST_STALL: Duration = Duration::from_secs(15);

impl History {
    pub(super) fn landing_of(&self, run: usize) -> &Landing {
        &self.landings[self.executions[run].landing]
    }

    /// The number of the request that ran it, and that request.
    pub(super) fn request_of(&self, run: usize) -> (usize, &SentRequest) {
        let number = self.landing_of(run).request.expect("only requests run steps");
        (number, &self.requests[number])
    }

    pub(super) fn requests_with<'a>(
        &'a self,
        step: &'a Step,
    ) -> impl Iterator<Item = (usize, &'a SentRequest)> {
        let mark = step.mark();
        self.requests.iter().enumerate().filter(move |(_, request)| request.words.contains(mark))
    }

    pub(super) fn time_frozen(&self, from: Duration, to: Duration) -> Duration {
        let during = self.freezes.iter().filter(|freeze| freeze.end > from && freeze.start < to);
        during.map(|freeze| freeze.end - freeze.start).sum()
    }

    /// The requests that `call`'s process sent before the request with this number.
    fn requests_before(
        &self,
        number: usize,
        call: &CallRecord,
    ) -> impl Iterator<Item = &SentRequest> {
        self.requests[..number].iter().filter(|request| request.process == call.process)
    }

    fn had_never_run_guard(&self, process: usize, at: Duration) -> bool {
        self.first_script_answer[process].is_none_or(|first| first >= at)
    }

    fn never_has_guard(&self) -> bool {
        let profile = self.profile.unwrap();
        !profile.allows_scripts
            || profile.acl.contains("-eval ")
            || profile.acl.starts_with("~[^s]*")
    }

    /// Whether the request with this number had a cause to carry `step` without the guard.
    pub(super) fn may_lack_guard(&self, number: usize, call: &CallRecord, step: &Step) -> bool {
        let profile = self.profile.unwrap();
        let is_unchecked = call.is_transaction && !profile.checks_commands;
        let was_probe_refused = || {
            let is_refused = |it: &SentRequest| it.is_probe && it.met_bare_error;
            self.requests_before(number, call)
                .any(|it| is_refused(it) && it.sent_at >= call.started)
        };
        let met_bare_error = |it: &SentRequest| {
            it.met_bare_error && self.had_never_run_guard(call.process, it.sent_at)
        };
        excuse(self.never_has_guard(), "excuse: the server or the token has no guard")
            || excuse(step.is_unguardable, "excuse: no script can run the command")
            || excuse(
                is_unchecked && profile.acl != ALL_RIGHTS,
                "excuse: the transaction of a restricted token cannot be checked",
            )
            || excuse(
                self.carriers_of(step, number, call).any(|it| it.refused.is_some()),
                "excuse: the server refused the guard in its own words",
            )
            || excuse(
                self.carriers_of(step, number, call).any(met_bare_error),
                "excuse: a bare error from a server that had never run the guard",
            )
            || excuse(
                is_unchecked && was_probe_refused(),
                "excuse: the token's user could not be learned",
            )
            || excuse(
                self.is_suspended(number, call),
                "excuse: the script failed on a server that had never run it",
            )
    }

    fn is_suspended(&self, number: usize, call: &CallRecord) -> bool {
        let suspends = |request: &SentRequest| {
            request.broke_guard_at.is_some_and(|at| {
                let heard_at = at + self.wait_for_other_copy(request);
                call.started <= heard_at + SUSPENSION + self.time_frozen(at, call.started)
            })
        };
        self.had_never_run_guard(call.process, call.started)
            && self.requests_before(number, call).any(suspends)
    }

    /// A hedged attempt fails only once all its copies have, and the server may have stalled one of them.
    fn wait_for_other_copy(&self, request: &SentRequest) -> Duration {
        let Some(number) = request.guard_numbers.first() else { return Duration::ZERO };
        let is_stalled_copy = |other: &SentRequest| {
            other.stalls
                && (other.process, other.guard_numbers.first()) == (request.process, Some(number))
        };
        if self.requests.iter().any(is_stalled_copy) { LONGEST_STALL } else { Duration::ZERO }
    }

    /// The requests in a script that carried `step`, or that only asked for its results.
    fn carriers_of<'a>(
        &'a self,
        step: &'a Step,
        before: usize,
        call: &'a CallRecord,
    ) -> impl Iterator<Item = &'a SentRequest> {
        let numbers: Vec<_> =
            self.requests_with(step).filter_map(|(_, it)| it.guard_numbers.first()).collect();
        self.requests_before(before, call).filter(move |request| {
            let names_it = request.guard_numbers.iter().skip(1).any(|it| numbers.contains(&it));
            request.form != Form::Plain
                && (request.words.contains(step.mark()) || (names_it && request.has_no_commands))
        })
    }

    /// A write that leaves the guard runs again, or may have. A write that followed it on its key in one
    /// request must then run again too, or the older value would stand. `keeps_its_guard` checks why the
    /// first left.
    fn follows_a_plain_repeat(&self, first_run: usize, second_run: usize) -> bool {
        let first = &self.executions[first_run];
        let leaders =
            self.executions[..first_run].iter().rev().take_while(|it| it.landing == first.landing);
        let writes = leaders.filter(|it| !READS.iter().any(|read| read.as_bytes() == it.words[0]));
        writes.filter(|leader| leader.words[1] == first.words[1]).any(|leader| {
            let [first, second] = [first_run, second_run].map(|run| self.request_of(run).0);
            let is_in_doubt = |it: &SentRequest| {
                it.form != Form::Guarded
                    && (it.loses_its_answer || it.met_bare_error)
                    && it.words.contains(mark_in(&leader.words))
            };
            self.requests[first..second.max(first)].iter().any(is_in_doubt)
                || (first_run..second_run).any(|run| {
                    self.executions[run].words == leader.words
                        && self.request_of(run).1.form != Form::Guarded
                })
        })
    }

    /// A lock is checked outside the script only until the server has shown that it runs one.
    pub(super) fn may_lack_fence(&self, run: usize, call: &CallRecord) -> bool {
        excuse(
            self.request_of(run).1.form == Form::Plain
                && self.had_never_run_guard(call.process, call.started),
            "excuse: without scripts, a lock is checked just before the write",
        )
    }

    pub(super) fn may_be_half_run(&self, mut runs: impl Iterator<Item = usize>) -> bool {
        excuse(
            runs.any(|run| self.landing_of(run).is_cut_short),
            "excuse: the server stopped a transaction's script halfway",
        )
    }

    fn has_evicted_between(&self, first_run: usize, second_run: usize) -> bool {
        let [first, second] = [first_run, second_run].map(|run| self.executions[run].landing);
        self.landings[first..second].iter().any(|landing| landing.is_eviction)
    }

    /// Whether an eviction lies between `run` and the last answer that the guard gave `process` before.
    fn has_evicted_since_guard(&self, process: usize, run: usize) -> bool {
        let is_guards_answer = |landing: &&Landing| {
            let request = landing.request.map(|number| &self.requests[number]);
            landing.status == Some(200)
                && !landing.is_late
                && request.is_some_and(|it| it.process == process && it.form == Form::Guarded)
        };
        let before = self.landings[..self.executions[run].landing].iter().rev();
        before.take_while(|it| !is_guards_answer(it)).any(|landing| landing.is_eviction)
    }

    /// Nothing can stop an older request once the keys that cancel it have been evicted.
    pub(super) fn may_run_twice(&self, first_run: usize, second_run: usize) -> bool {
        excuse(
            self.has_evicted_between(first_run, second_run)
                && self.request_of(second_run).0 < self.request_of(first_run).0,
            "excuse: an older copy ran after an eviction",
        )
    }

    /// For a write that is harmless to repeat.
    pub(super) fn may_repeat(
        &self,
        call: &CallRecord,
        step: &Step,
        first_run: usize,
        second_run: usize,
    ) -> bool {
        let was_retry_refused = || {
            let mut carriers = self.carriers_of(step, self.request_of(second_run).0, call);
            carriers.any(|it| {
                it.refused.is_some() && it.sent_at >= self.request_of(first_run).1.sent_at
            })
        };
        let [first, second] = [first_run, second_run].map(|run| self.request_of(run).1);
        excuse(
            first.form != Form::Guarded || second.form != Form::Guarded,
            "excuse: a harmless write ran again without the guard",
        ) || excuse(
            self.landing_of(first_run).is_cut_short,
            "excuse: a harmless write ran again after its script had stopped halfway",
        ) || excuse(
            was_retry_refused(),
            "excuse: a harmless write ran again after the server had refused to read its record",
        ) || excuse(
            self.has_evicted_between(first_run, second_run),
            "excuse: a harmless write ran again after an eviction",
        ) || excuse(
            first.sent_at.abs_diff(second.sent_at) >= RETRY_WINDOW,
            "excuse: a harmless write ran again after five minutes",
        ) || excuse(
            self.follows_a_plain_repeat(first_run, second_run),
            "excuse: a harmless write ran again behind a repeat without the guard",
        )
    }

    /// Whether an abandoned request may land at `late_run`, after the write of `call` at `run`.
    pub(super) fn may_land_late(&self, late_run: usize, call: &CallRecord, run: usize) -> bool {
        let ((number, write), late) = (self.request_of(run), self.request_of(late_run).1);
        let was_list_refused = || {
            let is_refused = |it: &SentRequest| it.refused == Some(Refused::ForItsRecord);
            self.requests_before(number, call)
                .any(|it| is_refused(it) && it.sent_at >= call.started)
        };
        let is_plain = write.form != Form::Guarded;
        excuse(late.form != Form::Guarded, "excuse: nothing cancels a request without the guard")
            || excuse(!call.wants_guard, "excuse: the later write had exactlyOnce off")
            || excuse(self.has_evicted_between(run, late_run), "excuse: the list was evicted")
            || excuse(
                is_plain && self.has_evicted_since_guard(call.process, run),
                "excuse: the list was evicted before a write that cannot store it",
            )
            || excuse(
                is_plain && was_list_refused(),
                "excuse: the server refused to store the list",
            )
    }
}
