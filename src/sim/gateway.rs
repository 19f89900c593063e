//! Upstash's REST protocol on top of `Redis`, and the states that the server can be in.

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::{Value as Json, json};

use super::faults::{Health, Limit};
use super::redis::{Redis, Reply, Words, words};
use crate::protocol::script::{KEY_LOCKING, hash_of};
use crate::transport::HttpRequest;

pub(super) const ALL_RIGHTS: &str = "~*";
pub(super) const PREFIX: &str = "app:";
/// Twins are two writes that start together, on a key of their own that begins with this stem.
pub(super) const TWIN_STEM: &str = "extra-twin";
/// Every key of the simulation starts with one of these, and no other word does.
const KEY_STEMS: &str = "value list count meta extra seed- doomed restored taken none missing";
const TOO_LARGE: &str = "ERR max request size exceeded";
const OVER_PLAN: &str = "ERR This database has reached current Fixed plan limits. Please upgrade.";
const OVER_BUDGET: &str =
    "ERR This database has been suspended for exceeding the defined budget limit.";
const OVER_CAPACITY: &str = "ERR DB capacity quota exceeded. Threshold: 1 bytes";
const PLAIN_LUA: &str = "local redis = { call = redis.call, pcall = redis.pcall, error_reply = redis.error_reply, sha1hex = redis.sha1hex } local scripts";
/// Lets a script run `LEFT` commands. Lua cannot be stopped, so each further command only fails.
const DYING_LUA: &str = "local left, real = { LEFT }, redis local function limited(send) return function (...) left[1] = left[1] - 1 if left[1] < 0 then error('dead') end return send(...) end end local redis = setmetatable({ call = limited(real.call), pcall = limited(real.pcall) }, { __index = real }) local scripts";
const OUT_OF_MEMORY: &str = "ERR Error running script: out of memory";
/// The refusals of a script that are no reason to do without it.
const PASSING_REFUSALS: [&str; 6] =
    ["NOSCRIPT", "ERR Unexpected flag", "READONLY", "TRYAGAIN", OVER_PLAN, OVER_BUDGET];

/// What a server is like for a whole seed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Profile {
    /// The limit on a request, and on a reply.
    pub max_bytes: usize,
    pub allows_scripts: bool,
    /// As Upstash does. Plain Redis refuses the flag.
    pub takes_key_locking: bool,
    /// Its Lua has `acl_check_cmd`.
    pub checks_commands: bool,
    pub evicts: bool,
    /// The client has `PREFIX`, which the gateway takes off, so that Redis holds the usual keys.
    pub has_prefix: bool,
    /// What the token may do, as `ACL SETUSER` takes it.
    pub acl: &'static str,
}

/// How a request carries its commands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Plain,
    /// In the guard script, which only checks a lock or runs an `update`.
    Script,
    Guarded,
}

/// How a response turns the guard down.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refused {
    /// In the server's own words.
    InWords,
    /// A full server, or an ACL, refuses the guard's writes.
    ForItsRecord,
}

/// What each script's hash becomes under a profile's Lua, and the text that has the new hash.
#[derive(Default)]
pub(super) struct Scripts {
    hashes: HashMap<Vec<u8>, Vec<u8>>,
    texts: HashMap<Vec<u8>, String>,
}

#[derive(Clone)]
pub(super) struct Request {
    path: String,
    commands: Vec<Words>,
    pub bytes: usize,
    in_base64: bool,
}

pub(super) fn failure(status: u16, text: &str) -> (u16, String) {
    (status, json!({ "error": text }).to_string())
}

pub(super) fn json_of(reply: &Reply, in_base64: bool) -> Json {
    match reply {
        Reply::Nil => Json::Null,
        Reply::Integer(number) => json!(number),
        Reply::Text(text) if in_base64 && text != b"OK" => json!(BASE64_STANDARD.encode(text)),
        Reply::Text(text) => json!(String::from_utf8_lossy(text)),
        Reply::Error(text) => json!({ "error": text }),
        Reply::List(items) => items.iter().map(|item| json_of(item, in_base64)).collect(),
    }
}

