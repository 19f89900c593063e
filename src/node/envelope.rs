//! The stored format: a value as it is, or wrapped as `{"_seed": {…}, "data": …}`.
//!
//! Values are put together as JavaScript objects and go through `JSON.stringify` and `JSON.parse`
//! whole, so their bytes are exactly those that JavaScript would store.

use crate::error::Result;
use crate::input::Arg;
use crate::node::{Js, Type};

pub const META_PREFIX: &str = "seed-meta:";

const ALWAYS_COPIED: [&str; 5] =
    ["fetchedAt", "recordCount", "sourceVersion", "schemaVersion", "state"];
const COPIED_UNLESS_NULL: [&str; 3] = ["failedDatasets", "errorReason", "groupId"];
pub const ITEM_TIMES: [&str; 2] = ["newestItemAt", "oldestItemAt"];
pub const MAX_CONTENT_AGE: &str = "maxContentAgeMin";

pub struct Unwrapped<'a> {
    pub data: Js<'a>,
    pub seed: Option<Js<'a>>,
}

/// The text to store at `key`.
pub fn wrap(key: &str, data: &Arg, meta: Option<Js>) -> Result<String> {
    let Some(meta) = meta.filter(|_| !key.starts_with(META_PREFIX)) else {
        return data.payload();
    };
    let envelope = Arg::new(data.name.clone(), data.scope.object()?);
    envelope.set("_seed", seed_from(meta)?)?;
    let without_data = envelope.payload()?;
    envelope.set("data", data.value)?;
    let payload = envelope.payload()?;
    // `JSON.stringify` silently leaves out a field that has no JSON form.
    if payload == without_data { Err(data.without_json_form()) } else { Ok(payload) }
}

pub fn unwrap(parsed: Js) -> Result<Unwrapped> {
    // Some writers stringify twice.
    let value = match parsed.kind() {
        Type::String => parsed.scope.parse(parsed)?.unwrap_or(parsed),
        _ => parsed,
    };
    let seed = value.field("_seed")?;
    Ok(match seed.field("fetchedAt")?.number() {
        Some(_) => Unwrapped { data: value.field("data")?, seed: Some(seed) },
        None => Unwrapped { data: value, seed: None },
    })
}

/// Copies the three content-age fields. An item time that `is_usable` turns down becomes null.
pub fn copy_content_age<'a>(from: Js<'a>, to: Js, is_usable: fn(Js<'a>) -> bool) -> Result<()> {
    for name in ITEM_TIMES {
        to.set(name, Some(from.field(name)?).filter(|time| is_usable(*time)))?;
    }
    to.set(MAX_CONTENT_AGE, from.field(MAX_CONTENT_AGE)?)
}

fn seed_from(meta: Js) -> Result<Js> {
    let seed = meta.scope.object()?;
    for name in ALWAYS_COPIED {
        seed.set(name, meta.field(name)?)?;
    }
    for name in COPIED_UNLESS_NULL {
        let value = meta.field(name)?;
        if !value.is_nullish() {
            seed.set(name, value)?;
        }
    }
    if meta.field(MAX_CONTENT_AGE)?.defined().is_some() {
        copy_content_age(meta, seed, |time| !time.is_nullish())?;
    }
    Ok(seed)
}
