//! A Redis command: its JSON form, its keys and its effect.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::argument::{Argument, Ttl, swells_in_json};
use super::catalog::{Facts, is_free, may_give_wide_integers, only_adds};
use super::effect::{Effect, is_conditional};
use super::pieces::{MOST_ARGUMENTS_IN_A_SCRIPT, Pieces};
use super::script::{KEY_LOCKING, Script};
use super::url_arguments::check_binary;
use crate::error::{Refusal, RefusalKind, Result};

/// Replaces a non-UTF-8 argument while a command's keys and effect are worked out.
const NOT_TEXT: &str = "\u{fffd}";

pub(crate) type Key = Arc<str>;

#[derive(Clone)]
pub struct Command {
    /// In upper case.
    pub name: Cow<'static, str>,
    pub keys: Vec<Key>,
    pub effect: Effect,
    /// Whether the guard script can run the command.
    pub runs_in_scripts: bool,
    /// The command cannot touch any key outside `keys`.
    pub names_all_its_keys: bool,
    /// The script of an `EVAL` or a `SCRIPT LOAD`.
    pub script: Option<Arc<Script>>,
    /// A write whose outcome depends on what its keys hold.
    pub(super) is_conditional: bool,
    /// The command may block on the server until another command arrives.
    pub blocks: bool,
    /// The catalog knows the name, and the number of arguments is right.
    pub is_well_formed: bool,
    pub argc: usize,
    /// How the guard splits the command, if it has too many arguments for one Lua call.
    pub(super) pieces: Option<Pieces>,
    pub(super) encoding: Encoding,
}

#[derive(Clone)]
pub(super) enum Encoding {
    Json(Bytes),
    /// JSON cannot hold raw bytes, so they are sent as the body. The arguments before the bytes are
    /// sent in the URL's path, and the arguments after them in its query.
    Binary {
        before: Vec<String>,
        bytes: Bytes,
        after: Vec<String>,
    },
}

impl Command {
    pub fn new(argv: &[Argument]) -> Self {
        let room = argv.iter().map(Argument::room_needed).sum::<usize>();
        let mut json = Vec::with_capacity(room + argv.len() + 1);
        json.push(b'[');
        for (index, argument) in argv.iter().enumerate() {
            if index > 0 {
                json.push(b',');
            }
            argument.write_json(&mut json);
        }
        json.push(b']');
        json.shrink_to_fit();
        let argv: Vec<_> = argv.iter().map(Argument::as_str).collect();
        Self::encoded(&argv, Encoding::Json(json.into()))
    }

    /// A command in which one argument may be any bytes. Valid UTF-8 is sent as JSON, unless
    /// escaping would make it much larger.
    pub fn with_bytes(before: Vec<String>, bytes: Bytes, after: Vec<String>) -> Self {
        let text = str::from_utf8(&bytes).ok();
        let argv = argv_around(&before, text.unwrap_or(NOT_TEXT), &after);
        let fits = || check_binary(&before, &after).is_ok();
        if text.is_some_and(|text| !swells_in_json(text) || !fits()) {
            return Self::of_texts(&argv);
        }
        let (before, bytes, after) = (before.clone(), bytes.clone(), after.clone());
        let mut command = Self::encoded(&argv, Encoding::Binary { before, bytes, after });
        // If the bytes are a key, the guard would have to send them a second time, in `KEYS`.
        command.runs_in_scripts &=
            !command.keys.iter().any(|key| **key == *text.unwrap_or(NOT_TEXT));
        command
    }

    /// The JSON form of a binary command whose bytes are text after all.
    pub fn as_text(&self) -> Option<Self> {
        let Encoding::Binary { before, bytes, after } = &self.encoding else { return None };
        Some(Self::of_texts(&argv_around(before, str::from_utf8(bytes).ok()?, after)))
    }

    pub fn of_texts(argv: &[&str]) -> Self {
        Self::new(&argv.iter().copied().map(Argument::from).collect::<Vec<_>>())
    }

