//! One HTTP request and its verdict.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::{Instant, timeout};

use super::Call;
use crate::database::Slot;
use crate::error::{Error, Fault, Result, TOO_MANY_REQUESTS};
use crate::observer::Trace;
use crate::retry::parse_retry_after;
use crate::transport::{HttpRequest, HttpResponse, SYNC_TOKEN};
use crate::upstash::reply::{Reader, Reply};
use crate::upstash::{Request, Wording};

const QUOTED_CHARACTERS: usize = 200;

/// Owns all that it needs, since a hedge's slower copy outlives its call.
pub struct Exchange<T> {
    pub call: Arc<Call>,
    pub request: Arc<Request>,
    pub attempt: u32,
    pub read: Reader<T>,
}

impl<T> Exchange<T> {
    pub fn copy(&self) -> Self {
        Self { call: self.call.clone(), request: self.request.clone(), ..*self }
    }

    pub async fn run(self, _slot: Slot, hedge: bool) -> Result<T> {
        let mut report = Report {
            exchange: &self,
            hedge,
            started: Instant::now(),
            outcome: "cancelled",
            status: None,
        };
        let retrier = &self.call.retrier;
        let sent =
            timeout(retrier.policy.timeout, retrier.transport.send(self.http_request())).await;
        let verdict = sent.unwrap_or_else(|_| Err(Fault::Timeout.into())).and_then(|response| {
            report.status = response.status;
            self.judge(response)
        });
        report.outcome = match verdict.as_ref().map_err(|error| &*error.fault) {
            Ok(_) => "ok",
            Err(Fault::Http { .. }) => "http",
            Err(Fault::Reply { .. }) => "reply",
            Err(Fault::Timeout) => "timeout",
            Err(_) => "network",
        };
        verdict
    }

    fn http_request(&self) -> HttpRequest {
        let Call { credentials, retrier } = &*self.call;
        let mut headers = vec![("Authorization", credentials.authorization())];
        if self.request.body.is_some() {
            headers.push(("Content-Type", "application/json".into()));
        }
        headers.extend(credentials.database.sync_token().map(|token| (SYNC_TOKEN, token)));
        HttpRequest {
            endpoint: credentials.endpoint.clone(),
            path: self.request.path.clone(),
            headers,
            body: self.request.body.clone(),
            timeout: retrier.policy.timeout,
        }
    }

    fn judge(&self, mut response: HttpResponse) -> Result<T> {
        let credentials = &self.call.credentials;
        if let Some(token) = response.sync_token.take() {
            credentials.database.remember_sync_token(token);
        }
        if !response.ok {
            return Err(self.http_fault(response).into());
        }
        let (status, commands) = (response.status.unwrap_or(200), self.request.commands);
        (response.body.and_then(|body| (self.read)(Reply { body, status, commands, credentials })))
            .map_err(|flaw| Error::reply(&self.request.label, flaw))
    }

    fn http_fault(&self, response: HttpResponse) -> Fault {
        let HttpResponse { status, retry_after, body, .. } = response;
        let label = &self.request.label;
        let number = status.map_or("undefined".into(), |status| status.to_string());
        // Redacted before it is cut, or the start of the token could remain.
        let body = self.call.credentials.redact(&body.unwrap_or_default());
        let message = match self.request.wording {
            Wording::Parenthesised => format!("{label} failed (HTTP {number})"),
            Wording::WithBody if !body.is_empty() => {
                let quote: String = body.chars().take(QUOTED_CHARACTERS).collect();
                format!("{label} failed: HTTP {number} — {quote}")
            }
            _ => format!("{label} failed: HTTP {number}"),
        };
        let retry_after = retry_after
            .filter(|_| status == Some(TOO_MANY_REQUESTS))
            .and_then(|header| parse_retry_after(&header, SystemTime::now()));
        Fault::Http { message, status, retry_after }
    }
}

/// Traces on drop, so that an abandoned request is traced too.
struct Report<'a, T> {
    exchange: &'a Exchange<T>,
    hedge: bool,
    started: Instant,
    outcome: &'static str,
    status: Option<u16>,
}

impl<T> Drop for Report<'_, T> {
    fn drop(&mut self) {
        let Exchange { call, request, attempt, .. } = self.exchange;
        if call.observer().wants_traces() {
            call.observer().trace(Trace {
                label: request.label.clone(),
                url: call.credentials.endpoint.text.clone(),
                attempt: *attempt,
                hedge: self.hedge,
                commands: request.commands,
                request_bytes: request.body.as_ref().map_or(0, |body| body.len()),
                duration_ms: self.started.elapsed().as_secs_f64() * 1000.0,
                outcome: self.outcome,
                http_status: self.status,
            });
        }
    }
}
