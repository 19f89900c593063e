//! How a client's values become stored text, and come back from it.

use super::bridge::scope::Scope;
use super::bridge::value::{Js, Type};
use super::input::argument::Arg;
use crate::error::Result;
use crate::helpers::values::get::Found;
use crate::protocol::Stored;
use crate::protocol::big_integers::{self, would_change_as_a_number};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Values {
    #[default]
    Json,
    /// As in `@upstash/redis`: a string is stored as it is, and parsed again if it can be.
    Upstash,
}

impl Values {
    pub fn named(option: &Arg) -> Result<Self> {
        match option.text().as_deref() {
            Some("json") => Ok(Self::Json),
            Some("upstash") => Ok(Self::Upstash),
            _ => Err(option.must_be("'json' or 'upstash'")),
        }
    }

    pub fn text_of(self, value: &Arg) -> Result<String> {
        if self == Self::Upstash && value.kind() == Type::String {
            value.string()
        } else {
            value.json_value()
        }
    }

    pub fn value_of<'a>(self, scope: &'a Scope, found: Found) -> Result<Js<'a>> {
        let (Stored::Text(text) | Stored::Other(text)) = &found.stored else { return scope.null() };
        if self == Self::Json {
            return parse_exactly(scope, text)?.ok_or_else(|| found.not_json());
        }
        let json = text.strip_prefix('\u{feff}').unwrap_or(text);
        match parse_exactly(scope, json)? {
            Some(value) if !matches!(value.kind(), Type::Number | Type::BigInt) => Ok(value),
            // A number that would stringify differently, such as a long id, stays text.
            Some(number)
                if number.kind() == Type::Number
                    && scope.stringify(number)?.text().is_some_and(|it| it == json) =>
            {
                Ok(number)
            }
            _ => scope.value(&**text),
        }
    }
}

/// Returns `None` if `json` is not JSON. The unmarked text is always parsed first, because marking
/// big integers can turn invalid JSON into valid JSON.
fn parse_exactly<'a>(scope: &'a Scope, json: &str) -> Result<Option<Js<'a>>> {
    let Some(value) = scope.parse(json)? else { return Ok(None) };
    let marked = big_integers::mark(json, would_change_as_a_number);
    marked.map_or(Ok(value), |marked| scope.parse_marked(marked)).map(Some)
}
