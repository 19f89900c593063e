//! The request and the reply of `guard.lua`, the script behind `exactlyOnce` and fenced writes.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::value::RawValue;

use super::command::{Command, Encoding};
use super::reply::{Entry, of_length};
use super::request::Request;
use super::value::Value;
use super::word::Word;
use crate::error::{BadReply, Refusal};
use crate::limits::PROXY_BODY_BYTES;

pub const RECORD_PREFIX: &str = "seed-guard:";
const RECORD_LIFE: Duration = Duration::from_secs(600);
/// For how long a request may be sent again, with a margin for the time that the retry takes.
pub const RETRY_WINDOW: Duration = Duration::from_secs(RECORD_LIFE.as_secs() / 2);
/// More than the script and its fixed arguments take.
const SCRIPT_BYTES: usize = 4096;

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let lines = include_str!("guard.lua").lines().map(str::trim);
    let code: Vec<_> = lines.filter(|line| !line.starts_with("--")).collect();
    code.join(" ").replace("RECORD_SECONDS", &RECORD_LIFE.as_secs().to_string())
});

/// Where a request stands among the others of its process.
pub struct Position<'a> {
    pub process: u64,
    pub number: u64,
    /// The earlier requests that are still awaited. Any other earlier one has been given up.
    pub awaited: &'a [u64],
}

/// Commands that run once, together.
pub struct Guarded<'a> {
    /// The unanswered requests that carried them before, each with their place in it.
    pub earlier: Vec<(u64, usize)>,
    /// Which of their results are wanted.
    pub results: Range<usize>,
    /// A lock's key, and the holder that it must have.
    pub lock: Option<(&'a str, &'a str)>,
    pub commands: Vec<&'a Command>,
}

pub enum Ruling {
    Ran(Vec<Entry>),
    /// Its lock is not held, or it has no commands and no record has its results.
    NotRun,
}

/// Whether `commands` fit a proxy's limit as they are, but not inside the script.
pub fn outgrows_proxy(commands: &[Arc<Command>]) -> bool {
    commands.iter().map(|command| command.bytes() + 1).sum::<usize>() <= PROXY_BODY_BYTES + 1
        && commands.iter().map(|command| bytes_of(command)).sum::<usize>() + SCRIPT_BYTES
            > PROXY_BODY_BYTES
}

/// What `command` adds to a guarded request, which names its keys twice.
pub fn bytes_of(command: &Command) -> usize {
    command.bytes() + command.keys.iter().map(|key| key.len() + "\"\",".len()).sum::<usize>() + 4
}

pub fn request(position: &Position, operations: &[Guarded]) -> Request {
    let Position { process, number, awaited } = position;
    let mut earlier: Vec<_> =
        operations.iter().flat_map(|each| &each.earlier).map(|it| it.0).collect();
    earlier.sort_unstable();
    earlier.dedup();
    let record = |number: &u64| Word::from(format!("{RECORD_PREFIX}{process:016x}:{number}"));
    let mut keys = vec![format!("{RECORD_PREFIX}{process:016x}").into(), record(number)];
    keys.extend(earlier.iter().map(record));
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

    let flying: String = [number].into_iter().chain(*awaited).map(|n| format!(",{n}")).collect();
    let mut head = vec!["EVAL".into(), SCRIPT.as_str().into(), keys.len().into()];
    head.extend(keys);
    head.extend([records.into(), locks.len().into(), (flying + ",").into()]);

    let head_of = |operation: &Guarded| -> [Word; 2] {
        let lock = operation.lock.and_then(|(key, _)| locks.binary_search(&key).ok());
        let lock = lock.map_or(0, |index| records + index + 1);
        let Range { start, end } = operation.results;
        let mut numbers = format!("{},{},{end},{lock}", operation.commands.len(), start + 1);
        for (request, place) in &operation.earlier {
            let record = earlier.partition_point(|other| other < request) + 3;
            numbers += &format!(",{record},{}", place + 1);
        }
        [numbers.into(), operation.lock.map_or("-", |(_, holder)| holder).to_owned().into()]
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
pub fn rulings(
    result: &str,
    counts: &[usize],
    in_base64: bool,
) -> Result<Option<Vec<Ruling>>, BadReply> {
    if result == "0" {
        return Ok(None);
    }
    if result.starts_with('"') {
        let text = text_of(result, in_base64).ok_or(BadReply::Unexpected)?;
        return Err(BadReply::Unrecorded(Refusal::new(text)));
    }
    let list = |json| serde_json::from_str::<Vec<&RawValue>>(json).or(Err(BadReply::Unexpected));
    let ruling = |(reply, count): (&RawValue, &usize)| {
        if reply.get() == "0" {
            return Ok(Ruling::NotRun);
        }
        let pairs = of_length(2 * count, serde_json::from_str(reply.get()).unwrap_or_default())?;
        let entries: Option<_> = pairs.chunks(2).map(|pair| entry(pair, in_base64)).collect();
        entries.map(Ruling::Ran).ok_or(BadReply::Unexpected)
    };
    let replies = of_length(counts.len(), list(result)?)?;
    replies.into_iter().zip(counts).map(ruling).collect::<Result<_, _>>().map(Some)
}

fn text_of(json: &str, in_base64: bool) -> Option<String> {
    let text: String = serde_json::from_str(json).ok()?;
    // Some servers ignore the header.
    let decoded = in_base64.then(|| String::from_utf8(BASE64_STANDARD.decode(&text).ok()?).ok());
    Some(decoded.flatten().unwrap_or(text))
}

fn entry(pair: &[&RawValue], in_base64: bool) -> Option<Entry> {
    let text = || text_of(pair[1].get(), in_base64);
    match pair[0].get() {
        "0" => Some(Ok(Value::Json(pair[1].get().to_owned()))),
        "1" => Some(Err(Refusal::new(text()?))),
        "2" => Some(Ok(Value::Json(text()?.parse::<i64>().ok()?.to_string()))),
        _ => None,
    }
}
