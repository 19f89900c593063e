//! The stored format: a value as it is, or wrapped as `{"_seed": {…}, "data": …}`.
//!
//! Values are put together as JavaScript objects and go through `JSON.stringify` and `JSON.parse`
//! whole, so their bytes are exactly those that JavaScript would store.

use std::ffi::CStr;

use super::argument::Arg;
use super::options::{is_option, refuse_misplaced_options};
use crate::error::Result;
use crate::helpers::seeder::meta::META_PREFIX;
use crate::node::bridge::value::{Js, Type};

const ALWAYS_COPIED: [&CStr; 5] =
    [c"fetchedAt", c"recordCount", c"sourceVersion", c"schemaVersion", c"state"];
const COPIED_UNLESS_NULL: [&CStr; 3] = [c"failedDatasets", c"errorReason", c"groupId"];
pub(crate) const ITEM_TIMES: [&CStr; 2] = [c"newestItemAt", c"oldestItemAt"];
pub(crate) const MAX_CONTENT_AGE: &CStr = c"maxContentAgeMin";

pub(crate) struct Unwrapped<'a> {
    pub data: Js<'a>,
    pub seed: Option<Js<'a>>,
}

/// The text to store at `key`.
pub(crate) fn wrap(key: &str, data: &Arg, meta: Option<Js>) -> Result<String> {
    let Some(meta) = meta.filter(|_| !key.starts_with(META_PREFIX)) else {
        return data.payload();
    };
    let envelope = Arg { value: data.scope.object()?, ..*data };
    envelope.set_field(c"_seed", seed_from(meta)?)?;
    let without_data = envelope.payload()?;
    envelope.set_field(c"data", data.value)?;
    let payload = envelope.payload()?;
    // `JSON.stringify` silently leaves out a field that has no JSON form.
    match payload.get(without_data.len() - 1..) {
        Some("}") => Err(data.without_json_form()),
        Some(r#","data":{}}"#) => data.check_empty_json().map(|()| payload),
        _ => Ok(payload),
    }
}

/// Reads a positional `envelopeMeta` argument, and refuses options that were passed in its place.
pub(crate) fn meta_argument<'a>(meta: &Arg<'a>) -> Result<Option<Js<'a>>> {
    let Some(record) = meta.if_truthy(Arg::record)? else { return Ok(None) };
    let has_any_field = seed_from(record)?.entries()?.iter().any(|(_, value)| !value.is_nullish());
    refuse_misplaced_options(meta, |name| !has_any_field && is_option(name))?;
    Ok(Some(record))
}

pub(crate) fn unwrap(parsed: Js) -> Result<Unwrapped> {
    // Some writers stringify twice.
    let value = match parsed.kind() {
        Type::String => parsed.scope.parse(parsed)?.unwrap_or(parsed),
        _ => parsed,
    };
    let seed = value.field(c"_seed")?;
    Ok(match seed.field(c"fetchedAt")?.number() {
        Some(_) => Unwrapped { data: value.field(c"data")?, seed: Some(seed) },
        None => Unwrapped { data: value, seed: None },
    })
}

/// Copies the three content-age fields. An item time that fails `is_usable` becomes null.
pub(crate) fn copy_content_age<'a>(
    from: Js<'a>,
    to: Js,
    is_usable: fn(Js<'a>) -> bool,
) -> Result<()> {
    for name in ITEM_TIMES {
        to.set_field(name, Some(from.field(name)?).filter(|time| is_usable(*time)))?;
    }
    to.set_field(MAX_CONTENT_AGE, from.field(MAX_CONTENT_AGE)?)
}

fn seed_from(meta: Js) -> Result<Js> {
    let seed = meta.scope.object()?;
    for name in ALWAYS_COPIED {
        seed.set_field(name, meta.field(name)?)?;
    }
    for name in COPIED_UNLESS_NULL {
        let value = meta.field(name)?;
        if !value.is_nullish() {
            seed.set_field(name, value)?;
        }
    }
    if meta.field(MAX_CONTENT_AGE)?.defined().is_some() {
        copy_content_age(meta, seed, |time| !time.is_nullish())?;
    }
    Ok(seed)
}
