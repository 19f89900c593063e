//! The items of `setMany` and `restore`.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;

use super::argument::Arg;
use crate::error::{Error, Result};
use crate::helpers::dump::{Content, Row, STRING};
use crate::helpers::write::Write;
use crate::node::values::Values;
use crate::protocol::Command;

/// As seconds these are the years 2001 to 2286, and as milliseconds the first months of 1970.
const TIMES_IN_SECONDS: std::ops::Range<f64> = 1e9..1e10;

pub fn entry_command(entry: &Arg, values: Values) -> Result<Command> {
    entry.record()?;
    let (key, value) = (entry.member(c"key")?.string()?, values.text_of(&entry.member(c"value")?)?);
    let ttl = entry.member(c"ttl")?.optional(Arg::ttl)?;
    if ttl.is_none() {
        refuse_other_expiry(entry, 2, "ttl, in seconds")?;
    }
    Ok(Write { key, value, ttl }.into_command())
}

/// `None` is a row that has expired.
pub fn row_command(given: &Arg) -> Result<Option<Command>> {
    given.record()?;
    let key = given.member(c"key")?.string()?;
    let kind = given.member(c"type")?.optional(Arg::string)?;
    let contents = [
        given.member(c"value")?.optional(Arg::string)?.map(Content::Value),
        given.member(c"base64")?.optional(decoded)?.map(Content::Base64),
        given.member(c"dump")?.optional(decoded)?.map(Content::Dump),
    ];
    let mut contents = contents.into_iter().flatten();
    let (Some(content), None) = (contents.next(), contents.next()) else {
        let name = given.name;
        return Err(Error::bad_input(format!("{name} must have one of value, base64 and dump")));
    };
    if kind.as_ref().is_some_and(|kind| kind != STRING) && !matches!(content, Content::Dump(_)) {
        return Err(given.member(c"type")?.must_be("'string' in a row with value or base64"));
    }
    let expires_at = given.member(c"expiresAt")?.optional(|time| {
        let fits =
            |time: f64| time >= 0.0 && time.fract() == 0.0 && !TIMES_IN_SECONDS.contains(&time);
        time.number_that("a time in milliseconds since 1970", fits)
    })?;
    match expires_at {
        Some(time) if Some(time) <= given.scope.now()?.number() => return Ok(None),
        Some(_) => {}
        None => refuse_other_expiry(given, 2 + u32::from(kind.is_some()), "expiresAt")?,
    }
    let (kind, expires_at) = (kind.unwrap_or_default(), expires_at.map(|time| time as u64));
    let command = Row { key, kind, content, expires_at }.into_command();
    command.map(Some).map_err(|error| error.about(given.name))
}

fn decoded(text: &Arg) -> Result<Bytes> {
    BASE64_STANDARD.decode(text.string()?).map(Bytes::from).map_err(|_| text.must_be("base64"))
}

/// Ignored, another name for the expiry would give a key that never expires.
fn refuse_other_expiry(entry: &Arg, known_fields: u32, advice: &str) -> Result<()> {
    let names = entry.scope.keys(entry.value)?;
    if names.length() == Some(known_fields) {
        return Ok(());
    }
    for name in names.items() {
        let (text, value) = (name.clone()?.text().unwrap_or_default(), entry.get(name?)?);
        let lower = text.to_ascii_lowercase();
        let is_expiry = ["ex", "px", "exat", "pxat"].contains(&&*lower)
            || ["ttl", "expir"].iter().any(|start| lower.starts_with(start));
        if is_expiry && !value.is_nullish() {
            return Err(Error::bad_input(format!(
                "{}.{text} is unknown: use {advice}",
                entry.name
            )));
        }
    }
    Ok(())
}
