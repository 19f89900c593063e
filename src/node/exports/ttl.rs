//! `extendExistingTtl` and its detailed form. Neither ever rejects.

use futures_util::FutureExt;
use napi_derive::napi;

use crate::error::{Error, Result};
use crate::helpers::seeder::extend_existing_ttl::{self, DEFAULT_TTL, Extension};
use crate::node::bridge::value::Type;
use crate::node::input::argument::Arg;
use crate::node::input::options::NEVER_SHORTEN;
use crate::node::js_call::{Inputs, JsCall, Task, ready, task};
use crate::node::output::Output;

/// Resolves to whether every key was extended, and never rejects.
#[napi]
pub fn extend_existing_ttl(call: JsCall) {
    call.run(|inputs| extend(inputs, |report| Output::of(&report.all_extended)));
}

/// Resolves to the outcome for each key, and never rejects.
#[napi]
pub fn extend_existing_ttl_detailed(call: JsCall) {
    call.run(|inputs| extend(inputs, |report| Output::of(&report)));
}

fn extend(inputs: &Inputs, output: fn(Extension) -> Output) -> Result<Task> {
    let [keys, ttl, options] = inputs.arguments(["keys", "ttlSeconds", "options"])?;
    let (keys, bad_key) = read_keys(&keys);
    bad_key.iter().for_each(|error| extend_existing_ttl::log_failure(inputs.observer(), error));
    let output = move |report: Extension| {
        output(Extension { all_extended: report.all_extended && bad_key.is_none(), ..report })
    };
    if keys.is_empty() {
        return ready(output(Extension { all_extended: true, ..Extension::default() }));
    }
    let settings = || {
        let ttl = if ttl.defined().is_some() { ttl.ttl()? } else { DEFAULT_TTL };
        let mut options = inputs.options(&options, &[NEVER_SHORTEN])?;
        let own = options.get(NEVER_SHORTEN, Arg::flag)?;
        options.settings.never_shorten = own.or(options.settings.never_shorten);
        Ok::<_, Error>((ttl, inputs.setup(&options)?))
    };
    match settings() {
        Ok((ttl, setup)) => task(
            extend_existing_ttl::extend_ttl(&setup, keys, ttl)
                .map(move |report| Ok(output(report))),
        ),
        Err(error) => ready(output(extend_existing_ttl::failed(inputs.observer(), keys, &error))),
    }
}

/// Returns the valid keys and the first invalid key's error, so the valid keys are still extended.
fn read_keys(keys: &Arg) -> (Vec<String>, Option<Error>) {
    let each = match keys.kind() {
        Type::Undefined | Type::Null => Vec::new(),
        Type::String => vec![keys.string()],
        _ => (keys.list("a string or a list of strings"))
            .and_then(|list| list.each(|key| Ok(key.string())))
            .unwrap_or_else(|error| vec![Err(error)]),
    };
    let bad_key = each.iter().find_map(|key| key.as_ref().err().cloned());
    (each.into_iter().flatten().collect(), bad_key)
}
