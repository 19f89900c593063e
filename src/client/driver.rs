//! The one driver of an operation, and the only owner of its ledger.

use std::convert::identity;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{MutexGuard, OwnedSemaphorePermit};
use tokio::time::Instant;

use super::call::{Call, Place};
use super::cancellation;
use super::database::abilities::Ability;
use super::database::admission::{Clock, Priority};
use super::database::key_order::KeyTicket;
use super::database::process::RequestId;
use super::database::silence::expiry;
use super::fence::Fence;
use super::forwarding::Forwarding;
use super::operation::{Form, Operation, Order};
use super::pace::Pace;
use super::plan::decide::{Next, Situation, decide};
use super::plan::event::{Event, Evidence, Failure, Outcome};
use super::plan::join::may_join;
use super::plan::ledger::{CommandState, Ledger, LedgerChange};
use super::plan::part::{ExactlyOnce, Part, PriorRequest};
use super::probe::{Answers, Probe};
use super::report::Report;
use super::send::attempt::Attempt;
use super::{shrinking, text_check};
use crate::coverage::count_if;
use crate::error::{Error, ErrorKind, Result};
use crate::limits::LARGE_BYTES;
use crate::protocol::own_keys::without_own_keys;
use crate::protocol::{Command, Effect, Entry, Key, Value};

pub(crate) struct Driver {
    call: Arc<Call>,
    ledger: Ledger,
    /// Set if a command would reach outside the client's prefix, in which case nothing is sent.
    refusal: Option<Error>,
    ticket: Option<Arc<KeyTicket>>,
    batch_permit: Option<OwnedSemaphorePermit>,
    forwarding: Option<Box<Forwarding>>,
    /// These keys are noted when the operation ends, since they must hold back only later writes.
    stray_keys: Vec<Key>,
    /// `attempts`, `resends` and `probe` belong to the latest part.
    attempts: u32,
    resends: u32,
    probe: Probe,
}

/// Calls `Attempt::leave` on drop, however the wait for the attempt ends.
struct LeaveOnDrop(Arc<Attempt>);

impl Drop for LeaveOnDrop {
    fn drop(&mut self) {
        self.0.leave();
    }
}

impl Driver {
    /// Reserves the operation's keys, so that operations take effect in the order of their
    /// creation.
    pub(crate) fn new(call: &Arc<Call>, mut operation: Operation) -> Self {
        let refusal = operation.add_prefix(call.prefix()).err();
        let process = &call.database().process;
        for command in operation.commands.iter_mut().filter(|_| !operation.is_auxiliary) {
            command.script.as_ref().inspect(|script| process.remember(script));
            // The guard embeds a script's text, so the server never caches that script by hash.
            if call.wants_guard()
                && let Some(in_full) = command.with_text_for_hash(|hash| process.script(hash))
            {
                *command = Arc::new(in_full);
            }
        }

        // A command that blocks must not hold back the write that would wake it.
        let keys = |of_reads: bool| {
            let commands = operation.commands.iter().filter(|command| !command.blocks);
            let chosen =
                commands.filter(move |command| (command.effect == Effect::Read) == of_reads);
            chosen.flat_map(|command| &command.keys)
        };
        let is_ordered = match operation.order {
            Order::Any => false,
            Order::WhenPipelined => call.auto_pipeline,
            Order::Strict => true,
        };
        let reserve = || call.reserve(keys(false), keys(true));
        Self {
            ticket: is_ordered.then(reserve).map(Arc::new),
            forwarding: operation.forwarded.as_ref().map(|_| Box::default()),
            ledger: Ledger::new(Arc::new(operation), call.exactly_once, call.fence.clone()),
            call: call.clone(),
            refusal,
            batch_permit: None,
            stray_keys: Vec::new(),
            attempts: 0,
            resends: 0,
            probe: Probe::default(),
        }
    }

    /// Makes this operation, a preliminary step of `other`, wait for the same earlier calls.
    pub(crate) fn ahead_of(self, other: &Self) -> Self {
        Self { ticket: other.ticket.clone(), ..self }
    }

    /// Makes this operation wait for the calls before `place`, if a place was reserved. The place
    /// outlasts this operation, so no later call may follow this operation in its request.
    pub(crate) fn in_place(mut self, place: &Place) -> Self {
        if let Some(ticket) = &place.0 {
            Arc::make_mut(&mut self.ledger.operation).order = Order::Any;
            self.ticket = Some(ticket.clone());
        }
        self
    }

