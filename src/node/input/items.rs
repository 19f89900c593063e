//! The items of `setMany`.

use super::argument::Arg;
use crate::error::{Error, Result};
use crate::helpers::values::set::Write;
use crate::node::values::Values;
use crate::protocol::Command;

pub(crate) fn entry_command(entry: &Arg, values: Values) -> Result<Command> {
    entry.record()?;
    let (key, value) = (entry.member(c"key")?.string()?, values.text_of(&entry.member(c"value")?)?);
    let ttl = entry.member(c"ttl")?.optional(Arg::ttl)?;
    if ttl.is_none() {
        refuse_other_expiry(entry, 2, "ttl, in seconds")?;
    }
    Ok(Write { key, value, ttl }.into_command())
}

/// Refuses other names for the expiry, because ignoring them would store a key that never expires.
pub(super) fn refuse_other_expiry(entry: &Arg, known_fields: u32, advice: &str) -> Result<()> {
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
