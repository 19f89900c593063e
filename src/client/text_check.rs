//! Whether a U+FFFD in a result is really stored, or stands for bytes that are not UTF-8.
//!
//! Only a second reply, in base64, can tell. The guard's record provides that reply without running
//! anything. Without a record, only reads can be sent again.

use std::sync::Arc;

use serde_json::Value as Json;

use super::operation::Operation;
use super::plan::part::{Guard, Part, PriorRequest};
use crate::error::Refusal;
use crate::protocol::{Effect, Entry, Route, Value, decode_base64};

pub(super) const UNCHECKED: &str = "a result has the character U+FFFD, which may stand for bytes that are \
                             not UTF-8. To be sure, read it with { bytes: true }";

/// The places of the entries that may be garbled.
pub(super) fn suspects(entries: &[Entry]) -> Vec<usize> {
    let is_suspect = |at: &usize| entries[*at].as_ref().is_ok_and(Value::may_be_garbled);
    (0..entries.len()).filter(is_suspect).collect()
}

/// A part that only asks for the results that the request `answered` has recorded for `part`.
pub(super) fn asking_the_record(part: &Part, answered: PriorRequest) -> Part {
    let mut guard: Guard = part.guard.clone().unwrap_or_default();
    guard.earlier.push(answered);
    Part {
        operation: Arc::new(in_base64((*part.operation).clone())),
        commands: Vec::new(),
        indexes: part.indexes.clone(),
        effect: Effect::Repeatable,
        guard: Some(guard),
        fence: None,
        ..*part
    }
}

/// The places of the suspects that are reads, and the operation that reads them again.
pub(super) fn reading_again(part: &Part, suspects: &[usize]) -> (Vec<usize>, Operation) {
    let commands =
        suspects.iter().map(|&at| (at, part.operation.commands[part.indexes[at]].clone()));
    let (places, commands) =
        commands.filter(|(_, read)| read.effect == Effect::Read && !read.is_binary()).unzip();
    let list = Operation::list(Route::Pipeline, Vec::new(), &part.operation.label);
    (places, in_base64(Operation { commands, ..list }))
}

fn in_base64(operation: Operation) -> Operation {
    Operation { in_base64: true, checks_text: false, ..operation.auxiliary() }
}

/// Turns `entry` into a refusal if `exact`, the same result in base64, is not UTF-8. Returns false
/// if `exact` is inconclusive.
pub(super) fn judge(entry: &mut Entry, exact: &Entry) -> bool {
    let json = exact.as_ref().ok().and_then(|it| serde_json::from_str(&it.json()).ok());
    let Some(strings) = json.and_then(strings_in) else { return false };
    let Ok(texts) = strings.into_iter().map(String::from_utf8).collect::<Result<Vec<_>, _>>()
    else {
        *entry = Err(Refusal::not_text());
        return true;
    };
    texts.iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER))
}

/// The decoded strings of `json`, or `None` if the server has not encoded them in base64.
fn strings_in(json: Json) -> Option<Vec<Vec<u8>>> {
    match json {
        Json::String(text) => Some(vec![decode_base64(text).ok()?]),
        Json::Array(items) => {
            Some(items.into_iter().map(strings_in).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => Some(Vec::new()),
    }
}
