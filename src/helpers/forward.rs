//! `wrapFetch`: applies the retry contract to a database request that other code has built.

use std::time::Duration;

use bytes::Bytes;

use super::STANDARD;
use crate::client::{Context, Execution, Forwarded, Operation};
use crate::error::{Result, status};
use crate::protocol::{Request, Route};
use crate::retry::Policy;
use crate::transport::{Header, HttpResponse};

/// How long Node's `fetch` waits for a reply. A shorter timeout would fail a slow call that
/// succeeds unwrapped, so one is used only if a retry can follow and the caller has set no limit.
const AS_FETCH_WAITS: Duration = Duration::from_secs(300);
/// These headers describe the connection, the body or the encodings, so the transport sets them.
const NOT_FORWARDED: [&str; 6] =
    ["accept-encoding", "connection", "content-length", "host", "keep-alive", "transfer-encoding"];

pub struct Fetch {
    pub url: String,
    pub method: String,
    /// The header names are in lower case.
    pub headers: Vec<Header>,
    pub body: Option<Bytes>,
    pub has_signal: bool,
    /// The timeout of `http.request`. It only notifies the caller, who may abort or keep waiting.
    pub timeout: Option<Duration>,
}

/// `None` hands the request to the caller's own `fetch`. The outer `None` means that the request
/// was not understood, and the inner `None` that it received a redirect.
pub fn forward(
    mut context: Context,
    fetch: Fetch,
) -> Option<impl Future<Output = Result<Option<HttpResponse>>>> {
    let Fetch { url, method, mut headers, body, has_signal, timeout: retry_window } = fetch;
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

    let forwarded = Some(Forwarded { request, headers });
    let operation = match route {
        Route::Command => Operation::command(commands.pop()?),
        _ => Operation::list(route, commands, "Redis pipeline"),
    };
    let timeout =
        if has_signal || retry_window.is_some() { AS_FETCH_WAITS } else { STANDARD.timeout };
    let call = context.call(Policy {
        timeout,
        last_timeout: Some(AS_FETCH_WAITS),
        retry_window,
        ..STANDARD
    });
    let label = operation.label.clone();
    let execution = Execution::new(&call, Operation { in_base64, forwarded, ..operation });
    Some(async move {
        let report = execution.report().await;
        let size_refusal = report.size_refusal().map(|refusal| refusal.text.clone());
        let response = report.into_response()?;
        // A caller that reads only the status and `result` would take this for a missing key.
        if let Some(message) = size_refusal.filter(|_| response.ok) {
            let message = call.redacted(&message);
            call.observer()
                .warn(format_args!("WARNING: {label} was too large for the server: {message}"));
        }
        Ok(Some(response).filter(|response| !response.status.is_some_and(status::is_redirect)))
    })
}
