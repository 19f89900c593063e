//! Decides from an event whether a command is sent again. `tests.rs` has the rules as a table.

use super::event::{Event, Failure, Outcome, Rejected};
use super::ledger::{Ledger, LedgerChange};
use super::part::Unguarded;
use crate::client::database::abilities::{Abilities, Ability};
use crate::client::operation::Form;
use crate::coverage::count_if;
use crate::error::{BadReply, Error, Refusal, RefusalKind, status};
use crate::protocol::commands_to_repeat;

/// Enough to halve a joined request and then a list down to one command, and to try each form.
const MOST_RESENDS: u32 = 32;
/// A part that the server keeps rejecting uses its last resends without the guard.
const MOST_GUARDED_RESENDS: u32 = MOST_RESENDS - 4;

/// The inputs of a decision, apart from the ledger.
pub(crate) struct Situation {
    pub abilities: Abilities,
    /// How often the part has been sent again at no cost in attempts.
    pub resends: u32,
    pub is_last_attempt: bool,
    /// Another forwarded call has spent its retries on an outage, so this one gets none.
    pub is_in_outage: bool,
}

pub(crate) enum Next {
    /// This part is finished. The operation may have more parts.
    Done,
    /// Nothing went wrong with the call itself, so this costs it no attempt and no wait.
    SendAgain,
    /// Retry after a wait, if the call has an attempt and enough time left.
    RetryLater(Error),
    Fail(Error),
}

/// Call this after `Ledger::take` has processed `event`.
pub(crate) fn decide(ledger: &Ledger, event: Event, situation: &Situation) -> (Next, LedgerChange) {
    let failed = |problem| Next::Fail(Error::reply(&ledger.operation.label, problem));
    let (next, change) = match event.outcome {
        Outcome::Answered { repeats_in_chain, .. } => after_answer(ledger, repeats_in_chain),
        Outcome::Failed(failure) => after_failure(ledger, failure, situation),
        Outcome::TransactionRefused => {
            (Next::SendAgain, LedgerChange::Unguard(Unguarded::UncheckedTransaction))
        }
        Outcome::LockNotHeld => {
            (fail_with(ledger.fence.as_ref().map(|it| it.error())), LedgerChange::None)
        }
        _ if may_be_sent_again(ledger) => (Next::SendAgain, LedgerChange::None),
        Outcome::ResultsLost => (failed(BadReply::ResultsLost), LedgerChange::None),
        _ => (fail_with(ledger.doubt().cloned()), LedgerChange::None),
    };
    match next {
        Next::SendAgain if situation.resends >= MOST_RESENDS => {
            (failed(BadReply::TurnedBack), LedgerChange::None)
        }
        Next::RetryLater(error) if situation.is_in_outage => (Next::Fail(error), change),
        next => (next, change),
    }
}

fn may_be_sent_again(ledger: &Ledger) -> bool {
    ledger.can_ask_guard() || ledger.is_harmless_to_repeat()
}

fn fail_with(error: Option<Error>) -> Next {
    Next::Fail(error.unwrap_or_else(|| BadReply::Unexpected.into()))
}

fn after_failure(ledger: &Ledger, failure: Failure, situation: &Situation) -> (Next, LedgerChange) {
    if failure.has_broken_the_guard() {
        // Another part may have been the cause, and the record shows how far the script got.
        let may_ask = situation.abilities.has_run_guard && ledger.can_ask_guard();
        if count_if(may_ask && ledger.may_be_joined(), "a failed script is sent again") {
            return (Next::SendAgain, LedgerChange::JoinAtMost(1));
        }
        // A retry would break the guard again, and the commands are not safe to send without it.
        if !ledger.is_harmless_to_repeat() {
            return (Next::Fail(failure.error), LedgerChange::NoteFailedGuard);
        }
    }
    if !may_be_sent_again(ledger) {
        return (Next::Fail(failure.error), LedgerChange::None);
    }
    if let Some(change) = plainer_form(ledger, &failure, situation) {
        return (Next::SendAgain, change);
    }
    let Failure { error, parts, .. } = failure;
    if let Some(change) = unmerged(ledger, error.kind.refusal_by_redis()) {
        return (Next::SendAgain, change);
    }
    // The other parts in the request may have caused the timeout.
    let is_retried_alone = error.is_timeout() && parts > 1 && ledger.is_harmless_to_repeat();
    // The caller's own `fetch` will follow a redirect.
    let is_redirected = ledger.operation.forwarded.is_some()
        && error.kind.status().is_some_and(status::is_redirect);
    let is_too_much_data =
        error.kind.is_too_large() && ledger.latest().any(|(_, command, _)| command.returns_data());
    match error.kind.is_permanent() || is_redirected || is_too_much_data {
        true => (Next::Fail(error), LedgerChange::None),
        false if is_retried_alone => (Next::RetryLater(error), LedgerChange::JoinAtMost(1)),
        false => (Next::RetryLater(error), LedgerChange::None),
    }
}

