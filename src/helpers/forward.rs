//! `wrapFetch`: gives someone else's request to the database the retry contract.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::STANDARD;
use crate::client::{Context, Fate, Forwarded, Operation, Report};
use crate::error::{Error, ErrorKind, Refusal, Result, status};
use crate::protocol::{Effect, Entry, Request, Route, effect_of_all, entry_json};
use crate::retry::Policy;
use crate::transport::{Header, HttpResponse};

/// As long as Node's `fetch` waits for a reply. A shorter limit would fail a slow call that passes
/// unwrapped, so it applies only where another attempt can follow and no signal sets the limit.
const AS_FETCH_WAITS: Duration = Duration::from_secs(300);
/// These describe one connection or one body, and the transport sets its own.
const NOT_FORWARDED: [&str; 5] =
    ["connection", "content-length", "host", "keep-alive", "transfer-encoding"];

pub struct Fetch {
    pub url: String,
    pub method: String,
    /// With names in lower case.
    pub headers: Vec<Header>,
    pub body: Option<Bytes>,
    pub has_signal: bool,
}

/// Either `None` hands the request to the caller's own `fetch`: it was not understood, or it met a
/// redirect.
pub fn forward(
    mut context: Context,
    fetch: Fetch,
) -> Option<impl Future<Output = Result<Option<HttpResponse>>>> {
    let Fetch { url, method, mut headers, body, has_signal } = fetch;
    let body = match (&*method.to_ascii_uppercase(), body) {
        ("GET", None) => None,
        ("POST", body) => Some(body.unwrap_or_default()),
        _ => return None,
    };
    let target = context.credentials.endpoint.target_of(&url)?.into();
    let request = Request { target, body, is_binary: false };
    let (route, mut commands) = request.commands()?;
    headers.retain(|(name, _)| !NOT_FORWARDED.contains(&&**name));
    let header =
        |wanted| headers.iter().find(|(name, _)| name == wanted).map(|(_, value)| &**value);
    if header("upstash-response-format").is_some_and(|format| format != "json") {
        return None;
    }
    let in_base64 = header("upstash-encoding") == Some("base64");
    context.credentials =
        context.credentials.as_caller(header("authorization").unwrap_or_default());
    context.settings.auto_pipeline = None;

    let forwarded = Arc::new(Forwarded { request, headers, latest: Default::default() });
    let operation = match route {
        Route::Command => Operation::command(commands.pop()?),
        _ => Operation::list(route, commands, "Redis pipeline"),
    };
    let timeout = if has_signal { AS_FETCH_WAITS } else { STANDARD.timeout };
    let call = context.call(Policy { timeout, last_timeout: Some(AS_FETCH_WAITS), ..STANDARD });
    let execution =
        call.prepare(Operation { in_base64, forwarded: Some(forwarded.clone()), ..operation });
    Some(async move {
        let report = execution.report().await;
        let latest = forwarded.latest.lock().take();
        let response = response_of(report, route, latest)?;
        Ok(Some(response).filter(|response| !response.status.is_some_and(status::is_redirect)))
    })
}

/// What the server would have answered, had the request been sent once and as it was.
fn response_of(
    report: Report,
    route: Route,
    latest: Option<(HttpResponse, bool)>,
) -> Result<HttpResponse> {
    let Report { fates, failure, operation, .. } = report;
    // An earlier 429 would say that nothing ran, and invite the caller to run it again.
    let is_outdated = |response: &HttpResponse| {
        response.status.is_some_and(|status| (400..500).contains(&status))
            && failure
                .as_ref()
                .is_some_and(|error| error.may_have_run && error.kind.status().is_none())
            && effect_of_all(&operation.commands) == Effect::NotIdempotent
    };
    let has_answers = fates.iter().any(|fate| matches!(fate, Fate::Answered(_)));
    let (mut response, is_verbatim) = match (latest, failure.clone()) {
        (_, Some(error)) if matches!(*error.kind, ErrorKind::LockLost { .. }) => return Err(error),
        (Some((response, is_verbatim)), _)
            if response.body.is_ok() && (has_answers || !is_outdated(&response)) =>
        {
            (response, is_verbatim)
        }
        (_, failure) => return Err(failure.unwrap_or_else(|| Error::internal("no response"))),
    };
    if !has_answers || (is_verbatim && failure.is_none()) {
        return Ok(response);
    }
    let unanswered = || Refusal::new(failure.iter().map(ToString::to_string).collect());
    let entry = |fate| -> Entry {
        if let Fate::Answered(entry) = fate { entry } else { Err(unanswered()) }
    };
    let entries = fates.into_iter().map(entry).map(entry_json).collect::<Vec<_>>().join(",");
    response.body =
        Ok(if route == Route::Command { entries } else { ["[", &entries, "]"].concat() });
    response.headers.retain(|(name, _)| !matches!(&**name, "content-length" | "content-encoding"));
    Ok(HttpResponse { ok: true, status: Some(status::OK), ..response })
}
