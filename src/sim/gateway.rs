//! Upstash's REST protocol on top of `Redis`, and the states that the server can be in.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::{Value as Json, json};

use super::redis::{Redis, Reply, Words, words};
use crate::protocol::script::{KEY_LOCKING, hash_of};
use crate::transport::HttpRequest;

pub const ALL_RIGHTS: &str = "~*";
const TOO_LARGE: &str = "ERR max request size exceeded";

/// What the server is like while it runs one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Good,
    ReadOnly,
    Full,
    /// It has just lost its scripts.
    Restarted,
    /// It refuses the command at this place, if the request is a pipeline.
    RefusesCommand(usize),
}

/// What a server is like for a whole seed.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// The limit on a request, and on a reply.
    pub max_bytes: usize,
    pub allows_scripts: bool,
    /// As Upstash does. Plain Redis refuses the flag.
    pub takes_key_locking: bool,
    /// What the token may do, as `ACL SETUSER` takes it.
    pub acl: &'static str,
}

pub struct Request {
    path: String,
    commands: Vec<Words>,
    pub bytes: usize,
    in_base64: bool,
}

pub fn failure(status: u16, text: &str) -> (u16, String) {
    (status, json!({ "error": text }).to_string())
}

pub fn json_of(reply: &Reply, in_base64: bool) -> Json {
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
    pub fn read(http: &HttpRequest) -> Self {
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

    pub fn is_guarded(&self) -> bool {
        self.commands[0].iter().any(|word| word.starts_with(b"seed-guard:"))
    }

    /// Puts a flag that plain Redis knows in its place. `hashes` has what that does to each hash.
    pub fn replace_key_locking(&mut self, hashes: &mut HashMap<Vec<u8>, Vec<u8>>) {
        for words in self.commands.iter_mut().filter(|words| words[0].starts_with(b"EVAL")) {
            let text = String::from_utf8_lossy(&words[1]).into_owned();
            let known = text.replacen(KEY_LOCKING, "no-cluster", 1);
            if known != text {
                hashes.insert(hash_of(&text).into(), hash_of(&known).into());
            }
            words[1] = hashes.get(&words[1]).cloned().unwrap_or(known.into());
        }
    }

    pub fn summary(&self) -> String {
        let names = self.commands.iter().map(|words| String::from_utf8_lossy(&words[0]));
        format!("{} ({} bytes)", names.collect::<Vec<_>>().join(" "), self.bytes)
    }

    /// Gives the status and the body of the response.
    pub fn run(&self, redis: &mut Redis, profile: Profile, health: Health) -> (u16, String) {
        if self.bytes > profile.max_bytes {
            return failure(413, TOO_LARGE);
        }
        let (before, after) = match health {
            Health::ReadOnly => ("REPLICAOF 127.0.0.1 0", "REPLICAOF NO ONE"),
            Health::Full => ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
            Health::Restarted => ("SCRIPT FLUSH", ""),
            Health::Good | Health::RefusesCommand(_) => ("", ""),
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
        let replies: Vec<_> = refusals.iter().map(reply).collect();
        if is_pipeline { list(&replies) } else { single(&replies[0]) }
    }
}
