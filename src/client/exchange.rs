//! One HTTP request for its members: built once, and sent in one copy or, hedged, in several.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::attempt::Member;
use super::call::Call;
use super::database::Slot;
use super::guard::Flight;
use super::hedge;
use super::outcome::{Outcome, Verdicts};
use super::pending_hedges::PendingHedge;
use super::piece::{LARGE_BYTES, Piece};
use super::silence::{Stage, expiry};
use crate::error::{Error, ErrorKind, Result, status};
use crate::limits::REPLY_BYTES;
use crate::observer::Trace;
use crate::protocol::guard::{self, Guarded};
use crate::protocol::{Command, Request, Route};
use crate::transport::{Download, Header, HttpRequest, HttpResponse, SYNC_TOKEN};

/// Owns all that it needs, since a hedge's slower copy outlives its call.
pub struct Exchange {
    pub members: Vec<Arc<Member>>,
    pub request: Request,
    pub flight: Option<Flight>,
    pub sync_token: Option<String>,
    pub download: Option<Arc<Download>>,
    /// One copy has succeeded.
    pub is_won: AtomicBool,
    timeout: Duration,
    _held_for_leavers: Option<Arc<Mutex<Vec<PendingHedge>>>>,
}

/// Gives an outcome for each member.
pub async fn exchange(members: Vec<Arc<Member>>, slot: Slot) -> Vec<Outcome> {
    let hedge_after = members[0].hedge_after();
    let exchange = Arc::new(Exchange::new(members, hedge_after.is_some()));
    exchange.call().database().hedge_budget.count_request();
    let verdicts = match hedge_after {
        Some(delay) => Box::pin(hedge::race(&exchange, slot, delay)).await,
        None => exchange.clone().send_copy(slot, false).await,
    };
    exchange.outcomes(verdicts)
}

impl Exchange {
    fn new(members: Vec<Arc<Member>>, may_be_hedged: bool) -> Self {
        let flight = members[0].is_guarded.then(Flight::begin);
        let request = match (&flight, &members[..]) {
            (Some(flight), _) => {
                let operations: Vec<_> = members.iter().map(|each| guarded(&each.piece)).collect();
                guard::request(&flight.position(), &operations)
            }
            (None, [alone]) => alone.piece.plain_request(),
            (None, _) => Request::list(Route::Pipeline, &commands_of(&members)),
        };
        let timeout = members.iter().map(|member| member.clock.timeout).max().unwrap_or_default();
        let held_for_leavers = (members.len() > 1 && flight.is_none()).then(Arc::default);
        let now = Instant::now();
        for member in &members {
            let ends_sooner = member.clock.timeout < timeout;
            member.clock.enter(if ends_sooner { Stage::Sent(now) } else { Stage::HandedOver });
            member.piece.call.has_sent.store(true, Relaxed);
            let mut history = member.piece.history.lock();
            history.is_in_flight = true;
            history.joined_request =
                held_for_leavers.as_ref().map(Arc::downgrade).unwrap_or_default();
            if let Some(flight) = &flight {
                history.requests.push(flight.number);
                history.first_guarded_at.get_or_insert(now);
            }
        }
        let lead = &members[0].piece;
        let is_ours = lead.operation.forwarded.is_none();
        Self {
            sync_token: lead.call.database().sync_token.get().filter(|_| is_ours),
            download: may_be_hedged.then(Arc::default),
            is_won: AtomicBool::new(false),
            members,
            request,
            flight,
            timeout,
            _held_for_leavers: held_for_leavers,
        }
    }

    pub fn lead(&self) -> &Piece {
        &self.members[0].piece
    }

    pub fn call(&self) -> &Call {
        &self.lead().call
    }

    pub fn is_write(&self) -> bool {
        self.members.iter().any(|member| member.piece.is_write())
    }

    pub async fn send_copy(self: Arc<Self>, _slot: Slot, is_hedge: bool) -> Result<Verdicts> {
        let sent_at = Instant::now();
        let mut tracer =
            Tracer { exchange: &self, is_hedge, sent_at, outcome: "cancelled", status: None };
        let awaited = self.call().database().silence.note_request();
        let response = tokio::select! {
            biased;
            response = self.call().link.transport.send(self.http_request()) => response,
            () = expiry(|| Some(self.due(sent_at, is_hedge))) => Err(ErrorKind::Timeout.into()),
        };
        let verdicts = response.and_then(|mut response| {
            awaited.note_answer();
            tracer.status = response.status;
            self.remember(&mut response, sent_at);
            self.judge(response)
        });
        tracer.outcome = match verdicts.as_ref().map_err(|error| &*error.kind) {
            Ok(_) => "ok",
            Err(ErrorKind::Http(_)) => "http",
            Err(ErrorKind::Reply { .. }) => "reply",
            Err(ErrorKind::Timeout) => "timeout",
            Err(_) => "network",
        };
        verdicts.map_err(|error| self.complete(error))
    }