/// Chooses a simpler form for the request, if the form that the client chose caused the failure.
fn plainer_form(ledger: &Ledger, failure: &Failure, situation: &Situation) -> Option<LedgerChange> {
    let Failure { error: Error { kind, .. }, parts, rejected, .. } = failure;
    let is_one_parts_fault = kind.status() == Some(status::BAD_REQUEST)
        && kind
            .refusal_kind()
            .is_none_or(|it| matches!(it, RefusalKind::Other | RefusalKind::Full));
    let is_last_chance = situation.is_last_attempt || kind.is_permanent();
    let needs_fewer_commands = kind.is_too_large() || kind.is_about_one_oversized_command();
    let why = match rejected {
        Some(Rejected::Detail) if situation.resends < MOST_GUARDED_RESENDS => {
            return Some(LedgerChange::None);
        }
        Some(Rejected::Record) => Unguarded::NoRecord,
        Some(Rejected::Script(_)) if *parts > 1 => return Some(LedgerChange::JoinAtMost(1)),
        Some(Rejected::Script(_) | Rejected::Detail) => Unguarded::Refused,
        Some(_) if failure.has_broken_the_guard() || is_last_chance => Unguarded::GuardFailed,
        Some(_) => return None,
        None if *parts > 1 && needs_fewer_commands => {
            return Some(LedgerChange::JoinAtMost(parts / 2));
        }
        None if *parts > 1 && is_one_parts_fault => return Some(LedgerChange::JoinAtMost(1)),
        None if needs_fewer_commands && ledger.half().is_some() => {
            return ledger.half().map(LedgerChange::CommandsAtMost);
        }
        // One result is too large, and the commands around it have run.
        None if kind.is_too_large() && ledger.fetches_in_slices() => return None,
        None if kind.is_too_large() || kind.is_head_too_large() => Unguarded::TooLarge,
        // Proxies reject scripts in more ways than can be listed, so the last try is unguarded.
        None if is_last_chance && kind.may_be_about_the_request() => Unguarded::Refused,
        None => return None,
    };
    let must_stay = ledger.needs_script()
        && situation.abilities.has_shown(Ability::Scripts)
        && !ledger.keeps_script(why);
    let lacks_evidence = situation.abilities.has_run_guard && !failure.is_evidence();
    let may_leave = ledger.was_in_script()
        && ledger.is_harmless_to_repeat()
        && !must_stay
        && !count_if(lacks_evidence, "a write stays in the guard for lack of evidence");
    may_leave.then_some(LedgerChange::Unguard(why))
}

/// The server may lack `MSET`, or refuse only one of its keys.
fn unmerged(ledger: &Ledger, refusal: Option<&Refusal>) -> Option<LedgerChange> {
    let kind = refusal.filter(|refusal| !refusal.is_about_any_request())?.kind;
    let for_good = matches!(kind, RefusalKind::Forbidden | RefusalKind::NotInScript);
    (ledger.operation.form == Form::Merged("MSET") && !ledger.can_ask_guard())
        .then_some(LedgerChange::Unmerge { for_good })
}

fn after_answer(ledger: &Ledger, repeats_in_chain: Option<bool>) -> (Next, LedgerChange) {
    let (operation, latest) = (&ledger.operation, ledger.latest());
    if repeats_in_chain != Some(true) && latest.clone().all(|(.., state)| state.refusal().is_none())
    {
        return (Next::Done, LedgerChange::Keep(Vec::new()));
    }
    if let Some(change) = unmerged(ledger, latest.clone().find_map(|(.., state)| state.refusal())) {
        return (Next::SendAgain, change);
    }
    let (mut kept, mut retried, mut refused) = (Vec::new(), None, None);
    for ((index, _, state), repeats) in latest.zip(repeats(ledger, repeats_in_chain)) {
        // A command that the script could not call is sent unguarded, to get the server's own
        // answer.
        let is_sent_unguarded = ledger.was_in_script()
            && !operation.is_atomic()
            && !ledger.needs_script()
            && state.is_malformed();
        let error = || state.refusal().map(|refusal| operation.refused(index, refusal.clone()));
        match (repeats, is_sent_unguarded) {
            (_, true) => {}
            (true, _) => retried = retried.or_else(error),
            (false, _) => refused = refused.or_else(error),
        }
        kept.extend((repeats || is_sent_unguarded).then_some(index));
    }
    match (retried, refused) {
        // In a list, a refusal is that command's result.
        (_, Some(error)) if !operation.is_list() => (Next::Fail(error), LedgerChange::None),
        (Some(error), _) => (Next::RetryLater(error), LedgerChange::Keep(kept)),
        _ if kept.is_empty() => (Next::Done, LedgerChange::Keep(kept)),
        _ => (Next::SendAgain, LedgerChange::Keep(kept)),
    }
}

/// Which of the answered commands are sent again because a command was temporarily refused.
fn repeats(ledger: &Ledger, repeats_in_chain: Option<bool>) -> Vec<bool> {
    let (operation, latest) = (&ledger.operation, ledger.latest());
    let is_retried = |kind| kind == RefusalKind::Temporary || operation.quirks.retries_refusals();
    let refused =
        latest.clone().map(|(.., state)| state.refusal().is_some_and(|it| is_retried(it.kind)));
    let refused: Vec<_> = refused.collect();
    let commands: Vec<_> = latest.clone().map(|(_, command, _)| command).collect();
    if operation.is_atomic() {
        let is_safe = operation.effect_of(&commands).is_harmless_to_repeat()
            || latest.clone().all(|(.., state)| !state.may_have_run());
        vec![refused.contains(&true) && is_safe; refused.len()]
    } else if operation.is_list() {
        commands_to_repeat(&commands, &refused)
    } else {
        repeats_in_chain.map_or(refused, |repeats| vec![repeats])
    }
}
