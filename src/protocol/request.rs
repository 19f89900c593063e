//! One request to the REST API, with all that decides how it may be sent.

use std::borrow::Cow;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Command, Effect, Encoded};

/// What `encodeURIComponent` escapes.
const URI_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'!')
    .remove(b'~')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')');
/// Common servers refuse a request line of about 8 KB.
const LONGEST_PATH: usize = 4096;

/// How the message of an HTTP failure reads.
#[derive(Clone, Copy)]
pub enum Wording {
    /// `<label> failed: HTTP <n> — <body>`
    WithBody,
    /// `<label> failed: HTTP <n>`
    StatusOnly,
    /// `<label> failed (HTTP <n>)`
    Parenthesised,
}

pub struct Request {
    pub path: Cow<'static, str>,
    pub body: Option<Bytes>,
    pub commands: usize,
    pub effect: Effect,
    /// Every word that could be a key.
    pub names: Vec<String>,
    pub label: String,
    pub wording: Wording,
    hedged_write: bool,
    /// Part of clean-up, so it may use a spare connection.
    pub urgent: bool,
}

impl Request {
    pub fn command(command: Encoded) -> Self {
        Self {
            path: "".into(),
            body: Some(command.json.into()),
            commands: 1,
            effect: command.effect,
            names: command.names,
            label: ["Redis ", &command.name].concat(),
            wording: Wording::WithBody,
            hedged_write: false,
            urgent: false,
        }
    }

    pub fn pipeline<'a>(commands: impl IntoIterator<Item = &'a Encoded>) -> Self {
        let commands: Vec<_> = commands.into_iter().collect();
        let list: Vec<_> = commands.iter().map(|command| &command.json[..]).collect();
        let whole = Encoded {
            json: [b"[", &list.join(&b',')[..], b"]"].concat(),
            name: "pipeline".into(),
            effect: commands.iter().map(|command| command.effect).max().unwrap_or(Effect::Read),
            names: commands.iter().flat_map(|command| command.names.iter().cloned()).collect(),
        };
        Self { path: "/pipeline".into(), commands: commands.len(), ..Self::command(whole) }
    }

    pub fn get(key: &str) -> Self {
        let command = Self::command(Command::new(["GET".into(), key.into()]).encode());
        let path = format!("/get/{}", utf8_percent_encode(key, URI_COMPONENT));
        // These cannot travel in a path: URL parsers resolve dots even when they are escaped.
        if matches!(key, "" | "." | "..") || path.len() > LONGEST_PATH {
            return command;
        }
        Self { path: path.into(), body: None, ..command }
    }

    /// Turns a pipeline into a transaction.
    pub fn atomic(self) -> Self {
        Self { path: "/multi-exec".into(), ..self }
    }

    pub fn labelled(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    pub fn worded(self, wording: Wording) -> Self {
        Self { wording, ..self }
    }

    pub fn declared_idempotent(self, idempotent: Option<bool>) -> Self {
        Self { effect: self.effect.declared(idempotent), ..self }
    }

    pub fn urgent(self) -> Self {
        Self { urgent: true, ..self }
    }

    /// Lets a write be hedged. Only for plain `SET`s whose sender holds their keys' turns.
    pub fn hedged_write(self) -> Self {
        Self { hedged_write: true, ..self }
    }

    pub fn may_be_hedged(&self) -> bool {
        self.effect == Effect::Read || self.hedged_write
    }
}
