//! `wrapFetch` and `protectRequests`: the retry contract for a request that a program has built.

use std::time::Duration;

use bytes::Bytes;

use crate::client::{Answer, Driver, Forwarded, Operation, Priority, Setup};
use crate::error::Result;
use crate::helpers::STANDARD;
use crate::limits::LONGEST_WAIT;
use crate::protocol::own_keys::is_own_key;
use crate::protocol::{Request, Route, describe};
use crate::retry::Policy;

/// No retry begins later than this, so an attempt that `fetch` ends after its 300 s is the last.
/// There is room for two waits for the longest `Retry-After`.
const RETRY_WINDOW: Duration = Duration::from_secs(150);

pub(crate) struct Fetch {
    pub url: String,
    pub method: String,
    /// The headers `Authorization`, `Upstash-Encoding` and `Upstash-Response-Format`.
    pub authorization: Option<String>,
    pub encoding: Option<String>,
    pub format: Option<String>,
    pub body: Option<Bytes>,
    pub has_signal: bool,
    /// The timeout of `http.request`. It only notifies the caller, who may abort or keep waiting.
    pub timeout: Option<Duration>,
    /// Equal for calls of `fetch` that were given the same `init` object.
    pub identity: Option<u64>,
}

/// `None` has the request sent as it is. The outer `None` means that the request was not
/// understood, and the inner `None` that the guarded request received a redirect.
pub(crate) fn forward(
    mut setup: Setup,
    fetch: Fetch,
) -> Option<impl Future<Output = Result<Option<Answer>>>> {
    let Fetch { url, method, authorization, encoding, format, body, has_signal, timeout, identity } =
        fetch;
    let body = match (&*method.to_ascii_uppercase(), body) {
        ("GET", None) => None,
        ("POST", body) => Some(body.unwrap_or_default()),
        _ => return None,
    };
    let target = setup.credentials.endpoint.target_of(&url)?.into();
    let request = Request { target, body, is_binary: false };
    let (route, mut commands) = request.commands()?;
    // A wrapped `fetch` may itself send through `https.request`, which is wrapped too.
    let is_ours =
        commands[0].is_script() && commands[0].keys.first().is_some_and(|it| is_own_key(it));
    if is_ours || format.is_some_and(|format| format != "json") {
        return None;
    }
    setup.credentials = setup.credentials.as_caller(&authorization.unwrap_or_default());
    setup.settings.auto_pipeline = None;

    // A timeout of ours delays a slow call that would succeed, so it is the last resort for a stall.
    let hedges = setup.settings.hedge_after.or(setup.defaults.hedge_after).is_some();
    let is_patient = hedges || has_signal || timeout.is_some();
    let has_own_schedule = setup.settings.retries.is_some() || setup.settings.base_delay.is_some();
    let policy = Policy {
        timeout: if is_patient { LONGEST_WAIT } else { STANDARD.timeout },
        last_timeout: Some(LONGEST_WAIT),
        retry_window: timeout.or(Some(RETRY_WINDOW).filter(|_| !has_own_schedule)),
        ..STANDARD
    };
    let call = setup.call_about(Some(describe(&commands)), policy);
    let operation = match route {
        Route::Command => Operation::command(commands.pop()?),
        _ => Operation::list(route, commands, "Redis pipeline"),
    };
    let (label, identity) = (operation.label.clone(), identity.map(|it| (setup.link.id, it)));
    let operation = Operation {
        in_base64: encoding.is_some_and(|encoding| encoding == "base64"),
        priority: Priority::Unlimited,
        forwarded: Some(Forwarded { request, identity }),
        ..operation
    };
    let driver = Driver::new(&call, operation);
    Some(async move {
        let report = driver.report().await;
        let size_refusal = report.size_refusal().map(|refusal| refusal.text.clone());
        let needs_own_request = report.was_redirected_in_guard();
        let answer = report.into_answer()?;
        // A caller that reads only the status and `result` would take this for a missing key.
        if let Some(message) = size_refusal.filter(|_| answer.response.ok) {
            let message = call.redacted(&message);
            call.observer()
                .warn(format_args!("WARNING: {label} was too large for the server: {message}"));
        }
        Ok((!needs_own_request).then_some(answer))
    })
}
