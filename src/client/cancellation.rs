//! When a write without the guard must first cancel the abandoned requests, which could otherwise
//! land on top of that write.

use super::call::Call;
use super::database::abilities::Ability;
use super::operation::Operation;
use super::plan::event::{Event, Evidence, Outcome};
use super::plan::part::{Part, Unguarded};
use crate::error::{Error, RefusalKind};
use crate::protocol::{Command, Effect, Key};

/// With `NoRecord`, the server has just refused to store what a cancellation would store.
pub(super) fn may_be_needed(call: &Call, part: &Part) -> bool {
    part.unguarded.is_some_and(|why| why != Unguarded::NoRecord) && !call.lacks(Ability::Scripts)
}

/// Ask this only once the part's turn on its keys has come. A server that has never run the guard
/// may fail every script, so there a write depends on one only if an older write is on its way.
pub(super) fn is_needed(call: &Call, part: &Part) -> bool {
    let destination = &call.destination;
    destination.guard_history.has_request_to_cancel()
        && (call.abilities().has_run_guard || destination.lasting.stray_writes.has_any(part.keys()))
}

/// `PING` is not billed and changes nothing. Declared as a write, it travels in the guard.
pub(super) fn operation_before(part: &Part) -> Operation {
    Operation {
        declared_effect: Some(Effect::NotIdempotent),
        needs_script: true,
        priority: part.operation.priority,
        ..Operation::command(Command::of_texts(&["PING"])).auxiliary()
    }
}

/// Whether the cancellation failed because the server takes no list at present.
pub(super) fn is_impossible(call: &Call, error: &Error) -> bool {
    error.kind.refusal_kind() == Some(RefusalKind::Full)
        || call.lacks(Ability::Scripts)
        || call.lacks(Ability::Records)
}

/// The keys of a write that `event` leaves on its way, if the server has never run the guard.
pub(super) fn stray_keys<'a>(
    call: &Call,
    part: &'a Part,
    event: &Event,
) -> impl Iterator<Item = &'a Key> {
    let is_stray = matches!(event.evidence, Evidence::Unanswered(_))
        && matches!(&event.outcome, Outcome::Failed(it) if !it.error.kind.may_be_about_the_request())
        && part.is_write()
        && !call.abilities().has_run_guard;
    part.keys().take_while(move |_| is_stray)
}
