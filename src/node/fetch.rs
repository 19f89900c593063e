//! The transport for tests that replace `globalThis.fetch`. Its other half is `lib/fetch.js`.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{Caller, Js};
use crate::error::{Fault, Flaw, Result, Thrown};
use crate::limits::REPLY_BYTES;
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

pub struct FetchTransport(pub Caller);

impl Transport for FetchTransport {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        Box::pin(async move {
            let answer = self.0.expect(read_response);
            let ticket = answer.ticket;
            let ask = self.0.visit(move |scope| {
                let headers = scope.object()?;
                for (name, value) in request.headers {
                    headers.set(name, value)?;
                }
                let body = request.body.map(|body| String::from_utf8_lossy(&body).into_owned());
                let url = [&*request.endpoint.text, &request.path].concat();
                let timeout = millis(request.timeout);
                scope.invoke("fetch", (ticket, url, headers, body, timeout)).map(drop)
            });
            ask.await?;
            answer.get().await
        })
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let answer = self.0.expect(|_| Ok(()));
            let arguments = (answer.ticket, millis(duration));
            self.0.visit(move |scope| scope.invoke("sleep", arguments).map(drop)).await?;
            answer.get().await
        })
    }
}

fn millis(duration: Duration) -> f64 {
    duration.as_millis() as f64
}

/// Reads a `FetchReport`.
fn read_response(report: Js) -> Result<HttpResponse> {
    let status = report.field("status")?.number().map(|status| status as u16);
    let thrown = || report.scope.keep(report.field("thrown")?);
    let body = match report.field("failedAt")?.text().as_deref() {
        Some("timeout") => return Err(Fault::Timeout.into()),
        Some("fetch") => return Err(failed_fetch(thrown()?).into()),
        Some("json") => match thrown()? {
            // Not the parser's own message, which quotes the body.
            thrown if thrown.name == "SyntaxError" => Err(Flaw::NotJson {
                status: status.unwrap_or(200),
                reason: "not valid JSON".into(),
            }),
            thrown => return Err(failed_body(thrown).into()),
        },
        // Parsed JSON can be written out again, unless it is deep enough to exhaust the stack.
        Some(_) => Err(Flaw::TooDeep),
        None => {
            let body = report.field("body")?.text().unwrap_or_default();
            if body.len() > REPLY_BYTES { Err(Flaw::TooLarge) } else { Ok(body) }
        }
    };
    Ok(HttpResponse {
        ok: report.field("ok")?.is_truthy(),
        status,
        retry_after: report.field("retryAfter")?.text(),
        sync_token: report.field("syncToken")?.text(),
        body,
    })
}

/// The caller gets the very object that `fetch` threw.
fn failed_fetch(mut thrown: Thrown) -> Fault {
    thrown.never_connected = thrown.cause.as_ref().is_some_and(|cause| {
        // A route can also vanish under an open socket, as in `read EHOSTUNREACH`.
        let was_open = matches!(cause.message.split_once(' '), Some(("read" | "write", _)));
        !was_open && cause.code.as_deref().is_some_and(|code| NEVER_CONNECTED.contains(&code))
    });
    thrown.non_retryable &= !thrown.is_tagged_by_us;
    Fault::Thrown(thrown)
}

fn failed_body(thrown: Thrown) -> Fault {
    if thrown.name == "TimeoutError" {
        return Fault::Timeout;
    }
    let (reason, code) = match thrown.cause {
        Some(cause) => (cause.message, cause.code),
        None => (thrown.message, thrown.code),
    };
    Fault::Network { code: code.unwrap_or_else(|| "ECONNRESET".into()), reason, connected: true }
}
