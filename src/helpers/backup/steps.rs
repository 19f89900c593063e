//! Turns rows into the commands that build their keys, in parts that each fit one request.

use std::collections::{BTreeMap, HashSet};
use std::mem::{replace, take};
use std::sync::Arc;

use super::members::{ConsumerGroup, Text, as_text};
use super::row::{Content, Row, Stream};
use crate::client::Call;
use crate::helpers::bulk::paging::{Collection, Member, StreamId};
use crate::protocol::guard::{RECORD_LIFE, temporary_key};
use crate::protocol::{Argument, Command, DEFAULT_MAX_BYTES, Prefix};

/// `TEMPORARY` and `SCRATCH` are placeholders for key names, as `restore.lua` explains.
const TEMPORARY: &str = "~t";
const SCRATCH: &str = "~s";
/// Lua's `unpack` fails on too many values, so longer commands are split.
const ARGUMENTS_IN_A_COMMAND: usize = 2000;
/// The two quotes, the comma and the `~h` that marks hex.
const BYTES_AROUND_AN_ARGUMENT: usize = 5;
/// An estimate for a part's header: the numbers and the ending that precede its commands.
const BYTES_OF_A_HEAD: usize = 32;

pub(super) enum RowWrite {
    /// A string that is text, and fits one request.
    Set(Command),
    Steps(Steps),
}

/// The commands for one part of a key, as `restore.lua` takes them.
#[derive(Default)]
pub(super) struct Steps {
    pub key: String,
    /// The temporary key and the scratch key. `None` for a key with only one part, which uses the
    /// request's shared temporary key.
    pub own_keys: Option<[String; 2]>,
    pub has_begun: bool,
    pub ending: Ending,
    pub commands: usize,
    pub argv: Vec<Argument<'static>>,
    pub bytes: usize,
    /// The equivalent commands for a server without scripts, or `None` if there is no equivalent.
    pub without_script: Option<Vec<Command>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Ending {
    #[default]
    More,
    Last {
        expires_at: Option<u64>,
    },
}

pub(super) struct Planner {
    call: Arc<Call>,
    max_bytes: usize,
    keeps_existing: bool,
    key: KeyProgress,
    part: Steps,
    full_parts: Vec<Steps>,
}

/// What the earlier rows of the current key have done.
#[derive(Default)]
struct KeyProgress {
    own_keys: Option<[String; 2]>,
    has_begun: bool,
    /// Redis deletes a hash when its last field expires. A placeholder field, named after the
    /// temporary key, keeps the hash alive until the key is complete.
    has_placeholder_field: bool,
    scratch_bytes: usize,
    groups: HashSet<Text>,
    consumers: HashSet<(Text, Text)>,
    highest_id: StreamId,
}

impl Steps {
    /// Each key counts twice, because the guard's request contains its name twice.
    pub(super) fn bytes_in_request(&self, prefix: &Prefix) -> usize {
        let keys = [&self.key].into_iter().chain(self.own_keys.iter().flatten());
        self.bytes
            + keys.map(|key| 2 * (prefix.len() + bytes_of(key.as_bytes()))).sum::<usize>()
            + BYTES_OF_A_HEAD
    }
}

impl Planner {
    pub(super) fn new(call: Arc<Call>, max_bytes: usize, keeps_existing: bool) -> Self {
        let (key, part, full_parts) = Default::default();
        Self { call, max_bytes, keeps_existing, key, part, full_parts }
    }

