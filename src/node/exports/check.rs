//! The report of `seed-redis-native check`.

use napi_derive::napi;

use crate::node::js_call::{JsCall, task};
use crate::node::output::Output;

/// Resolves to the report of the command `check`.
#[napi]
pub fn check_database(call: JsCall) {
    call.run(|inputs| {
        let report = crate::check::check(inputs.setup(&inputs.no_options()));
        task(async { Ok(Output::of(&report.await)) })
    });
}
