//! Settings, and the pieces from which callers build helpers of their own.

use std::time::{Duration, UNIX_EPOCH};

use napi::bindgen_prelude::External;
use napi_derive::napi;

use crate::error::{PERMANENT_STATUSES, Result};
use crate::node::bridge::thread::sleep_cap;
use crate::node::input::argument::Arg;
use crate::node::js_call::{JsCall, task};
use crate::node::output::{Output, settle};
use crate::retry::{Policy, Retrier, parse_retry_after};

/// Changes the settings of this thread's top-level exports.
#[napi]
pub fn configure(call: JsCall) {
    call.run_sync(|inputs| {
        let [options] = inputs.arguments(["options"])?;
        inputs.client.configure(&options, &[]).map_err(|error| error.about("configure"))?;
        Ok(Output::undefined())
    });
}

/// Gives the handle that a client's methods take.
#[napi]
pub fn create_client(call: JsCall) {
    call.run_sync(|inputs| {
        let [settings] = inputs.arguments(["settings"])?;
        let client =
            inputs.client.sibling(&settings).map_err(|error| error.about("createClient"))?;
        // A client cannot leave this thread, so it cannot be an `Output`. The call is settled here
        // instead, and the later `undefined` is ignored.
        inputs.scope.succeed(inputs.scope.value(External::new(client))?)?;
        Ok(Output::undefined())
    });
}

/// Gives the client's counters.
#[napi]
pub fn stats(call: JsCall) {
    call.run_sync(|inputs| Ok(Output::of(&*inputs.client.meter.lock())));
}

/// Lets `withRetry` refuse bad input before its first attempt.
#[napi]
pub fn check_retry_arguments(call: JsCall) {
    call.run_sync(|inputs| {
        let [work, retries, delay] = inputs.arguments(["fn", "maxRetries", "delayMs"])?;
        work.function()?;
        with_retry_policy(&retries, &delay).map(|_| Output::undefined())
    });
}

/// The step between two attempts of `withRetry`: it waits, or rejects with the same exception.
#[napi]
pub fn back_off(call: JsCall) {
    call.run(|inputs| {
        let [thrown, attempts, retries, delay] =
            inputs.arguments(["thrown", "attempts", "maxRetries", "delayMs"])?;
        let policy =
            Policy { sleep_cap: sleep_cap(inputs.scope)?, ..with_retry_policy(&retries, &delay)? };
        let (observer, ended) = (inputs.channel.clone(), inputs.client.thread.ended.clone());
        let retrier = Retrier::new(policy, inputs.link()?.timer, observer, ended);
        let (error, attempts) = (inputs.scope.thrown(*thrown), attempts.count()?);
        task(async move { retrier.back_off(error, attempts).await.map(|()| Output::undefined()) })
    });
}

/// Counts a date from `Date.now()`, which tests replace.
#[napi]
pub fn parse_retry_after_ms(call: JsCall) {
    call.run_sync(|inputs| {
        let [header] = inputs.arguments(["header"])?;
        let header = header.text().or_else(|| header.number().map(|seconds| seconds.to_string()));
        let now = inputs.scope.now()?.number().unwrap_or_default();
        let now = UNIX_EPOCH + Duration::from_millis(now as u64);
        let wait = header.and_then(|header| parse_retry_after(&header, now));
        Ok(Output::of(&wait.map(|wait| wait.as_millis())))
    });
}

/// Takes any value, not only this package's errors.
#[napi]
pub fn is_transient_redis_error(call: JsCall) {
    call.run_sync(|inputs| {
        let [error] = inputs.arguments(["error"])?;
        Ok(Output::of(&inputs.scope.describe(*error)?.is_transient()))
    });
}

/// The members of `PERMANENT_4XX_STATUSES`.
#[napi(catch_unwind)]
pub fn permanent_statuses(call: JsCall) {
    settle(&call.scope(), Ok(Output::of(&PERMANENT_STATUSES)));
}

/// The timeout is unused, because `withRetry` wraps source fetches that may run for minutes.
fn with_retry_policy(retries: &Arg, delay: &Arg) -> Result<Policy> {
    let standard = Policy::with_timeout_secs(0);
    Ok(Policy {
        retries: retries.numeric()?.optional(Arg::count)?.unwrap_or(3),
        base_delay: delay.numeric()?.optional(Arg::delay)?.unwrap_or(standard.base_delay),
        ..standard
    })
}
