//! Sends one HTTP request for a group of attempts, in several copies if the request is hedged.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::attempt::{Attempt, Sent};
use super::hedge::{OnCopyFailure, Race, race};
use super::receipt::Receipt;
use crate::client::database::Database;
use crate::client::database::admission::{Clock, Permit};
use crate::client::database::key_order::KeyTicket;
use crate::client::database::silence::expiry;
use crate::client::moment::Moment;
use crate::client::plan::event::{Event, Evidence, Failure, Outcome, Rejected};
use crate::client::plan::join::have_a_key_in_common;
use crate::client::plan::part::PriorRequest;
use crate::client::wire::Wire;
use crate::client::wire::verbatim::{Claim, Relayed};
use crate::coverage::count_if;
use crate::error::{BadReply, ErrorKind, status};
use crate::limits::{LARGE_BYTES, REPLY_BYTES};
use crate::protocol::guard::RETRY_WINDOW;
use crate::transport::{Download, HttpRequest, HttpResponse};

type Outcomes = Result<Vec<Outcome>, Failure>;

struct Exchange {
    attempts: Vec<Arc<Attempt>>,
    wire: Wire,
    timeout: Duration,
    sent_at: Moment,
    download: Option<Arc<Download>>,
    /// A shared unguarded request may continue after one of its calls has ended. That call's write
    /// can still land, so these tickets make later calls on its keys wait for the request to end.
    _tickets: Vec<Arc<KeyTicket>>,
}

/// Gives an event for each attempt.
pub(super) async fn exchange(
    attempts: Vec<Arc<Attempt>>,
    database: &Arc<Database>,
    permit: Permit,
) -> Vec<Event> {
    let now = Moment::now();
    let is_too_old = |attempt: &Arc<Attempt>| {
        attempt.part.earlier().any(|it| {
            count_if(!it.is_recent(now), "a retry is too old to trust a record")
                || count_if(
                    it.request.has_outdated_result(
                        it.place,
                        attempt.part.operation.commands.iter().flat_map(|command| &command.keys),
                    ),
                    "a follower's record is out of date",
                )
        })
    };
    if attempts.iter().any(is_too_old) {
        // No part is sent, because a part could otherwise overtake the part that it must follow.
        let outcome = |each| if is_too_old(each) { Outcome::TooOld } else { Outcome::NotRun };
        return attempts.iter().map(outcome).map(Event::unsent).collect();
    }
    let exchange = Exchange::new(attempts, database, now);
    database.hedge_budget.count_request();
    let (outcomes, has_open_copy) = match exchange.attempts[0].hedge_after {
        Some(delay) => Box::pin(exchange.send_hedged(permit, delay)).await,
        None => (exchange.send_copy(permit, false).await, false),
    };
    exchange.events(outcomes, has_open_copy)
}

impl Exchange {
    fn new(attempts: Vec<Arc<Attempt>>, database: &Arc<Database>, now: Moment) -> Self {
        let parts = attempts.iter().map(|attempt| attempt.part.clone()).collect();
        let wire = Wire::new(parts, attempts[0].destination.clone(), database.clone());
        let timeout =
            attempts.iter().map(|attempt| attempt.clock.timeout).max().unwrap_or_default();
        let unguarded_writes =
            attempts.iter().filter(|it| wire.id().is_none() && it.part.is_write());
        let _tickets = unguarded_writes.filter_map(|attempt| attempt.ticket.upgrade()).collect();
        let has_followers = wire.id().is_some() && have_a_key_in_common(&wire.parts);
        for (place, attempt) in attempts.iter().enumerate() {
            attempt.destination.has_sent.store(true, Relaxed);
            if let (Some(watch), Some(id)) = (&attempt.watch, wire.id())
                && attempt.number > 1
                && !attempt.part.commands.is_empty()
            {
                watch.note_retry(id);
            }
            *attempt.sent.lock() = Some(Sent {
                at: now.monotonic,
                parts: attempts.len(),
                prior: wire.id().cloned().map(|request| PriorRequest {
                    request,
                    place,
                    has_followers,
                    sent_at: now,
                }),
                ends_sooner: attempt.clock.timeout < timeout,
            });
        }
        Self {
            sent_at: now,
            download: attempts[0].hedge_after.map(|_| Arc::default()),
            attempts,
            wire,
            timeout,
            _tickets,
        }
    }

