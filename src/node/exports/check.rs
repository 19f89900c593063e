//! The report of `seed-redis-native check`.

use napi_derive::napi;

use crate::node::invocation::{JsCall, task};
use crate::node::output::Output;

#[napi]
pub fn check_database(call: JsCall) {
    call.run(|invocation| {
        let report = crate::check::check(invocation.context(&invocation.no_options()));
        task(async { Ok(Output::of(&report.await)) })
    });
}
