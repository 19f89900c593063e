//! The request for `guard.lua`, the script behind `exactlyOnce` and fenced writes.

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use foldhash::HashSet;
use serde_json::value::RawValue;

use super::argument::Argument;
use super::command::{Command, Encoding};
use super::effect::Effect;
use super::pieces::Pieces;
use super::prefix::Prefix;
use super::request::Request;
use super::script::{JOIN, KEY_LOCKING, RELEASE_LOCK, RENEW_LOCK, Script, own_script};
use crate::limits::{KIB, PLAN_COMMAND_BYTES, PROXY_BODY_BYTES};

pub(crate) const RECORD_PREFIX: &str = "seed-guard:";
pub(crate) const RECORD_LIFE: Duration = Duration::from_secs(600);
/// For how long a request may be sent again, with a margin for the time that the retry takes.
pub(crate) const RETRY_WINDOW: Duration = Duration::from_secs(RECORD_LIFE.as_secs() / 2);
/// An upper bound on the size of the script and its fixed arguments.
const SCRIPT_BYTES: usize = 13 * KIB;

static CODE: LazyLock<String> = LazyLock::new(|| {
    own_script(&[JOIN, include_str!("guard.lua")])
        .replace("RECORD_SECONDS", &RECORD_LIFE.as_secs().to_string())
});
/// Every guard embeds the lock scripts, so that a typical run needs only one guard script.
static LOCK_SCRIPTS: LazyLock<[Arc<Script>; 2]> =
    LazyLock::new(|| [RELEASE_LOCK, RENEW_LOCK].map(Script::new));
static USUAL_SCRIPT: LazyLock<Arc<Script>> = LazyLock::new(|| assemble(&embedded_in([]), false));
static USUAL_SCRIPT_WITH_KEY_LOCKING: LazyLock<Arc<Script>> =
    LazyLock::new(|| assemble(&embedded_in([]), true));

/// The slot that holds a request's results, and the number that identifies the request there.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Record {
    pub number: u64,
    pub slot: usize,
    /// The last request known to have been recorded in this slot, or 0. While the slot still holds
    /// that number, this request has not run, even if the server has evicted other keys.
    pub previous: u64,
}

/// The list that cancels the abandoned requests.
pub(crate) struct AwaitedList {
    /// The earlier requests that are still awaited.
    pub numbers: Vec<u64>,
    /// A list that was stored by this request number or a higher one already cancels every
    /// abandoned request.
    pub oldest_good: u64,
}

/// A request's number, slot and awaited list, which order it among the requests of its process.
pub(crate) struct Position<'a> {
    pub list_key: &'a str,
    pub record: Record,
    /// A hedge must not run if the record of the first copy may have been evicted.
    pub is_hedge: bool,
    pub list: Option<&'a AwaitedList>,
}

#[derive(Clone, Copy)]
pub(crate) enum Transaction {
    None,
    /// The transaction runs only if the script can check that a `MULTI` would queue each command.
    Unchecked,
    /// The client has checked the commands, so the transaction runs even if the script cannot
    /// check.
    VouchedFor,
}

/// Commands that run once, together.
pub(crate) struct Guarded<'a> {
    /// The unanswered requests that carried these commands, each with the part's place in it.
    pub earlier: Vec<(Record, usize)>,
    /// The range of results to return, counted in pieces.
    pub results: Range<usize>,
    /// A lock's key, and the holder that it must have.
    pub lock: Option<(&'a str, &'a str)>,
    pub transaction: Transaction,
    /// The commands may run again if an earlier request left no results.
    pub is_harmless: bool,
    pub commands: Vec<&'a Command>,
}

/// Whether `commands` fit a proxy's limit as they are, but not inside the script.
pub(crate) fn outgrows_proxy(commands: &[Arc<Command>]) -> bool {
    commands.iter().map(|command| command.bytes() + 1).sum::<usize>() <= PROXY_BODY_BYTES + 1
        && commands.iter().map(|command| bytes_of(command)).sum::<usize>() + SCRIPT_BYTES
            > PROXY_BODY_BYTES
}

/// Whether Upstash's small plans take each of `commands`, but not the one script that holds them all.
pub(crate) fn outgrows_plan(commands: &[Arc<Command>]) -> bool {
    commands.iter().all(|command| command.bytes() <= PLAN_COMMAND_BYTES)
        && commands.iter().map(|command| bytes_of(command)).sum::<usize>() + SCRIPT_BYTES
            > PLAN_COMMAND_BYTES
}

/// What `command` adds to a guarded request, which names its keys twice.
pub(crate) fn bytes_of(command: &Command) -> usize {
    command.bytes() + command.keys.iter().map(|key| key.len() + "\"\",".len()).sum::<usize>() + 4
}

/// The key of the list of awaited requests. Each slot's key starts with this key.
pub(crate) fn list_key(prefix: &Prefix, process: u64) -> String {
    prefix.before(&format!("{RECORD_PREFIX}{process:016x}"))
}

