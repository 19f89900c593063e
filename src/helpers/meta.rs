//! The `seed-meta:` keys, from which health checks learn how fresh each data set is.

use std::sync::Arc;

use super::envelope::{ITEM_TIMES, MAX_CONTENT_AGE, META_PREFIX, copy_content_age};
use super::extra_key::{self, Write};
use super::{Task, command, recover, task};
use crate::call::Call;
use crate::database::Turn;
use crate::error::{Fault, Result};
use crate::input::{Arg, Invocation};
use crate::node::{Js, Output, Type};
use crate::observer::Level;
use crate::retry::Policy;
use crate::upstash::Ttl;

const SEED_META_CONTRACT: Policy = Policy::with_timeout_secs(5);
const ONE_WEEK: Ttl = Ttl::new(7 * 24 * 60 * 60);

pub fn write_seed_meta(invocation: &Invocation) -> Result<Task> {
    let [data_key, count, key, ttl, coverage, extra] = invocation.arguments([
        "dataKey",
        "recordCount",
        "metaKey",
        "metaTtl",
        "coverage",
        "extra",
    ])?;
    let write = seed_meta(&data_key, &count, &key, &ttl, &coverage, extra.if_truthy(Arg::record)?)?;
    let call = invocation.call(SEED_META_CONTRACT, &invocation.no_options())?;
    let [turn] = call.database().turns.take([&write.key]);

    task(async move { send_seed_meta(write, &call, turn).await })
}

pub fn write_extra_key_with_meta(invocation: &Invocation) -> Result<Task> {
    let [key, data, ttl, count, meta_key, meta_ttl, coverage] = invocation.arguments([
        "key",
        "data",
        "ttl",
        "recordCount",
        "metaKey",
        "metaTtl",
        "coverage",
    ])?;
    let write = Write::extra_key(&key, &data, &ttl, None)?;
    let meta = seed_meta(&key, &count, &meta_key, &meta_ttl, &coverage, None)?;
    // Both start now, so one deadline bounds the two writes.
    let call = invocation.call(extra_key::CONTRACT, &invocation.no_options())?;
    let meta_call = invocation.call(SEED_META_CONTRACT, &invocation.no_options())?;
    let [turn, meta_turn] = call.database().turns.take([&write.key, &meta.key]);

    task(async move {
        write.send_as_extra_key(&call, turn).await?;
        send_seed_meta(meta, &meta_call, meta_turn).await
    })
}

pub fn write_freshness_metadata(invocation: &Invocation) -> Result<Task> {
    let [domain, resource, count, source, ttl, fetched_at, content_age, patch] = invocation
        .arguments([
            "domain",
            "resource",
            "count",
            "source",
            "ttl",
            "fetchedAt",
            "contentAge",
            "patch",
        ])?;
    let (scope, key) = (invocation.scope, freshness_key(&domain, &resource)?);
    let meta = scope.object()?;
    meta.set(
        "fetchedAt",
        if fetched_at.kind() == Type::Number { *fetched_at } else { scope.now()? },
    )?;
    meta.set("recordCount", *count)?;
    meta.set("sourceVersion", if source.is_truthy() { *source } else { scope.value("")? })?;
    if content_age.field(MAX_CONTENT_AGE)?.number().is_some_and(|minutes| minutes.fract() == 0.0) {
        copy_content_age(*content_age, meta, |time| !time.is_nullish())?;
    }
    for (name, value) in patch.if_truthy(|patch| patch.record()?.entries())?.unwrap_or_default() {
        if !is_freshness_field(&name.text().unwrap_or_default()) {
            meta.set(name, value)?;
        }
    }
    let write =
        Write { key, value: Arg::new("patch", meta).payload()?, ttl: a_week_or_longer(&ttl)? };
    let call = invocation.call(command::CONTRACT, &invocation.no_options())?;
    let [turn] = call.database().turns.take([&write.key]);

    task(async move {
        let written = Output::json(write.value.clone());
        write.send(&call, turn, "Redis SET").await.map(|()| written)
    })
}

pub fn write_freshness_metadata_safely(invocation: &Invocation) -> Result<Task> {
    let names = invocation.arguments(["domain", "resource"])?;
    let [domain, resource] = names.map(|name| name.text().unwrap_or_else(|| "?".into()));
    let caller = invocation.caller.clone();
    Ok(recover(write_freshness_metadata(invocation), move |error| {
        caller.warn(format_args!(
            "  WARNING: seed-meta write for {domain}:{resource} failed after retries ({error}) — \
             continuing; seed-meta will age and /api/health STALE_SEED is the alarm if this persists"
        ));
        Output::null()
    }))
}

pub fn freshness_key(domain: &Arg, resource: &Arg) -> Result<String> {
    Ok(format!("{META_PREFIX}{}:{}", domain.string()?, resource.string()?))
}

fn seed_meta(
    data_key: &Arg,
    count: &Arg,
    key: &Arg,
    ttl: &Arg,
    coverage: &Arg,
    extra: Option<Js>,
) -> Result<Write> {
    let key = match key.if_truthy(Arg::string)? {
        Some(key) => key,
        None => [META_PREFIX, without_version(&data_key.string()?)].concat(),
    };
    let scope = count.scope;
    let meta = scope.object()?;
    meta.set("fetchedAt", scope.now()?)?;
    meta.set("recordCount", if count.is_nullish() { scope.value(0)? } else { count.value })?;
    coverage.if_truthy(|coverage| meta.set("coverage", coverage.value))?;
    for (name, value) in extra.map(Js::entries).transpose()?.unwrap_or_default() {
        if let Some(value) = value.defined() {
            meta.set(name, value)?;
        }
    }
    let ttl = ttl.optional(Arg::ttl).map_err(|error| error.about(&key))?.unwrap_or(ONE_WEEK);
    Ok(Write { key, value: Arg::new("extra", meta).payload()?, ttl })
}

async fn send_seed_meta(write: Write, call: &Arc<Call>, turn: Turn) -> Result<Output> {
    let label = format!("seed-meta {}", write.key);
    match write.send(call, turn, &label).await {
        Ok(()) => Ok(Output::of(&true)),
        Err(error) if matches!(*error.fault, Fault::Http { .. }) => {
            call.observer().log(Level::Warn, format_args!("  {label}: write failed"));
            Ok(Output::of(&false))
        }
        Err(error) => Err(error),
    }
}

/// Drops a trailing `:v<digits>`.
fn without_version(key: &str) -> &str {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    key.rsplit_once(":v").filter(|(_, version)| is_number(version)).map_or(key, |(name, _)| name)
}

/// The meta outlives its data, so that a health check can tell stale from never seeded.
fn a_week_or_longer(ttl: &Arg) -> Result<Ttl> {
    let seconds =
        ttl.if_truthy(|ttl| ttl.numeric()?.number_that("a number of seconds", f64::is_finite))?;
    Ok(Ttl::new(ONE_WEEK.amount.max(seconds.unwrap_or_default().ceil() as u64)))
}

fn is_freshness_field(name: &str) -> bool {
    ["fetchedAt", "recordCount", "sourceVersion", MAX_CONTENT_AGE].contains(&name)
        || ITEM_TIMES.contains(&name)
}

#[test]
fn only_a_trailing_version_is_dropped() {
    let keys = ["a:v12", "a:v1:v2", "a:v", "a:v1:b", "a:vol"];
    assert_eq!(keys.map(without_version), ["a", "a:v1", "a:v", "a:v1:b", "a:vol"]);
}
