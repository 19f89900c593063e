//! The request for `guard.lua`, the script behind `exactlyOnce` and fenced writes.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::command::{Command, Encoding};
use super::request::Request;
use super::script::{KEY_LOCKING, Script};
use super::word::Word;
use crate::limits::{KIB, PROXY_BODY_BYTES};

pub const RECORD_PREFIX: &str = "seed-guard:";
const RECORD_LIFE: Duration = Duration::from_secs(600);
/// For how long a request may be sent again, with a margin for the time that the retry takes.
pub const RETRY_WINDOW: Duration = Duration::from_secs(RECORD_LIFE.as_secs() / 2);
/// More than the script and its fixed arguments take.
const SCRIPT_BYTES: usize = 8 * KIB;
/// The script's own commands in a request with no fault: a read, and two writes of the record.
pub const OWN_COMMANDS: usize = 3;

static CODE: LazyLock<String> = LazyLock::new(|| {
    let lines = include_str!("guard.lua").lines().map(str::trim);
    let code: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("--")).collect();
    code.join(" ").replace("RECORD_SECONDS", &RECORD_LIFE.as_secs().to_string())
});
/// Without key locking, and with it.
static USUAL_SCRIPTS: LazyLock<[Arc<Script>; 2]> =
    LazyLock::new(|| [false, true].map(|locks_keys| assemble(&[], locks_keys)));

/// Where a request's results are kept, and how they are told from those of the slot's other users.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Record {
    pub number: u64,
    pub slot: usize,
}

/// Where a request stands among the others of its process.
pub struct Position<'a> {
    pub process: u64,
    pub record: Record,
    /// If it is to cancel the requests that were given up: the earlier ones that are still awaited.
    pub awaited: Option<&'a [u64]>,
}

/// Commands that run once, together.
pub struct Guarded<'a> {
    /// The unanswered requests that carried them before, each with their place in it.
    pub earlier: Vec<(Record, usize)>,
    /// Which of their results are wanted.
    pub results: Range<usize>,
    /// A lock's key, and the holder that it must have.
    pub lock: Option<(&'a str, &'a str)>,
    pub is_transaction: bool,
    pub commands: Vec<&'a Command>,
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

/// The key of the list of awaited requests. Those of the slots start with it.
pub fn list_key(process: u64) -> String {
    format!("{RECORD_PREFIX}{process:016x}")
}

pub fn shebang(locks_keys: bool) -> String {
    if locks_keys { format!("#!lua flags={KEY_LOCKING}\n") } else { String::new() }
}

/// The guard, with the callers' scripts that `parts` run.
pub fn script_for(parts: &[Guarded], locks_keys: bool) -> Arc<Script> {
    match &embedded_in(parts)[..] {
        [] => USUAL_SCRIPTS[usize::from(locks_keys)].clone(),
        embedded => assemble(embedded, locks_keys),
    }
}

/// They come first, so that they see none of our locals.
fn assemble(embedded: &[&Script], locks_keys: bool) -> Arc<Script> {
    let functions: String = embedded.iter().map(|script| script.as_function() + ",").collect();
    Script::new(&format!("{}local scripts = {{{functions}}} {}", shebang(locks_keys), *CODE))
}

/// By hash, so that the same scripts in another order make the same guard.
fn embedded_in<'a>(parts: &[Guarded<'a>]) -> Vec<&'a Script> {
    let commands = parts.iter().flat_map(|part| &part.commands);
    let mut scripts: Vec<_> = commands.filter_map(|command| command.script.as_deref()).collect();
    scripts.sort_unstable_by_key(|script| &script.hash);
    scripts.dedup_by_key(|script| &script.hash);
    scripts
}

