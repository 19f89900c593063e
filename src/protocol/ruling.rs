//! What `guard.lua` answers.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::value::RawValue;

use super::command::Command;
use super::reply::{Entry, of_length};
use super::value::Value;
use crate::error::{BadReply, Refusal, RefusalKind};

pub enum Ruling {
    Ran(Vec<Entry>),
    /// Its lock is not held, or it has no commands and no record has its results.
    NotRun,
    /// A request began to run it, and recorded no results.
    Unknown,
    /// A transaction that did not run, because a `MULTI` might refuse one of its commands.
    Unsure,
    /// The request had been given up when it arrived.
    Late,
}

/// Gives how many commands the script ran itself, and the rest of its result.
pub fn split_count(result: &str) -> Result<(usize, &str), BadReply> {
    let (count, rest): (_, &RawValue) =
        serde_json::from_str(result).or(Err(BadReply::Unexpected))?;
    Ok((count, rest.get()))
}

/// `wanted` has, for each part, the commands whose results it asked for.
pub fn rulings(
    result: &str,
    wanted: &[Vec<&Command>],
    in_base64: bool,
) -> Result<Vec<Ruling>, BadReply> {
    if result == "0" {
        return Ok(wanted.iter().map(|_| Ruling::Late).collect());
    }
    if result.starts_with('"') {
        let text = text_of(result, in_base64).ok_or(BadReply::Unexpected)?;
        return Err(BadReply::Unrecorded(Refusal::new(text)));
    }
    let list = |json| serde_json::from_str::<Vec<&RawValue>>(json).or(Err(BadReply::Unexpected));
    let ruling = |(reply, commands): (&RawValue, &Vec<&Command>)| match reply.get() {
        "0" => Ok(Ruling::NotRun),
        "1" => Ok(Ruling::Unknown),
        "2" => Ok(Ruling::Unsure),
        json => {
            let pairs =
                of_length(2 * commands.len(), serde_json::from_str(json).unwrap_or_default())?;
            let entries = pairs
                .chunks(2)
                .zip(commands)
                .map(|(pair, command)| entry(pair, command, in_base64));
            entries.collect::<Option<_>>().map(Ruling::Ran).ok_or(BadReply::Unexpected)
        }
    };
    of_length(wanted.len(), list(result)?)?.into_iter().zip(wanted).map(ruling).collect()
}

fn text_of(json: &str, in_base64: bool) -> Option<String> {
    let text: String = serde_json::from_str(json).ok()?;
    // Some servers ignore the header.
    let decoded = in_base64.then(|| String::from_utf8(BASE64_STANDARD.decode(&text).ok()?).ok());
    Some(decoded.flatten().unwrap_or(text))
}

fn entry(pair: &[&RawValue], command: &Command, in_base64: bool) -> Option<Entry> {
    let text = || text_of(pair[1].get(), in_base64);
    // An error's text is one line in Redis's protocol.
    let line = || Some(text()?.replace(['\r', '\n'], " "));
    Some(match (pair[0].get(), &command.script) {
        ("0", _) => Ok(Value::Json(pair[1].get().to_owned())),
        ("1", _) => Err(Refusal::new(line()?)),
        ("2", _) => Ok(Value::Json(text()?.parse::<i64>().ok()?.to_string())),
        // As Redis words it. Lua does not tell us the line.
        ("3", Some(script)) => {
            Err(Refusal::new(format!("{} script: {}, on @user_script:1.", line()?, script.hash)))
        }
        ("3", None) => Err(Refusal { text: line()?, kind: RefusalKind::Interrupted }),
        _ => return None,
    })
}