    pub fn check_fits_a_url(&self) -> Result<()> {
        let Encoding::Binary { before, after, .. } = &self.encoding else { return Ok(()) };
        check_binary(before, after)
    }

    /// Whether a server that ignores the raw body would run the path's arguments as a command.
    pub fn could_run_without_its_bytes(&self) -> bool {
        let Encoding::Binary { before, .. } = &self.encoding else { return false };
        Facts::of(&self.name).is_none_or(|facts| facts.takes(before.len()))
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

    /// One command with the arguments of many, such as `MGET` for `GET`s or `MSET` for `SET`s.
    pub fn merged<'a>(name: &str, commands: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let mut json =
            Vec::with_capacity(commands.clone().map(Self::bytes).sum::<usize>() + name.len());
        json.extend(format!("[\"{name}\"").bytes());
        let (mut keys, mut argc) = (Vec::new(), 1);
        for command in commands {
            if let Encoding::Json(own) = &command.encoding {
                json.extend_from_slice(&own["[\"\"".len() + command.name.len()..own.len() - 1]);
                keys.extend_from_slice(&command.keys);
                argc += command.argc - 1;
            }
        }
        json.push(b']');
        let bare = Self::encoded(&[name], Encoding::Json(json.into()));
        Self { keys, argc, is_well_formed: true, ..bare }
    }

    fn encoded(argv: &[&str], encoding: Encoding) -> Self {
        let (name, arguments) = argv.split_first().unwrap_or((&"", &[]));
        let known = Facts::of(name);
        let facts = known.unwrap_or(Facts::UNKNOWN);
        let blocks = match facts.name {
            "XREAD" | "XREADGROUP" => {
                arguments.iter().any(|argument| argument.eq_ignore_ascii_case("BLOCK"))
            }
            name => ["BL", "BR", "BZ"].iter().any(|prefix| name.starts_with(prefix)),
        };
        let keys = facts.keys.places(arguments);
        let script = match (facts.name, arguments, &encoding) {
            ("EVAL", [text, count, ..], Encoding::Json(_)) if **count == keys.len().to_string() => {
                Some(text)
            }
            ("SCRIPT", [action, text], _) if action.eq_ignore_ascii_case("LOAD") => Some(text),
            _ => None,
        };
        let pieces = Pieces::of(facts.name, argv).filter(|_| matches!(encoding, Encoding::Json(_)));
        let fits_a_script = (argv.len() <= MOST_ARGUMENTS_IN_A_SCRIPT || pieces.is_some())
            && !may_give_wide_integers(facts.name, arguments);
        let script = script.map(|text| Script::new(text));
        let evaluated = script.as_ref().filter(|_| facts.name == "EVAL");
        let effect = match evaluated {
            Some(script) if script.has_flag("no-writes") => Effect::Read,
            _ => facts.effect.with_flags(facts.name, arguments),
        };
        Self {
            name: known.map_or_else(|| name.to_ascii_uppercase().into(), |facts| facts.name.into()),
            keys: keys.into_iter().map(|at| Key::from(arguments[at])).collect(),
            effect,
            runs_in_scripts: evaluated
                .map_or(facts.runs_in_scripts && !blocks && fits_a_script, |script| {
                    script.can_be_embedded()
                }),
            names_all_its_keys: evaluated
                .map_or(facts.names_all_its_keys(), |script| script.has_flag(KEY_LOCKING)),
            is_conditional: effect != Effect::Read && is_conditional(facts.name, arguments),
            script,
            blocks,
            is_well_formed: facts.takes(argv.len()),
            argc: argv.len(),
            pieces,
            encoding,
        }
    }

    /// Rewrites an `EVALSHA` as `EVAL`, or an `EVALSHA_RO` as `EVAL_RO`, if `find` has the script
    /// with that hash.
    pub fn with_text_for_hash(
        &self,
        find: impl FnOnce(&str) -> Option<Arc<Script>>,
    ) -> Option<Self> {
        let ending = self.name.strip_prefix("EVALSHA")?;
        let mut argv = Some(self.argv()).filter(|argv| argv.len() > 2)?;
        let script = find(&argv[1].as_str().to_ascii_lowercase())?;
        argv.splice(..2, [["EVAL", ending].concat().into(), script.text.to_string().into()]);
        Some(Self::new(&argv))
    }