/// `call` is `EVAL` and the script, or `EVALSHA` and its hash. With no position nothing is recorded.
pub fn request(call: [&str; 2], position: Option<&Position>, parts: &[Guarded]) -> Request {
    let mut records: Vec<_> = parts.iter().flat_map(|part| &part.earlier).map(|it| it.0).collect();
    records.sort_unstable();
    records.dedup();
    let mut locks: Vec<_> = parts.iter().filter_map(|part| Some(part.lock?.0)).collect();
    locks.sort_unstable();
    locks.dedup();

    let (mut keys, mut numbers, mut list) = (Vec::<Word>::new(), String::new(), String::from("-"));
    if let Some(Position { process, record: own, awaited }) = position {
        keys.push(list_key(*process).into());
        for Record { number, slot } in [own].into_iter().chain(&records) {
            keys.push(format!("{}:{slot}", keys[0].as_str()).into());
            numbers += &format!(",{number}");
        }
        if let Some(awaited) = awaited {
            list = [&own.number]
                .into_iter()
                .chain(*awaited)
                .map(|it| format!(",{it}"))
                .collect::<String>()
                + ",";
        }
    }
    let first_lock = keys.len() + 1;
    let numbers = format!("{}{numbers}", keys.len() + locks.len());
    let commands = parts.iter().flat_map(|part| &part.commands);
    let mut seen = HashSet::new();
    let declared =
        commands.clone().filter(|it| it.is_well_formed).flat_map(|it| &it.keys).map(|key| &**key);
    keys.extend(
        locks.iter().copied().chain(declared.filter(|key| seen.insert(*key))).map(Word::from),
    );
    let mut head = vec![call[0].into(), call[1].into(), keys.len().into()];
    head.extend(keys);
    head.extend([numbers.into(), list.into()]);

    let head_of = |part: &Guarded| -> [Word; 2] {
        let lock = part.lock.and_then(|(key, _)| locks.binary_search(&key).ok());
        let (lock, Range { start, end }) =
            (lock.map_or(0, |index| first_lock + index), &part.results);
        let (count, is_transaction) = (part.commands.len(), u8::from(part.is_transaction));
        let mut numbers = format!("{count},{},{end},{lock},{is_transaction}", start + 1);
        for (record, place) in &part.earlier {
            let index = records.partition_point(|other| other < record) + 3;
            numbers += &format!(",{index},{}", place + 1);
        }
        [numbers.into(), part.lock.map_or("-", |(_, holder)| holder).to_owned().into()]
    };
    if let [part] = parts
        && let [command] = part.commands[..]
        && let Encoding::Binary { before, bytes, after } = &command.encoding
    {
        let words = head.into_iter().chain(head_of(part)).chain([command.word_count.into()]);
        let words = words.map(|word| word.as_str().to_owned()).chain(before.iter().cloned());
        return Request::binary(&words.collect::<Vec<_>>(), bytes, after);
    }

    let size = commands.map(|command| bytes_of(command)).sum::<usize>() + 32 * parts.len();
    let (mut body, embedded) =
        (Vec::with_capacity(size + head[1].room_needed() + KIB), embedded_in(parts));
    write_words(&head, &mut body);
    for part in parts {
        write_words(&head_of(part), &mut body);
        part.commands.iter().for_each(|command| write_command(command, &embedded, &mut body));
    }
    body.push(b']');
    Request::json("", body.into())
}

fn write_command(command: &Command, embedded: &[&Script], body: &mut Vec<u8>) {
    write_words(&[command.word_count.into()], body);
    if let Some(script) = &command.script {
        let index = embedded.partition_point(|other| other.hash < script.hash) + 1;
        write_words(&["EVAL".into(), index.into()], body);
        write_words(&command.words()[2..], body);
    } else if let Encoding::Json(json) = &command.encoding {
        body.push(b',');
        body.extend_from_slice(&json[1..json.len() - 1]);
    }
}

fn write_words(words: &[Word], body: &mut Vec<u8>) {
    for word in words {
        body.push(if body.is_empty() { b'[' } else { b',' });
        word.write_json(body);
    }
}
