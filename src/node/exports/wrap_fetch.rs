//! The decisions of `lib/register/`.

use bytes::Bytes;
use napi_derive::napi;
use reqwest::StatusCode;

use crate::client::{Answer, Credentials};
use crate::error::{Error, Result};
use crate::helpers::forward::{Fetch, forward};
use crate::node::input::argument::Arg;
use crate::node::input::options::{Options, SIGNAL};
use crate::node::js_call::{Inputs, JsCall, ready, resolve};
use crate::node::output::Output;

/// Lets `wrapFetch` refuse bad input before any request.
#[napi]
pub fn check_fetch_arguments(call: JsCall) {
    call.run_sync(|inputs| {
        let [fetch, options] = inputs.arguments(["fetch", "options"])?;
        let checked = fetch.function().and_then(|_| inputs.options(&options, &[]));
        checked.map(|_| Output::undefined()).map_err(|error| error.about("wrapFetch"))
    });
}

/// No request is intercepted if the database's URL is missing or invalid.
#[napi]
pub fn is_database_url(call: JsCall) {
    call.run_sync(|inputs| {
        let [url, options] = inputs.arguments(["url", "options"])?;
        let database =
            inputs.options(&options, &[]).and_then(|options| database_of(inputs, &options));
        let target =
            database.ok().zip(url.text()).and_then(|(it, url)| it.endpoint.target_of(&url));
        Ok(Output::of(&target.is_some()))
    });
}

/// Resolves to an `Answer`, or to null if the program's request is to be sent as it is.
#[napi]
pub fn forward_request(call: JsCall) {
    call.run(|inputs| {
        let [request, carrier, options] = inputs.arguments(["request", "carrier", "options"])?;
        let mut options = inputs.options(&options, &[])?;
        let (signal, body) = (request.field(c"signal")?, request.field(c"body")?);
        if !signal.is_nullish() {
            options.add(SIGNAL, signal);
        }
        let text = |name| Ok::<_, Error>(request.field(name)?.text());
        let fetch = Fetch {
            url: text(c"url")?.unwrap_or_default(),
            method: text(c"method")?.unwrap_or_default(),
            authorization: text(c"authorization")?,
            encoding: text(c"encoding")?,
            format: text(c"format")?,
            body: match body.text() {
                Some(text) => Some(text.into()),
                None => body.with_bytes(Bytes::copy_from_slice)?,
            },
            has_signal: !signal.is_nullish(),
            timeout: request.member(c"timeoutMs")?.if_truthy(Arg::time_limit)?,
            identity: request.field(c"identity")?.number().map(|number| number as u64),
        };
        let setup = inputs.carried_setup(*carrier, database_of(inputs, &options)?, &options)?;
        match forward(setup, fetch) {
            Some(answer) => {
                resolve(answer, |answer| answer.map_or_else(Output::null, answer_in_js))
            }
            None => ready(Output::null()),
        }
    });
}

/// Only the URL counts: the request brings its own token.
fn database_of(inputs: &Inputs, options: &Options) -> Result<Credentials> {
    inputs.credentials(options, Some("unused"))
}

fn answer_in_js(Answer { response, is_rewritten }: Answer) -> Output {
    Output::with(move |scope| {
        let answer = scope.object()?;
        answer.set("number", response.number)?;
        if is_rewritten {
            let status = response.status.and_then(|status| StatusCode::from_u16(status).ok());
            answer.set("status", response.status)?;
            answer.set(
                "statusText",
                status.and_then(|it| it.canonical_reason()).unwrap_or_default(),
            )?;
            answer.set("body", response.body.unwrap_or_default())?;
        }
        Ok(answer)
    })
}