impl Request {
    pub(super) fn read(http: &HttpRequest) -> Self {
        let (path, body) = (&*http.request.target, http.request.body.clone().unwrap_or_default());
        let word = |json: Json| json.as_str().map_or_else(|| json.to_string().into(), Vec::from);
        let command = |words: Vec<Json>| words.into_iter().map(word).collect();
        let commands = match path {
            "" | "/" => vec![command(serde_json::from_slice(&body).unwrap())],
            "/pipeline" | "/multi-exec" => {
                let lists: Vec<Vec<Json>> = serde_json::from_slice(&body).unwrap();
                lists.into_iter().map(command).collect()
            }
            _ => {
                let decode = |word| percent_decode_str(word).collect();
                let (before, after) = path[1..].split_once('?').unwrap_or((&path[1..], ""));
                let mut words: Words = before.split('/').map(decode).collect();
                words[0].make_ascii_uppercase();
                words.extend((!body.is_empty()).then(|| body.to_vec()));
                words.extend(after.split_terminator(['&', '=']).map(decode));
                vec![words]
            }
        };
        let in_base64 = http.headers.iter().any(|(name, _)| name == "Upstash-Encoding");
        Self { path: path.into(), commands, bytes: body.len(), in_base64 }
    }

    /// Gives the keys that lack the prefix.
    pub(super) fn take_prefix_off(&mut self) -> Words {
        let mut outside = Vec::new();
        for word in self.commands.iter_mut().flatten() {
            match word.strip_prefix(PREFIX.as_bytes()) {
                Some(key) => *word = key.to_vec(),
                None if KEY_STEMS.split(' ').any(|stem| word.starts_with(stem.as_bytes())) => {
                    outside.push(word.clone())
                }
                None => {}
            }
        }
        outside
    }

    pub(super) fn form(&self) -> Form {
        let words = &self.commands[0];
        let text =
            |at: usize| words.get(at).map(|word| String::from_utf8_lossy(word)).unwrap_or_default();
        let Some(keys) = text(2).parse::<usize>().ok().filter(|_| text(0).starts_with("EVAL"))
        else {
            return Form::Plain;
        };
        match text(3 + keys).contains(',') {
            true if text(3).starts_with("seed-guard:") => Form::Guarded,
            _ if text(4 + keys) == "-" => Form::Script,
            _ => Form::Plain,
        }
    }

    /// For a guarded request: its own number, and then those of the earlier requests that it names.
    pub(super) fn guard_numbers(&self) -> Vec<String> {
        let Form::Guarded = self.form() else { return Vec::new() };
        let text = |at: usize| String::from_utf8_lossy(&self.commands[0][at]).into_owned();
        let numbers = text(3 + text(2).parse::<usize>().unwrap());
        numbers.split(',').skip(5).step_by(2).map(String::from).collect()
    }

    /// A guarded part starts with its numbers, of which the first counts its commands.
    pub(super) fn has_no_commands(&self) -> bool {
        let is_part = |word: &&Vec<u8>| word.iter().filter(|byte| **byte == b',').count() >= 6;
        self.commands[0].iter().rfind(is_part).is_some_and(|numbers| numbers.starts_with(b"0,"))
    }

    pub(super) fn is_probe(&self) -> bool {
        self.commands.iter().any(|words| match &words[0][..] {
            b"EVAL" | b"EVALSHA" => words.len() == 3 || words[1] == b"return 0",
            name => [&b"EXISTS"[..], b"ACL"].contains(&name),
        })
    }

    pub(super) fn has_twin(&self) -> bool {
        self.commands.iter().flatten().any(|word| word.starts_with(TWIN_STEM.as_bytes()))
    }

    pub(super) fn is_by_hash(&self) -> bool {
        self.commands[0][0] == b"EVALSHA"
    }

    pub(super) fn asks_for_key_locking(&self) -> bool {
        self.commands[0]
            .get(1)
            .is_some_and(|script| String::from_utf8_lossy(script).contains(KEY_LOCKING))
    }

