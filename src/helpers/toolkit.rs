//! `configure`, and the pieces from which callers build helpers of their own.

use std::time::{Duration, UNIX_EPOCH};

use super::{Task, task};
use crate::error::{PERMANENT_STATUSES, Result};
use crate::input::{Arg, Invocation};
use crate::node::Output;
use crate::retry::{Policy, parse_retry_after};

pub fn configure(invocation: &Invocation) -> Result<Output> {
    let [options] = invocation.arguments(["options"])?;
    invocation.session.configure(&options).map_err(|error| error.about("configure"))?;
    Ok(Output::undefined())
}

/// Lets `withRetry` refuse bad input before its first attempt.
pub fn check_retry_arguments(invocation: &Invocation) -> Result<Output> {
    let [work, retries, delay] = invocation.arguments(["fn", "maxRetries", "delayMs"])?;
    work.function()?;
    with_retry_policy(&retries, &delay).map(|_| Output::undefined())
}

/// The step between two attempts of `withRetry`: it waits, or rejects with the same exception.
pub fn back_off(invocation: &Invocation) -> Result<Task> {
    let [thrown, attempts, retries, delay] =
        invocation.arguments(["thrown", "attempts", "maxRetries", "delayMs"])?;
    let retrier = invocation.retrier(with_retry_policy(&retries, &delay)?)?;
    let (error, attempts) = (invocation.scope.thrown(*thrown), attempts.count()?);
    task(async move { retrier.back_off(error, attempts).await.map(|()| Output::undefined()) })
}

pub fn parse_retry_after_ms(invocation: &Invocation) -> Result<Output> {
    let [header] = invocation.arguments(["header"])?;
    let header = header.text().or_else(|| header.number().map(|seconds| seconds.to_string()));
    let now = invocation.scope.now()?.number().unwrap_or_default();
    let now = UNIX_EPOCH + Duration::from_millis(now as u64);
    let wait = header.and_then(|header| parse_retry_after(&header, now));
    Ok(Output::of(&wait.map(|wait| wait.as_millis())))
}

pub fn is_transient_redis_error(invocation: &Invocation) -> Result<Output> {
    let [error] = invocation.arguments(["error"])?;
    Ok(Output::of(&invocation.scope.thrown(*error).fault.is_transient()))
}

pub fn permanent_statuses(_: &Invocation) -> Result<Output> {
    Ok(Output::of(&PERMANENT_STATUSES))
}

/// The timeout goes unused: `withRetry` wraps source fetches that may run for minutes.
fn with_retry_policy(retries: &Arg, delay: &Arg) -> Result<Policy> {
    let standard = Policy::with_timeout_secs(0);
    Ok(Policy {
        retries: retries.numeric()?.optional(Arg::count)?.unwrap_or(3),
        base_delay: delay.numeric()?.optional(Arg::delay)?.unwrap_or(standard.base_delay),
        ..standard
    })
}
