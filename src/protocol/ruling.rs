//! What `guard.lua` answers.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::value::RawValue;

use super::command::Command;
use super::pieces::Fold;
use super::reply::Entry;
use super::value::Value;
use crate::error::{BadReply, Refusal, RefusalKind};

pub(crate) enum Ruling {
    Ran(Vec<Entry>),
    /// The part's lock is not held, or the part only asked for results and no record has them.
    NotRun,
    /// An earlier request may have run the part, but no record holds its results.
    ResultsLost,
    /// A transaction that did not run, because a `MULTI` would refuse one of its commands.
    TransactionRefused,
    /// A transaction that did not run, because the script has no means to check its commands.
    TransactionUnchecked,
    /// The request had been abandoned when it arrived.
    Late,
}

/// Gives how many billed commands the script ran, and the rest of its result.
pub(crate) fn split_count(result: &str) -> Result<(usize, &str), BadReply> {
    let (count, rest): (_, &RawValue) =
        serde_json::from_str(result).or(Err(BadReply::NotTheGuards))?;
    Ok((count, rest.get()))
}

/// `wanted` has, for each part, the commands whose results it asked for.
pub(crate) fn rulings(
    result: &str,
    wanted: &[Vec<&Command>],
    in_base64: bool,
) -> Result<Vec<Ruling>, BadReply> {
    if result == "0" {
        return Ok(wanted.iter().map(|_| Ruling::Late).collect());
    }
    if result.starts_with('"') {
        let text = text_of(result, in_base64).ok_or(BadReply::NotTheGuards)?;
        return Err(BadReply::Unrecorded(Refusal::new(text)));
    }
    let ruling = |(reply, commands): (&RawValue, &Vec<&Command>)| match reply.get() {
        "0" => Ok(Ruling::NotRun),
        "1" => Ok(Ruling::ResultsLost),
        "2" => Ok(Ruling::TransactionRefused),
        "3" => Ok(Ruling::TransactionUnchecked),
        json => {
            let pieces: usize = commands.iter().map(|command| command.piece_count()).sum();
            let pairs = list(json, 2 * pieces)?;
            let mut pairs = pairs.chunks(2);
            let entries = commands.iter().map(|command| {
                let mut next = || entry(pairs.next()?, command, in_base64);
                let first = next()?;
                (1..command.piece_count())
                    .try_fold(first, |so_far, _| fold(command, so_far, next()?))
            });
            entries.collect::<Option<_>>().map(Ruling::Ran).ok_or(BadReply::NotTheGuards)
        }
    };
    list(result, wanted.len())?.into_iter().zip(wanted).map(ruling).collect()
}

fn list(json: &str, length: usize) -> Result<Vec<&RawValue>, BadReply> {
    let items = serde_json::from_str::<Vec<_>>(json).ok();
    items.filter(|items| items.len() == length).ok_or(BadReply::NotTheGuards)
}

/// Adds the entry of a wide command's next piece to that of its earlier pieces.
fn fold(command: &Command, so_far: Entry, next: Entry) -> Option<Entry> {
    let (so_far, next) = match (so_far, next) {
        (Ok(so_far), Ok(next)) => (so_far, next),
        (Err(refusal), Err(_)) => return Some(Err(refusal)),
        (Err(refusal), _) | (_, Err(refusal)) => {
            return Some(Err(Refusal { kind: RefusalKind::Interrupted, ..refusal }));
        }
    };
    let number = match command.pieces?.fold {
        Fold::Sum => so_far.number()? + next.number()?,
        Fold::Greatest => so_far.number()?.max(next.number()?),
        Fold::Last => return Some(Ok(next)),
    };
    Some(Ok(Value::Json(number.to_string())))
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
        // This copies the format of Redis's message. The line is always 1, as Lua does not give it.
        ("3", Some(script)) => {
            Err(Refusal::new(format!("{} script: {}, on @user_script:1.", line()?, script.hash)))
        }
        ("3", None) => Err(Refusal { text: line()?, kind: RefusalKind::Interrupted }),
        _ => return None,
    })
}