fn slot_key(list_key: &str, record: &Record) -> String {
    format!("{list_key}:{}", record.slot)
}

/// The command that cuts `record` down to its mark.
pub(crate) fn shrink_command(list_key: &str, record: &Record, locks_keys: bool) -> Command {
    let script = shebang(locks_keys) + &own_script(&[include_str!("shrink.lua")]);
    let mark = format!("{}:", record.number);
    Command::of_texts(&["EVAL", &script, "1", &slot_key(list_key, record), &mark])
}

/// The key of a backup's expiring copy of a key. It has the guard's prefix, so scans skip it.
pub(crate) fn temporary_key(unique_id: &str) -> String {
    [RECORD_PREFIX, unique_id].concat()
}

pub(crate) fn shebang(locks_keys: bool) -> String {
    if locks_keys { format!("#!lua flags={KEY_LOCKING}\n") } else { String::new() }
}

/// The guard, with the callers' scripts that `commands` run.
pub(crate) fn script_for<'a>(
    commands: impl IntoIterator<Item = &'a Command>,
    locks_keys: bool,
) -> Arc<Script> {
    match embedded_in(commands) {
        embedded if embedded.len() > LOCK_SCRIPTS.len() => assemble(&embedded, locks_keys),
        _ if locks_keys => USUAL_SCRIPT_WITH_KEY_LOCKING.clone(),
        _ => USUAL_SCRIPT.clone(),
    }
}

/// How many billed commands the guard runs for `commands`, apart from its own reads and writes.
/// Commands inside a caller's script cannot be counted here.
pub(crate) fn billed_commands<'a>(commands: impl IntoIterator<Item = &'a Command>) -> usize {
    let billed = commands.into_iter().filter(|it| it.script.is_none() && it.is_billed());
    billed.map(Command::piece_count).sum()
}

/// The embedded scripts come first, so that they cannot see the guard's locals.
fn assemble(embedded: &[&Script], locks_keys: bool) -> Arc<Script> {
    let functions: String = embedded.iter().map(|script| script.as_function() + ",").collect();
    Script::new(&format!("{}local scripts = {{{functions}}} {}", shebang(locks_keys), *CODE))
}

/// Sorts by hash, so that the same scripts in another order produce the same guard.
fn embedded_in<'a>(commands: impl IntoIterator<Item = &'a Command>) -> Vec<&'a Script> {
    let mut scripts: Vec<_> =
        commands.into_iter().filter_map(|command| command.script.as_deref()).collect();
    scripts.extend(LOCK_SCRIPTS.iter().map(|script| &**script));
    scripts.sort_unstable_by_key(|script| &script.hash);
    scripts.dedup_by_key(|script| &script.hash);
    scripts
}

/// `call` is `EVAL` and the script, or `EVALSHA` and its hash. Without `position`, the guard
/// records nothing.
pub(crate) fn request(call: [&str; 2], position: Option<&Position>, parts: &[Guarded]) -> Request {
    let mut records: Vec<_> = parts.iter().flat_map(|part| &part.earlier).map(|it| it.0).collect();
    records.sort_unstable();
    records.dedup();
    let mut locks: Vec<_> = parts.iter().filter_map(|part| Some(part.lock?.0)).collect();
    locks.sort_unstable();
    locks.dedup();

    let mut keys: Vec<Argument> = position.map(|it| own_keys(it, &records)).unwrap_or_default();
    let first_lock = keys.len() + 1;
    let commands = parts.iter().flat_map(|part| &part.commands);
    let numbers = request_numbers(keys.len() + locks.len(), position, parts, &records);
    let mut seen = HashSet::default();
    let declared =
        commands.clone().filter(|it| it.is_well_formed).flat_map(|it| &it.keys).map(|key| &**key);
    keys.extend(
        locks.iter().copied().chain(declared.filter(|key| seen.insert(*key))).map(Argument::from),
    );
    let mut head = vec![call[0].into(), call[1].into(), keys.len().into()];
    head.extend(keys);
    head.extend([
        numbers.into(),
        position.and_then(list_text).unwrap_or_else(|| "-".into()).into(),
    ]);

    let head_of = |part: &Guarded| -> Vec<Argument> {
        let lock = part.lock.and_then(|(key, _)| locks.binary_search(&key).ok());
        let numbers = part_numbers(part, lock.map_or(0, |index| first_lock + index), &records);
        let holder = part.lock.map(|(_, holder)| holder.to_owned());
        [numbers].into_iter().chain(holder).map(Argument::from).collect()
    };
    if let [part] = parts
        && let [command] = part.commands[..]
        && let Encoding::Binary { before, bytes, after } = &command.encoding
    {
        let argv = head.into_iter().chain(head_of(part)).chain([command.argc.into()]);
        let argv = argv.map(|argument| argument.as_str().to_owned()).chain(before.iter().cloned());
        return Request::binary(&argv.collect::<Vec<_>>(), bytes, after);
    }

    let size = commands.clone().map(|command| bytes_of(command)).sum::<usize>() + 64 * parts.len();
    let (mut body, embedded) =
        (Vec::with_capacity(size + head[1].room_needed() + KIB), embedded_in(commands.copied()));
    write_arguments(&head, &mut body);
    for part in parts {
        write_arguments(&head_of(part), &mut body);
        part.commands.iter().for_each(|command| write_command(command, &embedded, &mut body));
    }
    body.push(b']');
    Request::json("", body.into())
}

