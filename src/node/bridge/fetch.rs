//! The transport that sends through JavaScript: through `globalThis.fetch` for tests that replace
//! it, or through a program's own stack. Its other halves are `lib/core/fetch.js` and `lib/register/`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use napi::bindgen_prelude::Buffer;
use tokio::time::{Instant, timeout};

use super::js_channel::JsChannel;
use super::scope::{Kept, Scope};
use super::value::Js;
use crate::error::{BadReply, Cause, Error, ErrorKind, Result, Thrown, status};
use crate::retry::Timer;
use crate::transport::{HttpRequest, HttpResponse, Transport};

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

/// A program's request has no timeout of ours, so its reply is hedged if the body takes this long.
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(15);

pub(crate) struct FetchTransport {
    pub channel: Arc<JsChannel>,
    /// The `Carrier` of a program's own request. Without one, `globalThis.fetch` sends.
    pub carrier: Option<Arc<Kept>>,
}

type Body = Result<String, BadReply>;

impl Transport for FetchTransport {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        Box::pin(async move {
            let (bytes, limit) = (request.request.bytes(), request.reply_limit);
            let mut head = self.channel.expect(move |report| read_head(report, bytes));
            let mut body = self.channel.expect(move |report| read_body(report, limit));
            let (tickets, carrier) = ((head.ticket, body.ticket), self.carrier.clone());
            let (longest, patience) = match carrier {
                Some(_) => (LONGEST_DOWNLOAD, LONGEST_DOWNLOAD),
                None => (request.timeout, request.patience_for_failure_body()),
            };
            let download = request.download.clone();
            let ends_by = Instant::now() + longest;
            self.channel
                .visit(move |scope| {
                    scope.fetch(tickets.0, tickets.1, to_js(scope, request, carrier)?)
                })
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
            let mut timer = self.channel.expect(|_| Ok(()));
            let ticket = timer.ticket;
            self.channel.visit(move |scope| scope.sleep(ticket, millis(duration))).await?;
            timer.answer().await
        })
    }
}

fn millis(duration: Duration) -> f64 {
    duration.as_millis() as f64
}

/// Makes a `FetchRequest`.
fn to_js<'a>(scope: &'a Scope, http: HttpRequest, carrier: Option<Arc<Kept>>) -> Result<Js<'a>> {
    let (request, headers) = (scope.object()?, scope.object()?);
    for (name, value) in http.headers {
        headers.set(&*name, value)?;
    }
    request.set("url", [&*http.endpoint.text, &http.request.target].concat())?;
    request.set("headers", headers)?;
    request.set("timeoutMs", millis(http.timeout))?;
    if let Some(carrier) = carrier {
        request.set("carrier", scope.kept(&carrier)?)?;
        request.set("isVerbatim", http.is_verbatim)?;
        request.set("isTentative", http.is_tentative)?;
    }
    if let Some(body) = http.request.body.as_ref().filter(|_| !http.is_verbatim) {
        match str::from_utf8(body) {
            Ok(text) => request.set("body", text)?,
            Err(_) => request.set("body", Buffer::from(body.to_vec()))?,
        }
    }
    Ok(request)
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
            number: report.field(c"number")?.number().map(|number| number as u32),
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
        // A program gets the very error that its own stack gave.
        Some((step, thrown)) if step == "body" => {
            let cause = thrown.cause.clone();
            return Err(ErrorKind::Network {
                cause,
                connected: true,
                request_bytes: 0,
                thrown: Some(thrown),
            }
            .into());
        }
        Some((_, thrown)) => return Err(failed_body(thrown).into()),
        None => {
            let body = report.field(c"body")?;
            let body = match body.text() {
                Some(text) => text,
                None => body
                    .with_bytes(|bytes| String::from_utf8_lossy(bytes).into_owned())?
                    .unwrap_or_default(),
            };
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
    // `fetch` gives the socket's error as its cause, and `http.request` gives that error itself.
    let (message, code) =
        thrown.cause.as_ref().map_or((&thrown.message, &thrown.code), |it| (&it.message, &it.code));
    // A route can also vanish under an open socket, as in `read EHOSTUNREACH`.
    let was_open = matches!(message.split_once(' '), Some(("read" | "write", _)));
    let never_connected =
        !was_open && code.as_deref().is_some_and(|it| NEVER_CONNECTED.contains(&it));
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
