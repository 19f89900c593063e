//! The transport for tests that replace `globalThis.fetch`. Its other half is `lib/fetch.js`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use napi::bindgen_prelude::Buffer;
use tokio::time::{Instant, timeout};

use super::caller::Caller;
use super::scope::Scope;
use super::value::Js;
use crate::error::{BadReply, Cause, Error, ErrorKind, Result, Thrown, status};
use crate::retry::Timer;
use crate::transport::{Header, HttpRequest, HttpResponse, Transport};

/// The `cause.code`s with which Node's `fetch` fails before it has sent anything.
const NEVER_CONNECTED: [&str; 13] = [
    "ECONNREFUSED",
    "ENOTFOUND",
    "EAI_AGAIN",
    "EHOSTUNREACH",
    "ENETUNREACH",
    "EADDRNOTAVAIL",
    "UND_ERR_CONNECT_TIMEOUT",
    "CERT_HAS_EXPIRED",
    "CERT_NOT_YET_VALID",
    "DEPTH_ZERO_SELF_SIGNED_CERT",
    "ERR_TLS_CERT_ALTNAME_INVALID",
    "SELF_SIGNED_CERT_IN_CHAIN",
    "UNABLE_TO_VERIFY_LEAF_SIGNATURE",
];

pub struct FetchTransport(pub Arc<Caller>);

type Body = Result<String, BadReply>;

impl Transport for FetchTransport {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        Box::pin(async move {
            let (bytes, limit) = (request.request.bytes(), request.reply_limit);
            let mut head = self.0.expect(move |report| read_head(report, bytes));
            let mut body = self.0.expect(move |report| read_body(report, limit));
            let (patience, download) =
                (request.patience_for_failure_body(), request.download.clone());
            let (tickets, ends_by) = ((head.ticket, body.ticket), Instant::now() + request.timeout);
            self.0
                .visit(move |scope| scope.fetch(tickets.0, tickets.1, to_js(scope, request)?))
                .await?;

            let response = head.answer().await?;
            let body = if response.ok {
                // `json()` reports no progress, so the body is assumed to be arriving.
                download.inspect(|download| download.set_active_until(ends_by));
                body.answer().await?
            } else {
                let text = timeout(patience, body.answer()).await;
                Ok(text.ok().and_then(|text| text.ok()?.ok()).unwrap_or_default())
            };
            let status = response.status.unwrap_or(status::OK);
            let body = body.map_err(|problem| match problem {
                BadReply::NotJson { reason, .. } => BadReply::NotJson { status, reason },
                problem => problem,
            });
            Ok(HttpResponse { body, ..response })
        })
    }
}

impl Timer for FetchTransport {
    fn sleep(&self, duration: Duration) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let mut timer = self.0.expect(|_| Ok(()));
            let ticket = timer.ticket;
            self.0.visit(move |scope| scope.sleep(ticket, millis(duration))).await?;
            timer.answer().await
        })
    }
}

fn millis(duration: Duration) -> f64 {
    duration.as_millis() as f64
}

/// Makes a `FetchRequest`.
fn to_js<'a>(scope: &'a Scope, http: HttpRequest) -> Result<Js<'a>> {
    let (request, headers) = (scope.object()?, scope.object()?);
    for (name, value) in http.headers {
        headers.set(&*name, value)?;
    }
    request.set("url", [&*http.endpoint.text, &http.request.target].concat())?;
    request.set("headers", headers)?;
    request.set("timeoutMs", millis(http.timeout))?;
    request.set("isForwarded", http.is_forwarded)?;
    if let Some(body) = &http.request.body {
        match str::from_utf8(body) {
            Ok(text) => request.set("body", text)?,
            Err(_) => request.set("body", Buffer::from(body.to_vec()))?,
        }
    }
    Ok(request)
}

/// Reads a list of `[name, value]`.
pub fn read_headers(pairs: Js) -> Result<Vec<Header>> {
    let text = |pair: Js, index| Ok::<_, Error>(pair.item(index)?.text().unwrap_or_default());
    pairs
        .items()
        .map(|pair| pair.and_then(|pair| Ok((text(pair, 0)?.into(), text(pair, 1)?))))
        .collect()
}

/// Reads a `HeadReport`.
fn read_head(report: Js, request_bytes: usize) -> Result<HttpResponse> {
    match failure_in(report)? {
        Some((_, thrown)) => Err(failed_fetch(thrown, request_bytes).into()),
        None => Ok(HttpResponse {
            ok: report.field(c"ok")?.is_truthy(),
            status: report.field(c"status")?.number().map(|status| status as u16),
            retry_after: report.field(c"retryAfter")?.text(),
            sync_token: report.field(c"syncToken")?.text(),
            headers: read_headers(report.field(c"headers")?)?,
            body: Ok(String::new()),
        }),
    }
}

/// Reads a `BodyReport`.
fn read_body(report: Js, limit: usize) -> Result<Body> {
    Ok(match failure_in(report)? {
        // Stringifying parsed JSON fails only if the nesting is deep enough to exhaust the stack.
        Some((step, _)) if step == "stringify" => Err(BadReply::TooDeep),
        // The parser's own message is not used, because it quotes the body.
        Some((_, thrown)) if thrown.name == "SyntaxError" => {
            Err(BadReply::NotJson { status: status::OK, reason: "not valid JSON".into() })
        }
        Some((_, thrown)) => return Err(failed_body(thrown).into()),
        None => {
            let body = report.field(c"body")?.text().unwrap_or_default();
            if body.len() > limit { Err(BadReply::TooLarge) } else { Ok(body) }
        }
    })
}

/// The step that threw, and what it threw.
fn failure_in(report: Js) -> Result<Option<(String, Thrown)>> {
    match report.field(c"failedAt")?.text() {
        Some(step) if step == "timeout" => Err(Error::from(ErrorKind::Timeout)),
        Some(step) => Ok(Some((step, report.scope.keep_exception(report.field(c"thrown")?)?))),
        None => Ok(None),
    }
}

/// The caller gets the very object that `fetch` threw.
fn failed_fetch(mut thrown: Thrown, request_bytes: usize) -> ErrorKind {
    let never_connected = thrown.cause.as_ref().is_some_and(|cause| {
        // A route can also vanish under an open socket, as in `read EHOSTUNREACH`.
        let was_open = matches!(cause.message.split_once(' '), Some(("read" | "write", _)));
        !was_open && cause.code.as_deref().is_some_and(|code| NEVER_CONNECTED.contains(&code))
    });
    thrown.non_retryable &= !thrown.is_tagged_by_us;
    let (cause, connected) = (thrown.cause.clone(), !never_connected);
    ErrorKind::Network { cause, connected, request_bytes, thrown: Some(thrown) }
}

fn failed_body(thrown: Thrown) -> ErrorKind {
    if thrown.name == "TimeoutError" {
        return ErrorKind::Timeout;
    }
    let (reason, code) = match thrown.cause {
        Some(cause) => (cause.message, cause.code),
        None => (thrown.message, thrown.code),
    };
    let cause = Some(Cause::network(code.unwrap_or_else(|| "ECONNRESET".into()), reason));
    ErrorKind::Network { cause, connected: true, request_bytes: 0, thrown: None }
}
