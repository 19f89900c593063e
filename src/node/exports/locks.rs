//! The locks.

use std::future::pending;
use std::sync::Arc;

use napi_derive::napi;
use serde_json::json;

use crate::client::Fence;
use crate::error::{ErrorKind, Result};
use crate::helpers::jobs::locks::{
    self, Acquired, INHERITED_LOCKS, InheritedLocks, Lock, LockOptions, Ran, Turn,
};
use crate::node::bridge::js_channel::JsChannel;
use crate::node::bridge::scope::Kept;
use crate::node::input::argument::Arg;
use crate::node::js_call::{Inputs, JsCall, resolve, task};
use crate::node::output::description::Description;
use crate::node::output::{Output, to_json};

/// Makes one attempt, and resolves to whether the lock was won.
#[napi]
pub fn acquire_lock(call: JsCall) {
    call.run(|inputs| {
        let [domain, run_id, ttl, options] =
            inputs.arguments(["domain", "runId", "ttlMs", "options"])?;
        let (lock, ttl) = (Lock::new(&domain.string()?, run_id.command_argument()?), ttl.ttl()?);
        resolve(
            locks::acquire_lock(inputs.common_setup(&options)?, lock, ttl, inherited(inputs)?),
            |won| Output::of(&won),
        )
    });
}

/// Retries, and resolves to `{ locked, skipped, reason }`.
#[napi]
pub fn acquire_lock_safely(call: JsCall) {
    call.run(|inputs| {
        let [domain, run_id, ttl, options] =
            inputs.arguments(["domain", "runId", "ttlMs", "options"])?;
        let domain = domain.string()?;
        let (lock, ttl) = (Lock::new(&domain, run_id.command_argument()?), ttl.ttl()?);
        let mut options =
            inputs.established_options(&options, &["label", "maxRetries", "delayMs"])?;
        let label = options.get("label", Arg::string)?.filter(|label| !label.is_empty());
        let retries = options.get("maxRetries", |count| count.numeric()?.count())?;
        let delay = options.get("delayMs", |delay| delay.numeric()?.delay())?;
        options.settings.retries = retries.or(options.settings.retries);
        options.settings.base_delay = delay.or(options.settings.base_delay);
        let acquired = locks::acquire_lock_safely(
            &inputs.setup(&options)?,
            lock,
            ttl,
            inherited(inputs)?,
            label.unwrap_or(domain),
        );
        resolve(acquired, |acquired| {
            Output::of(&match acquired {
                Acquired::Locked(locked) => {
                    json!({ "locked": locked, "skipped": false, "reason": null })
                }
                Acquired::Skipped => {
                    json!({ "locked": false, "skipped": true, "reason": "redis_unavailable" })
                }
            })
        })
    });
}

/// Never rejects, since the lock also expires by itself.
#[napi]
pub fn release_lock(call: JsCall) {
    call.run(|inputs| {
        let release = || {
            let [domain, run_id, options] = inputs.arguments(["domain", "runId", "options"])?;
            let lock = Lock::new(&domain.string()?, run_id.command_argument()?);
            resolve(
                locks::release_lock(&inputs.common_setup(&options)?, lock, inherited(inputs)?),
                |()| Output::undefined(),
            )
        };
        inputs.recover(release, |observer, error| {
            locks::warn_of_failed_release(observer, error);
            Output::undefined()
        })
    });
}

/// Resolves to whether the job ran, and to the job's value or the lock's holder.
#[napi]
pub fn with_lock(call: JsCall) {
    call.run(|inputs| {
        let [domain, job, options] = inputs.arguments(["domain", "job", "options"])?;
        let (domain, job) = (domain.string()?, inputs.scope.keep(job.function()?)?);
        options.optional(Arg::record)?;
        let options = inputs.options(&options, &["ttlMs", "waitMs", "minHoldMs", "maxHoldMs"])?;
        let wait = |wait: &Arg| {
            if wait.number() == Some(f64::INFINITY) { wait.time_limit() } else { wait.delay() }
        };
        let own = LockOptions {
            ttl: options.get("ttlMs", Arg::ttl)?,
            wait: options.get("waitMs", |it| it.uncapped(wait))?,
            min_hold: options.get("minHoldMs", |it| it.uncapped(Arg::delay))?,
            max_hold: options.get("maxHoldMs", |it| it.uncapped(Arg::time_limit))?,
            host: inputs.scope.host()?,
            inherited: inherited(inputs)?,
        };
        let (setup, channel) = (inputs.setup(&options)?, inputs.channel.clone());
        let ended = setup.shut_down.clone();
        task(async move {
            let job = |fence| ended.run_until_cancelled(run_job(channel, job, fence));
            let (outcome, is_lost) = match locks::with_lock(setup, domain, own, job).await? {
                Turn::Taken(Ran { outcome, is_lost }) => (outcome, is_lost),
                Turn::Refused { holder } => {
                    return Ok(Output::of(&json!({ "acquired": false, "holder": holder })));
                }
            };
            let value = outcome.unwrap_or_else(|| Err(ErrorKind::Aborted.into()))?;
            Ok(Output::with(move |scope| {
                let outcome = scope.object()?;
                outcome.set("acquired", true)?;
                outcome.set("value", scope.kept(&value)?)?;
                is_lost.then(|| outcome.set("lost", true)).transpose()?;
                Ok(outcome)
            }))
        })
    });
}

/// Gives what the job returns, and aborts its signal if the lock is lost before then.
async fn run_job(channel: Arc<JsChannel>, job: Kept, fence: Arc<Fence>) -> Result<Kept> {
    let given = fence.clone();
    let value =
        channel.call_back(job.into(), |scope| scope.create_lock(given), |it| it.scope.keep(it));
    let watch = async {
        fence.lost.cancelled().await;
        let reason = to_json(&Description::new(&fence.error(), None));
        channel.post(|scope| scope.abort_lock(reason));
        pending().await
    };
    tokio::select! {
        biased;
        never = watch => never,
        value = value => value,
    }
}

pub(super) fn inherited(inputs: &Inputs) -> Result<InheritedLocks> {
    Ok(InheritedLocks::parse(inputs.scope.variable(INHERITED_LOCKS)?))
}
