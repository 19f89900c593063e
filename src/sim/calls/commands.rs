//! Commands that the caller writes out.

use futures_util::FutureExt;
use serde_json::{Value as Json, json};

use super::caller::{Caller, Plan, command_of, result_of, told};
use crate::error::{Error, ErrorKind};
use crate::helpers::forward;
use crate::helpers::values::command::{CommandOptions, run_command, run_command_for_bytes};
use crate::helpers::values::pipeline::{PipelineOptions, run_pipeline};
use crate::protocol::Decoded;
use crate::protocol::script::hash_of;
use crate::protocol::{Command, Entry};
use crate::sim::history::{Told, Waits};
use crate::sim::network::AGE_STEP;
use crate::sim::redis::words;

/// The catalog has this command, and a server without modules does not.
const MISSING_COMMAND: &str = "JSON.SET";
const COUNT: &str = "return redis.call('INCRBY', KEYS[1], ARGV[1])";
const COUNT_AND_FAIL: &str =
    "redis.call('INCRBY', KEYS[1], ARGV[1]) return redis.error_reply('BUSY the job is running')";

const COUNT_WITH_KEY_LOCKING: &str = "#!lua flags=allow-key-locking\nreturn redis.call('INCRBY', KEYS[1], ARGV[1]) -- ends in a comment";
const BROKEN: &str = "return redis.call('INCRBY', KEYS[1], ARGV[1]) end";

impl Caller {
    /// Gives the words to send, which for a script are not those of its step.
    pub(super) fn add_any_command(&mut self) -> Vec<String> {
        let (tag, value) = (self.tag(), self.value());
        let [text, list, count] = ["value", "list", "count"].map(|kind| self.key(kind));
        let line = match self.random.u8(..14) {
            0 | 1 => format!("SET {text} {value}"),
            2 => format!("GETRANGE {text} 0 {tag}"),
            3 | 4 => format!("RPUSH {list} {value}"),
            5 => format!("RPOPLPUSH {list} taken{tag}"),
            6 => format!("LRANGE {list} 0 {tag}"),
            7 => format!("UNLINK {list} none{tag}"),
            8 => format!("GETRANGE {count} 0 {tag}"),
            9 => format!("EXPIRE {text} {}", tag as u64 * AGE_STEP.as_secs()),
            10 => format!("EXPIRE {list} {}", tag as u64 * AGE_STEP.as_secs()),
            _ => format!("INCRBY {count} {tag}"),
        };
        self.steps.push(words(&line));
        if line.starts_with("INCRBY") && self.random.u8(..3) == 0 {
            let script = self
                .random
                .choice([COUNT, COUNT, COUNT_AND_FAIL, COUNT_WITH_KEY_LOCKING, BROKEN])
                .unwrap();
            let (hash, tag) = (hash_of(script), tag.to_string());
            let is_by_hash = self.random.u8(..3) == 0;
            let network = self.world.network();
            let (is_unknown, takes_key_locking) = network.record(|history, _| {
                let known = &mut history.known_scripts[network.process];
                known.extend((!is_by_hash).then_some(script));
                (!known.contains(script), history.profile.unwrap().takes_key_locking)
            });
            if is_unknown || (script == COUNT_WITH_KEY_LOCKING && !takes_key_locking) {
                self.oddities.unguardable.push(self.steps.len() - 1);
            }
            self.oddities.may_skip_a_step |=
                is_by_hash || [BROKEN, COUNT_WITH_KEY_LOCKING].contains(&script);
            self.oddities.may_fail |= is_by_hash || script != COUNT;
            let [name, script] = if is_by_hash { ["EVALSHA", &hash] } else { ["EVAL", script] };
            return [name, script, "1", &count, &tag].map(String::from).into();
        }
        line.split(' ').map(String::from).collect()
    }

    pub(super) fn add_commands(&mut self) -> Vec<Vec<String>> {
        (0..self.random.usize(1..6)).map(|_| self.add_any_command()).collect()
    }

    /// Some have a command that the server lacks, so that none of their commands may run.
    fn add_transaction(&mut self) -> Vec<Vec<String>> {
        let mut commands = self.add_commands();
        if self.random.u8(..5) == 0 {
            let line = format!("{MISSING_COMMAND} missing 0 {}", self.tag());
            commands.push(line.split(' ').map(String::from).collect());
            self.oddities.unguardable.push(self.steps.len());
            self.oddities.may_fail = true;
            self.steps.push(words(&line));
        }
        self.keep_together();
        commands
    }