/// The list, the request's own slot, and the slots of `earlier`.
fn own_keys(position: &Position, earlier: &[Record]) -> Vec<Argument<'static>> {
    let list = position.list_key;
    let slots = [&position.record].into_iter().chain(earlier).map(|it| slot_key(list, it));
    [list.to_owned()].into_iter().chain(slots).map(Argument::from).collect()
}

/// A lone plain `SET` is recorded only after it has run, which saves a billed command. A full
/// server refuses that `SET` as it would refuse the mark, and a repeat of the `SET` is harmless.
pub(crate) fn needs_mark<'a>(commands: impl IntoIterator<Item = &'a Command>) -> bool {
    let mut commands = commands.into_iter();
    let is_plain_set = |it: &Command| it.name == "SET" && it.effect == Effect::Repeatable;
    !commands.next().is_some_and(is_plain_set) || commands.next().is_some()
}

/// Formats the numbers for `read_request` in `guard.lua`. A request that flushes the database
/// stores the list again.
fn request_numbers(
    keys_to_read: usize,
    position: Option<&Position>,
    parts: &[Guarded],
    earlier: &[Record],
) -> String {
    let Some(Position { record, is_hedge, list, .. }) = position else {
        return keys_to_read.to_string();
    };
    let commands = || parts.iter().flat_map(|part| &part.commands).copied();
    let flushes = commands().any(Command::flushes);
    let oldest_good_list = list.map_or(0, |list| list.oldest_good);
    let [needs_mark, is_hedge, flushes] =
        [needs_mark(commands()), *is_hedge, flushes].map(u8::from);
    let mut numbers =
        format!("{keys_to_read},{oldest_good_list},{needs_mark},{is_hedge},{flushes}");
    for Record { number, previous, .. } in [record].into_iter().chain(earlier) {
        numbers += &format!(",{number},{previous}");
    }
    numbers
}

/// Formats the list for `check_list` in `guard.lua`.
fn list_text(Position { record, list, .. }: &Position) -> Option<String> {
    let numbers = [&record.number].into_iter().chain(&list.as_ref()?.numbers);
    Some(numbers.map(|number| format!(",{number}")).collect::<String>() + ",")
}

/// Formats the numbers for `read_part` in `guard.lua`. `lock` is an index into `KEYS`, or 0.
fn part_numbers(part: &Guarded, lock: usize, records: &[Record]) -> String {
    const FIRST_EARLIER_SLOT: usize = 3;
    let commands: usize = part.commands.iter().map(|command| command.piece_count()).sum();
    let billed = billed_commands(part.commands.iter().copied());
    let (first, last) = (part.results.start + 1, part.results.end);
    let (transaction, is_harmless) = (part.transaction as u8, u8::from(part.is_harmless));
    let mut numbers =
        format!("{commands},{billed},{first},{last},{lock},{transaction},{is_harmless}");
    for (record, place) in &part.earlier {
        let slot = FIRST_EARLIER_SLOT + records.partition_point(|other| other < record);
        numbers += &format!(",{slot},{}", place + 1);
    }
    numbers
}

fn write_command(command: &Command, embedded: &[&Script], body: &mut Vec<u8>) {
    let Encoding::Json(json) = &command.encoding else { return };
    if let Some(pieces) = command.pieces {
        return write_pieces(json, pieces, body);
    }
    write_arguments(&[command.argc.into()], body);
    if let Some(script) = &command.script {
        let index = embedded.partition_point(|other| other.hash < script.hash) + 1;
        write_arguments(&["EVAL".into(), index.into()], body);
        write_arguments(&command.argv()[2..], body);
    } else {
        body.push(b',');
        body.extend_from_slice(&json[1..json.len() - 1]);
    }
}

fn write_pieces(json: &[u8], pieces: Pieces, body: &mut Vec<u8>) {
    let argv: Vec<&RawValue> = serde_json::from_slice(json).expect("a command is a JSON array");
    let (head, rest) = argv.split_at(pieces.head);
    for tail in rest.chunks(pieces.tail) {
        write_arguments(&[(head.len() + tail.len()).into()], body);
        for argument in head.iter().chain(tail) {
            body.push(b',');
            body.extend_from_slice(argument.get().as_bytes());
        }
    }
}

fn write_arguments(argv: &[Argument], body: &mut Vec<u8>) {
    for argument in argv {
        body.push(if body.is_empty() { b'[' } else { b',' });
        argument.write_json(body);
    }
}

#[test]
fn the_script_is_smaller_than_the_room_that_is_left_for_it() {
    assert!(USUAL_SCRIPT_WITH_KEY_LOCKING.text.len() + KIB < SCRIPT_BYTES);
}
