//! What happened in one seed: what each call was told, and what Redis ran.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use serde_json::Value as Json;

use super::gateway::{Form, Profile, Refused, json_of};
use super::redis::{Redis, Reply, Words, words};

pub(super) const PROCESSES: usize = 2;
const LANDING_MARK: &str = "ECHO next-landing";
/// Starts the name of each key that `restore` builds under another name.
pub(super) const RESTORED: &str = "restored";
pub(super) const READS: [&str; 3] = ["GET", "GETRANGE", "LRANGE"];
const AGING: &str = "time";
/// These change no data themselves. What they run is in the log too.
const NOT_REPLAYED: &[&str] = &[
    "ACL",
    "AUTH",
    "COMMAND",
    "EXISTS",
    "INFO",
    "EVAL",
    "EVALSHA",
    "SCRIPT",
    "MULTI",
    "EXEC",
    "KEYS",
    "SCAN",
    "PTTL",
    "TTL",
    "PEXPIRETIME",
    "PERSIST",
];

#[derive(Default)]
pub(super) struct History {
    pub calls: Vec<CallRecord>,
    pub landings: Vec<Landing>,
    pub executions: Vec<Execution>,
    pub requests: Vec<SentRequest>,
    pub profile: Option<Profile>,
    pub fault_percent: u8,
    /// When each process first had an answer from the guard script.
    pub first_script_answer: [Option<Duration>; PROCESSES],
    /// The scripts whose text a call has given to each process.
    pub known_scripts: [HashSet<&'static str>; PROCESSES],
    pub freezes: Vec<Range<Duration>>,
    /// What was still queued when all calls had settled.
    pub leftovers: Vec<&'static str>,
    pub keys_outside_prefix: Words,
    pub faults: usize,
    notes: Vec<(Duration, String)>,
}

/// Which calls a call waits for, on its keys.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Waits {
    #[default]
    Never,
    ForWrites,
    ForReadsAndWrites,
}

#[derive(Default)]
pub(super) struct CallRecord {
    pub process: usize,
    pub name: &'static str,
    pub steps: Vec<Step>,
    pub waits: Waits,
    pub is_transaction: bool,
    /// A transaction, unless it has a script that may fail by itself. A `MULTI` then runs the rest.
    pub is_atomic: bool,
    /// Its options, or the defaults, promise the guard for its writes.
    pub wants_guard: bool,
    /// It can fail with no fault: by its options, or by a command that is wrong.
    pub may_fail_by_itself: bool,
    /// The value that an `update` last made its change from.
    pub old_value: Option<Json>,
    /// The key and the holder of the lock that its writes depend on.
    pub fence: Option<(String, String)>,
    /// The key of a lock that it said another run holds.
    pub lock_refused: Option<String>,
    pub started: Duration,
    /// Its deadline, or its abort.
    pub due: Option<Duration>,
    pub ended: Option<Duration>,
    pub failure: Option<Failure>,
}

pub(super) struct Failure {
    pub message: String,
    pub may_have_run: bool,
}

/// A command that a call asks for. No two writes have the same words.
pub(super) struct Step {
    pub words: Words,
    /// No script can run it here, or a command that must share its request.
    pub is_unguardable: bool,
    /// What the call said of it.
    pub told: Told,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Told {
    Nothing,
    Done,
    Result(Json),
}

/// One copy of a request, and what the server really did to it.
pub(super) struct SentRequest {
    pub process: usize,
    pub sent_at: Duration,
    pub form: Form,
    pub words: HashSet<Vec<u8>>,
    /// It asks what the server can do, and names a key of the call that it serves.
    pub is_probe: bool,
    pub refused: Option<Refused>,
    /// The client got a 403 or a 500 with no reason, whatever became of the request.
    pub met_bare_error: bool,
    /// Its fault keeps the server's answer from the client.
    pub loses_its_answer: bool,
    pub guard_numbers: Vec<String>,
    pub has_no_commands: bool,
    pub asks_for_key_locking: bool,
    /// Its fault keeps the client waiting for seconds.
    pub stalls: bool,
    /// When the server failed its script in words of its own.
    pub broke_guard_at: Option<Duration>,
}

/// A request's arrival at Redis, or something else that changed the data.
#[derive(Default)]
pub(super) struct Landing {
    pub at: Duration,
    pub name: String,
    /// Its place in `History::requests`.
    pub request: Option<usize>,
    pub is_eviction: bool,
    /// The client had stopped waiting for it.
    pub is_late: bool,
    /// Its script stopped before its end.
    pub is_cut_short: bool,
    pub status: Option<u16>,
}

pub(super) struct Execution {
    pub words: Words,
    pub result: Json,
    /// For the write of an `update`: what the key held.
    pub old_value: Json,
    /// Its place in `History::landings`.
    pub landing: usize,
}

pub(super) fn mark_in(write: &Words) -> &Vec<u8> {
    write.iter().find(|word| has_tag(word)).expect("each write has a tag")
}

impl Step {
    /// The word with its tag.
    pub(super) fn mark(&self) -> &Vec<u8> {
        mark_in(&self.words)
    }

