//! The rows of a backup, and the options that choose among them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use super::argument::Arg;
use super::items::refuse_other_expiry;
use super::options::{Options, refuse_unset};
use crate::error::{Error, Result};
use crate::helpers::backup::{
    Choices, Content, JSON, Piece, Row, RowFilter, STRING, Stream, groups_in, is_time, members_in,
};
use crate::helpers::bulk::paging::{Collection, Member};
use crate::helpers::bulk::scan::Selection;
use crate::limits::LATEST_EXPIRY;

pub(crate) const SELECTION: [&str; 2] = ["match", "exclude"];
pub(crate) const CHOICES: [&str; 4] = ["match", "exclude", "keepExisting", "noExpiry"];

/// `given` is the object that `options` came from.
pub(crate) fn selection_in(given: &Arg, options: &Options) -> Result<Selection> {
    SELECTION.iter().try_for_each(|name| refuse_unset(given, name))?;
    let patterns = options.get("match", |patterns| match patterns.length() {
        Some(0) => Err(patterns.must_be("at least one pattern, or left out for all keys")),
        _ => globs(patterns),
    })?;
    let excluded = options.get("exclude", globs)?;
    Ok(Selection { patterns: patterns.unwrap_or_default(), excluded: excluded.unwrap_or_default() })
}

fn globs(given: &Arg) -> Result<Vec<String>> {
    if given.is_array() { given.each(|glob| glob.string()) } else { Ok(vec![given.string()?]) }
}

pub(crate) fn choices_in(given: &Arg, options: &Options) -> Result<Choices> {
    Ok(Choices {
        selection: selection_in(given, options)?,
        drops_expiries: options.is_on("noExpiry")?,
    })
}

/// Returns `None` for a row that is not selected, or has expired.
pub(crate) fn admit_row(given: &Arg, sequence: &mut RowFilter) -> Result<Option<Row>> {
    let (row, now) = (read_row(given)?, given.scope.now()?.number().unwrap_or_default());
    sequence.admit(row, now as u64).map_err(|error| error.about(given.name))
}

fn read_row(given: &Arg) -> Result<Row> {
    given.record()?;
    let key = given.member(c"key")?.string()?;
    let kind = given.member(c"type")?.optional(Arg::string)?;
    let expires_at = given.member(c"expiresAt")?.optional(|time| {
        let fits = |time: f64| time >= 0.0 && time.fract() == 0.0 && is_time(time as u64);
        Ok(time.number_that("a time in milliseconds since 1970", fits)?.min(LATEST_EXPIRY as f64)
            as u64)
    })?;
    if expires_at.is_none() {
        refuse_other_expiry(given, 2 + u32::from(kind.is_some()), "expiresAt")?;
    }
    let piece = given.member(c"piece")?.optional(|number| {
        Ok(Piece { number: number.size()?, is_last: given.member(c"last")?.flag()? })
    })?;
    Ok(Row { key, content: read_content(given, kind)?, expires_at, piece })
}

fn read_content(given: &Arg, kind: Option<String>) -> Result<Content> {
    let [value, base64, dump, members] =
        [c"value", c"base64", c"dump", c"members"].map(|name| given.member(name));
    let (value, base64, dump, members) = (value?, base64?, dump?, members?);
    let bytes = match [&value, &base64, &dump, &members].map(|member| !member.is_nullish()) {
        [true, false, false, false] => value.string()?.into(),
        [false, true, false, false] => decoded(&base64)?,
        [false, false, true, false] => {
            return Ok(Content::Dump { kind: kind.unwrap_or_default(), payload: decoded(&dump)? });
        }
        [false, false, false, true] => return read_collection(given, kind, &members),
        _ => {
            let name = given.name;
            return Err(Error::bad_input(format!(
                "{name} must have one of value, base64, members and dump"
            )));
        }
    };
    match kind.as_deref() {
        None | Some(STRING) => Ok(Content::String(bytes)),
        Some(JSON) => Ok(Content::Json(bytes)),
        _ => {
            Err(given.member(c"type")?.must_be("'string' or 'json' in a row with value or base64"))
        }
    }
}

fn read_collection(given: &Arg, kind: Option<String>, list: &Arg) -> Result<Content> {
    let Some(collection) = kind.as_deref().and_then(Collection::named) else {
        let wanted = "'hash', 'list', 'set', 'zset' or 'stream' in a row with members";
        return Err(given.member(c"type")?.must_be(wanted));
    };
    let Some(Json::Array(items)) = as_json(list)? else {
        return Err(list.must_be("an array, whose strings are well formed"));
    };
    let members = members_in(collection, items)
        .map_err(|(at, form)| Error::bad_input(format!("{}[{at}] must be {form}", list.name)))?;
    match collection {
        Collection::Stream => read_stream(given, members).map(Content::Stream),
        _ => Ok(Content::Members(collection, members)),
    }
}

fn read_stream(given: &Arg, entries: Vec<Member>) -> Result<Stream> {
    if !entries.is_sorted_by(|earlier, later| earlier.id() < later.id()) {
        return Err(given.member(c"members")?.must_be("in the order of their ids, each id once"));
    }
    let last_id = given
        .member(c"lastId")?
        .optional(|id| id.string()?.parse().map_err(|_| id.must_be("a stream id")))?;
    let groups = given.member(c"groups")?.optional(|groups| {
        let form = "an array of { name, lastDeliveredId, consumers, pending }";
        as_json(groups)?.and_then(groups_in).ok_or_else(|| groups.must_be(form))
    })?;
    Ok(Stream { entries, last_id: last_id.unwrap_or_default(), groups: groups.unwrap_or_default() })
}

/// One `JSON.stringify` is much quicker than reading each member from the engine.
fn as_json(given: &Arg) -> Result<Option<Json>> {
    Ok(given.scope.stringify(given.value)?.text().and_then(|json| serde_json::from_str(&json).ok()))
}

fn decoded(text: &Arg) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(text.string()?).map_err(|_| text.must_be("base64"))
}