    /// The result of a single command, and the attempts that it took.
    pub(crate) async fn value(mut self) -> Result<(Value, u32)> {
        self.drive(None).await?;
        Ok((self.take_value()?, self.attempts))
    }

    /// One attempt at a single command, as a step of a unit that `Call::retry` repeats.
    pub(crate) async fn try_once(&mut self, number: u32) -> Result<Value> {
        self.drive(Some(number)).await?;
        self.take_value()
    }

    /// Whether any request of this operation went unanswered, which can happen within one attempt
    /// too.
    pub(crate) fn has_lost_a_reply(&self) -> bool {
        self.ledger.doubt().is_some()
    }

    pub(crate) async fn report(mut self) -> Report {
        let failure = self.drive(None).await.err();
        let Self { ledger, attempts, batch_permit: _batch_permit, forwarding, .. } = self;
        let relayed = forwarding.and_then(|it| it.relayed);
        let (operation, states) = (ledger.operation.clone(), ledger.into_states());
        Report { operation, states, failure, attempts, _batch_permit, relayed }
    }

    fn take_value(&mut self) -> Result<Value> {
        let value = self.ledger.take_value_and_restart();
        value.ok_or_else(|| Error::internal("a command was answered without a result"))
    }

    async fn drive(&mut self, only_attempt: Option<u32>) -> Result<()> {
        let database = self.call.database();
        match &mut self.forwarding {
            Some(forwarding) => forwarding.begin(database, &mut self.ledger),
            None => database.later_writes.note(self.ledger.operation.writes()),
        }
        let outcome = self.send_parts(only_attempt).await;
        if self.ledger.may_have_run() && !self.ledger.operation.is_auxiliary {
            self.call.note_run();
        }
        self.call.destination.lasting.stray_writes.note(take(&mut self.stray_keys).iter());
        outcome.map_err(|error| self.call.failed(error))
    }

    /// Each part gets the full number of attempts, as it would in a loop of separate calls.
    async fn send_parts(&mut self, only_attempt: Option<u32>) -> Result<()> {
        let mut number = only_attempt.unwrap_or(1);
        while !self.ledger.is_done() {
            self.attempts = number;
            let had_probed = self.probe.has_prepared();
            let error = match self.try_next_part().await {
                Next::SendAgain => {
                    // Attempts that went into finding the part's form do not count against that form.
                    if !had_probed && self.probe.has_prepared() {
                        number = only_attempt.unwrap_or(1);
                    }
                    self.resends += 1;
                    continue;
                }
                Next::Done => None,
                Next::Fail(error) => Some(Error { stops_retries: true, ..error }),
                Next::RetryLater(error) if only_attempt.is_some() => Some(error),
                Next::RetryLater(error) => {
                    match Box::pin(self.call.retrier.back_off(error, number)).await {
                        Ok(()) => {
                            number += 1;
                            continue;
                        }
                        Err(error) => Some(error),
                    }
                }
            };
            match (error, only_attempt) {
                (Some(error), Some(_)) => return Err(error),
                (Some(error), None) => {
                    let error = self.call.conclude(error, number);
                    if let Some(forwarding) = &self.forwarding {
                        forwarding.note_failure(self.call.database(), &self.ledger, &error);
                    }
                    self.ledger.fail_part(error).map_or(Ok(()), Err)?
                }
                (None, _) => {}
            }
            (number, self.resends, self.probe) = (only_attempt.unwrap_or(1), 0, Probe::default());
        }
        Ok(())
    }

    async fn try_next_part(&mut self) -> Next {
        let Self { forwarding, ledger, .. } = self;
        if let Some(error) = forwarding.as_mut().and_then(|it| it.end_if_overtaken(ledger)) {
            return Next::Fail(error);
        }
        let mut event = self.send_next_part().await;
        self.ledger.take(&mut event);
        if self.call.abilities().has_run_guard {
            self.forwarding.iter_mut().for_each(|it| it.note_crash(&event));
        }
        let next = self.decide(event);
        self.forwarding.iter_mut().for_each(|it| it.note_decision(&next));
        next
    }

    fn decide(&mut self, event: Event) -> Next {
        let Self { call, ledger, attempts, resends, forwarding, .. } = self;
        let situation = Situation {
            abilities: call.abilities(),
            resends: *resends,
            is_last_attempt: *attempts > call.retrier.policy.retries,
            is_in_outage: forwarding.is_some() && call.database().is_in_outage.load(Relaxed),
        };
        let (next, change) = decide(ledger, event, &situation);
        match change {
            LedgerChange::Unmerge { for_good: true } => call.note(Ability::Mset, false),
            LedgerChange::NoteFailedGuard => call.note(Ability::SoundGuard, false),
            _ => {}
        }
        ledger.apply(change);
        next
    }

