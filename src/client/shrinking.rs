//! The request that cuts a large record down to its mark, once its results are no longer needed.
//!
//! The record is not deleted, because a slower copy of its request must still do nothing.

use std::time::Duration;

use super::call::Call;
use super::database::abilities::Ability;
use super::operation::Operation;
use crate::protocol::Effect;
use crate::protocol::guard::{self, Record};
use crate::retry::Policy;

/// The end of the process waits for the request, so the request has under a second in all.
pub(super) const POLICY: Policy = Policy {
    base_delay: Duration::from_millis(50),
    deadline: Some(Duration::from_millis(900)),
    logs_retries: false,
    ..Policy::with_timeout_secs(1)
};

pub(super) fn operation(call: &Call, record: &Record) -> Operation {
    let list_key = guard::list_key(call.prefix(), call.database().process.id);
    let locks_keys = call.abilities().has_shown(Ability::KeyLocking);
    let command = guard::shrink_command(&list_key, record, locks_keys);
    Operation {
        label: "Shrinking of a record".into(),
        declared_effect: Some(Effect::Read),
        has_prefix: true,
        ..Operation::command(command).auxiliary().reading_then_writing()
    }
}
