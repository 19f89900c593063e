//! The values of the `seed-meta:` keys, from which health checks learn how fresh a data set is.

use std::ffi::CStr;

use super::argument::Arg;
use super::envelope::{ITEM_TIMES, MAX_CONTENT_AGE, copy_content_age};
use super::options::refuse_misplaced_options;
use crate::error::Result;
use crate::helpers::seeder::meta::{ONE_WEEK, a_week_or_longer, freshness_key, meta_key_of};
use crate::helpers::values::set::Write;
use crate::node::bridge::value::{Js, Type};

const FETCHED_AT: &CStr = c"fetchedAt";
const RECORD_COUNT: &CStr = c"recordCount";
const SOURCE_VERSION: &CStr = c"sourceVersion";

/// Builds the write from the first five arguments of `writeSeedMeta`, and its `extra`.
pub(crate) fn seed_meta(
    [data_key, count, key, ttl, coverage]: [Arg; 5],
    extra: Option<Arg>,
) -> Result<Write> {
    let key = match key.if_truthy(Arg::string)? {
        Some(key) => key,
        None => meta_key_of(&data_key.string()?),
    };
    let scope = count.scope;
    let meta = scope.object()?;
    meta.set_field(FETCHED_AT, scope.now()?)?;
    meta.set_field(RECORD_COUNT, if count.is_nullish() { scope.value(0)? } else { count.value })?;
    refuse_misplaced_options(&coverage, |_| false)?;
    coverage.if_truthy(|coverage| meta.set_field(c"coverage", coverage.value))?;
    for (name, value) in extra.map(|extra| fields_of(&extra)).transpose()?.unwrap_or_default() {
        if let Some(value) = value.defined() {
            meta.set(name, value)?;
        }
    }
    let ttl = ttl.optional(Arg::ttl).map_err(|error| error.about(&key))?.unwrap_or(ONE_WEEK);
    Ok(Write { key, value: Arg::new("extra", meta).payload()?, ttl: Some(ttl) })
}

/// Builds the write from the arguments of `writeFreshnessMetadata`.
pub(crate) fn freshness_meta(arguments: [Arg; 8]) -> Result<Write> {
    let [domain, resource, count, source, ttl, fetched_at, content_age, patch] = arguments;
    let (scope, key) = (domain.scope, freshness_key(&domain.string()?, &resource.string()?));
    for ignored_unless_fitting in [&fetched_at, &content_age] {
        refuse_misplaced_options(ignored_unless_fitting, |_| false)?;
    }
    let meta = scope.object()?;
    meta.set_field(
        FETCHED_AT,
        if fetched_at.kind() == Type::Number { *fetched_at } else { scope.now()? },
    )?;
    meta.set_field(RECORD_COUNT, *count)?;
    meta.set_field(SOURCE_VERSION, if source.is_truthy() { *source } else { scope.value("")? })?;
    if content_age.field(MAX_CONTENT_AGE)?.number().is_some_and(|minutes| minutes.fract() == 0.0) {
        copy_content_age(*content_age, meta, |time| !time.is_nullish())?;
    }
    for (name, value) in fields_of(&patch)? {
        let text = name.text().unwrap_or_default();
        let mut own = [FETCHED_AT, RECORD_COUNT, SOURCE_VERSION, MAX_CONTENT_AGE]
            .into_iter()
            .chain(ITEM_TIMES);
        if !own.any(|own| own.to_bytes() == text.as_bytes()) {
            meta.set(name, value)?;
        }
    }
    let seconds =
        ttl.if_truthy(|ttl| ttl.numeric()?.number_that("a number of seconds", f64::is_finite))?;
    let ttl = Some(a_week_or_longer(seconds.unwrap_or_default()));
    Ok(Write { key, value: Arg::new("patch", meta).payload()?, ttl })
}

/// Converts an envelope's `_seed` to the result of `readCanonicalEnvelopeMeta`.
pub(crate) fn envelope_meta(seed: Js) -> Result<Js> {
    let scope = seed.scope;
    let Some(count) = seed.field(RECORD_COUNT)?.number().filter(|count| *count > 0.0) else {
        return scope.null();
    };
    let meta = scope.object()?;
    meta.set_field(FETCHED_AT, seed.field(FETCHED_AT)?)?;
    meta.set_field(RECORD_COUNT, count)?;
    meta.set_field(SOURCE_VERSION, seed.field(SOURCE_VERSION)?.text().unwrap_or_default())?;
    if seed.field(MAX_CONTENT_AGE)?.number().is_some() {
        let content_age = scope.object()?;
        copy_content_age(seed, content_age, |time| time.number().is_some())?;
        meta.set_field(c"contentAge", content_age)?;
    }
    Ok(meta)
}

fn fields_of<'a>(record: &Arg<'a>) -> Result<Vec<(Js<'a>, Js<'a>)>> {
    refuse_misplaced_options(record, |_| false)?;
    Ok(record.if_truthy(|record| record.record()?.entries())?.unwrap_or_default())
}