    pub(super) fn words(&self) -> HashSet<Vec<u8>> {
        self.commands.iter().flatten().cloned().collect()
    }

    /// Changes each script into what this profile's Lua would run. Plain Redis gets a flag that it
    /// knows in place of that for key locking.
    pub(super) fn rewrite_scripts(
        &mut self,
        profile: Profile,
        Scripts { hashes, texts }: &mut Scripts,
    ) {
        for words in self.commands.iter_mut().filter(|words| words[0].starts_with(b"EVAL")) {
            let text = String::from_utf8_lossy(&words[1]).into_owned();
            let known = text
                .replacen(KEY_LOCKING, "no-cluster", profile.takes_key_locking.into())
                .replacen("local scripts", PLAIN_LUA, (!profile.checks_commands).into());
            if known != text {
                hashes.insert(hash_of(&text).into(), hash_of(&known).into());
            }
            texts.entry(hash_of(&known).into()).or_insert_with(|| known.clone());
            words[1] = hashes.get(&words[1]).cloned().unwrap_or(known.into());
        }
    }

    /// The same guarded request, whose script stops after this many commands.
    fn dying_after(&self, commands: usize, scripts: &Scripts) -> Self {
        let mut dying = self.clone();
        let words = &mut dying.commands[0];
        let own_text = String::from_utf8_lossy(&words[1]).into_owned();
        let text = scripts.texts.get(&words[1]).unwrap_or(&own_text);
        let prelude = DYING_LUA.replace("LEFT", &commands.to_string());
        (words[0], words[1]) = ("EVAL".into(), text.replacen("local scripts", &prelude, 1).into());
        dying
    }

    pub(super) fn shrinks_a_record(&self) -> bool {
        matches!(&self.commands[0][..], [_, _, _, slot, mark] if slot.starts_with(b"seed-guard:") && mark.ends_with(b":"))
    }

    /// How this response turns the guard script down, or a command in it that would pass alone.
    pub(super) fn refusal_in(&self, (_, body): &(u16, String)) -> Option<Refused> {
        let body: Json = serde_json::from_str(body).unwrap_or_default();
        let answer = &body["result"][1];
        let is_lasting = |text: &str| !PASSING_REFUSALS.iter().any(|start| text.starts_with(start));
        let decoded = answer.as_str().map(|text| match BASE64_STANDARD.decode(text) {
            Ok(bytes) if self.in_base64 => String::from_utf8_lossy(&bytes).into_owned(),
            _ => text.into(),
        });
        let refuses_a_transaction =
            answer.as_array().is_some_and(|replies| replies.contains(&json!(2)));
        let words = body["error"].as_str().or(decoded.as_deref()).filter(|it| !it.is_empty());
        match words {
            _ if self.form() == Form::Plain => None,
            Some(words) if !is_lasting(words) => None,
            Some(words)
                if decoded.is_some() || words.starts_with("OOM") || words == OVER_CAPACITY =>
            {
                Some(Refused::ForItsRecord)
            }
            Some(_) => Some(Refused::InWords),
            None => refuses_a_transaction.then_some(Refused::InWords),
        }
    }

    pub(super) fn summary(&self) -> String {
        let names = self.commands.iter().map(|words| String::from_utf8_lossy(&words[0]));
        format!("{} ({} bytes)", names.collect::<Vec<_>>().join(" "), self.bytes)
    }