    async fn send_next_part(&mut self) -> Event {
        let (call, operation) = (self.call.clone(), self.ledger.operation.clone());
        let clock = Clock { queued_at: Instant::now(), timeout: call.retrier.policy.timeout };
        let pace = operation.pace.as_deref();
        let waited = match pace {
            Some(pace) => Box::pin(call.retrier.bounded(self.wait_in_batch(pace, clock)))
                .await
                .and_then(identity),
            None => Ok(None),
        };
        let link_allows = pace.and_then(Pace::window).unwrap_or(usize::MAX);
        let part = Arc::new(self.ledger.next_part(link_allows, &call.abilities()));
        let number = self.attempts;
        let ask_once = |questions| ask(&call, questions, Some(number));
        let mut event = match waited {
            Err(error) => Event::failed(error, 1, Evidence::Nothing),
            Ok(_) if self.probe.is_due(&call, &part) => {
                Box::pin(self.probe.before(&call, &part, ask_once)).await
            }
            Ok(_single_file) => match self.check(&part) {
                Err(error) => Event::failed(error, 1, Evidence::Nothing),
                Ok(()) => {
                    let (mut event, request) = self.attempt(&part, clock).await;
                    if let Outcome::Answered { entries, .. } = &mut event.outcome
                        && call.checks_text
                        && operation.checks_text
                        && entries.iter().flatten().any(Value::may_be_garbled)
                    {
                        Box::pin(self.check_text(&part, entries, request)).await;
                    }
                    self.hide_own_keys(&part, &mut event);
                    event
                }
            },
        };
        if let Outcome::Failed(Failure { rejected: Some(_), .. }) = event.outcome {
            Box::pin(self.probe.after(&call, &part, &mut event, ask_once)).await;
        }
        self.observe(&part, &mut event);
        event
    }

    /// Makes one attempt. Also returns the request, if the request is guarded.
    async fn attempt(&mut self, part: &Arc<Part>, clock: Clock) -> (Event, Option<PriorRequest>) {
        let call = &self.call;
        let (policy, started) = (&call.retrier.policy, Instant::now());
        let is_last = self.attempts > policy.retries || !part.survives_a_lost_reply();
        let timeout = policy.last_timeout.filter(|_| is_last).unwrap_or(policy.timeout);
        let attempt = Attempt {
            destination: call.destination.clone(),
            number: self.attempts,
            clock: Clock { timeout, ..clock },
            hedge_after: policy.hedge_after.filter(|_| part.may_be_hedged()),
            may_join: call.auto_pipeline && may_join(part),
            part: part.clone(),
            ticket: self.ticket.as_ref().map(Arc::downgrade).unwrap_or_default(),
            watch: self.forwarding.as_ref().and_then(|it| it.watch.clone()),
            sent: Default::default(),
            relayed: Default::default(),
        };
        let LeaveOnDrop(attempt) = &LeaveOnDrop(Arc::new(attempt));
        let sent = call.retrier.bounded(async {
            tokio::select! {
                biased;
                event = self.send(attempt) => event,
                () = expiry(|| attempt.due(call.database())) => Err(ErrorKind::Timeout.into()),
            }
        });
        let event = sent.await.and_then(identity).unwrap_or_else(|error| attempt.cut_short(error));
        if let (Some(forwarding), Some(relayed)) =
            (&mut self.forwarding, attempt.relayed.lock().take())
        {
            forwarding.relayed = Some(relayed);
        }
        if let (Some(pace), Outcome::Answered { .. }) = (&part.operation.pace, &event.outcome) {
            pace.note_answer(part.indexes.len(), part.bytes(), started.elapsed(), policy.timeout);
        }
        self.stray_keys.extend(cancellation::stray_keys(call, part, &event).cloned());
        self.warn_of_lost_guarantees(part, &event);
        let request = attempt.recorded_request();
        part.earlier().chain(&request).for_each(|prior| shrink_if_large(call, &prior.request));
        (event, request)
    }

    async fn check_text(
        &mut self,
        part: &Part,
        entries: &mut [Entry],
        request: Option<PriorRequest>,
    ) {
        let suspects = text_check::suspects(entries);
        let (places, exact) = match request {
            Some(request) => {
                let asking = text_check::asking_the_record(part, request);
                ((0..entries.len()).collect(), self.fetch_results(asking.into()).await)
            }
            None => {
                let (places, reads) = text_check::reading_again(part, &suspects);
                (places, ask(&self.call, reads, None).await.0)
            }
        };
        let is_judged = |(at, exact): &(usize, Entry)| {
            suspects.contains(at) && text_check::judge(&mut entries[*at], exact)
        };
        if places.into_iter().zip(exact).filter(is_judged).count() < suspects.len() {
            self.call.warn_once(text_check::UNCHECKED);
        }
    }