    /// Parses the command's JSON again, which is slow. A binary command gives an empty list.
    pub(super) fn argv(&self) -> Vec<Argument<'static>> {
        let Encoding::Json(json) = &self.encoding else { return Vec::new() };
        let argv: Vec<&RawValue> = serde_json::from_slice(json).unwrap_or_default();
        argv.into_iter().filter_map(Argument::from_json).collect()
    }

    /// The number of bytes that the command adds to a request's body.
    pub fn bytes(&self) -> usize {
        match &self.encoding {
            Encoding::Json(bytes) | Encoding::Binary { bytes, .. } => bytes.len(),
        }
    }

    /// How many pieces the guard runs for this command. Each piece has its own result.
    pub fn piece_count(&self) -> usize {
        self.pieces.map_or(1, |pieces| pieces.count)
    }

    /// Whether the command adds to its key as a counter or a push does, and so undoes no other addition.
    pub fn only_adds(&self) -> bool {
        only_adds(&self.name)
    }

    pub fn flushes(&self) -> bool {
        self.name.starts_with("FLUSH")
    }

    pub fn is_billed(&self) -> bool {
        !is_free(&self.name)
    }

    pub fn is_binary(&self) -> bool {
        matches!(self.encoding, Encoding::Binary { .. })
    }

    /// Whether the reply can be as large as the stored data. A script's reply is assumed to be
    /// small.
    pub fn returns_data(&self) -> bool {
        let name = &*self.name;
        self.effect == Effect::Read
            || name.contains("POP")
            || name.starts_with("GET")
            || matches!(name, "LMOVE" | "XREADGROUP" | "XCLAIM" | "XAUTOCLAIM")
    }

    /// Whether a `MULTI` will queue the command, if the server has it and the token may use it.
    pub fn is_sure_to_be_queued(&self) -> bool {
        let subcommand = || self.argv().get(1).map(|it| it.as_str().into()).unwrap_or_default();
        Facts::of(&self.name).is_some_and(|facts| facts.surely_takes(self.argc, subcommand))
    }

    /// Whether the command may have taken effect even though it was answered with `refusal`.
    pub fn may_have_run_despite(&self, refusal: &Refusal) -> bool {
        matches!(
            refusal.kind,
            RefusalKind::TooLarge | RefusalKind::Interrupted | RefusalKind::NotText
        ) || (self.is_script() && refusal.may_come_from_a_script())
    }

    /// Scripts are a special case because a failed script keeps the writes that it already made.
    pub fn is_script(&self) -> bool {
        matches!(&*self.name, "EVAL" | "EVALSHA" | "FCALL")
    }
}

pub(super) fn argv_around<'a>(
    before: &'a [String],
    middle: &'a str,
    after: &'a [String],
) -> Vec<&'a str> {
    before
        .iter()
        .map(|argument| &**argument)
        .chain([middle])
        .chain(after.iter().map(|argument| &**argument))
        .collect()
}

#[cfg(test)]
impl Command {
    pub fn parse(line: &str) -> Self {
        Self::new(&line.split(' ').map(Argument::from).collect::<Vec<_>>())
    }
}

#[test]
fn a_command_knows_its_keys() {
    for (line, keys) in [
        ("set k v EX 60", "k"),
        ("MSET a 1 b 2", "a b"),
        ("EVAL script 2 a b c", "a b"),
        ("ZUNIONSTORE d 2 a b WEIGHTS 1 2", "a b d"),
        ("JSON.MSET a $ 1 b $ 2", "a b"),
        ("JSON.MGET a b $", "a b"),
        ("JSON.DEBUG MEMORY a $", "a"),
        ("BLPOP a b 0", "a b"),
        ("PUBLISH channel text", ""),
        ("NEW.COMMAND k v", "k"),
    ] {
        assert_eq!(Command::parse(line).keys.join(" "), keys, "{line}");
    }
}