    fn events(&self, outcomes: Outcomes, has_open_copy: bool) -> Vec<Event> {
        let is_settled = self.wire.id().is_some() && outcomes.is_ok();
        let may_have_run = has_open_copy || outcomes.as_ref().is_err_and(|it| it.may_have_run);
        let may_still_run = has_open_copy
            || outcomes.as_ref().is_err_and(|it| it.may_have_run && !it.has_broken_the_guard());
        let outcomes = outcomes.unwrap_or_else(|failure| self.wire.outcomes_of(failure));
        if let Some(id) = self.wire.id() {
            if is_settled && !matches!(outcomes[0], Outcome::Late) {
                id.note_answer();
            }
            if !may_still_run {
                id.end();
            }
        }
        let event = |(attempt, outcome): (&Arc<Attempt>, Outcome)| {
            let evidence = match outcome {
                // Another copy may have run before the request was abandoned.
                Outcome::Late => attempt.unanswered(),
                Outcome::ResultsLost => Evidence::Nothing,
                _ if is_settled => Evidence::Settled,
                _ if may_have_run => attempt.unanswered(),
                _ => Evidence::Nothing,
            };
            Event { outcome, evidence, was_in_script: self.wire.is_in_script() }
        };
        self.attempts.iter().zip(outcomes).map(event).collect()
    }

    /// Also returns whether another copy may have run, or may still run.
    async fn send_hedged(&self, permit: Permit, delay: Duration) -> (Outcomes, bool) {
        let hedge = || async { Some(self.send_copy(self.permit_for_hedge(delay).await?, true)) };
        let on_copy_failure = |Failure { error, rejected, .. }: &Failure| {
            let is_throttled = error.kind.status() == Some(status::TOO_MANY_REQUESTS);
            match rejected {
                // The other copy has the same form, and the next request will name it.
                Some(Rejected::Detail) if self.wire.id().is_some() => OnCopyFailure::End,
                None if !(is_throttled || error.is_timeout() || error.kind.is_permanent()) => {
                    OnCopyFailure::AnotherCopy
                }
                _ => OnCopyFailure::WaitForTheOther,
            }
        };
        let Race { success, failures, has_slower_copy } =
            race(self.send_copy(permit, false), hedge, on_copy_failure).await;
        let has_open_copy = has_slower_copy || failures.iter().any(|it| it.may_have_run);
        // Prefer a permanent refusal, and then the longest `Retry-After`, to other failures.
        let gravity = |it: &Failure| (it.error.kind.is_permanent(), it.error.kind.retry_after());
        let gravest = || failures.into_iter().max_by_key(gravity).expect("a copy has ended");
        (success.ok_or_else(gravest), has_open_copy)
    }

    async fn permit_for_hedge(&self, delay: Duration) -> Option<Permit> {
        let Wire { parts, database, request, .. } = &self.wire;
        sleep(database.latency.hedge_delay(delay, request.bytes())).await;
        while let Some(active) = self.last_download()
            && active + delay > Instant::now()
        {
            sleep_until(active + delay).await;
        }
        let permit = database.admission.admit(parts[0].operation.priority).await;
        // A later copy could find the records of the first copy, or of an earlier request, gone.
        let now = Moment::now();
        let is_in_time = self.wire.id().is_none_or(|_| now.since(self.sent_at) < RETRY_WINDOW)
            && parts.iter().flat_map(|part| part.earlier()).all(|it| it.is_recent(now));
        let is_overtaken = self.attempts[0].watch.as_ref().is_some_and(|it| it.is_overtaken());
        let may_undo_a_write = is_overtaken && !parts[0].commands.is_empty();
        (is_in_time && !may_undo_a_write && database.hedge_budget.try_spend()).then_some(permit)
    }

    async fn send_copy(&self, _permit: Permit, is_hedge: bool) -> Outcomes {
        let (Wire { destination, database, .. }, sent_at) = (&self.wire, Instant::now());
        let mut receipt = Receipt::open(&self.attempts, &self.wire, is_hedge);
        let mut inner_commands = None;
        let awaited = database.admission.silence.note_request();
        let response = tokio::select! {
            biased;
            response = destination.link.transport.send(self.http_request(is_hedge)) => response,
            () = expiry(|| Some(self.due(sent_at, is_hedge))) => Err(ErrorKind::Timeout.into()),
        };
        let mut outcomes =
            response.map_err(|error| self.wire.failure(error)).and_then(|response| {
                awaited.note_answer();
                receipt.note_response(&response);
                self.note_latency(&response, sent_at);
                self.read(response, sent_at, &mut inner_commands)
            });
        self.note_record_size(receipt.response_bytes, &outcomes);
        receipt.close(&outcomes, inner_commands);
        if let Err(Failure { error, .. }) = &mut outcomes
            && error.kind.status() == Some(status::TOO_MANY_REQUESTS)
        {
            let wait = error.kind.retry_after().unwrap_or(destination.usual_pause);
            error.pause = database.admission.pause_until(Instant::now() + wait);
        }
        outcomes
    }

