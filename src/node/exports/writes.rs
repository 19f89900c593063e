//! The writers of values and of their meta.

use std::sync::Arc;

use futures_util::FutureExt;
use napi_derive::napi;

use crate::client::Setup;
use crate::error::{Error, Result};
use crate::helpers::seeder::meta;
use crate::helpers::seeder::write_extra_key::{self, extra_key_label};
use crate::helpers::seeder::write_extra_keys::{self, ExtraKeysError};
use crate::helpers::values::set::{self, Write};
use crate::node::bridge::value::Js;
use crate::node::input::argument::Arg;
use crate::node::input::envelope;
use crate::node::input::meta::{freshness_meta, seed_meta};
use crate::node::js_call::{BATCH_OPTIONS, Inputs, JsCall, Task, ready, resolve, task};
use crate::node::output::{DetailedError, Output};

const TTL: &str = "ttl";

/// Rejects if the value was not stored.
#[napi]
pub fn write_extra_key(call: JsCall) {
    call.run(|inputs| {
        let [key, data, ttl, meta, options] =
            inputs.arguments(["key", "data", "ttl", "envelopeMeta", "options"])?;
        let write = extra_key(&key, &data, &ttl, envelope::meta_argument(&meta)?)?;
        resolve(write_extra_key::write_extra_key(&inputs.common_setup(&options)?, write), |()| {
            Output::undefined()
        })
    });
}

/// A rejection lists the keys that were written, and those that failed.
#[napi]
pub fn write_extra_keys(call: JsCall) {
    call.run(|inputs| {
        let [entries, options] = inputs.arguments(["entries", "options"])?;
        let sets = entries.each(|entry| Ok(extra_key_entry(entry)?.into_command()))?;
        let options = inputs.options(&options, &[&BATCH_OPTIONS[..], &["atomic"]].concat())?;
        let (atomic, batch) = (options.is_on("atomic")?, inputs.batch_options(&options)?);
        if sets.is_empty() {
            return ready(Output::undefined());
        }
        let outcome =
            write_extra_keys::write_extra_keys(&inputs.setup(&options)?, sets, atomic, batch)?;
        task(outcome.map(|outcome| {
            let Err(ExtraKeysError { error, written, failures }) = outcome else {
                return Ok(Output::undefined());
            };
            let written: Vec<_> = written.iter().map(|key| &**key).collect();
            let fields = vec![("writtenKeys", Output::of(&written))];
            Ok(Output::failure(DetailedError { error, fields, by_key: Some(failures) }))
        }))
    });
}

/// Resolves to false if the server answered with an HTTP error.
#[napi]
pub fn write_seed_meta(call: JsCall) {
    call.run(|inputs| {
        let names =
            ["dataKey", "recordCount", "metaKey", "metaTtl", "coverage", "extra", "options"];
        let [arguments @ .., extra, options] = inputs.arguments(names)?;
        let meta = seed_meta(arguments, Some(extra))?;
        resolve(meta::write_seed_meta(&meta_setup(inputs, options)?, meta), |ok| Output::of(&ok))
    });
}

/// Rejects if the data was not stored. Resolves to whether its meta key was.
#[napi]
pub fn write_extra_key_with_meta(call: JsCall) {
    call.run(|inputs| {
        let names =
            ["key", "data", "ttl", "recordCount", "metaKey", "metaTtl", "coverage", "options"];
        let [key, data, ttl, count, meta_key, meta_ttl, coverage, options] =
            inputs.arguments(names)?;
        let write = extra_key(&key, &data, &ttl, None)?;
        let meta = seed_meta([key, count, meta_key, meta_ttl, coverage], None)?;
        let setup = meta_setup(inputs, options)?;
        resolve(meta::write_extra_key_with_meta(&setup, write, meta), |ok| Output::of(&ok))
    });
}

/// Resolves to the metadata that was stored.
#[napi]
pub fn write_freshness_metadata(call: JsCall) {
    call.run(start_freshness_metadata);
}

/// Only warns of a failure, and then resolves to null.
#[napi]
pub fn write_freshness_metadata_safely(call: JsCall) {
    call.run(|inputs| {
        let names = inputs.arguments(["domain", "resource"])?;
        let [domain, resource] = names.map(|name| name.text().unwrap_or_else(|| "?".into()));
        inputs.recover(
            || start_freshness_metadata(inputs),
            move |observer, error| {
                meta::warn_of_stale_meta(observer, &domain, &resource, error);
                Output::null()
            },
        )
    });
}