    pub(super) fn writes_for(&mut self, row: Row) -> Vec<RowWrite> {
        let plain = self.plain_command(&row);
        if let (Content::String(_), Some(set)) = (&row.content, &plain)
            && !set.is_binary()
            && set.bytes() <= DEFAULT_MAX_BYTES.max(self.max_bytes)
        {
            return plain.into_iter().map(RowWrite::Set).collect();
        }
        self.add_content(&row);
        if row.is_last() && self.key.has_placeholder_field {
            self.write(&["HDEL", TEMPORARY, TEMPORARY], Vec::new());
        }
        if row.is_last() {
            self.part.ending = Ending::Last { expires_at: row.expires_at };
        }
        self.close_part();
        let mut parts = take(&mut self.full_parts);
        if row.piece.is_some() || parts.len() > 1 || self.key.scratch_bytes > 0 {
            let name = || temporary_key(&self.call.unique_id());
            self.key.own_keys.get_or_insert_with(|| [name(), name()]);
        }
        for part in &mut parts {
            (part.key, part.own_keys) = (row.key.clone(), self.key.own_keys.clone());
            let is_last = part.ending != Ending::More;
            part.without_script =
                plain.as_ref().map(|it| is_last.then(|| it.clone()).into_iter().collect());
        }
        if row.is_last() {
            (self.key, self.part) = Default::default();
        }
        parts.into_iter().map(RowWrite::Steps).collect()
    }

    /// The one command that stores a whole row, if there is such a command.
    fn plain_command(&self, Row { key, content, expires_at, piece }: &Row) -> Option<Command> {
        let time = expires_at.map(|time| time.to_string());
        let command = match content {
            _ if piece.is_some() => return None,
            Content::String(bytes) => {
                let mut flags: Vec<_> =
                    time.into_iter().flat_map(|time| ["PXAT".into(), time]).collect();
                flags.extend(self.keeps_existing.then(|| "NX".into()));
                match as_text(bytes) {
                    Some(text) => Command::of_texts(
                        &["SET", key, text]
                            .into_iter()
                            .chain(flags.iter().map(String::as_str))
                            .collect::<Vec<_>>(),
                    ),
                    None => Command::with_bytes(
                        vec!["SET".into(), key.clone()],
                        bytes.clone().into(),
                        flags,
                    ),
                }
            }
            Content::Dump { payload, .. } if !self.keeps_existing => Command::with_bytes(
                vec!["RESTORE".into(), key.clone(), time.unwrap_or("0".into())],
                payload.clone().into(),
                vec!["REPLACE".into(), "ABSTTL".into()],
            ),
            _ => return None,
        };
        command.check_fits_a_url().is_ok().then_some(command)
    }

    fn add_content(&mut self, row: &Row) {
        match &row.content {
            Content::String(bytes) if bytes.is_empty() => self.add(&["APPEND", TEMPORARY], &[b""]),
            Content::String(bytes) => {
                self.chunks_of(bytes).for_each(|chunk| self.add(&["APPEND", TEMPORARY], &[chunk]));
            }
            Content::Json(text) => self.add_blob(row, &["JSON.SET", TEMPORARY, "$"], text),
            Content::Dump { payload, .. } => {
                self.add_blob(row, &["RESTORE", TEMPORARY, "0"], payload)
            }
            Content::Members(collection, members) => self.add_members(*collection, members),
            Content::Stream(stream) => self.add_stream(stream, row.is_last()),
        }
    }