    fn hide_own_keys(&mut self, part: &Part, event: &mut Event) {
        let Operation { commands, in_base64, shows_own_keys, .. } = &*part.operation;
        let (Outcome::Answered { entries, .. }, false) = (&mut event.outcome, shows_own_keys)
        else {
            return;
        };
        for (&index, entry) in part.indexes.iter().zip(entries) {
            if let Ok(result) = entry
                && let Some(filtered) = without_own_keys(&commands[index], result, *in_base64)
            {
                *result = filtered;
                let relayed = self.forwarding.iter_mut().flat_map(|it| &mut it.relayed);
                relayed.for_each(|relayed| relayed.is_verbatim = false);
            }
        }
    }

    /// Retries a part that only asks for recorded results. Returns no entries on failure.
    async fn fetch_results(&mut self, part: Arc<Part>) -> Vec<Entry> {
        let retrier = &self.call.clone().retrier;
        for number in 1.. {
            let clock = Clock { queued_at: Instant::now(), timeout: retrier.policy.timeout };
            match self.attempt(&part, clock).await.0.outcome {
                Outcome::Answered { entries, .. } => return entries,
                Outcome::Failed(it) if retrier.back_off(it.error.clone(), number).await.is_ok() => {
                }
                _ => break,
            }
        }
        Vec::new()
    }

    /// The permit is taken after the keys, so an operation that waits for its keys blocks no other.
    async fn wait_in_batch<'a>(
        &mut self,
        pace: &'a Pace,
        clock: Clock,
    ) -> Result<Option<MutexGuard<'a, ()>>> {
        let Self { ticket, batch_permit, call, ledger, .. } = self;
        let wait = async {
            if let Some(ticket) = ticket {
                ticket.wait_for_turn().await;
            }
            if batch_permit.is_none() {
                *batch_permit = Some(pace.permit(ledger.operation.weight()).await?);
            }
            Ok(pace.single_file().await)
        };
        tokio::select! {
            biased;
            single_file = wait => single_file,
            () = expiry(|| Some(call.database().admission.due(clock, None))) => Err(ErrorKind::Timeout.into()),
        }
    }

    /// Fails if the part is not to be sent.
    fn check(&self, part: &Part) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        // An earlier attempt may have run while the lock was held, and only the guard can tell.
        if let Some(fence) = part.fence.as_ref().filter(|fence| fence.lost.is_cancelled())
            && !self.ledger.can_ask_guard()
        {
            return Err(fence.error());
        }
        // The fallback of checking the lock just before the write is only for servers with no
        // scripts.
        let has_no_other_way = part.operation.needs_script || self.call.has_shown(Ability::Scripts);
        match part.unguarded {
            Some(why) if part.needs_script() && !part.is_in_script && has_no_other_way => {
                let (label, reason) = (&part.operation.label, why.reason(&part.commands));
                let text = format!("{label} needs the guard of exactlyOnce, which is off{reason}");
                Err(ErrorKind::Unsupported(text).into())
            }
            _ => Ok(()),
        }
    }

    /// Under `'auto'`, the guard's absence causes a warning only once a write may land late.
    fn warn_of_lost_guarantees(&self, part: &Part, event: &Event) {
        let (call, Some(why)) = (&self.call, part.unguarded) else { return };
        let is_abandoned = matches!(event.evidence, Evidence::Unanswered(_));
        let has_run = matches!(&event.outcome, Outcome::Answered { entries, .. } if entries.iter().any(Result::is_ok));
        if why.expects_a_refusal() && !is_abandoned && !has_run {
            return;
        }
        let may_land_late = is_abandoned
            || (call.destination.guard_history.has_request_to_cancel()
                && !call.abilities().rule_out([Ability::Scripts].into_iter().collect()));
        if call.exactly_once == ExactlyOnce::On
            || (call.exactly_once == ExactlyOnce::Auto && may_land_late)
        {
            call.warn_once(&format!("exactlyOnce is off{}", why.reason(&part.commands)));
        }
        if part.fence.is_some() && !part.is_in_script {
            call.warn_once(Fence::WITHOUT_SCRIPTS);
        }
    }

    async fn send(&self, attempt: &Arc<Attempt>) -> Result<Event> {
        let (Self { call, ticket, .. }, part) = (self, &attempt.part);
        let dispatcher = &call.dispatcher;
        let may_overtake = cancellation::may_be_needed(call, part);
        if let Some(ticket) = ticket.as_ref().filter(|_| may_overtake || !attempt.may_join) {
            ticket.wait_for_turn().await;
        }
        if may_overtake && count_if(cancellation::is_needed(call, part), "a write cancels first") {
            cancel_abandoned(call, part, attempt.number).await?;
        }
        if attempt.may_join {
            return Ok(dispatcher.join(attempt).await);
        }
        // Without the script, the best option is to check the lock after all the waits. That check
        // needs a spare connection, so the write must not take one.
        let unchecked_fence = part.fence.as_ref().filter(|_| !part.is_in_script);
        let priority = unchecked_fence.map_or(part.operation.priority, |_| Priority::Normal);
        let permit = dispatcher.database.admission.admit(priority).await;
        if let Some(fence) = unchecked_fence
            && !holds_lock(call, fence, attempt.number).await?
        {
            return Ok(Event::unsent(Outcome::LockNotHeld));
        }
        // A later write may have been sent during the waits above.
        if self.forwarding.as_ref().is_some_and(|it| it.must_not_repeat())
            && !part.commands.is_empty()
        {
            return Ok(Event::unsent(Outcome::NotRun));
        }
        Ok(dispatcher.send_alone(attempt, permit).await)
    }

    /// Reports a timeout to the batch's pace and a lost lock to the fence, and labels an error.
    fn observe(&self, part: &Part, event: &mut Event) {
        let (call, operation) = (&self.call, &part.operation);
        match &mut event.outcome {
            Outcome::Failed(Failure { error, .. }) => {
                let reads_many = matches!(operation.form, Form::Merged(_)) && !part.is_write();
                if error.is_timeout() && (reads_many || part.bytes() > LARGE_BYTES) {
                    operation.pace.as_ref().inspect(|pace| pace.note_timeout());
                }
                error.label(&operation.label, operation.quirks.wording());
            }
            // An answer from a database other than the lock's own does not mark the lock as lost.
            Outcome::LockNotHeld => {
                part.fence
                    .as_ref()
                    .filter(|it| it.url == call.url())
                    .inspect(|it| it.lost.cancel());
            }
            _ => {}
        }
    }
}