    fn due(&self, sent_at: Instant, is_hedge: bool) -> Instant {
        let queued_at = self.members.iter().map(|member| member.clock.queued_at).max();
        let queued_at = queued_at.filter(|_| !is_hedge).unwrap_or(sent_at);
        let due = self.call().database().silence.due(queued_at, sent_at, self.timeout);
        // On a slow link, hedges make every large transfer take up to twice as long, not only theirs.
        let last_hedge = self.call().database().hedge_budget.last_spent();
        let shares_link = last_hedge.is_some_and(|at| at + self.timeout > sent_at);
        let is_downloading = self.download.as_ref().is_some_and(|it| it.last_active().is_some());
        let is_large = self.request.bytes() > LARGE_BYTES || is_downloading;
        if is_large && shares_link && !self.is_won.load(Relaxed) { due + self.timeout } else { due }
    }

    fn http_request(&self) -> HttpRequest {
        let needs_new = |member: &Arc<Member>| member.piece.history.lock().needs_new_connection;
        HttpRequest {
            endpoint: self.call().credentials.endpoint.clone(),
            request: self.request.clone(),
            headers: self.headers(),
            timeout: self.timeout,
            reply_limit: REPLY_BYTES,
            needs_new_connection: self.members.iter().any(needs_new),
            is_forwarded: self.lead().operation.forwarded.is_some(),
            download: self.download.clone(),
        }
    }

    fn headers(&self) -> Vec<Header> {
        let operation = &self.lead().operation;
        let mut headers = match &operation.forwarded {
            Some(forwarded) if self.is_verbatim() => return forwarded.headers.clone(),
            Some(forwarded) => forwarded
                .headers
                .iter()
                .filter(|(name, _)| name != "content-type")
                .cloned()
                .collect(),
            None => vec![("Authorization".into(), self.call().credentials.authorization())],
        };
        if self.request.body.is_some() {
            let kind = if self.request.is_binary { "octet-stream" } else { "json" };
            headers.push(("Content-Type".into(), ["application/", kind].concat()));
        }
        if operation.in_base64 && operation.forwarded.is_none() {
            headers.push(("Upstash-Encoding".into(), "base64".into()));
        }
        headers.extend(self.sync_token.clone().map(|token| (SYNC_TOKEN.into(), token)));
        headers
    }

    fn is_verbatim(&self) -> bool {
        self.flight.is_none() && self.lead().is_whole_operation()
    }

    fn remember(&self, response: &mut HttpResponse, sent_at: Instant) {
        if let Some(token) = response.sync_token.take() {
            self.call().database().sync_token.offer(token, sent_at, self.is_write());
        }
        if let Some(forwarded) = &self.lead().operation.forwarded {
            *forwarded.latest.lock() = Some((response.clone(), self.is_verbatim()));
        }
    }

    /// Says whether the commands may have run, and pauses the database after a 429.
    fn complete(&self, mut error: Error) -> Error {
        use crate::error::RefusalKind::{Mistake, Other};
        let has_script =
            self.flight.is_some() || commands_of(&self.members).iter().any(|each| each.is_script());
        let script_failed = has_script
            && matches!(error.kind.refusal_kind(), Some(Mistake | Other))
            && error.kind.status().is_none_or(|code| code == status::BAD_REQUEST || code >= 500);
        error.may_have_run = script_failed || !error.kind.proves_nothing_ran();
        // The caller's own `fetch` will follow a redirect.
        let is_redirect = error.kind.status().is_some_and(status::is_redirect);
        error.stops_retries = is_redirect && self.lead().operation.forwarded.is_some();
        if error.kind.status() == Some(status::TOO_MANY_REQUESTS) {
            let wait = error.kind.retry_after().unwrap_or(self.call().retrier.policy.base_delay);
            let (database, end) = (self.call().database(), Instant::now() + wait);
            error.pause = database.pause.start(end).inspect(|_| database.silence.excuse_until(end));
        }
        error
    }
}

pub fn commands_of(members: &[Arc<Member>]) -> Vec<&Command> {
    members.iter().flat_map(|member| &member.piece.commands).map(|command| &**command).collect()
}

fn guarded(piece: &Piece) -> Guarded<'_> {
    let history = piece.history.lock();
    Guarded {
        id: history.id,
        earlier_requests: history.requests.clone(),
        lock: piece.fence().map(|fence| (&*fence.key, &*fence.holder)),
        commands: piece.commands.iter().map(|command| &**command).collect(),
    }
}

/// Traces on drop, so that an abandoned request is traced too.
struct Tracer<'a> {
    exchange: &'a Exchange,
    is_hedge: bool,
    sent_at: Instant,
    outcome: &'static str,
    status: Option<u16>,
}

impl Drop for Tracer<'_> {
    fn drop(&mut self) {
        let Exchange { members, request, .. } = self.exchange;
        let Some(member) = members.iter().find(|each| each.piece.call.observer().wants_traces())
        else {
            return;
        };
        member.piece.call.observer().trace(Trace {
            label: match members.len() {
                1 => member.piece.operation.label.clone(),
                calls => format!("{calls} joined calls"),
            },
            url: member.piece.call.credentials.endpoint.text.clone(),
            attempt: member.attempt,
            hedge: self.is_hedge,
            commands: commands_of(members).len(),
            request_bytes: request.bytes(),
            duration_ms: self.sent_at.elapsed().as_secs_f64() * 1000.0,
            outcome: self.outcome,
            http_status: self.status,
        });
    }
}