    fn read(
        &self,
        mut response: HttpResponse,
        sent_at: Instant,
        inner_commands: &mut Option<usize>,
    ) -> Outcomes {
        let Self { wire, attempts, .. } = self;
        if let Some(token) = response.sync_token.take() {
            wire.database.lasting.sync_token.offer(token, sent_at, wire.is_write());
        }
        if response.ok || response.status == Some(status::BAD_REQUEST) {
            wire.database.is_in_outage.store(false, Relaxed);
        }
        let relayed = wire.parts[0].operation.forwarded.as_ref().map(|_| response.clone());
        let outcomes = wire.read(response, inner_commands);
        if let Some(mut response) = relayed {
            let failure = outcomes.as_ref().err();
            if inner_commands.is_some() || failure.is_some_and(Failure::has_broken_the_guard) {
                response.body = Err(BadReply::Unexpected);
            }
            let claim = match failure {
                None => Claim::Results,
                Some(failure) if failure.may_have_run => Claim::None,
                Some(_) => Claim::NothingRan,
            };
            let is_verbatim = wire.is_verbatim();
            *attempts[0].relayed.lock() = Some(Relayed { response, is_verbatim, claim });
        }
        outcomes
    }

    /// The results in a reply come from this request's record, or from an earlier request's.
    fn note_record_size(&self, response_bytes: usize, outcomes: &Outcomes) {
        let is_one_result = matches!(&self.wire.parts[..], [part] if part.indexes.len() == 1);
        let bytes = match outcomes {
            Ok(_) => response_bytes,
            // Several results come again in slices, but one that is too large never arrives.
            Err(it) if is_one_result && it.may_have_run && it.error.kind.is_too_large() => {
                REPLY_BYTES
            }
            Err(_) => return,
        };
        let earlier = self.wire.parts.iter().flat_map(|part| part.earlier()).map(|it| &it.request);
        self.wire.id().into_iter().chain(earlier).for_each(|request| request.note_reply(bytes));
    }

    fn note_latency(&self, response: &HttpResponse, sent_at: Instant) {
        let Wire { parts, database, request, .. } = &self.wire;
        if response.ok && !parts.iter().flat_map(|part| &part.commands).any(|it| it.blocks) {
            database.latency.note(sent_at.elapsed(), request.bytes() + response.bytes());
        }
    }

    fn last_download(&self) -> Option<Instant> {
        self.download.as_ref()?.last_active()
    }

    fn due(&self, sent_at: Instant, is_hedge: bool) -> Instant {
        let (Wire { database, request, .. }, timeout) = (&self.wire, self.timeout);
        let queued_at = self.attempts.iter().map(|attempt| attempt.clock.queued_at).max();
        let queued_at = queued_at.filter(|_| !is_hedge).unwrap_or(sent_at);
        let due = database.admission.due(Clock { queued_at, timeout }, Some(sent_at));
        // On a slow link, a hedge can double the time of every large transfer, not only its own.
        let shares_link =
            database.hedge_budget.last_spent().is_some_and(|at| at + timeout > sent_at);
        let is_large = request.bytes() > LARGE_BYTES || self.last_download().is_some();
        if is_large && shares_link { due + timeout } else { due }
    }

    fn http_request(&self, is_hedge: bool) -> HttpRequest {
        let Wire { parts, destination, .. } = &self.wire;
        HttpRequest {
            endpoint: destination.endpoint.clone(),
            request: self.wire.request_for(is_hedge),
            headers: self.wire.headers(),
            timeout: self.timeout,
            reply_limit: parts
                .iter()
                .map(|part| part.operation.reply_limit)
                .max()
                .unwrap_or(REPLY_BYTES),
            needs_new_connection: parts.iter().any(|part| part.needs_new_connection),
            is_verbatim: self.wire.is_verbatim(),
            is_tentative: self.wire.is_tentative(),
            download: self.download.clone(),
        }
    }
}
