//! The request and the reply of `guard.lua`, the script behind `exactlyOnce` and fenced writes.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::value::RawValue;

use super::command::{Command, Encoding};
use super::reply::{Entry, of_length};
use super::request::Request;
use super::value::Value;
use super::word::Word;
use crate::error::{BadReply, Refusal};

pub const RECORD_PREFIX: &str = "seed-guard:";
pub const RECORD_LIFE: Duration = Duration::from_secs(600);
/// More than the script and its fixed arguments take.
pub const SCRIPT_BYTES: usize = 4096;

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let lines = include_str!("guard.lua").lines().map(str::trim);
    let code: Vec<_> = lines.filter(|line| !line.starts_with("--")).collect();
    code.join(" ").replace("RECORD_SECONDS", &RECORD_LIFE.as_secs().to_string())
});

/// Where a request stands among the others of its process.
pub struct Position<'a> {
    pub process: &'a str,
    pub number: u64,
    /// The earlier requests that are still awaited. Any other earlier one has been given up.
    pub in_flight: &'a [u64],
}

/// Commands that run once, together.
pub struct Guarded<'a> {
    pub id: u64,
    /// The requests that carried them before, and got no answer.
    pub earlier_requests: Vec<u64>,
    /// A lock's key, and the holder that it must have.
    pub lock: Option<(&'a str, &'a str)>,
    pub commands: Vec<&'a Command>,
}

pub enum Verdict {
    Ran(Vec<Entry>),
    LockNotHeld,
}

impl Verdict {
    pub fn entries(&self) -> &[Entry] {
        if let Self::Ran(entries) = self { entries } else { &[] }
    }
}

/// What `command` adds to a guarded request, which names its keys twice.
pub fn bytes_of(command: &Command) -> usize {
    command.bytes() + command.keys.iter().map(|key| key.len() + "\"\",".len()).sum::<usize>() + 4
}

pub fn request(position: &Position, operations: &[Guarded]) -> Request {
    let Position { process, number, in_flight } = position;
    let mut earlier: Vec<_> = operations.iter().flat_map(|each| &each.earlier_requests).collect();
    earlier.sort_unstable();
    earlier.dedup();
    let record = |number| Word::from(format!("{RECORD_PREFIX}{process}:{number}"));
    let mut keys = vec![format!("{RECORD_PREFIX}{process}").into(), record(number)];
    keys.extend(earlier.into_iter().map(record));
    let records = keys.len();

    let mut locks: Vec<_> = operations.iter().filter_map(|each| Some(each.lock?.0)).collect();
    locks.sort_unstable();
    locks.dedup();
    let commands = operations.iter().flat_map(|each| &each.commands);
    let mut seen = HashSet::new();
    let own_keys = commands.clone().flat_map(|command| &command.keys).map(|key| &**key);
    keys.extend(
        locks.iter().copied().chain(own_keys.filter(|key| seen.insert(*key))).map(Word::from),
    );

    let flying: String = [number].into_iter().chain(*in_flight).map(|n| format!(",{n}")).collect();
    let mut head = vec!["EVAL".into(), SCRIPT.as_str().into(), keys.len().into()];
    head.extend(keys);
    head.extend([records.into(), locks.len().into(), (flying + ",").into()]);

    let head_of = |operation: &Guarded| -> [Word; 4] {
        let lock = operation.lock.and_then(|(key, _)| locks.binary_search(&key).ok());
        [
            operation.id.to_string().into(),
            lock.map_or(0, |index| records + index + 1).into(),
            operation.lock.map_or("-", |(_, holder)| holder).to_owned().into(),
            operation.commands.len().into(),
        ]
    };
    if let [operation] = operations
        && let [command] = operation.commands[..]
        && let Encoding::Binary { before, bytes, after } = &command.encoding
    {
        let words = head.into_iter().chain(head_of(operation)).chain([command.word_count.into()]);
        let words = words.map(|word| word.as_str().to_owned()).chain(before.iter().cloned());
        return Request::binary(&words.collect::<Vec<_>>(), bytes, after);
    }

    let size = commands.map(|command| bytes_of(command)).sum::<usize>() + 32 * operations.len();
    let mut body = Vec::with_capacity(size + 6 * SCRIPT_BYTES);
    write_words(&head, &mut body);
    for operation in operations {
        write_words(&head_of(operation), &mut body);
        for command in &operation.commands {
            if let Encoding::Json(json) = &command.encoding {
                write_words(&[command.word_count.into()], &mut body);
                body.push(b',');
                body.extend_from_slice(&json[1..json.len() - 1]);
            }
        }
    }
    body.push(b']');
    Request::json("", body.into())
}

fn write_words(words: &[Word], body: &mut Vec<u8>) {
    for word in words {
        body.push(if body.is_empty() { b'[' } else { b',' });
        word.write_json(body);
    }
}

/// Reads the script's result, given the number of commands in each operation.
/// `None` means that the request had been given up when it arrived.
pub fn verdicts(
    result: &str,
    counts: &[usize],
    in_base64: bool,
) -> Result<Option<Vec<Verdict>>, BadReply> {
    if result == "0" {
        return Ok(None);
    }
    let list = |json| serde_json::from_str::<Vec<&RawValue>>(json).or(Err(BadReply::Unexpected));
    let verdict = |(reply, count): (&RawValue, &usize)| {
        if reply.get() == "0" {
            return Ok(Verdict::LockNotHeld);
        }
        let pairs = of_length(2 * count, serde_json::from_str(reply.get()).unwrap_or_default())?;
        let entries: Option<_> = pairs.chunks(2).map(|pair| entry(pair, in_base64)).collect();
        entries.map(Verdict::Ran).ok_or(BadReply::Unexpected)
    };
    let replies = of_length(counts.len(), list(result)?)?;
    replies.into_iter().zip(counts).map(verdict).collect::<Result<_, _>>().map(Some)
}

fn entry(pair: &[&RawValue], in_base64: bool) -> Option<Entry> {
    let text = || {
        let text: String = serde_json::from_str(pair[1].get()).ok()?;
        if !in_base64 {
            return Some(text);
        }
        // Some servers ignore the header.
        let decoded =
            BASE64_STANDARD.decode(&text).ok().and_then(|raw| String::from_utf8(raw).ok());
        Some(decoded.unwrap_or(text))
    };
    match pair[0].get() {
        "0" => Some(Ok(Value::Json(pair[1].get().to_owned()))),
        "1" => Some(Err(Refusal::new(text()?))),
        "2" => Some(Ok(Value::Json(text()?.parse::<i64>().ok()?.to_string()))),
        _ => None,
    }
}
