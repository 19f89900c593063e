//! What keeps commands out of the guard script.

use std::sync::Arc;

use super::part::Unguarded;
use crate::client::database::abilities::{Abilities, Ability};
use crate::protocol::script::KEY_LOCKING;
use crate::protocol::{Command, guard};

/// Only the server's own refusal is the right answer to a script with a flag that it lacks.
pub fn fits_guard(command: &Command, abilities: Abilities) -> bool {
    command.runs_in_scripts
        && !(asks_for_key_locking(command) && abilities.lacks(Ability::KeyLocking))
}

fn asks_for_key_locking(command: &Command) -> bool {
    command.script.as_ref().is_some_and(|script| script.has_flag(KEY_LOCKING))
}

pub fn obstacle(
    commands: &[Arc<Command>],
    is_atomic: bool,
    abilities: Abilities,
) -> Option<Unguarded> {
    let any = |fault: fn(&Command) -> bool| commands.iter().any(|command| fault(command));
    Some(if abilities.lacks(Ability::Scripts) {
        Unguarded::ScriptsRefused
    } else if any(|command| !command.runs_in_scripts) {
        Unguarded::NotInScripts
    } else if is_atomic && any(|command| !command.is_sure_to_be_queued()) {
        Unguarded::UnsureTransaction
    } else if !commands.iter().all(|command| fits_guard(command, abilities)) {
        Unguarded::Malformed
    } else if abilities.lacks(Ability::Records) {
        Unguarded::NoRecord
    // A proxy that resets on the script's extra bytes would never get to refuse it.
    } else if abilities.is_unknown(Ability::Scripts) && guard::outgrows_proxy(commands) {
        Unguarded::TooLarge
    } else {
        return None;
    })
}

impl Unguarded {
    /// The plain request is expected to be refused too, and then no guarantee was lost.
    pub fn expects_a_refusal(self) -> bool {
        matches!(self, Self::Refused | Self::Malformed)
    }

    pub fn warning(self, commands: &[Arc<Command>]) -> String {
        let name_of = |fault: fn(&Command) -> bool| {
            let culprit = commands.iter().find(|command| fault(command)).or(commands.first());
            culprit.map_or("a command", |command| &command.name)
        };
        let why = match (self, name_of(|command| !command.runs_in_scripts)) {
            (Self::ScriptsRefused | Self::Refused, _) => {
                ", because this server refuses its script".into()
            }
            (Self::NoRecord, _) => " while the server will not store its records".into(),
            (Self::TooLarge, name) => {
                format!(" for a request with {name} that is too large for a script")
            }
            (Self::UnsureTransaction, _) => {
                let name = name_of(|command| !command.is_sure_to_be_queued());
                format!(
                    " for a transaction with {name}, since a script cannot tell whether all of it would run"
                )
            }
            (Self::Malformed, _) => {
                format!(" for {}, which its script cannot run", name_of(asks_for_key_locking))
            }
            (_, "EVALSHA") => " for an EVALSHA whose script this process has not sent".into(),
            (_, name) => format!(" for {name}, which its script cannot run"),
        };
        format!("exactlyOnce is off{why}")
    }
}