    /// The pieces of a blob are collected in the scratch key.
    fn add_blob(&mut self, row: &Row, head: &[&'static str], bytes: &[u8]) {
        if row.piece.is_none() {
            return self.add(head, &[bytes]);
        }
        self.add_to_scratch(bytes);
        if row.is_last() {
            self.push_from_scratch(head, vec![range_argument(0, self.key.scratch_bytes)]);
        }
    }

    fn add_members(&mut self, collection: Collection, members: &[Member]) {
        let scores: Vec<_> =
            members.iter().filter_map(|it| Some(format!("{:?}", it.score()?))).collect();
        let (mut argv, mut by_expiry) = (Vec::new(), BTreeMap::<_, Vec<&[u8]>>::new());
        for (at, member) in members.iter().enumerate() {
            argv.extend(scores.get(at).map(String::as_bytes));
            argv.push(member.name());
            if let Member::Field { name, value, expires_at } = member {
                argv.push(value);
                expires_at.map(|time| by_expiry.entry(time).or_default().push(name));
            }
        }
        let (name, width) = match collection {
            Collection::Hash => ("HSET", 2),
            Collection::SortedSet => ("ZADD", 2),
            Collection::Set => ("SADD", 1),
            _ => ("RPUSH", 1),
        };
        for run in self.runs_of(&argv, width) {
            self.add(&[name, TEMPORARY], run);
        }
        if !by_expiry.is_empty() && !replace(&mut self.key.has_placeholder_field, true) {
            self.push(&["HSET", TEMPORARY, TEMPORARY, ""], Vec::new());
        }
        for (time, fields) in by_expiry {
            for run in self.runs_of(&fields, 1) {
                let [time, count] = [time.to_string(), run.len().to_string()];
                let argv = [&[time.as_bytes(), b"FIELDS", count.as_bytes()], run].concat();
                self.add(&["HPEXPIREAT", TEMPORARY], &argv);
            }
        }
    }

    /// Only `XCLAIM` can make an entry pending, and the entry must exist. Upstash has no `XSETID`,
    /// so only `XADD` can raise the last id. In both cases a missing entry is added as a
    /// placeholder and then deleted.
    fn add_stream(&mut self, Stream { entries, last_id, groups }: &Stream, is_last: bool) {
        let pending_ids = groups.iter().flat_map(|group| &group.pending).map(|pending| pending.id);
        let mut by_id: BTreeMap<_, _> = pending_ids.map(|id| (id, None)).collect();
        for entry in entries {
            if let Member::Entry { id, fields } = entry {
                by_id.insert(*id, Some(fields));
            }
        }
        self.key.highest_id = by_id.keys().copied().fold(self.key.highest_id, StreamId::max);
        if is_last && *last_id > self.key.highest_id {
            by_id.insert(*last_id, None);
        }
        let no_fields = vec![Vec::new(); 2];
        for (id, fields) in &by_id {
            let id = id.to_string();
            let fields = fields.unwrap_or(&no_fields).iter().map(|argument| &argument[..]);
            self.add(
                &["XADD", TEMPORARY],
                &[id.as_bytes()].into_iter().chain(fields).collect::<Vec<_>>(),
            );
        }
        groups.iter().for_each(|group| self.add_group(group));
        for (id, _) in by_id.iter().filter(|(_, fields)| fields.is_none()) {
            self.add(&["XDEL", TEMPORARY], &[id.to_string().as_bytes()]);
        }
        if is_last && !self.key.has_begun {
            self.add(&["XGROUP", "CREATE", TEMPORARY], &[b"group", b"0", b"MKSTREAM"]);
            self.add(&["XGROUP", "DESTROY", TEMPORARY], &[b"group"]);
        }
    }

    fn add_group(
        &mut self,
        ConsumerGroup { name, last_delivered_id, consumers, pending }: &ConsumerGroup,
    ) {
        if self.key.groups.insert(name.clone()) {
            let id = last_delivered_id.to_string();
            self.add(&["XGROUP", "CREATE", TEMPORARY], &[&name.0, id.as_bytes(), b"MKSTREAM"]);
        }
        for consumer in consumers {
            if self.key.consumers.insert((name.clone(), consumer.clone())) {
                self.add(&["XGROUP", "CREATECONSUMER", TEMPORARY], &[&name.0, &consumer.0]);
            }
        }
        for entry in pending {
            let rest = format!(
                "0 {} IDLE {} RETRYCOUNT {} FORCE JUSTID",
                entry.id, entry.idle_ms, entry.deliveries
            );
            let argv = [&name.0[..], &entry.consumer.0]
                .into_iter()
                .chain(rest.split(' ').map(str::as_bytes));
            self.add(&["XCLAIM", TEMPORARY], &argv.collect::<Vec<_>>());
        }
    }

    /// Adds a command on the temporary key. If the command is too large for a request, its large
    /// arguments are first collected in the scratch key.
    fn add(&mut self, head: &[&'static str], arguments: &[&[u8]]) {
        if arguments.iter().map(|argument| bytes_of(argument)).sum::<usize>() <= self.max_bytes {
            self.push(head, arguments.iter().map(|argument| argument_of(argument)).collect());
            self.key.has_begun = true;
            return;
        }
        let ahead = |argument: &&[u8]| {
            if bytes_of(argument) * arguments.len() <= self.max_bytes {
                return argument_of(argument);
            }
            self.add_to_scratch(argument);
            range_argument(self.key.scratch_bytes - argument.len(), self.key.scratch_bytes)
        };
        let argv = arguments.iter().map(ahead).collect();
        self.push_from_scratch(head, argv);
    }

    fn add_to_scratch(&mut self, bytes: &[u8]) {
        for chunk in self.chunks_of(bytes) {
            self.push(&["APPEND", SCRATCH], vec![argument_of(chunk)]);
            // The `EXPIRE` is in the same part, so the scratch key expires if the restore is
            // killed.
            self.write(&["EXPIRE", SCRATCH], vec![RECORD_LIFE.as_secs().to_string().into()]);
        }
        self.key.scratch_bytes += bytes.len();
    }

    fn push_from_scratch(&mut self, head: &[&'static str], argv: Vec<Argument<'static>>) {
        self.push(head, argv);
        self.write(&["DEL", SCRATCH], Vec::new());
        (self.key.has_begun, self.key.scratch_bytes) = (true, 0);
    }

    fn push(&mut self, head: &[&'static str], argv: Vec<Argument<'static>>) {
        if self.part.commands > 0 && self.part.bytes + bytes_of_all(&argv) > self.max_bytes {
            self.close_part();
        }
        self.write(head, argv);
    }

    fn write(&mut self, head: &[&'static str], argv: Vec<Argument<'static>>) {
        let start = self.part.argv.len();
        self.part.argv.push((head.len() + argv.len()).into());
        self.part.argv.extend(head.iter().map(|&argument| Argument::from(argument)).chain(argv));
        self.part.bytes += bytes_of_all(&self.part.argv[start..]);
        self.part.commands += 1;
    }

    fn close_part(&mut self) {
        self.full_parts.push(take(&mut self.part));
        self.part.has_begun = self.key.has_begun;
    }

    /// Each chunk fits a request, even in hex.
    fn chunks_of<'a>(&self, bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        bytes.chunks((self.max_bytes.saturating_sub(BYTES_AROUND_AN_ARGUMENT) / 2).max(1))
    }

    /// Splits `argv` among several commands. Each member takes `width` arguments.
    fn runs_of<'a, 'b>(&self, mut argv: &'a [&'b [u8]], width: usize) -> Vec<&'a [&'b [u8]]> {
        let mut runs = Vec::new();
        while !argv.is_empty() {
            let mut bytes = 0;
            let fitting = argv.iter().take(ARGUMENTS_IN_A_COMMAND).take_while(|argument| {
                bytes += bytes_of(argument);
                bytes <= self.max_bytes
            });
            let count = (fitting.count() / width).max(1) * width;
            runs.extend(argv.split_off(..count));
        }
        runs
    }
}

/// Returns `None` for an argument that must be sent as hex. That includes text with most control
/// characters, which take six bytes each in JSON.
fn plain_text(argument: &[u8]) -> Option<&str> {
    let is_costly = |byte: &u8| *byte < b' ' && !matches!(byte, b'\n' | b'\r' | b'\t');
    str::from_utf8(argument)
        .ok()
        .filter(|text| !text.starts_with('~') && !argument.iter().any(is_costly))
}

fn argument_of(argument: &[u8]) -> Argument<'static> {
    plain_text(argument)
        .map_or_else(|| ["~h", &hex::encode(argument)].concat(), String::from)
        .into()
}

fn range_argument(start: usize, end: usize) -> Argument<'static> {
    format!("~r{start},{}", end.saturating_sub(1)).into()
}

/// The number of bytes that `argument` adds to a request.
fn bytes_of(argument: &[u8]) -> usize {
    plain_text(argument).map_or(2 * argument.len() + BYTES_AROUND_AN_ARGUMENT, bytes_in_json)
}

fn bytes_of_all(argv: &[Argument]) -> usize {
    argv.iter().map(|argument| bytes_in_json(argument.as_str())).sum()
}

fn bytes_in_json(text: &str) -> usize {
    let escapes = text.bytes().filter(|byte| matches!(byte, b'"' | b'\\' | ..b' ')).count();
    text.len() + escapes + "\"\",".len()
}
