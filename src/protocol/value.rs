//! A command's result.
//!
//! A result stays JSON text until JavaScript parses it, because `serde_json::Value` would rewrite
//! some numbers and reject a lone surrogate.

use std::borrow::Cow;
use std::iter::from_fn;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use crate::error::BadReply;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Json(String),
    /// A string that was decoded while the reply was read.
    Text(String),
    /// The reply's whole object, for a caller that also passes on the fields beside `result`.
    InObject {
        object: String,
        result: Range<usize>,
    },
}

/// What `GET` found.
#[derive(Debug, PartialEq)]
pub enum Stored {
    Missing,
    Text(String),
    /// JSON other than a string, which no real server sends.
    Other(String),
}

impl Value {
    pub fn json(&self) -> Cow<'_, str> {
        match self {
            Self::Json(json) => json.into(),
            Self::Text(text) => Json::from(&**text).to_string().into(),
            Self::InObject { object, result } => object[result.clone()].into(),
        }
    }

    /// `{"result": …}`
    pub fn into_object(self) -> String {
        match self {
            Self::InObject { object, .. } => object,
            value => ["{\"result\":", &value.json(), "}"].concat(),
        }
    }

    pub fn into_stored(self) -> Stored {
        if let Self::Text(text) = self {
            return Stored::Text(text);
        }
        let json = self.json();
        match serde_json::from_str(&json) {
            Ok(Some(text)) => Stored::Text(text),
            Ok(None) => Stored::Missing,
            Err(_) => Stored::Other(json.into_owned()),
        }
    }

    pub fn is_text(&self, text: &str) -> bool {
        matches!(self.clone().into_stored(), Stored::Text(own) if own == text)
    }

    /// A server replaces bytes that are not UTF-8 with U+FFFD, which a Go server writes as an
    /// escape.
    pub fn may_be_garbled(&self) -> bool {
        const REPLACEMENT: &str = "\u{fffd}";
        match self {
            Self::Text(text) => text.contains(REPLACEMENT),
            Self::Json(json) | Self::InObject { object: json, .. } => {
                let spellings = [REPLACEMENT, "\\ufffd", "\\uFFFD"];
                // After an escaped backslash, `ufffd` is plain text, so parsing confirms a match.
                spellings.iter().any(|spelling| json.contains(spelling))
                    && serde_json::from_str::<Json>(json)
                        .is_ok_and(|parsed| parsed.to_string().contains(REPLACEMENT))
            }
        }
    }

    pub fn number(&self) -> Option<f64> {
        self.json().parse().ok()
    }
}

/// Decodes a string from a base64-encoded reply.
pub(crate) fn decode_base64(text: impl AsRef<str>) -> Result<Vec<u8>, BadReply> {
    let text = text.as_ref();
    // Servers do not encode "OK", because they treat it as a status reply.
    if text == "OK" {
        return Ok(text.into());
    }
    BASE64_STANDARD.decode(text).or(Err(BadReply::Unexpected))
}

/// Each byte of `json` that is outside a string, with its position.
pub(super) fn outside_strings(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (bytes, mut next) = (json.as_bytes(), 0);
    from_fn(move || {
        while *bytes.get(next)? == b'"' {
            next += 1;
            while *bytes.get(next)? != b'"' {
                next += if bytes[next] == b'\\' { 2 } else { 1 };
            }
            next += 1;
        }
        next += 1;
        Some((next - 1, bytes[next - 1]))
    })
}

/// `serde_json` does not measure the depth of text that it only skips.
pub(super) fn nesting(json: &str) -> usize {
    if !json.starts_with(['[', '{']) {
        return 0;
    }
    let depths = outside_strings(json).scan(0, |depth, (_, byte)| {
        match byte {
            b'[' | b'{' => *depth += 1,
            b']' | b'}' => *depth -= 1,
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

#[test]
fn brackets_in_strings_do_not_count() {
    assert_eq!(nesting(r#""[[[""#), 0);
    assert_eq!(nesting(r#"[["\"[[\\"], {"]": [1]}]"#), 3);
}