fn ask(
    call: &Arc<Call>,
    questions: Operation,
    only_attempt: Option<u32>,
) -> BoxFuture<'static, Answers> {
    let mut asking = Driver::new(call, Operation { has_prefix: true, ..questions });
    asking.ledger.apply(LedgerChange::JoinAtMost(1));
    Box::pin(async move {
        let outcome = asking.drive(only_attempt).await;
        (
            asking.ledger.into_states().into_iter().map_while(CommandState::into_entry).collect(),
            outcome,
        )
    })
}

/// Sends a guarded request that only stores the list. If the server will not store the list, the
/// write goes on, so that a delete still works on a full database.
fn cancel_abandoned(call: &Arc<Call>, part: &Part, number: u32) -> BoxFuture<'static, Result<()>> {
    let mut ping = Driver::new(call, cancellation::operation_before(part));
    let call = call.clone();
    Box::pin(async move {
        match ping.try_once(number).await {
            Err(error) if !cancellation::is_impossible(&call, &error) => Err(error),
            _ => Ok(()),
        }
    })
}

/// A failure is ignored, since the record expires by itself.
fn shrink_if_large(call: &Arc<Call>, request: &RequestId) {
    let Some(released) = request.claim_shrinking() else { return };
    let (call, record, hold) = (call.clone(), request.record, call.observer().delay_exit());
    let shrink: BoxFuture<()> = Box::pin(async move {
        released.cancelled().await;
        let (call, operation) =
            (call.detached(shrinking::POLICY), shrinking::operation(&call, &record));
        Driver::new(&call, operation).value().await.ok();
        drop(hold);
    });
    tokio::spawn(shrink);
}

fn holds_lock<'a>(call: &Arc<Call>, fence: &'a Fence, number: u32) -> BoxFuture<'a, Result<bool>> {
    let get = Operation::command(Command::on_key("GET", &fence.key)).auxiliary();
    let mut get =
        Driver::new(call, Operation { priority: Priority::CleanUp, has_prefix: true, ..get });
    async move { Ok(get.try_once(number).await?.is_text(&fence.holder)) }.boxed()
}
