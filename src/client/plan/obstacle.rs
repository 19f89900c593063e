//! What keeps commands out of the guard script.

use std::sync::Arc;

use super::part::Unguarded;
use crate::client::database::abilities::{Abilities, Ability};
use crate::protocol::Command;
use crate::protocol::catalog::is_everywhere;
use crate::protocol::script::KEY_LOCKING;

/// A script with a flag that the server lacks is sent unguarded, so that the server refuses it.
pub(crate) fn fits_guard(command: &Command, abilities: &Abilities) -> bool {
    command.runs_in_scripts
        && !(asks_for_key_locking(command) && abilities.lacks(Ability::KeyLocking))
}

fn asks_for_key_locking(command: &Command) -> bool {
    command.script.as_ref().is_some_and(|script| script.has_flag(KEY_LOCKING))
}

/// Why the guard is unavailable to every command for now. A write that `needs_script` has no
/// fallback, so it keeps trying a server that has ever run a script.
pub(crate) fn outage(abilities: &Abilities, needs_script: bool) -> Option<Unguarded> {
    if abilities.lacks(Ability::Scripts) {
        let keeps_trying = needs_script && abilities.has_shown(Ability::Scripts);
        return (!keeps_trying).then_some(Unguarded::ScriptsRefused);
    }
    let has_failed = abilities.lacks(Ability::SoundGuard) && !abilities.has_run_guard;
    (has_failed && !needs_script).then_some(Unguarded::GuardFailed)
}

pub(crate) fn obstacle(
    commands: &[Arc<Command>],
    is_atomic: bool,
    abilities: &Abilities,
) -> Option<Unguarded> {
    let is_sure = || match abilities.lacks(Ability::TransactionChecks) {
        true => is_vouched_for(commands, abilities),
        false => commands.iter().all(|command| command.is_sure_to_be_queued()),
    };
    if !commands.iter().all(|command| command.runs_in_scripts) {
        Some(Unguarded::NotInScripts)
    } else if is_atomic && !is_sure() {
        Some(Unguarded::UncheckedTransaction)
    } else if !commands.iter().all(|command| fits_guard(command, abilities)) {
        Some(Unguarded::Malformed)
    } else {
        abilities.lacks(Ability::Records).then_some(Unguarded::NoRecord)
    }
}

/// Whether a `MULTI` would queue all of the commands or none. A server or an ACL refuses commands
/// with the same name together.
pub(crate) fn is_vouched_for(commands: &[Arc<Command>], abilities: &Abilities) -> bool {
    let are_allowed = || {
        abilities.has_shown(Ability::EveryCommand)
            && commands.iter().all(|command| is_everywhere(&command.name))
    };
    commands.iter().all(|command| command.is_sure_to_be_queued())
        && (commands.iter().all(|command| command.name == commands[0].name) || are_allowed())
}

impl Unguarded {
    /// The plain request is expected to be refused too, and then no guarantee was lost.
    pub(crate) fn expects_a_refusal(self) -> bool {
        matches!(self, Self::Refused | Self::Malformed)
    }

    /// Completes the message "exactlyOnce is off".
    pub(crate) fn reason(self, commands: &[Arc<Command>]) -> String {
        let name_of = |fault: fn(&Command) -> bool| {
            let culprit = commands.iter().find(|command| fault(command)).or(commands.first());
            culprit.map_or("a command", |command| &command.name)
        };
        match (self, name_of(|command| !command.runs_in_scripts)) {
            (Self::ScriptsRefused | Self::Refused, _) => {
                ", because this server refuses its script".into()
            }
            (Self::GuardFailed, _) => ", because its script has failed on this server".into(),
            (Self::NoRecord, _) => " while the server will not store its records".into(),
            (Self::TooLarge, name) => {
                format!(" for a request with {name} that is too large for a script")
            }
            (Self::UncheckedTransaction, _) => {
                let name = name_of(|it| !(it.is_sure_to_be_queued() && is_everywhere(&it.name)));
                format!(
                    " for a transaction with {name}, since a script cannot tell whether all of it would run"
                )
            }
            (Self::Malformed, _) => {
                format!(" for {}, which its script cannot run", name_of(asks_for_key_locking))
            }
            (_, "EVALSHA") => " for an EVALSHA whose script this process has not sent".into(),
            (_, name) => format!(" for {name}, which its script cannot run"),
        }
    }
}