/// Stores the value as it is at the moment of the call.
#[napi]
pub fn set(call: JsCall) {
    call.run(|inputs| {
        let [key, value, options] = inputs.arguments(["key", "value", "options"])?;
        let (key, value) = (key.string()?, inputs.values().text_of(&value)?);
        let options = inputs.options(&options_object(options)?, &[TTL])?;
        let write = Write { key, value, ttl: options.get(TTL, Arg::ttl)? };
        resolve(set::set(&inputs.setup(&options)?, write), |()| Output::undefined())
    });
}

/// Resolves to the value that was stored.
#[napi]
pub fn update(call: JsCall) {
    call.run(|inputs| {
        let [key, change, options] = inputs.arguments(["key", "fn", "options"])?;
        let (key, change) = (key.string()?, inputs.scope.as_update(change.function()?)?);
        let change = Arc::new(inputs.scope.keep(change)?);
        let (channel, values) = (inputs.channel.clone(), inputs.values());
        let change = move |found| {
            channel.call_back(
                change.clone(),
                move |scope| values.value_of(scope, found),
                move |new| {
                    Ok((values.text_of(&Arg::new("fn's result", new))?, new.scope.keep(new)?))
                },
            )
        };
        let setup = inputs.common_setup(&options)?;
        resolve(crate::helpers::values::update::update(&setup, key, change), |new| {
            Output::with(move |scope| scope.kept(&new))
        })
    });
}

/// Copies the bytes at the moment of the call.
#[napi]
pub fn set_bytes(call: JsCall) {
    call.run(|inputs| {
        let [key, bytes, options] = inputs.arguments(["key", "bytes", "options"])?;
        let wanted = "a Buffer, a typed array or an ArrayBuffer";
        let copy = bytes.optional_bytes()?.ok_or_else(|| bytes.must_be(wanted))?;
        let options = inputs.options(&options_object(options)?, &[TTL])?;
        let (key, ttl) = (key.string()?, options.get(TTL, Arg::ttl)?);
        let stored =
            crate::helpers::values::bytes::set_bytes(&inputs.setup(&options)?, key, copy, ttl)?;
        resolve(stored, |()| Output::undefined())
    });
}

/// Refuses a number in place of `{ ttl }`, because ignoring it would store a key with no expiry.
fn options_object(options: Arg) -> Result<Arg> {
    match options.number() {
        Some(_) => Err(options.must_be("an object, such as { ttl: 60 }")),
        None => Ok(options),
    }
}

fn start_freshness_metadata(inputs: &Inputs) -> Result<Task> {
    let names = [
        "domain",
        "resource",
        "count",
        "source",
        "ttl",
        "fetchedAt",
        "contentAge",
        "patch",
        "options",
    ];
    let [arguments @ .., options] = inputs.arguments(names)?;
    let meta = freshness_meta(arguments)?;
    let written = Output::json(meta.value.clone());
    resolve(meta::write_freshness_metadata(&meta_setup(inputs, options)?, meta), |()| written)
}

/// Ignores options that are not an object. The original meta writers have no such argument, so
/// seeders may pass anything there.
fn meta_setup<'a>(inputs: &Inputs<'a>, mut options: Arg<'a>) -> Result<Setup> {
    if !options.is_record() {
        options.value = inputs.scope.null()?;
    }
    inputs.setup(&inputs.established_options(&options, &[])?)
}

fn extra_key(key: &Arg, data: &Arg, ttl: &Arg, meta: Option<Js>) -> Result<Write> {
    let key = key.string()?;
    let name_the_key = |error: Error| error.about(extra_key_label(&key));
    let ttl = Some(ttl.ttl().map_err(name_the_key)?);
    let value = envelope::wrap(&key, data, meta).map_err(name_the_key)?;
    Ok(Write { key, value, ttl })
}

fn extra_key_entry(entry: &Arg) -> Result<Write> {
    entry.record()?;
    let meta = entry.member(c"envelopeMeta")?;
    let (key, data, ttl) = (entry.member(c"key")?, entry.member(c"data")?, entry.member(c"ttl")?);
    extra_key(&key, &data, &ttl, envelope::meta_argument(&meta)?)
}
