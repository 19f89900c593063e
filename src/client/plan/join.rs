//! Which parts may share a request.

use std::sync::Arc;

use foldhash::HashMap;

use super::event::Outcome;
use super::part::Part;
use crate::error::RefusalKind;
use crate::limits::KIB;
use crate::protocol::{MAX_COMMANDS, Tally, commands_to_repeat, guard};

/// A joined request must not time out on a slow link where the calls alone would not.
pub(crate) const REQUEST_BYTES: usize = 256 * KIB;

/// An upper bound on the bytes that name one earlier request. Counting these bytes also keeps the
/// records few enough for one `MGET` in Lua.
const EARLIER_REQUEST_BYTES: usize = 100;

/// What the parts of one request add up to.
#[derive(Default)]
pub(crate) struct RequestSize {
    pub tally: Tally,
    parts: usize,
    most_parts: Option<usize>,
    returns_data: bool,
    has_unrepeatable_result: bool,
}

pub(crate) fn may_join(part: &Part) -> bool {
    part.most_joined > 1
        && part.operation.may_be_split()
        && !part.operation.in_base64
        && part.indexes.len() < MAX_COMMANDS / 2
        && part.bytes() < REQUEST_BYTES / 2
        && !part.commands.iter().any(|command| command.is_binary() || command.blocks)
        && (part.has_repeatable_result() || !part.returns_data())
        && (part.guard.is_some() || !part.needs_script())
}

impl RequestSize {
    pub(crate) fn has_room_for(&self, part: &Part) -> bool {
        // Returned data can make the reply too large, and every part that ran is then sent again.
        let clashes = (self.has_unrepeatable_result && part.returns_data())
            || (self.returns_data && !part.has_repeatable_result());
        !clashes
            && self.parts < self.most_parts.unwrap_or(usize::MAX).min(part.most_joined)
            && self.tally.has_room(part.commands.len(), bytes_of(part), REQUEST_BYTES)
    }

    pub(crate) fn add(&mut self, part: &Part) {
        self.tally.add(part.commands.len(), bytes_of(part));
        self.parts += 1;
        self.most_parts = Some(self.most_parts.unwrap_or(usize::MAX).min(part.most_joined));
        self.returns_data |= part.returns_data();
        self.has_unrepeatable_result |= !part.has_repeatable_result();
    }
}

fn bytes_of(part: &Part) -> usize {
    let guarded = || part.commands.iter().map(|command| guard::bytes_of(command)).sum::<usize>();
    part.guard.as_ref().map_or_else(
        || part.bytes(),
        |guard| guarded() + EARLIER_REQUEST_BYTES * guard.earlier.len(),
    )
}

pub(crate) fn have_a_key_in_common(parts: &[Arc<Part>]) -> bool {
    let mut places = HashMap::default();
    let mut is_anothers = |place, key| *places.entry(key).or_insert(place) != place;
    parts.len() > 1
        && parts
            .iter()
            .enumerate()
            .any(|(place, part)| part.keys().any(|key| is_anothers(place, key)))
}

/// Decides the retries of joined single commands together, as for a pipeline, so that commands on
/// the same key keep their order.
pub(crate) fn judge_chain(parts: &[Arc<Part>], outcomes: &mut [Outcome]) {
    let (mut commands, mut refused, mut verdicts) = (Vec::new(), Vec::new(), Vec::new());
    for (part, outcome) in parts.iter().zip(outcomes) {
        if let (Outcome::Answered { entries, repeats_in_chain }, [command]) =
            (outcome, &part.commands[..])
            && part.may_follow()
        {
            commands.push(&**command);
            refused.push(entries[0].as_ref().is_err_and(|it| it.kind == RefusalKind::Temporary));
            verdicts.push(repeats_in_chain);
        }
    }
    for (verdict, repeats) in verdicts.into_iter().zip(commands_to_repeat(&commands, &refused)) {
        *verdict = Some(repeats);
    }
}
