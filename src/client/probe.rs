//! The one pipeline that asks a server what it can do with scripts, and what its answers show.

use super::database::abilities::{Abilities, Ability, Knowledge};
use super::operation::Operation;
use super::plan::part::{Part, Unguarded};
use crate::error::{BadReply, Error, ErrorKind, RefusalKind};
use crate::protocol::{Command, CommandTable, Effect, Entry, Route, guard};

/// In the order of the questions.
const ASKED: [Ability; 4] =
    [Ability::Scripts, Ability::KeyLocking, Ability::Hashes, Ability::Records];

/// Whether `part` cannot be sent in its best form until the server has been asked.
pub fn is_needed_before(part: &Part, abilities: &Abilities, knowledge: &Knowledge) -> bool {
    let is_unknown = !abilities.has_shown(Ability::Scripts) && !abilities.lacks(Ability::Scripts);
    let depends_on_scripts = match part.is_in_script {
        // A proxy that resets on the script's extra bytes would never get to refuse it.
        true => guard::outgrows_proxy(&part.commands),
        false => part.needs_script(),
    };
    // Bytes put the script in the URL, where only its hash fits.
    let needs_hash = part.is_in_script
        && part.commands.iter().any(|command| command.is_binary())
        && !abilities.lacks(Ability::Hashes)
        && !knowledge.is_loaded(&guard::script_for([], !abilities.lacks(Ability::KeyLocking)).hash);
    (is_unknown && depends_on_scripts) || needs_hash || needs_commands(part, abilities)
}

fn needs_commands(part: &Part, abilities: &Abilities) -> bool {
    part.unguarded == Some(Unguarded::UnsureTransaction) && abilities.commands.is_none()
}

/// With no arguments the guard is only loaded, so nothing here writes.
pub fn questions(part: &Part, abilities: &Abilities, process: u64) -> Operation {
    let [usual, with_key_locking] =
        [false, true].map(|locks_keys| guard::script_for([], locks_keys));
    let list_key = guard::list_key(process);
    let key = part.commands.iter().find_map(|it| it.keys.first()).map_or(&*list_key, |key| key);
    let mut questions = vec![
        Command::of_texts(&["EVAL", &usual.text, "0"]),
        Command::of_texts(&["EVAL", &with_key_locking.text, "0"]),
        Command::of_texts(&["EVALSHA", &usual.hash, "0"]),
        Command::of_texts(&["EVAL", "return 0", "1", &list_key]),
        Command::on_key("EXISTS", key),
    ];
    if needs_commands(part, abilities) {
        questions.extend(CommandTable::questions());
    }
    Operation {
        declared_effect: Some(Effect::Read),
        priority: part.operation.priority,
        ..Operation::list(Route::Pipeline, questions, "Script check").auxiliary()
    }
}

/// A refusal shows that an ability is lacking only if the plain command beside it has passed. Gives
/// whether it has.
pub fn learn(answers: &[Entry], knowledge: &Knowledge) -> bool {
    let passes = |answer: &Entry| answer.as_ref().is_ok_and(|result| result.number().is_some());
    let is_taking_commands = answers.get(ASKED.len()).is_some_and(passes);
    for (ability, answer) in ASKED.into_iter().zip(answers) {
        match answer {
            Err(refusal) if refusal.is_about_any_request() || refusal.kind == RefusalKind::Full => {
            }
            _ if passes(answer) => {
                knowledge.note_shown([ability].into_iter().collect());
                if matches!(ability, Ability::Scripts | Ability::KeyLocking) {
                    knowledge
                        .note_loaded(&guard::script_for([], ability == Ability::KeyLocking).hash);
                }
            }
            _ if is_taking_commands => knowledge.note_lacking(ability),
            _ => {}
        }
    }
    if let Some(Ok(answers)) = answers.get(ASKED.len() + 1..).map(TryInto::try_into) {
        knowledge.note_commands(CommandTable::new(answers));
    }
    is_taking_commands
}

/// Whether the server has answered the probe as it always would, though with nothing to learn.
pub fn is_final(error: &Error) -> bool {
    match &*error.kind {
        ErrorKind::Http(_) => error.kind.is_permanent(),
        ErrorKind::Reply { problem, .. } => {
            !matches!(problem, BadReply::NotJson { .. })
                && error.kind.refusal_kind() != Some(RefusalKind::Temporary)
        }
        _ => false,
    }
}