    /// The commands share one request, so if one goes without the guard, all do.
    fn keep_together(&mut self) {
        if !self.oddities.unguardable.is_empty() {
            self.oddities.unguardable = (0..self.steps.len()).collect();
        }
    }

    pub(super) fn command(mut self) -> Plan {
        let command = command_of(self.add_any_command());
        let value = run_command(&self.setup, command, CommandOptions::default());
        let outcome = value.map(|value| told(value.map(|value| vec![result_of(&value)])));
        self.plan("command", Some(Waits::Never), outcome)
    }

    pub(super) fn command_with_bytes(mut self) -> Plan {
        let (list, value) = (self.key("list"), [self.value().as_bytes(), &[0xff]].concat());
        self.steps.push(vec!["RPUSH".into(), list.clone().into(), value.clone()]);
        let push = Command::with_bytes(vec!["RPUSH".into(), list], value.into(), Vec::new());
        let length = run_command_for_bytes(&self.setup, push, CommandOptions::default());
        let result = |length| match length {
            Decoded::Other(length) => vec![Told::Result(length)],
            _ => panic!("a length is a number"),
        };
        self.plan("command", Some(Waits::Never), length.map(move |it| told(it.map(result))))
    }

    pub(super) fn pipeline(mut self) -> Plan {
        let (is_atomic, keep_errors) = (self.random.u8(..3) == 0, self.random.bool());
        let commands = if is_atomic { self.add_transaction() } else { self.add_commands() };
        let commands = commands.into_iter().map(command_of).collect();
        let (command, batch) = (CommandOptions::default(), self.batch_options());
        let options = PipelineOptions { command, batch, atomic: is_atomic, keep_errors };
        let entry = |entry: &Entry| entry.as_ref().map_or(Told::Nothing, result_of);
        let outcome =
            run_pipeline(&self.setup, commands, options).map(move |outcome| match outcome {
                Ok(entries) => (entries.iter().map(entry).collect(), None),
                Err(failure) => (failure.results.iter().map(entry).collect(), Some(failure.error)),
            });
        let name = if is_atomic { "transaction" } else { "pipeline" };
        Plan { is_transaction: is_atomic, ..self.plan(name, Some(Waits::Never), outcome) }
    }

    pub(super) fn forward(mut self) -> Plan {
        // Only a client has a prefix, and a client forwards nothing.
        if self.world.network().has_prefix() {
            return self.pipeline();
        }
        let path = self.random.choice(["", "/pipeline", "/multi-exec"]).unwrap();
        let body = match path {
            "" => json!(self.add_any_command()),
            "/pipeline" => json!(self.add_commands()),
            _ => json!(self.add_transaction()),
        };
        self.keep_together();
        let fails_by_itself = [COUNT_AND_FAIL, &hash_of(COUNT_AND_FAIL)]
            .iter()
            .any(|it| body.to_string().contains(it));
        let fetch = forward::Fetch {
            url: [&self.setup.credentials.endpoint.text, path].concat(),
            method: "POST".into(),
            authorization: Some("Bearer token".into()),
            encoding: None,
            format: None,
            identity: None,
            body: Some(body.to_string().into()),
            has_signal: false,
            timeout: None,
        };
        let is_harmless = self
            .steps
            .iter()
            .all(|step| !matches!(&step[0][..], b"INCRBY" | b"RPUSH" | b"RPOPLPUSH"));
        let outcome = forward::forward(self.setup.clone(), fetch).unwrap().map(move |response| {
            let response = match response {
                Ok(answer) => answer.unwrap().response,
                Err(error) => return told(Err(error)),
            };
            let body: Json = serde_json::from_str(&response.body.unwrap()).unwrap_or_default();
            // A 4xx invites the caller to send the request again.
            if response.status.is_some_and(|status| (400..500).contains(&status)) {
                let error = Error::from(ErrorKind::Unsupported(format!("a 4xx: {body}")));
                return told(Err(Error { may_have_run: is_harmless || fails_by_itself, ..error }));
            }
            let entries = body.as_array().cloned().unwrap_or_else(|| vec![body]);
            let result =
                |entry: &Json| entry.get("result").cloned().map_or(Told::Nothing, Told::Result);
            (entries.iter().map(result).collect(), None)
        });
        Plan { is_transaction: path == "/multi-exec", ..self.plan("wrapFetch", None, outcome) }
    }
}
