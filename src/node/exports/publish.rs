//! `atomicPublish` and its hooks. Each step runs on JavaScript's thread as early as possible.

use std::sync::Arc;

use napi_derive::napi;
use serde_json::json;

use crate::error::Result;
use crate::helpers::seeder::publish::Publisher;
use crate::helpers::values::set::Write;
use crate::node::bridge::js_channel::JsChannel;
use crate::node::input::argument::Arg;
use crate::node::input::envelope;
use crate::node::js_call::{JsCall, Task, ready, resolve, task};

use crate::node::bridge::scope::{Kept, Scope};
use crate::node::bridge::value::Js;
use crate::node::input::options::STAGING;
use crate::node::output::Output;
use crate::protocol::Ttl;

struct Publication {
    publisher: Publisher,
    channel: Arc<JsChannel>,
    key: String,
    ttl: Option<Ttl>,
    before_publish: Option<Kept>,
    meta: Option<Kept>,
}

/// Resolves to whether the value was skipped, or to its size.
#[napi]
pub fn atomic_publish(call: JsCall) {
    call.run(|inputs| {
        let scope = inputs.scope;
        let [key, data, validate, ttl, options] =
            inputs.arguments(["key", "data", "validate", "ttl", "options"])?;
        let mut options =
            inputs.established_options(&options, &["envelopeMeta", "beforePublish", STAGING])?;
        options.settings.staging = options.get(STAGING, Arg::flag)?.or(options.settings.staging);
        let validate = validate.if_truthy(Arg::function)?;
        let before_publish =
            options.get("beforePublish", |hook| hook.if_truthy(Arg::function))?.flatten();
        let meta = options.get("envelopeMeta", |meta| meta.if_truthy(Arg::record))?.flatten();
        let publication = Publication {
            key: key.string()?,
            ttl: ttl.if_truthy(Arg::ttl)?,
            before_publish: before_publish.map(|hook| scope.keep(hook)).transpose()?,
            meta: meta.map(|meta| scope.keep(meta)).transpose()?,
            publisher: Publisher::new(&inputs.setup(&options)?),
            channel: inputs.channel.clone(),
        };
        publication.publisher.call.retrier.check()?;
        // A validator would reject a promise as invalid data, and so hide the missing `await`.
        data.check_awaited().map_err(|error| error.about(&publication.key))?;

        let verdict = validate
            .map_or_else(|| scope.value(true), |validate| scope.call_back(validate, *data))?;
        if verdict.is_promise()? {
            return publication.after(verdict, Publication::with_verdict);
        }
        publication.with_verdict(verdict)
    });
}

impl Publication {
    fn after(self, pending: Js, next: fn(Self, Js) -> Result<Task>) -> Result<Task> {
        let (call, channel) = (self.publisher.call.clone(), self.channel.clone());
        let mut rest = channel.after(pending, move |value| next(self, value))?;
        // With a deadline, the process must stay alive so that the call can reject on time.
        channel.hold_process(pending.scope, call.retrier.has_deadline());
        task(async move { call.retrier.bounded(rest.answer()).await??.await })
    }

    fn with_verdict(self, verdict: Js) -> Result<Task> {
        let scope = verdict.scope;
        match &self.before_publish {
            _ if !verdict.is_truthy() => {
                ready(Output::of(&json!({ "payloadBytes": 0, "skipped": true })))
            }
            Some(hook) => {
                let pending = scope.call_back(scope.kept(hook)?, *data_of(scope)?)?;
                self.after(pending, |publication, done| publication.publish(done.scope))
            }
            None => self.publish(scope),
        }
    }

    /// Runs after `beforePublish`, which may change the data and may itself write the key.
    fn publish(self, scope: &Scope) -> Result<Task> {
        let (Self { key, ttl, .. }, data) = (&self, data_of(scope)?);
        let meta = self.meta.as_ref().map(|meta| scope.kept(meta)).transpose()?;
        let value = envelope::wrap(key, &data, meta).map_err(|error| error.about(key))?;
        let result = json!({ "payloadBytes": value.len(), "recordCount": data.length() });
        let write = Write { key: key.clone(), value, ttl: *ttl };
        resolve(self.publisher.publish(write)?, move |()| Output::of(&result))
    }
}

fn data_of<'a>(scope: &'a Scope) -> Result<Arg<'a>> {
    Ok(Arg::new("data", scope.arguments()?.item(1)?))
}
