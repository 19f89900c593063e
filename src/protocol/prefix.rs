//! Adds a client's key prefix to commands, and rejects commands that could reach keys outside it.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::catalog::{Facts, gives_key_names};
use super::command::{Command, Encoding, Key, argv_around};
use super::effect::Effect;
use crate::error::{Error, Result, cut};

const GLOB_CHARACTERS: [char; 5] = ['*', '?', '[', ']', '\\'];
const QUOTED_NAME_CHARACTERS: usize = 40;

/// The default is no prefix.
#[derive(Clone, Default, Eq, Hash, PartialEq)]
pub struct Prefix(Arc<str>);

impl Prefix {
    pub fn new(text: &str) -> Result<Self> {
        if text.is_empty() || text.trim() != text {
            let rule = "prefix must not be empty, nor start or end with white space";
            return Err(Error::bad_input(rule));
        }
        Ok(Self(text.into()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn before(&self, key: &str) -> String {
        [&self.0, key].concat()
    }

    /// `None` for a key outside the prefix.
    pub fn taken_off<'a>(&self, key: &'a [u8]) -> Option<&'a [u8]> {
        key.strip_prefix(self.0.as_bytes())
    }

    /// The pattern for `SCAN`, with any glob characters in the prefix escaped.
    pub fn before_pattern(&self, pattern: Option<&str>) -> Option<String> {
        let escaped = |c| GLOB_CHARACTERS.contains(&c).then_some('\\').into_iter().chain([c]);
        let pattern = pattern.or((!self.is_empty()).then_some("*"))?;
        Some(self.0.chars().flat_map(escaped).chain(pattern.chars()).collect())
    }

    pub fn check(&self, command: &Command) -> Result<()> {
        let Some(why) = (!self.is_empty()).then(|| why_it_reaches_past(command)).flatten() else {
            return Ok(());
        };
        let name = cut(&command.name, QUOTED_NAME_CHARACTERS);
        Err(Error::bad_input(format!("a client with a prefix refuses {name}, since {why}")))
    }

    /// The same command, with the prefix before each of its keys.
    pub fn apply(&self, command: &Command) -> Result<Command> {
        self.check(command)?;
        let key_places = |argv: &[&str]| {
            let keys = Facts::of(&command.name).unwrap_or(Facts::UNKNOWN).keys;
            let mut is_key = vec![false; argv.len()];
            keys.places(&argv[1..]).into_iter().for_each(|at| is_key[at + 1] = true);
            is_key
        };
        let encoding = match &command.encoding {
            Encoding::Json(json) => Encoding::Json(self.in_json(json, key_places)),
            Encoding::Binary { before, bytes, after } => {
                let is_key = key_places(&argv_around(before, "", after));
                let prefixed = |argv: &[String], first: usize| {
                    let argument = |(argument, &is_key): (&String, _)| match is_key {
                        true => self.before(argument),
                        false => argument.clone(),
                    };
                    argv.iter().zip(&is_key[first..]).map(argument).collect()
                };
                let bytes = match is_key[before.len()] {
                    true => [self.0.as_bytes(), bytes].concat().into(),
                    false => bytes.clone(),
                };
                let (before, after) = (prefixed(before, 0), prefixed(after, before.len() + 1));
                Encoding::Binary { before, bytes, after }
            }
        };
        let keys = command.keys.iter().map(|key| Key::from(self.before(key))).collect();
        let prefixed = Command { keys, encoding, ..command.clone() };
        prefixed.check_fits_a_url().map(|()| prefixed)
    }

    /// Arguments stay in their JSON form, so that a large value is copied once and never unescaped.
    fn in_json(&self, json: &[u8], key_places: impl Fn(&[&str]) -> Vec<bool>) -> Bytes {
        let argv: Vec<&RawValue> = serde_json::from_slice(json).expect("a command is a JSON array");
        let unquoted: Vec<_> = argv.iter().map(|argument| unquote(argument.get())).collect();
        let quoted_prefix = serde_json::Value::from(&*self.0).to_string();
        let mut text = String::with_capacity(json.len() + quoted_prefix.len());
        for ((argument, inner), is_key) in argv.iter().zip(&unquoted).zip(key_places(&unquoted)) {
            text.push(if text.is_empty() { '[' } else { ',' });
            match is_key {
                true => text.extend(["\"", unquote(&quoted_prefix), inner, "\""]),
                false => text.push_str(argument.get()),
            }
        }
        (text + "]").into()
    }
}

/// A number has no quotes.
fn unquote(json: &str) -> &str {
    json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(json)
}

fn why_it_reaches_past(command: &Command) -> Option<&'static str> {
    let has_patterns = || {
        let is_flag =
            |argument: &str| ["BY", "GET"].iter().any(|flag| flag.eq_ignore_ascii_case(argument));
        command.is_binary()
            || command.argv().iter().skip(2).any(|argument| is_flag(argument.as_str()))
    };
    match &*command.name {
        name if Facts::of(name).is_none() => Some("this package does not know where its keys are"),
        name if gives_key_names(name) => Some("its result holds the names of keys"),
        "SORT" | "SORT_RO" if has_patterns() => Some("its patterns name other keys"),
        "ECHO" | "PING" | "TIME" => None,
        "SCRIPT" if command.script.is_some() || command.effect == Effect::Read => None,
        name if name.starts_with("EVAL") || name.starts_with("FCALL") => None,
        _ if command.keys.is_empty() => Some("it names no key, and may work on the whole database"),
        _ => None,
    }
}

#[test]
fn each_key_gets_the_prefix_and_no_other_argument() {
    let prefix = Prefix::new("p\":").unwrap();
    for (line, expected) in [
        ("SET k k", r#"["SET","p\":k","k"]"#),
        ("mset a 1 b 2", r#"["mset","p\":a","1","p\":b","2"]"#),
        ("EVAL a 1 a a", r#"["EVAL","a","1","p\":a","a"]"#),
        ("ZUNIONSTORE d 1 a WEIGHTS 1", r#"["ZUNIONSTORE","p\":d","1","p\":a","WEIGHTS","1"]"#),
        ("SORT a STORE store ALPHA", r#"["SORT","p\":a","STORE","p\":store","ALPHA"]"#),
        ("SORT a STORE b", r#"["SORT","p\":a","STORE","p\":b"]"#),
    ] {
        let prefixed = prefix.apply(&Command::parse(line)).unwrap();
        assert!(matches!(prefixed.encoding, Encoding::Json(json) if json == expected), "{line}");
    }
}
