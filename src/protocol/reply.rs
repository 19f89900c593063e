//! What the body of a reply means.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::value::{Value, nesting};
use crate::error::RefusalKind::{Temporary, TooLarge};
use crate::error::{BadReply, Refusal};
use crate::limits::RESULT_NESTING;

type Result<T> = std::result::Result<T, BadReply>;

/// One command's part of a reply: its result, or Redis's refusal.
pub(crate) type Entry = std::result::Result<Value, Refusal>;

/// The body of a 2xx reply.
#[derive(Clone, Copy)]
pub(crate) struct Reply<'a> {
    pub body: &'a str,
    pub status: u16,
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
struct Only<T> {
    result: T,
}

fn even_if_null<'a, D: Deserializer<'a>>(
    field: D,
) -> std::result::Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(field).map(Some)
}

/// `{"result": …}` or `{"error": …}`
pub(crate) fn entry_json(entry: Entry) -> String {
    entry.map_or_else(
        |refusal| serde_json::json!({ "error": refusal.text }).to_string(),
        Value::into_object,
    )
}

/// The `error` in the body of an HTTP failure, if it has one.
pub(crate) fn refusal_in(body: &str) -> Option<Refusal> {
    match (Reply { body, status: 0 }).result() {
        Err(BadReply::Rejected(refusal)) => Some(refusal),
        _ => None,
    }
}

impl<'a> Reply<'a> {
    /// The result of a single command, as JSON.
    pub(crate) fn result(self) -> Result<&'a str> {
        let fields: Fields = self.parse('{')?.ok_or(BadReply::Unexpected)?;
        if let Some(error) = fields.error.map(RawValue::get) {
            let text = serde_json::from_str(error).unwrap_or_else(|_| error.to_owned());
            return Err(BadReply::Rejected(Refusal::new(text)));
        }
        let result = fields.result.ok_or(BadReply::NoResult)?.get();
        if nesting(result) > RESULT_NESTING { Err(BadReply::TooDeep) } else { Ok(result) }
    }

    pub(crate) fn value(self) -> Result<Value> {
        self.result().map(|json| Value::Json(json.to_owned()))
    }

    pub(crate) fn whole_object(self) -> Result<Value> {
        let result = self.result()?;
        let start = result.as_ptr().addr() - self.body.as_ptr().addr();
        Ok(Value::InObject { object: self.body.to_owned(), result: start..start + result.len() })
    }

    /// A stored value may be megabytes, so the usual reply is read in one pass.
    pub(crate) fn text(self) -> Result<Value> {
        self.parse('{')?.map_or_else(|| self.value(), |Only { result }| Ok(Value::Text(result)))
    }

    /// Like `text`, for the list that `MGET` returns.
    pub(crate) fn texts(self, keys: usize) -> Result<Vec<Entry>> {
        let Some(Only::<Vec<Option<String>>> { result }) = self.parse('{')? else {
            return spread("MGET", &self.value()?, keys);
        };
        let value = |text: Option<_>| text.map_or_else(|| Value::Json("null".into()), Value::Text);
        Ok(of_length(keys, result)?.into_iter().map(|text| Ok(value(text))).collect())
    }

    /// One entry for each command of a pipeline or a transaction.
    pub(crate) fn entries(self, commands: usize) -> Result<Vec<Entry>> {
        let Some(items) = self.parse::<Vec<&RawValue>>('[')? else {
            // A refused request or a discarded transaction is answered with one `{ error }`.
            self.result()?;
            return Err(BadReply::Unexpected);
        };
        of_length(commands, items)?.into_iter().map(|item| self.entry(item)).collect()
    }

    /// Like `entries`, but accepts any JSON. An unreadable entry becomes a null result.
    pub(crate) fn lenient_entries(self, commands: usize) -> Result<Vec<Entry>> {
        let unread = Ok(Value::Json("null".into()));
        let Some(items) = self.parse::<Vec<&RawValue>>('[')? else {
            return match refusal_in(self.body) {
                Some(refusal) if matches!(refusal.kind, Temporary | TooLarge) => {
                    Err(BadReply::Rejected(refusal))
                }
                refusal => Ok(vec![refusal.map_or(unread, Err); commands]),
            };
        };
        let entry = |index: usize| items.get(index).and_then(|item| self.entry(item).ok());
        Ok((0..commands).map(|index| entry(index).unwrap_or_else(|| unread.clone())).collect())
    }

    fn entry(self, item: &RawValue) -> Result<Entry> {
        match (Reply { body: item.get(), status: self.status }).value() {
            Err(BadReply::Rejected(refusal)) => Ok(Err(refusal)),
            value => value.map(Ok),
        }
    }

    /// Returns `None` for valid JSON of another shape. `opening` is checked because serde would
    /// also read a struct from an array.
    fn parse<T: Deserialize<'a>>(self, opening: char) -> Result<Option<T>> {
        if self.body.trim_start().starts_with(opening)
            && let Ok(parsed) = serde_json::from_str(self.body)
        {
            return Ok(Some(parsed));
        }
        match serde_json::from_str::<IgnoredAny>(self.body) {
            Ok(_) => Ok(None),
            Err(why) => Err(BadReply::NotJson { status: self.status, reason: why.to_string() }),
        }
    }
}

/// Splits the result of a merged command into an entry per key. The first key gets a total count.
pub(crate) fn spread(name: &str, merged: &Value, keys: usize) -> Result<Vec<Entry>> {
    let json = merged.json();
    let shares = match serde_json::from_str::<Vec<&RawValue>>(&json) {
        Ok(items) => of_length(keys, items)?.into_iter().map(RawValue::get).collect(),
        Err(_) if name == "MSET" => vec![&*json; keys],
        Err(_) if merged.number().is_some() => [vec![&*json], vec!["0"; keys - 1]].concat(),
        Err(_) => return Err(BadReply::Unexpected),
    };
    Ok(shares.into_iter().map(|share| Ok(Value::Json(share.to_owned()))).collect())
}

fn of_length<T>(sent: usize, items: Vec<T>) -> Result<Vec<T>> {
    if items.len() == sent {
        Ok(items)
    } else {
        Err(BadReply::WrongLength { sent, got: items.len() })
    }
}
