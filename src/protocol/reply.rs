//! What the body of a 2xx reply means.
//!
//! Results stay JSON text until JavaScript parses them. A trip through `serde_json::Value` would
//! rewrite some numbers and refuse half an emoji.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::nesting::nesting;
use crate::database::Credentials;
use crate::error::Flaw;
use crate::limits::RESULT_NESTING;

type Result<T> = std::result::Result<T, Flaw>;

/// One of the functions below: it says what a request wants from its reply.
pub type Reader<T> = fn(Reply) -> Result<T>;

pub struct Reply<'a> {
    pub body: String,
    pub status: u16,
    /// How many commands were sent.
    pub commands: usize,
    pub credentials: &'a Credentials,
}

/// One command's part of a pipeline's reply: its result, or Redis's complaint.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Entry {
    Result(Box<RawValue>),
    Error(String),
}

/// What `GET` found.
#[derive(Debug, PartialEq)]
pub enum Stored {
    Missing,
    Text(String),
    /// JSON other than a string, which no real server sends.
    Other(String),
}

#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OnlyText {
    result: String,
}

fn even_if_null<'a, D: Deserializer<'a>>(
    field: D,
) -> std::result::Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(field).map(Some)
}

/// Only whether the command succeeded.
pub fn success(reply: Reply) -> Result<()> {
    reply.result_of(&reply.body).map(drop)
}

/// The whole `{ result }` object.
pub fn whole(reply: Reply) -> Result<String> {
    reply.result_of(&reply.body)?;
    Ok(reply.body)
}

pub fn stored(reply: Reply) -> Result<Stored> {
    // A value may be megabytes, so the usual reply is read in one pass.
    if let Some(OnlyText { result }) = reply.parse(&reply.body, '{')? {
        return Ok(Stored::Text(result));
    }
    let result = reply.result_of(&reply.body)?.get();
    Ok(match serde_json::from_str(result) {
        Ok(Some(text)) => Stored::Text(text),
        Ok(None) => Stored::Missing,
        Err(_) => Stored::Other(result.to_owned()),
    })
}

/// One entry for each command of a pipeline or a transaction.
pub fn entries(reply: Reply) -> Result<Vec<Entry>> {
    let Some(items) = reply.items()? else {
        // A refused request or a discarded transaction is answered with one `{ error }`.
        reply.result_of(&reply.body)?;
        return Err(Flaw::Unexpected);
    };
    if items.len() != reply.commands {
        return Err(Flaw::WrongLength { sent: reply.commands, got: items.len() });
    }
    let entry = |item: &RawValue| match reply.result_of(item.get()) {
        Ok(result) => Ok(Entry::Result(result.to_owned())),
        Err(Flaw::Rejected(complaint)) => Ok(Entry::Error(complaint)),
        Err(flaw) => Err(flaw),
    };
    items.into_iter().map(entry).collect()
}

/// A pipeline's results as far as they are numbers. Any JSON will do, and the list may be short.
pub fn numbers(reply: Reply) -> Result<Vec<Option<f64>>> {
    let number = |item: &RawValue| reply.result_of(item.get()).ok()?.get().parse().ok();
    Ok(reply.items()?.unwrap_or_default().into_iter().map(number).collect())
}

impl Reply<'_> {
    fn result_of<'a>(&self, json: &'a str) -> Result<&'a RawValue> {
        let fields: Fields = self.parse(json, '{')?.ok_or(Flaw::Unexpected)?;
        if let Some(error) = fields.error.map(RawValue::get) {
            let complaint = serde_json::from_str(error).unwrap_or_else(|_| error.to_owned());
            return Err(Flaw::Rejected(self.credentials.redact(&complaint)));
        }
        let result = fields.result.ok_or(Flaw::NoResult)?;
        if nesting(result.get()) > RESULT_NESTING {
            return Err(Flaw::TooDeep);
        }
        Ok(result)
    }

    fn items(&self) -> Result<Option<Vec<&RawValue>>> {
        self.parse(&self.body, '[')
    }

    /// `None` is JSON of another shape. `opening` is needed as serde reads a struct from a list too.
    fn parse<'a, T: Deserialize<'a>>(&self, json: &'a str, opening: char) -> Result<Option<T>> {
        if json.trim_start().starts_with(opening)
            && let Ok(parsed) = serde_json::from_str(json)
        {
            return Ok(Some(parsed));
        }
        match serde_json::from_str::<IgnoredAny>(json) {
            Ok(_) => Ok(None),
            Err(reason) => Err(Flaw::NotJson { status: self.status, reason: reason.to_string() }),
        }
    }
}
