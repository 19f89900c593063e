//! The readers, and how each reader converts a stored value.

use std::cell::RefCell;
use std::sync::Arc;

use napi::bindgen_prelude::Buffer;
use napi_derive::napi;

use crate::client::Setup;
use crate::error::{BadReply, ErrorKind, Result};
use crate::helpers::bulk::get_many::{self, KeyList};
use crate::helpers::seeder::meta::freshness_key;
use crate::helpers::seeder::read;
use crate::helpers::values::get::{self, Found};
use crate::helpers::values::get_bytes;
use crate::node::bridge::scope::Scope;
use crate::node::bridge::value::Js;
use crate::node::input::envelope::{Unwrapped, unwrap};
use crate::node::input::meta::envelope_meta;
use crate::node::js_call::{Inputs, JsCall, Task, ready, resolve};
use crate::node::output::Output;
use crate::protocol::{Key, Stored};

/// Also exported as `verifySeedKey`.
#[napi]
pub fn read_canonical_value(call: JsCall) {
    call.run(|inputs| {
        let [key, options] = inputs.arguments(["key", "options"])?;
        let key = key.string()?;
        canonical_value(&inputs.common_setup(&options)?, key, |_| true)
    });
}

/// Resolves to null on any failure.
#[napi]
pub fn read_existing_seed_meta(call: JsCall) {
    call.run(|inputs| {
        null_on_failure(inputs, || {
            let [domain, resource, options] =
                inputs.arguments(["domain", "resource", "options"])?;
            let key = freshness_key(&domain.string()?, &resource.string()?);
            canonical_value(&inputs.common_setup(&options)?, key, |meta| meta.is_record())
        })
    });
}

/// Resolves to null on any failure, and for a value with no envelope.
#[napi]
pub fn read_canonical_envelope_meta(call: JsCall) {
    call.run(|inputs| {
        null_on_failure(inputs, || {
            let [key, options] = inputs.arguments(["key", "options"])?;
            let key = key.string()?;
            resolve(read::read_envelope(&inputs.common_setup(&options)?, key), |found| {
                Output::with(|scope| match unwrapped(scope, found)?.and_then(|value| value.seed) {
                    Some(seed) => envelope_meta(seed),
                    None => scope.null(),
                })
            })
        })
    });
}

/// Resolves to null on a failure, unless `strict` is set.
#[napi]
pub fn read_seed_snapshot(call: JsCall) {
    call.run(|inputs| {
        let [key, options] = inputs.arguments(["key", "options"])?;
        let start = || {
            let key = key.string()?;
            let options =
                inputs.established_options(&options, &["strict", "includeEnvelopeMeta"])?;
            let with_meta =
                options.get("includeEnvelopeMeta", |flag| Ok(flag.is_truthy()))? == Some(true);
            match inputs.setup(&options) {
                Err(error) if matches!(*error.kind, ErrorKind::MissingCredentials) => {
                    ready(Output::null())
                }
                setup => resolve(read::read_snapshot(&setup?, key), move |found| {
                    Output::with(move |scope| snapshot(scope, &found, with_meta))
                }),
            }
        };
        let is_strict = options.field(c"strict").is_ok_and(Js::is_truthy);
        if is_strict { start() } else { null_on_failure(inputs, start) }
    });
}

/// Resolves to null for a missing key.
#[napi]
pub fn get(call: JsCall) {
    call.run(|inputs| {
        let [key, options] = inputs.arguments(["key", "options"])?;
        let key = key.string()?;
        let found = get::get(&inputs.common_setup(&options)?, key);
        let values = inputs.values();
        resolve(found, move |found| Output::with(move |scope| values.value_of(scope, found)))
    });
}

/// Resolves to the values in the order of their keys.
#[napi]
pub fn get_many(call: JsCall) {
    call.run(|inputs| {
        let [keys, options] = inputs.arguments(["keys", "options"])?;
        let (given, keys) = (keys.list("a list of strings")?, RefCell::new(KeyList::default()));
        let count = given.each(|key| key.string().map(|key| keys.borrow_mut().push(&key)))?.len();
        let list = Arc::new(inputs.scope.keep(inputs.scope.array(count)?)?);
        let (channel, filled, values) = (inputs.channel.clone(), list.clone(), inputs.values());
        let take = move |first, group: Vec<(Key, Stored)>| {
            let list = filled.clone();
            channel.visit(move |scope| {
                let list = scope.kept(&list)?;
                (first..).zip(group).try_for_each(|(index, (key, stored))| {
                    let found = Found { key: key.to_string(), stored, attempts: 1 };
                    scope.briefly(|| list.set_item(index, values.value_of(scope, found)?))
                })
            })
        };
        let read = get_many::get_many(&inputs.common_setup(&options)?, keys.take(), take);
        resolve(read, |()| Output::with(move |scope| scope.kept(&list)))
    });
}

/// Resolves to a `Buffer`, or to null for a missing key.
#[napi]
pub fn get_bytes(call: JsCall) {
    call.run(|inputs| {
        let [key, options] = inputs.arguments(["key", "options"])?;
        let key = key.string()?;
        let bytes = get_bytes::get_bytes(&inputs.common_setup(&options)?, key);
        resolve(bytes, |bytes| Output::with(|scope| scope.value(bytes.map(Buffer::from))))
    });
}

fn canonical_value(setup: &Setup, key: String, is_wanted: fn(&Js) -> bool) -> Result<Task> {
    resolve(read::read_canonical_value(setup, key), move |found| {
        Output::with(move |scope| {
            let value = found.map(|found| unwrapped(scope, found)).transpose()?.flatten();
            scope.value(value.map(|value| value.data).filter(is_wanted))
        })
    })
}

fn null_on_failure(inputs: &Inputs, start: impl FnOnce() -> Result<Task>) -> Result<Task> {
    inputs.recover(start, |observer, error| {
        read::log_hidden_failure(observer, error);
        Output::null()
    })
}

/// `None` is a key that is missing or empty.
fn unwrapped<'a>(scope: &'a Scope, found: Found) -> Result<Option<Unwrapped<'a>>> {
    match &found.stored {
        Stored::Text(json) | Stored::Other(json) if !json.is_empty() => {
            unwrap(scope.parse(&**json)?.ok_or_else(|| found.not_json())?).map(Some)
        }
        _ => Ok(None),
    }
}

/// Null means that the key is missing, and nothing else.
fn snapshot<'a>(scope: &'a Scope, found: &Found, with_meta: bool) -> Result<Js<'a>> {
    let parsed = match &found.stored {
        Stored::Missing => return scope.null(),
        Stored::Other(_) => return Err(read::bad_snapshot(found, BadReply::NotText)),
        Stored::Text(json) => scope
            .parse(&**json)?
            .ok_or_else(|| read::bad_snapshot(found, BadReply::SnapshotNotJson))?,
    };
    if parsed.is_nullish() {
        return Err(read::bad_snapshot(found, BadReply::SnapshotNull));
    }
    let Unwrapped { data, seed } = unwrap(parsed)?;
    if !with_meta {
        return Ok(data);
    }
    let snapshot = scope.object()?;
    snapshot.set("data", data)?;
    snapshot.set("meta", seed)?;
    Ok(snapshot)
}
