//! The decisions of `lib/wrap-fetch.js` and `lib/wrap-http.js`.

use bytes::Bytes;
use napi_derive::napi;
use reqwest::StatusCode;

use crate::client::Credentials;
use crate::error::Result;
use crate::helpers::forward::{Fetch, forward};
use crate::node::bridge::fetch::read_headers;
use crate::node::input::argument::Arg;
use crate::node::input::options::{Options, SIGNAL};
use crate::node::invocation::{Invocation, JsCall, ready, resolve};
use crate::node::output::Output;
use crate::transport::HttpResponse;

#[napi]
pub fn check_fetch_arguments(call: JsCall) {
    call.run_sync(|invocation| {
        let [fetch, options] = invocation.arguments(["fetch", "options"])?;
        let checked = fetch.function().and_then(|_| invocation.options(&options, &[]));
        checked.map(|_| Output::undefined()).map_err(|error| error.about("wrapFetch"))
    });
}

/// No request is intercepted if the database's URL is missing or invalid. An HTTPS request is also
/// left alone if Node's certificate checks are off, since the native transport always checks.
#[napi]
pub fn is_database_url(call: JsCall) {
    call.run_sync(|invocation| {
        let [url, options] = invocation.arguments(["url", "options"])?;
        let database =
            invocation.options(&options, &[]).and_then(|options| database_of(invocation, &options));
        let skips_checks =
            invocation.scope.variable(c"NODE_TLS_REJECT_UNAUTHORIZED")?.is_some_and(|it| it == "0");
        let database =
            database.ok().filter(|it| !(skips_checks && it.endpoint.url.scheme() == "https"));
        let target = database.zip(url.text()).and_then(|(it, url)| it.endpoint.target_of(&url));
        Ok(Output::of(&target.is_some()))
    });
}

/// Returns the parts of a response, or null if the caller's own `fetch` should send the request.
#[napi]
pub fn forward_request(call: JsCall) {
    call.run(|invocation| {
        let [url, method, headers, body, signal, options, timeout] = invocation
            .arguments(["url", "method", "headers", "body", "signal", "options", "timeout"])?;
        let mut options = invocation.options(&options, &[])?;
        if !signal.is_nullish() {
            options.add(SIGNAL, *signal);
        }
        let fetch = Fetch {
            url: url.string()?,
            method: method.string()?,
            headers: read_headers(*headers)?,
            body: body.text().map(Bytes::from).or(body.with_bytes(Bytes::copy_from_slice)?),
            has_signal: !signal.is_nullish(),
            timeout: timeout.if_truthy(Arg::time_limit)?,
        };
        let context = invocation.context_for(database_of(invocation, &options)?, &options)?;
        match forward(context, fetch) {
            Some(response) => {
                resolve(response, |response| response.map_or_else(Output::null, parts_of))
            }
            None => ready(Output::null()),
        }
    });
}

/// Only the URL counts: the request brings its own token.
fn database_of(invocation: &Invocation, options: &Options) -> Result<Credentials> {
    invocation.credentials(options, Some("unused"))
}

fn parts_of(response: HttpResponse) -> Output {
    let HttpResponse { status, headers, body, .. } = response;
    let reason = status.and_then(|status| StatusCode::from_u16(status).ok()?.canonical_reason());
    let headers = Output::of(&headers);
    Output::with(move |scope| {
        let parts = scope.object()?;
        parts.set("status", status)?;
        parts.set("statusText", reason.unwrap_or_default())?;
        parts.set("headers", headers.make(scope)?)?;
        parts.set("body", body.ok().filter(|body| !body.is_empty()))?;
        Ok(parts)
    })
}