    pub(super) fn is_write(&self) -> bool {
        !self.is_one_of(&READS)
    }

    pub(super) fn is_one_of(&self, names: &[&str]) -> bool {
        names.iter().any(|name| name.as_bytes() == self.words[0])
    }
}

impl Landing {
    pub(super) fn of_aging(at: Duration) -> Self {
        Self { at, name: AGING.into(), ..Self::default() }
    }
}

impl History {
    pub(super) fn note(&mut self, at: Duration, line: String) {
        self.notes.push((at, line));
    }

    /// Gives the command that marks its start in Redis's log.
    pub(super) fn begin_landing(&mut self, landing: Landing) -> Words {
        self.landings.push(landing);
        words(LANDING_MARK)
    }

    /// The log has no results, so its commands are run once more on an empty database.
    pub(super) fn add_executions(&mut self, redis: &mut Redis) {
        let (mut executions, mut commands, mut count) = (Vec::new(), vec![words("FLUSHALL")], 0);
        for command in redis.take_log() {
            if command == words(LANDING_MARK) {
                count += 1;
            } else if !NOT_REPLAYED.iter().any(|name| name.as_bytes() == command[0]) {
                for one in on_one_key_each(command).into_iter().filter(is_about_data) {
                    if one.last().is_some_and(|word| word == b"KEEPTTL") {
                        commands.push(vec!["GET".into(), one[1].clone()]);
                    }
                    executions.push((commands.len(), count - 1));
                    commands.push(one);
                }
            }
        }
        let replies = redis.run(&commands);
        executions.retain(|(at, _)| !matches!(replies[*at], Reply::Error(_)));
        let execution = |(at, landing): (usize, _)| Execution {
            words: commands[at].clone(),
            result: json_of(&replies[at], false),
            old_value: json_of(&replies[at - 1], false),
            landing,
        };
        self.executions = executions.into_iter().map(execution).collect();
    }

    pub(super) fn trace(&self) -> String {
        let mut lines = self.notes.clone();
        for (index, Landing { at, name, is_late, status, .. }) in self.landings.iter().enumerate() {
            let own = self.executions.iter().filter(|each| each.landing == index);
            let show = |each: &Execution| {
                // A lock's holder names the real process and the real time.
                let result = each.result.to_string();
                let result = result.split(" pid=").next().unwrap_or_default();
                format!("\n{:13}{} → {result:.40}", "", show(&each.words))
            };
            if name == AGING {
                let mut expired: Vec<_> =
                    own.filter(|it| it.words[0] == b"DEL").map(show).collect();
                expired.sort();
                lines.extend(expired.into_iter().map(|line| (*at, format!("expiry{line}"))));
            } else {
                let late = if *is_late { " late" } else { "" };
                let status = status.map_or(String::new(), |status| format!(" (HTTP {status})"));
                let ran: String = own.map(show).collect();
                lines.push((*at, format!("{name} lands{late}{status}{ran}")));
            }
        }
        lines.sort_by_key(|(at, _)| *at);
        lines.iter().map(|(at, line)| format!("{:9.3}  {line}\n", at.as_secs_f64())).collect()
    }
}

fn has_tag(word: &[u8]) -> bool {
    !is_holder(word) && word.windows(7).any(|digits| digits.iter().all(u8::is_ascii_digit))
}

/// A lock's holder has digits that are no tag, and the real time.
fn is_holder(word: &[u8]) -> bool {
    word.starts_with(b" pid=")
}

pub(super) fn show(words: &Words) -> String {
    let word = |word: &Vec<u8>| match is_holder(word) {
        true => "holder".into(),
        false => format!("{:.16}", String::from_utf8_lossy(word).trim_end_matches('.')),
    };
    words.iter().map(word).collect::<Vec<_>>().join(" ")
}

/// Takes apart what the client merges, and gives one form to the ways in which a key is restored.
fn on_one_key_each(command: Words) -> Vec<Words> {
    let each = |name: &str, words| {
        command[1..].chunks(words).map(|own| [&[name.into()], own].concat()).collect()
    };
    let restored = command.iter().find(|word| word.starts_with(RESTORED.as_bytes()));
    match &command[0][..] {
        b"RENAME" | b"RESTORE" | b"SET" if restored.is_some() => {
            vec![[b"SET", &restored.unwrap()[..], b"whole"].map(Vec::from).into()]
        }
        // A halved page of `entries` that ends its list has the result of the whole page.
        b"LRANGE" if command[2] == b"0" && command[3].len() == 1 => {
            vec![[&command[..3], &["15".into()]].concat()]
        }
        b"MGET" => each("GET", 1),
        b"MSET" => each("SET", 2),
        b"DEL" => each("DEL", 1),
        _ => vec![command],
    }
}

fn is_about_data(command: &Words) -> bool {
    command.get(1).is_some_and(|key| !key.starts_with(b"seed-guard:"))
}
