//! `atomicPublish`: validates a data set, then replaces its canonical key.

use std::sync::Arc;

use serde_json::json;

use super::command::CONTRACT;
use super::{Task, envelope, task};
use crate::call::Call;
use crate::database::Turn;
use crate::error::{Fault, Result};
use crate::input::{Arg, Invocation};
use crate::limits::PUBLISHED_BYTES;
use crate::node::{Js, Output};
use crate::retry::Repeat;
use crate::upstash::{Command, Encoded, Request, Ttl, reply};

const STAGING_TTL: Ttl = Ttl::new(300);

/// All that is known before the hooks have run.
struct Target {
    call: Arc<Call>,
    key: String,
    ttl: Option<Ttl>,
    staged: bool,
}

struct Publication {
    target: Target,
    payload: Arc<String>,
    record_count: Option<u32>,
    turn: Turn,
}

pub fn atomic_publish(invocation: &Invocation) -> Result<Task> {
    let [key, data, validate, ttl, options] =
        invocation.arguments(["key", "data", "validate", "ttl", "options"])?;
    let options =
        invocation.established_options(&options, &["envelopeMeta", "beforePublish", "staging"])?;
    let validate = validate.if_truthy(Arg::function)?;
    let before_publish =
        options.get("beforePublish", |hook| hook.if_truthy(Arg::function))?.flatten();
    let meta = options.get("envelopeMeta", |meta| meta.if_truthy(Arg::record))?.flatten();
    let target = Target {
        key: key.string()?,
        ttl: ttl.if_truthy(Arg::ttl)?,
        staged: options.get("staging", Arg::flag)? != Some(false),
        call: invocation.call(CONTRACT, &options)?,
    };
    let (scope, call) = (invocation.scope, target.call.clone());
    call.retrier.check()?;

    if let Some(validate) = validate
        && !scope.invoke("apply", (validate, *data))?.is_truthy()
    {
        return task(async { Ok(Output::of(&json!({ "payloadBytes": 0, "skipped": true }))) });
    }
    let Some(hook) = before_publish else {
        return task(target.prepare(&data, meta)?.publish());
    };
    let after_hook = invocation.caller.expect(|report| {
        if report.field("failed")?.is_truthy() {
            return Err(report.scope.thrown(report.field("thrown")?));
        }
        let meta = Some(report.field("meta")?).filter(|meta| meta.is_record());
        target.prepare(&Arg::new("data", report.field("data")?), meta)
    });
    scope.invoke("beforePublish", (after_hook.ticket, hook, *data, meta))?;
    task(async move { call.retrier.bounded(after_hook.get()).await??.publish().await })
}

impl Target {
    /// Runs after `beforePublish`, which may change the data and may itself write the key.
    fn prepare(self, data: &Arg, meta: Option<Js>) -> Result<Publication> {
        let payload =
            envelope::wrap(&self.key, data, meta).map_err(|error| error.about(&self.key))?;
        if payload.len() > PUBLISHED_BYTES {
            return Err(Fault::PayloadTooLarge { bytes: payload.len() }.into());
        }
        let [turn] = self.call.database().turns.take([&self.key]);
        Ok(Publication {
            target: self,
            payload: Arc::new(payload),
            record_count: data.length(),
            turn,
        })
    }
}

impl Publication {
    async fn publish(mut self) -> Result<Output> {
        let call = self.target.call.clone();
        call.wait_for(&mut self.turn).await?;
        let clean_up =
            call.retrier.run(Repeat::Harmless, |attempt| self.try_publish(attempt)).await?;
        drop(self.turn);
        if let Some((attempt, request)) = clean_up {
            // The data is published, and a staging key that is left behind expires.
            call.send_once(attempt, request, reply::success).await.ok();
        }
        Ok(Output::of(
            &json!({ "payloadBytes": self.payload.len(), "recordCount": self.record_count }),
        ))
    }

    /// Gives the request that deletes the staging key, with the attempt that it belongs to.
    async fn try_publish(&self, attempt: u32) -> Result<Option<(u32, Request)>> {
        let Target { call, key, ttl, staged } = &self.target;
        let set = |key: &str, ttl| {
            let request = Request::command(Encoded::set(key, self.payload.clone(), ttl));
            call.send_once(attempt, request, reply::success)
        };
        let staging_key = staged.then(|| format!("{key}:staging:{:016x}", fastrand::u64(..)));
        if let Some(staging_key) = &staging_key {
            set(staging_key, Some(STAGING_TTL)).await?;
        }
        set(key, *ttl).await?;
        let delete =
            |key: String| Request::command(Command::new(["DEL".into(), (*key).into()]).encode());
        Ok(staging_key.map(|key| (attempt, delete(key))))
    }
}
