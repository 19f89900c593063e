//! The arguments of a command, and their JSON form.

use std::borrow::Cow;
use std::fmt::{self, Display};

use serde_json::value::RawValue;

use crate::limits::{KIB, MIB};

/// The escaper reserves six times its input, so longer text is given to it in parts.
const ESCAPED_AT_ONCE: usize = 4 * MIB;
const TOLERATED_GROWTH: usize = 256 * KIB;

#[derive(Clone, Debug)]
pub enum Argument<'a> {
    Text(Cow<'a, str>),
    /// A number or a boolean, as JavaScript writes it.
    Literal(String),
}

/// A positive time to live, sent as a number or as a string, whichever the caller gave.
#[derive(Clone, Copy)]
pub struct Ttl {
    pub amount: u64,
    pub quoted: bool,
}

impl Argument<'_> {
    /// Returns `None` for JSON that cannot be an argument, such as null, an array or an object.
    pub fn from_json(raw: &RawValue) -> Option<Argument<'static>> {
        match raw.get().as_bytes().first()? {
            b'"' => serde_json::from_str::<String>(raw.get()).ok().map(Argument::from),
            b'n' | b'[' | b'{' => None,
            _ => Some(Argument::Literal(raw.get().to_owned())),
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Literal(text) => text,
        }
    }

    /// The capacity that lets `write_json` avoid reallocating, except for very long text.
    pub fn room_needed(&self) -> usize {
        6 * self.as_str().len().min(ESCAPED_AT_ONCE) + 40
    }

    pub fn write_json(&self, json: &mut Vec<u8>) {
        match self {
            Self::Literal(literal) => json.extend_from_slice(literal.as_bytes()),
            Self::Text(text) if text.len() <= ESCAPED_AT_ONCE => {
                json_escape_simd::escape_into(text, json);
            }
            Self::Text(text) => write_in_parts(text, json),
        }
    }
}

/// Whether escaping would grow `text` so much that a raw body is better. A NUL takes six bytes.
pub(super) fn swells_in_json(text: &str) -> bool {
    let added = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 1,
        ..0x20 => 5,
        _ => 0,
    };
    5 * text.len() > TOLERATED_GROWTH && text.bytes().map(added).sum::<usize>() > TOLERATED_GROWTH
}

fn write_in_parts(mut text: &str, json: &mut Vec<u8>) {
    let mut quoted = Vec::new();
    json.push(b'"');
    while !text.is_empty() {
        let end =
            (0..=ESCAPED_AT_ONCE).rfind(|&end| text.is_char_boundary(end)).unwrap_or_default();
        quoted.clear();
        json_escape_simd::escape_into(&text[..end], &mut quoted);
        text = &text[end..];
        // Reserve explicitly, or the `Vec` would double, even for the few arguments that follow.
        json.reserve_exact(quoted.len() + text.len() + MIB);
        json.extend_from_slice(&quoted[1..quoted.len() - 1]);
    }
    json.push(b'"');
}

impl<'a> From<&'a str> for Argument<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Argument<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<usize> for Argument<'_> {
    fn from(number: usize) -> Self {
        Self::Literal(number.to_string())
    }
}

impl From<Ttl> for Argument<'_> {
    fn from(ttl: Ttl) -> Self {
        if ttl.quoted { ttl.to_string().into() } else { Self::Literal(ttl.to_string()) }
    }
}

impl Ttl {
    pub const fn new(amount: u64) -> Self {
        Self { amount, quoted: false }
    }
}

impl Display for Ttl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.amount.fmt(formatter)
    }
}

#[test]
fn long_text_is_cut_between_characters() {
    let text = "\"é東\n".repeat(ESCAPED_AT_ONCE / 3);
    let mut json = Vec::new();
    Argument::from(&*text).write_json(&mut json);
    assert!(serde_json::from_slice::<String>(&json).unwrap() == text);
}
