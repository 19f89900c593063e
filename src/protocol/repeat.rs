//! Which lists of commands, and which commands of a list, are safe to send again.

use std::borrow::Borrow;
use std::collections::HashSet;

use super::command::Command;
use super::effect::Effect;

/// A list that reads a key and then writes it is not idempotent: a repeat would read its own write.
pub fn effect_of_all(commands: &[impl Borrow<Command>]) -> Effect {
    let mut keys_read = HashSet::new();
    let mut greatest = Effect::Read;
    for command in commands.iter().map(Borrow::borrow) {
        if command.effect == Effect::Read {
            if commands.len() > 1 {
                keys_read.extend(&command.keys);
            }
        } else if command.keys.iter().any(|key| keys_read.contains(key)) {
            return Effect::NotIdempotent;
        }
        greatest = greatest.max(command.effect);
    }
    greatest
}

/// Whether a repeat of the whole list would give the same results. An `EXPIRE`'s depends on its key
/// being there, as a read's does.
pub fn have_repeatable_results(commands: &[impl Borrow<Command>]) -> bool {
    let mut consulted = HashSet::new();
    commands.iter().map(Borrow::borrow).all(|command| {
        let sets = command.effect != Effect::Read && !is_expiry(command);
        if !sets && commands.len() > 1 {
            consulted.extend(&command.keys);
        }
        command.has_repeatable_result()
            && !(sets && command.keys.iter().any(|key| consulted.contains(key)))
    })
}

/// Which commands of a pipeline to send again, when some were `refused` for the moment.
///
/// A refused command would now run after the later ones on its keys. So those are repeated after
/// it, and if that is not safe it stays refused.
pub fn commands_to_repeat(commands: &[&Command], refused: &[bool]) -> Vec<bool> {
    let mut repeats = vec![false; commands.len()];
    for index in (0..commands.len()).rev().filter(|&index| refused[index]) {
        let overtakers = overtakers_of(index, commands, refused);
        let list: Vec<_> = overtakers.iter().map(|&later| commands[later]).collect();
        let changes_its_input =
            |later: &&Command| later.effect != Effect::Read && !is_expiry(later);
        let first = commands[index];
        if effect_of_all(&list) != Effect::NotIdempotent
            && (first.effect == Effect::Idempotent || !list.iter().any(changes_its_input))
        {
            for repeated in overtakers.into_iter().chain([index]) {
                repeats[repeated] = true;
            }
        }
    }
    repeats
}

/// The later commands that ran, and whose outcome depends on coming after the one at `index`.
fn overtakers_of(index: usize, commands: &[&Command], refused: &[bool]) -> Vec<usize> {
    let first = commands[index];
    let mut keys: HashSet<_> = first.keys.iter().collect();
    let mut overtakers = Vec::new();
    for (at, later) in commands.iter().enumerate().skip(index + 1) {
        let commutes = (first.effect, later.effect) == (Effect::Read, Effect::Read)
            || (is_counter(first) && is_counter(later));
        if !refused[at] && !commutes && later.keys.iter().any(|key| keys.contains(key)) {
            overtakers.push(at);
            keys.extend(&later.keys);
        }
    }
    overtakers
}

fn is_counter(command: &Command) -> bool {
    matches!(&*command.name, "INCR" | "INCRBY" | "DECR" | "DECRBY" | "HINCRBY")
}

fn is_expiry(command: &Command) -> bool {
    matches!(&*command.name, "EXPIRE" | "PEXPIRE" | "EXPIREAT" | "PEXPIREAT" | "PERSIST")
}

#[cfg(test)]
mod tests {
    use super::Effect::*;
    use super::*;

    fn parse(lines: &str) -> Vec<Command> {
        lines.split("; ").map(|line| Command::parse(line.trim_start_matches('!'))).collect()
    }

    #[test]
    fn flags_decide_and_values_do_not() {
        for (lines, effect) in [
            ("MGET a b", Read),
            ("SET nx GET", Idempotent),
            ("SET k v ex 60", Idempotent),
            ("SET k v KEEPTTL", Idempotent),
            ("SET k v NX", NotIdempotent),
            ("SET k v KEEPTTL GET", NotIdempotent),
            ("SET k v EX 60 GET", NotIdempotent),
            ("EXPIRE k 60", Idempotent),
            ("EXPIRE k 60 GT", Idempotent),
            ("ZADD k -inf INCR", Idempotent),
            ("ZADD k CH INCR 1 m", NotIdempotent),
            ("ZREMRANGEBYRANK k 0 1", NotIdempotent),
            ("GETDEL k", NotIdempotent),
            ("SET k v; GET k", Idempotent),
            ("LRANGE a 0 -1; DEL b", Idempotent),
            ("LRANGE a 0 -1; DEL b a", NotIdempotent),
        ] {
            assert_eq!(effect_of_all(&parse(lines)), effect, "{lines}");
        }
    }

    #[test]
    fn only_plain_sets_and_expiries_give_the_same_results_again() {
        for (lines, is_repeatable) in [
            ("SET a 1 EX 9; EXPIRE a 60; GET a; MSET b 1", true),
            ("SET a 1 XX", false),
            ("EXPIRE a 60 NX", false),
            ("EXPIRE a 0", false),
            ("EXPIRE a 60; SET a 1", false),
            ("DEL a", false),
        ] {
            assert_eq!(have_repeatable_results(&parse(lines)), is_repeatable, "{lines}");
        }
    }

    #[test]
    fn a_refused_command_is_repeated_only_in_its_order() {
        // `!` marks a refusal.
        for (lines, expected) in [
            ("INCR a; !INCR b; INCR c", [false, true, false]),
            ("INCR a; !INCR a; INCR a", [false, true, false]),
            ("!SET a 1; SET a 2; GET b", [true, true, false]),
            ("!INCR a; EXPIRE a 9; GET a", [true, true, true]),
            ("!RPUSH a 1; RPUSH a 2; GET b", [false, false, false]),
            ("!LRANGE a 0 -1; DEL a; !GET b", [false, false, true]),
            ("!RPUSH a 1; !RPUSH a 2; !RPUSH a 3", [true, true, true]),
        ] {
            let refused: Vec<_> = lines.split("; ").map(|line| line.starts_with('!')).collect();
            let commands = parse(lines);
            let commands: Vec<_> = commands.iter().collect();
            assert_eq!(commands_to_repeat(&commands, &refused), expected, "{lines}");
        }
    }
}
