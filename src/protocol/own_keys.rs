//! This package's own keys, and how they are left out of a list of keys.

use serde_json::value::RawValue;

use super::command::Command;
use super::guard::RECORD_PREFIX;
use super::value::{Value, decode_base64};

/// The hex digits of a process's id. A temporary key adds up to as many again.
const ID_DIGITS: usize = 16;

/// Whether `key` is a list, a slot or a temporary key, under any client's prefix.
pub(crate) fn is_own_key(key: &str) -> bool {
    let Some((_, rest)) = key.rsplit_once(RECORD_PREFIX) else { return false };
    match rest.split_once(':') {
        Some((id, slot)) => {
            id.len() == ID_DIGITS && is_unique_id(id) && slot.parse::<usize>().is_ok()
        }
        None => is_unique_id(rest),
    }
}

/// Whether `text` has the form of a process's id, or of an id that a process has issued.
pub(crate) fn is_unique_id(text: &str) -> bool {
    (ID_DIGITS..=2 * ID_DIGITS).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Whether a glob asks for this package's own keys.
pub(crate) fn names_own_keys(pattern: &str) -> bool {
    pattern.contains(RECORD_PREFIX.trim_end_matches(':'))
}

/// The result of a `KEYS` or a `SCAN` without this package's keys, or `None` if that changes nothing.
pub(crate) fn without_own_keys(
    command: &Command,
    result: &Value,
    in_base64: bool,
) -> Option<Value> {
    let is_scan = command.name == "SCAN";
    let argv = (is_scan || command.name == "KEYS").then(|| command.argv())?;
    if argv.iter().any(|argument| names_own_keys(argument.as_str())) {
        return None;
    }
    let json = result.json();
    let (cursor, keys): (Option<&RawValue>, Vec<&RawValue>) = match is_scan {
        true => serde_json::from_str(&json).ok()?,
        false => (None, serde_json::from_str(&json).ok()?),
    };
    // With Upstash's `WITHTYPE`, each key is followed by its type.
    let has_types = is_scan && argv.last()?.as_str().eq_ignore_ascii_case("WITHTYPE");
    let is_own = |key: &RawValue| {
        let name = serde_json::from_str::<String>(key.get()).unwrap_or_default();
        let decoded = in_base64.then(|| String::from_utf8(decode_base64(&name).ok()?).ok());
        is_own_key(&decoded.flatten().unwrap_or(name))
    };
    let items = keys.chunks(1 + usize::from(has_types)).filter(|item| !is_own(item[0]));
    let kept: Vec<_> = items.flatten().map(|item| item.get()).collect();
    (kept.len() < keys.len()).then(|| {
        let list = format!("[{}]", kept.join(","));
        Value::Json(cursor.map_or_else(|| list.clone(), |cursor| format!("[{cursor},{list}]")))
    })
}
