//! The commands of an operation that travel together in one attempt.

use std::sync::Arc;

use crate::client::database::process::RequestId;
use crate::client::fence::Fence;
use crate::client::moment::Moment;
use crate::client::operation::{Operation, Order};
use crate::protocol::guard::RETRY_WINDOW;
use crate::protocol::{Command, Effect, Key, Sequence};

#[derive(Clone, Copy, PartialEq)]
pub enum ExactlyOnce {
    Off,
    /// As `On`, but a write without the guard causes a warning only if the write may land late.
    Auto,
    On,
}

pub(crate) struct Part {
    pub operation: Arc<Operation>,
    /// The commands as sent. They may be merged into one, or absent if the part only asks for
    /// results.
    pub commands: Vec<Arc<Command>>,
    /// The indexes of the operation's commands that this part covers.
    pub indexes: Vec<usize>,
    pub effect: Effect,
    pub guard: Option<Guard>,
    /// The part runs in the guard script, either guarded or only to check its lock.
    pub is_in_script: bool,
    /// Why the part has no guard, if it should have one.
    pub unguarded: Option<Unguarded>,
    pub fence: Option<Arc<Fence>>,
    /// The most parts that may share its request, itself included.
    pub most_joined: usize,
    pub needs_new_connection: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Guard {
    /// The unanswered requests that carried these commands.
    pub earlier: Vec<PriorRequest>,
    /// How many results have been fetched already, counted in pieces.
    pub skipped: usize,
}

/// A request with a record, and a part's place in it.
#[derive(Clone)]
pub(crate) struct PriorRequest {
    pub request: Arc<RequestId>,
    pub place: usize,
    /// Some of the request's parts had a key in common.
    pub has_followers: bool,
    pub sent_at: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unguarded {
    ScriptsRefused,
    /// The server has failed the guard's script.
    GuardFailed,
    NotInScripts,
    TooLarge,
    /// The server would not store the guard's record.
    NoRecord,
    /// A `MULTI` might refuse one of its commands, and then run none.
    UncheckedTransaction,
    /// The server refused the script because of these commands or their keys.
    Refused,
    /// The script could not call the command, so it is sent unguarded to get the server's own
    /// answer.
    Malformed,
}

impl PriorRequest {
    /// Whether the record is sure to last until a request that is sent `now` has been answered.
    pub(crate) fn is_recent(&self, now: Moment) -> bool {
        now.since(self.sent_at) < RETRY_WINDOW
    }
}

impl Part {
    /// The unanswered requests that carried these commands.
    pub(crate) fn earlier(&self) -> impl Iterator<Item = &PriorRequest> {
        self.guard.iter().flat_map(|guard| &guard.earlier)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.commands.iter().map(|command| command.bytes() + 1).sum()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.commands.iter().flat_map(|command| &command.keys)
    }

    pub(crate) fn is_whole_operation(&self) -> bool {
        self.indexes.len() == self.operation.commands.len()
    }

    /// Whether the part depends on a check that only a script can make atomically with the write.
    pub(crate) fn needs_script(&self) -> bool {
        self.fence.is_some() || self.operation.needs_script
    }

    pub(crate) fn is_write(&self) -> bool {
        self.effect != Effect::Read
    }

    /// Whether the part could be sent again after a lost reply.
    pub(crate) fn survives_a_lost_reply(&self) -> bool {
        self.guard.is_some() || self.effect.is_harmless_to_repeat()
    }

    /// Like `survives_a_lost_reply`, when the commands of `earlier` are sent again before this
    /// part.
    pub(crate) fn is_safe_to_repeat_after(&self, earlier: &Sequence) -> bool {
        let effect = |next| earlier.effect_with(next).declared(self.operation.declared_effect);
        self.guard.is_some()
            || self.commands.iter().all(|next| effect(next).is_harmless_to_repeat())
    }

    /// Whether sending it again would also give the same results.
    pub(crate) fn has_repeatable_result(&self) -> bool {
        self.guard.is_some() || self.effect.repeats_its_results()
    }

    /// Whether the part may share a request with earlier writes to its keys. A retry would briefly
    /// put the earlier write after the later write, so `Order::Strict` requires the guard.
    pub(crate) fn may_follow(&self) -> bool {
        let Operation { order, commands, .. } = &*self.operation;
        (*order == Order::WhenPipelined || (*order == Order::Strict && self.guard.is_some()))
            && commands.len() == 1
            && !self.operation.is_list()
    }

    /// Only the guard keeps the slower copy of a write from undoing a later write.
    pub(crate) fn may_be_hedged(&self) -> bool {
        self.guard.is_some() || !self.is_write()
    }

    pub(crate) fn returns_data(&self) -> bool {
        self.commands.iter().any(|command| command.returns_data())
    }
}
