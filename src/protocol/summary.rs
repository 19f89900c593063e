//! Names commands and their keys for a log line. No value is shown.

use std::borrow::Borrow;

use super::catalog::Facts;
use super::command::Command;
use crate::error::cut;

const MOST_COMMANDS: usize = 8;
const MOST_KEYS: usize = 4;
const MOST_CHARACTERS: usize = 100;

/// Such as `SET job:1, DEL a b`.
pub(crate) fn describe(commands: &[impl Borrow<Command>]) -> String {
    let describe_one = |command: &Command| {
        // The first argument of an unknown command is only taken for a key, and may be a value.
        let keys = Facts::of(&command.name).map_or(&[][..], |_| &command.keys);
        let shown = keys.iter().take(MOST_KEYS).map(|key| &**key);
        let words = [&*command.name].into_iter().chain(shown).map(|it| cut(it, MOST_CHARACTERS));
        words.collect::<Vec<_>>().join(" ") + &rest_of(keys.len(), MOST_KEYS)
    };
    let shown = commands.iter().take(MOST_COMMANDS).map(|it| describe_one(it.borrow()));
    shown.collect::<Vec<_>>().join(", ") + &rest_of(commands.len(), MOST_COMMANDS)
}

fn rest_of(count: usize, shown: usize) -> String {
    if count > shown { format!(" and {} more", count - shown) } else { String::new() }
}