    /// Gives the status and the body of the response.
    pub(super) fn run(
        &self,
        redis: &mut Redis,
        profile: Profile,
        health: Health,
        scripts: &Scripts,
    ) -> (u16, String) {
        if self.bytes > profile.max_bytes {
            return failure(413, TOO_LARGE);
        }
        let is_guard = self.form() != Form::Plain;
        let (before, after) = match health {
            Health::Limited(Limit::Plan) => return failure(403, OVER_PLAN),
            Health::Limited(Limit::Budget) => return failure(400, OVER_BUDGET),
            Health::Limited(Limit::Firewall) => return (403, "Forbidden".into()),
            Health::Limited(Limit::BareErrors { only_scripts })
                if !only_scripts || self.commands.iter().any(|it| it[0].starts_with(b"EVAL")) =>
            {
                return (500, String::new());
            }
            Health::BreaksGuard { after } if is_guard => {
                let dying = self.dying_after(after, scripts);
                dying.run(redis, profile, Health::Good, scripts);
                return failure(400, OUT_OF_MEMORY);
            }
            Health::ReadOnly => ("REPLICAOF 127.0.0.1 0", "REPLICAOF NO ONE"),
            Health::Full | Health::Limited(Limit::Capacity) if !profile.evicts => {
                ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0")
            }
            Health::Restarted => ("SCRIPT FLUSH", ""),
            _ => ("", ""),
        };
        let switch = |redis: &mut Redis, line: &str| {
            let replies = if line.is_empty() { Vec::new() } else { redis.run(&[words(line)]) };
            assert!(!matches!(replies[..], [Reply::Error(_)]), "{line}: {replies:?}");
        };
        switch(redis, before);
        let has_acl = profile.acl != ALL_RIGHTS;
        switch(redis, if has_acl { "AUTH token any" } else { "" });
        let (status, body) = self.answer(redis, profile, health);
        switch(redis, if has_acl { "AUTH default any" } else { "" });
        switch(redis, after);
        if body.len() > profile.max_bytes { failure(200, TOO_LARGE) } else { (status, body) }
    }

    fn answer(&self, redis: &mut Redis, profile: Profile, health: Health) -> (u16, String) {
        let entry = |reply: &Reply| match reply {
            Reply::Error(_) => json_of(reply, false),
            result => json!({ "result": json_of(result, self.in_base64) }),
        };
        let list =
            |replies: &[Reply]| (200, Json::from_iter(replies.iter().map(entry)).to_string());
        let single = |reply: &Reply| {
            (if matches!(reply, Reply::Error(_)) { 400 } else { 200 }, entry(reply).to_string())
        };
        let is_pipeline = self.path == "/pipeline";
        let refusal = |(at, words): (usize, &Words)| match health {
            _ if words[0].starts_with(b"EVAL") && !profile.allows_scripts => {
                Some("Command not allowed: EVAL")
            }
            Health::Limited(Limit::Capacity) if words[0].starts_with(b"EVAL") => {
                Some(OVER_CAPACITY)
            }
            Health::RefusesCommand(refused) if is_pipeline => (at == refused % self.commands.len())
                .then_some("LOADING Redis is loading the dataset in memory"),
            _ => None,
        };
        let refusals: Vec<_> = self.commands.iter().enumerate().map(refusal).collect();
        if self.path == "/multi-exec" {
            if let Some(text) = refusals.iter().flatten().next() {
                return failure(403, text);
            }
            let all = [&[words("MULTI")], &self.commands[..], &[words("EXEC")]].concat();
            return match redis.run(&all).pop().unwrap() {
                Reply::List(replies) => list(&replies),
                discarded => single(&discarded),
            };
        }
        let allowed = self.commands.iter().zip(&refusals).filter(|(_, refusal)| refusal.is_none());
        let allowed: Vec<_> = allowed.map(|(words, _)| words.clone()).collect();
        let mut ran = redis.run(&allowed).into_iter();
        let reply = |refusal: &Option<&str>| {
            refusal.map_or_else(|| ran.next().unwrap(), |text| Reply::Error(text.into()))
        };
        let mut replies: Vec<_> = refusals.iter().map(reply).collect();
        if let (true, b"SCAN", Reply::List(page)) =
            (profile.has_prefix, &self.commands[0][0][..], &mut replies[0])
            && let Reply::List(keys) = &mut page[1]
        {
            for key in keys {
                let Reply::Text(name) = key else { continue };
                name.splice(..0, PREFIX.bytes());
            }
        }
        if is_pipeline { list(&replies) } else { single(&replies[0]) }
    }
}
