//! Which lists of commands, and which commands of a list, are safe to send again.

use std::borrow::Borrow;

use foldhash::HashSet;

use super::command::{Command, Key};
use super::effect::Effect;

/// Decides the effect of repeating a list of commands together and in order.
#[derive(Default)]
pub(crate) struct Sequence {
    effect: Effect,
    keys_read: HashSet<Key>,
    /// The keys of conditional writes.
    keys_consulted: HashSet<Key>,
}

impl Sequence {
    /// The effect that the sequence would have with `next` at its end.
    ///
    /// A write to a key that an earlier command read makes the sequence unsafe, since the earlier
    /// command would see that write when it is repeated.
    pub(crate) fn effect_with(&self, next: &Command) -> Effect {
        // A plain `EXPIRE` neither creates nor deletes its key, and it replaces any TTL.
        let keeps_conditions = next.effect == Effect::Repeatable && is_expiry(next);
        let was_read = |key| {
            self.keys_read.contains(key) || (!keeps_conditions && self.keys_consulted.contains(key))
        };
        if next.effect != Effect::Read && next.keys.iter().any(was_read) {
            return Effect::NotIdempotent;
        }
        self.effect.max(next.effect)
    }

    pub(crate) fn push(&mut self, next: &Command) {
        self.effect = self.effect_with(next);
        if next.effect == Effect::Read {
            self.keys_read.extend(next.keys.iter().cloned());
        } else if next.is_conditional {
            self.keys_consulted.extend(next.keys.iter().cloned());
        }
    }
}

pub(crate) fn effect_of_all(commands: &[impl Borrow<Command>]) -> Effect {
    let Some((last, earlier)) = commands.split_last() else { return Effect::Read };
    let mut sequence = Sequence::default();
    earlier.iter().for_each(|command| sequence.push(command.borrow()));
    sequence.effect_with(last.borrow())
}

/// Chooses the commands of a pipeline to send again, after some were temporarily `refused`.
///
/// A retried command runs after the later commands on its keys, so those commands are repeated
/// after it. If repeating them is unsafe, the refused command is not retried.
pub(crate) fn commands_to_repeat(commands: &[&Command], refused: &[bool]) -> Vec<bool> {
    let mut repeats = vec![false; commands.len()];
    for index in (0..commands.len()).rev().filter(|&index| refused[index]) {
        let overtakers = overtakers_of(index, commands, refused);
        let list: Vec<_> = overtakers.iter().map(|&later| commands[later]).collect();
        let first = commands[index];
        // A later expiry changes only the TTL, which a read may be asking for.
        let changes_its_input = |later: &&Command| {
            later.effect != Effect::Read && (first.effect == Effect::Read || !is_expiry(later))
        };
        let depends_on_its_input = first.effect == Effect::Read
            || first.is_conditional
            || !first.effect.is_harmless_to_repeat();
        if effect_of_all(&list).is_harmless_to_repeat()
            && !(depends_on_its_input && list.iter().any(changes_its_input))
        {
            for repeated in overtakers.into_iter().chain([index]) {
                repeats[repeated] = true;
            }
        }
    }
    repeats
}

/// The later commands that ran, and whose outcome depends on running after the command at `index`.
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
            ("SET nx GET", Repeatable),
            ("SET k v ex 60", Repeatable),
            ("SET k v KEEPTTL", Repeatable),
            ("SET k v XX", Idempotent),
            ("SET k v NX", NotIdempotent),
            ("SET k v KEEPTTL GET", NotIdempotent),
            ("SET k v EX 60 GET", NotIdempotent),
            ("EXPIRE k 60", Repeatable),
            ("EXPIRE k 0", Idempotent),
            ("EXPIRE k 60 GT", Idempotent),
            ("DEL k", Idempotent),
            ("ZADD k -inf INCR", Idempotent),
            ("ZADD k CH INCR 1 m", NotIdempotent),
            ("ZREMRANGEBYRANK k 0 1", NotIdempotent),
            ("GETDEL k", NotIdempotent),
            ("HEXPIRE k 60 FIELDS 1 f", Idempotent),
            ("HSETEX k EX 60 FIELDS 1 fnx v", Repeatable),
            ("HSETEX k FNX EX 60 FIELDS 1 f v", NotIdempotent),
            ("JSON.SET k $ 1", Repeatable),
            ("JSON.SET k $ 1 NX", NotIdempotent),
            ("JSON.SET k $.a.b 1", Idempotent),
            ("JSON.SET k $..a 1", NotIdempotent),
            ("JSON.MSET a $ 1 b . 2", Repeatable),
            ("JSON.MERGE k $ 1", Idempotent),
            ("JSON.DEL k", Idempotent),
            ("JSON.DEL k $.list[0]", NotIdempotent),
        ] {
            assert_eq!(effect_of_all(&parse(lines)), effect, "{lines}");
        }
    }

    #[test]
    fn a_list_must_not_write_what_it_has_read() {
        for (lines, effect) in [
            ("SET a 1 EX 9; EXPIRE a 60; GET a; MSET b 1", Repeatable),
            ("EXPIRE a 60; EXPIRE a 90", Repeatable),
            ("HSET a f v; EXPIRE a 60", Idempotent),
            ("LRANGE a 0 -1; DEL b", Idempotent),
            ("ZADD z 1 NX; ZADD z 2 XX", Idempotent),
            ("LRANGE a 0 -1; DEL b a", NotIdempotent),
            ("TTL a; EXPIRE a 60", NotIdempotent),
            ("EXPIRE a 60; HSET a f v", NotIdempotent),
            ("ZADD z XX 1 m; ZADD z NX 2 m", NotIdempotent),
            ("SET a 1 XX; SETRANGE a 5 x", NotIdempotent),
            ("PFMERGE a b; PFADD b x", NotIdempotent),
            ("HEXPIRE a 60 FIELDS 1 f; HSET a f v", NotIdempotent),
        ] {
            assert_eq!(effect_of_all(&parse(lines)), effect, "{lines}");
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
            ("!TTL a; EXPIRE a 9; GET b", [false, false, false]),
            ("!EXPIRE a 9; HSET a f v; GET b", [false, false, false]),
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
