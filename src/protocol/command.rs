//! A Redis command: its JSON form, its keys and its effect.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::catalog::Facts;
use super::effect::Effect;
use super::word::{Ttl, Word};
use crate::error::{Refusal, RefusalKind};

/// Lua's `unpack` takes fewer than 8,000 values.
const MOST_WORDS_IN_A_SCRIPT: usize = 7900;

pub type Key = Arc<str>;

pub struct Command {
    /// In upper case.
    pub name: Cow<'static, str>,
    pub keys: Vec<Key>,
    pub effect: Effect,
    pub runs_in_scripts: bool,
    /// It may wait on the server for another command.
    pub blocks: bool,
    /// Redis knows the name, and the number of words is right.
    pub is_well_formed: bool,
    pub(super) word_count: usize,
    pub(super) encoding: Encoding,
}

pub(super) enum Encoding {
    Json(Bytes),
    /// JSON cannot hold bytes. They travel as the body, between the words of the path and those of
    /// the query.
    Binary {
        before: Vec<String>,
        bytes: Bytes,
        after: Vec<String>,
    },
}

impl Command {
    pub fn new(words: &[Word]) -> Self {
        let room = words.iter().map(Word::room_needed).sum::<usize>();
        let mut json = Vec::with_capacity(room + words.len() + 1);
        json.push(b'[');
        for (index, word) in words.iter().enumerate() {
            if index > 0 {
                json.push(b',');
            }
            word.write_json(&mut json);
        }
        json.push(b']');
        json.shrink_to_fit();
        let words: Vec<_> = words.iter().map(Word::as_str).collect();
        Self::encoded(&words, Encoding::Json(json.into()))
    }

    /// A command with one word of any bytes.
    pub fn with_bytes(before: Vec<String>, bytes: Bytes, after: Vec<String>) -> Self {
        let text = str::from_utf8(&bytes).ok();
        let middle = [text.unwrap_or_default()];
        let words = before.iter().map(|word| &**word).chain(middle);
        let words: Vec<_> = words.chain(after.iter().map(|word| &**word)).collect();
        if text.is_some() {
            return Self::new(&words.into_iter().map(Word::from).collect::<Vec<_>>());
        }
        let (before, bytes, after) = (before.clone(), bytes.clone(), after.clone());
        Self::encoded(&words, Encoding::Binary { before, bytes, after })
    }

    pub fn set(key: &str, value: &str, ttl: Option<Ttl>) -> Self {
        match ttl {
            Some(ttl) => {
                Self::new(&["SET".into(), key.into(), value.into(), "EX".into(), ttl.into()])
            }
            None => Self::new(&["SET".into(), key.into(), value.into()]),
        }
    }

    pub fn on_key(name: &str, key: &str) -> Self {
        Self::new(&[name.into(), key.into()])
    }

    /// One command for the keys of many, such as `MGET` for `GET`s.
    pub fn merged<'a>(name: &'a str, commands: impl Iterator<Item = &'a Self>) -> Self {
        let keys = commands.flat_map(|command| &command.keys).map(|key| Word::from(&**key));
        Self::new(&[name.into()].into_iter().chain(keys).collect::<Vec<_>>())
    }

    fn encoded(words: &[&str], encoding: Encoding) -> Self {
        let (name, arguments) = words.split_first().unwrap_or((&"", &[]));
        let known = Facts::of(name);
        let facts = known.unwrap_or(Facts::UNKNOWN);
        let blocks = match facts.name {
            "XREAD" | "XREADGROUP" => {
                arguments.iter().any(|word| word.eq_ignore_ascii_case("BLOCK"))
            }
            name => ["BL", "BR", "BZ"].iter().any(|prefix| name.starts_with(prefix)),
        };
        Self {
            name: known.map_or_else(|| name.to_ascii_uppercase().into(), |facts| facts.name.into()),
            keys: facts.keys.among(arguments).into_iter().map(Key::from).collect(),
            effect: facts.effect.with_flags(facts.name, arguments),
            runs_in_scripts: facts.runs_in_scripts
                && !blocks
                && words.len() <= MOST_WORDS_IN_A_SCRIPT,
            blocks,
            is_well_formed: facts.takes(words.len()),
            word_count: words.len(),
            encoding,
        }
    }

    /// What it adds to a request's body.
    pub fn bytes(&self) -> usize {
        match &self.encoding {
            Encoding::Json(bytes) | Encoding::Binary { bytes, .. } => bytes.len(),
        }
    }

    pub fn is_binary(&self) -> bool {
        matches!(self.encoding, Encoding::Binary { .. })
    }

    /// Whether its reply can be as large as the data. A script's is taken to be small.
    pub fn returns_data(&self) -> bool {
        let name = &*self.name;
        self.effect == Effect::Read
            || name.contains("POP")
            || name.starts_with("GET")
            || matches!(name, "LMOVE" | "XREADGROUP" | "XCLAIM" | "XAUTOCLAIM")
    }

    /// Whether a repeat also gives the same result, which that of `DEL` or `SADD` does not.
    pub fn has_repeatable_result(&self) -> bool {
        let is_plain =
            matches!(&*self.name, "SET" | "SETEX" | "PSETEX" | "MSET" | "EXPIRE" | "PEXPIRE");
        self.effect == Effect::Read || (self.effect == Effect::Idempotent && is_plain)
    }

    /// Whether any Redis 7 takes it into a transaction. It may lack modules and later commands.
    pub fn is_sure_to_be_queued(&self) -> bool {
        let is_later =
            matches!(&*self.name, "HEXPIRE" | "HPEXPIRE" | "HPERSIST" | "HTTL" | "HPTTL");
        self.is_well_formed && !is_later && !self.name.contains('.')
    }

    /// Whether it may have had its effect although this was the answer.
    pub fn may_have_run_despite(&self, refusal: &Refusal) -> bool {
        refusal.kind == RefusalKind::TooLarge
            || (self.is_script() && refusal.may_come_from_a_script())
    }

    /// A script that fails keeps what it did until then.
    pub fn is_script(&self) -> bool {
        matches!(&*self.name, "EVAL" | "EVALSHA" | "FCALL")
    }
}

#[cfg(test)]
impl Command {
    pub fn parse(line: &str) -> Self {
        Self::new(&line.split(' ').map(Word::from).collect::<Vec<_>>())
    }
}

#[test]
fn a_command_knows_its_keys() {
    for (line, keys) in [
        ("set k v EX 60", "k"),
        ("MSET a 1 b 2", "a b"),
        ("EVAL script 2 a b c", "a b"),
        ("ZUNIONSTORE d 2 a b WEIGHTS 1 2", "a b d"),
        ("PUBLISH channel text", ""),
        ("NEW.COMMAND k v", "k"),
    ] {
        assert_eq!(Command::parse(line).keys.join(" "), keys, "{line}");
    }
}
