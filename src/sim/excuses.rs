//! When a promise does not hold. Each excuse is a fault that the server really played, or a fact of
//! its profile. What the client logs or reports excuses nothing.

use std::time::Duration;

use super::gateway::{ALL_RIGHTS, Form};
use super::history::{CallRecord, History, Landing, SentRequest, Step};

/// After a script has failed, writes go without it for a minute from when the client hears of that.
const SUSPENSION: Duration = Duration::from_secs(62);
/// After this long the guard's records may be gone, and an idempotent write is sent afresh.
const RETRY_WINDOW: Duration = Duration::from_secs(300);
/// The longest default timeout.
const LONGEST_STALL: Duration = Duration::from_secs(15);

impl History {
    pub fn landing_of(&self, run: usize) -> &Landing {
        &self.landings[self.executions[run].landing]
    }

    /// The number of the request that ran it, and that request.
    pub fn request_of(&self, run: usize) -> (usize, &SentRequest) {
        let number = self.landing_of(run).request.expect("only requests run steps");
        (number, &self.requests[number])
    }

    pub fn requests_with<'a>(
        &'a self,
        step: &'a Step,
    ) -> impl Iterator<Item = (usize, &'a SentRequest)> {
        let mark = step.mark();
        self.requests.iter().enumerate().filter(move |(_, request)| request.words.contains(mark))
    }

    pub fn time_frozen(&self, from: Duration, to: Duration) -> Duration {
        let during = self.freezes.iter().filter(|freeze| freeze.end > from && freeze.start < to);
        during.map(|freeze| freeze.end - freeze.start).sum()
    }

    /// Whether the request with this number had a cause to carry `step` without the guard.
    pub fn may_lack_guard(&self, number: usize, call: &CallRecord, step: &Step) -> bool {
        let profile = self.profile.unwrap();
        let never_has_guard = !profile.allows_scripts
            || profile.acl.contains("-eval ")
            || profile.acl.starts_with("~[^s]*");
        // Only the default user is known to be allowed everything.
        let cannot_check_transactions = !profile.checks_commands && profile.acl != ALL_RIGHTS;
        let is_suspended = self.requests[..number].iter().any(|request| {
            request.broke_guard_at.is_some_and(|at| {
                let heard_at = at + self.wait_for_other_copy(request);
                call.started <= heard_at + SUSPENSION + self.time_frozen(at, call.started)
            })
        });
        // A transaction waits for the name of the token's user.
        let was_probe_refused = || {
            self.requests[..number]
                .iter()
                .any(|it| it.is_probe && it.is_guard_refused && it.sent_at >= call.started)
        };
        never_has_guard
            || step.is_unguardable
            || (call.is_transaction && (cannot_check_transactions || was_probe_refused()))
            || is_suspended
            || self.was_guard_refused(step, number)
    }

    /// A hedged attempt fails only once all its copies have, and the server may have stalled one of them.
    fn wait_for_other_copy(&self, request: &SentRequest) -> Duration {
        let is_stalled_copy = |other: &SentRequest| {
            other.stalls && other.guard_numbers.first() == request.guard_numbers.first()
        };
        if self.requests.iter().any(is_stalled_copy) { LONGEST_STALL } else { Duration::ZERO }
    }

    /// A write that leaves the guard runs again. A write that followed it on its key in one request must
    /// then run again too, or the older value would stand. `keeps_its_guard` checks why the first left.
    fn follows_a_plain_repeat(&self, first_run: usize, second_run: usize) -> bool {
        let first = &self.executions[first_run];
        let leaders =
            self.executions[..first_run].iter().rev().take_while(|it| it.landing == first.landing);
        leaders.filter(|leader| leader.words[1] == first.words[1]).any(|leader| {
            (first_run..second_run).any(|run| {
                self.executions[run].words == leader.words
                    && self.request_of(run).1.form == Form::Plain
            })
        })
    }

    /// A retry that only asks for results has none of the step's words, but names its earlier request.
    fn was_guard_refused(&self, step: &Step, before: usize) -> bool {
        let carriers: Vec<_> =
            self.requests_with(step).filter_map(|(_, it)| it.guard_numbers.first()).collect();
        let only_asks_about_it = |request: &SentRequest| {
            request.guard_numbers.iter().skip(1).any(|number| carriers.contains(&number))
                && request.has_no_commands
        };
        let mut refused = self.requests[..before].iter().filter(|it| it.is_guard_refused);
        refused.any(|request| request.words.contains(step.mark()) || only_asks_about_it(request))
    }

    /// A call that is queued behind a stalled request times out if the database answers nothing for as
    /// long as the call's own timeout.
    pub fn may_time_out_in_a_queue(&self, call: &CallRecord) -> bool {
        let lasts_into_it = |at| Some(at) <= call.ended && at + LONGEST_STALL >= call.started;
        call.has_short_timeout
            && self.requests.iter().any(|it| it.stalls && lasts_into_it(it.sent_at))
    }

    /// A lock is checked outside the script only until the server has shown that it runs one.
    pub fn may_lack_fence(&self, run: usize, call: &CallRecord) -> bool {
        self.request_of(run).1.form == Form::Plain
            && self.first_script_answer.is_none_or(|at| at >= call.started)
    }

    pub fn has_evicted_between(&self, first_run: usize, second_run: usize) -> bool {
        let [first, second] = [first_run, second_run].map(|run| self.executions[run].landing);
        self.landings[first..second].iter().any(|landing| landing.is_eviction)
    }

    /// Nothing can stop an older request once the keys that cancel it have been evicted.
    pub fn may_run_twice(&self, first_run: usize, second_run: usize) -> bool {
        self.has_evicted_between(first_run, second_run)
            && self.request_of(second_run).0 < self.request_of(first_run).0
    }

    /// For a write that is harmless to repeat.
    pub fn may_repeat(&self, step: &Step, first_run: usize, second_run: usize) -> bool {
        let [(first_number, first), (second_number, second)] =
            [first_run, second_run].map(|run| self.request_of(run));
        let is_recorded = |request: &SentRequest| request.form == Form::Guarded;
        !(is_recorded(first) && is_recorded(second))
            || self.has_evicted_between(first_run, second_run)
            || first.sent_at.abs_diff(second.sent_at) >= RETRY_WINDOW
            || self.was_guard_refused(step, first_number.max(second_number))
            || self.follows_a_plain_repeat(first_run, second_run)
    }
}
