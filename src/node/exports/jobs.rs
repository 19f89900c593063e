//! `status`, and the steps of the command `run`.

use napi_derive::napi;
use serde_json::json;

use super::locks::inherited;
use crate::client::now_ms;
use crate::error::Error;
use crate::helpers::jobs::locks::{DEFAULT_TTL, INHERITED_LOCKS};
use crate::helpers::jobs::{self, Ending, store_run};
use crate::node::input::argument::Arg;
use crate::node::input::rows::{SELECTION, selection_in};
use crate::node::js_call::{JsCall, resolve, task};
use crate::node::output::{Output, to_json};

/// Resolves to the state of each job.
#[napi]
pub fn status(call: JsCall) {
    call.run(|inputs| {
        let [given] = inputs.arguments(["options"])?;
        let options = inputs.options(&given, &[&SELECTION[..], &["maxAgeMs"]].concat())?;
        let max_age = options.get("maxAgeMs", |age| age.uncapped(Arg::time_limit))?;
        let names = selection_in(&given, &options)?;
        resolve(jobs::status(inputs.setup(&options)?, names, max_age), |it| Output::of(&it))
    });
}

/// Resolves to the time of the start, and to the variables that the command must get. A `run`
/// inside another on the same lock is part of that run, so it has no start and no record.
#[napi]
pub fn begin_run(call: JsCall) {
    call.run(|inputs| {
        let [name, options] = inputs.arguments(["name", "options"])?;
        let (name, options) = (name.string()?, inputs.options(&options, &["ttlMs"])?);
        let setup = inputs.setup(&options)?;
        let fence = setup.fence.clone().ok_or_else(|| Error::internal("a run has no lock"))?;
        let mut locks = inherited(inputs)?;
        let started_at = (!locks.has(&fence)).then(now_ms);
        locks.add(&fence, options.get("ttlMs", Arg::ttl)?.unwrap_or(DEFAULT_TTL).amount);
        let env = json!({ INHERITED_LOCKS.to_string_lossy(): to_json(&locks) });
        task(async move {
            if let Some(started_at) = started_at {
                store_run(setup, name, started_at, None).await;
            }
            Ok(Output::of(&json!({ "startedAt": started_at, "env": env })))
        })
    });
}

/// Records how the command ended, and never fails for the database's sake.
#[napi]
pub fn end_run(call: JsCall) {
    call.run(|inputs| {
        let [name, started_at, exit_code, timed_out, options] =
            inputs.arguments(["name", "startedAt", "exitCode", "timedOut", "options"])?;
        let [started_at, exit_code] =
            [started_at, exit_code].map(|it| it.number().unwrap_or_default() as i64);
        let ending = Ending { at: now_ms(), exit_code, timed_out: timed_out.flag()? };
        let stored =
            store_run(inputs.common_setup(&options)?, name.string()?, started_at, Some(ending));
        task(async move {
            stored.await;
            Ok(Output::undefined())
        })
    });
}
