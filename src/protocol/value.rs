//! A command's result.
//!
//! It stays JSON text until JavaScript parses it. A trip through `serde_json::Value` would rewrite
//! some numbers and refuse half an emoji.

use std::borrow::Cow;
use std::iter::from_fn;
use std::ops::Range;

use serde_json::Value as Json;

const MAX_SAFE_INTEGER: u128 = (1 << 53) - 1;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Json(String),
    /// A string that was decoded while the reply was read.
    Text(String),
    /// The reply's whole object, for a caller that hands on its other fields too.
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

    pub fn number(&self) -> Option<f64> {
        self.json().parse().ok()
    }
}

/// Each byte of valid `json` that is outside a string, with its position.
fn outside_strings(json: &str) -> impl Iterator<Item = (usize, u8)> {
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

/// Rewrites each integer that a double would round as `{"$bigint":"…"}`, or gives `None` if there
/// is none.
pub fn mark_big_integers(json: &str) -> Option<String> {
    let (mut marked, mut copied, mut start) = (String::new(), 0, None);
    for (at, byte) in outside_strings(json).chain([(json.len(), b' ')]) {
        if matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E') {
            start.get_or_insert(at);
        } else if let Some(start) = start.take()
            && let Ok(integer) = json[start..at].parse::<i128>()
            && integer.unsigned_abs() > MAX_SAFE_INTEGER
        {
            marked.extend([&json[copied..start], "{\"$bigint\":\"", &json[start..at], "\"}"]);
            copied = at;
        }
    }
    (copied > 0).then(|| marked + &json[copied..])
}

#[test]
fn brackets_in_strings_do_not_count() {
    assert_eq!(nesting(r#""[[[""#), 0);
    assert_eq!(nesting(r#"[["\"[[\\"], {"]": [1]}]"#), 3);
}

#[test]
fn only_integers_past_the_safe_range_are_marked() {
    assert_eq!(mark_big_integers(r#"[9007199254740991,"9007199254740993",1e300,true]"#), None);
    assert_eq!(
        mark_big_integers("[1,-9007199254740993]").unwrap(),
        r#"[1,{"$bigint":"-9007199254740993"}]"#
    );
}
