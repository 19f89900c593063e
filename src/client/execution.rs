//! Runs one operation: the retry loop, over as much of it at a time as the server and the link take.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::attempt::{attempt, cut_short};
use super::call::Call;
use super::key_order::KeyTicket;
use super::operation::{Form, Operation, Order};
use super::outcome::Answer;
use super::pace::Pace;
use super::piece::{LARGE_BYTES, Piece, Unguarded};
use super::report::{Fate, Report};
use super::silence::Clock;
use crate::error::{BadReply, Error, ErrorKind, Result};
use crate::protocol::{Effect, Entry, Value, effect_of_all};

pub struct Execution {
    call: Arc<Call>,
    operation: Arc<Operation>,
    ticket: Option<Arc<KeyTicket>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    fates: Vec<Fate>,
    /// The commands that are still to be sent, by index.
    pending: VecDeque<usize>,
    /// The first of them, for as long as they are unanswered.
    piece: Option<Arc<Piece>>,
    /// The most commands in a request, once one has been too large.
    window: Option<usize>,
    lane: Option<OwnedSemaphorePermit>,
    attempts: u32,
    /// The latest attempt was answered, and failed only because of refused commands.
    was_refused: bool,
}

impl Execution {
    pub(super) fn new(call: Arc<Call>, operation: Operation) -> Self {
        // A command that blocks must not hold back the write that would wake it.
        let writes = operation
            .commands
            .iter()
            .filter(|command| command.effect != Effect::Read && !command.blocks);
        let is_ordered = match operation.order {
            Order::Any => false,
            Order::WhenPipelined => call.auto_pipeline && writes.clone().next().is_some(),
            Order::Strict | Order::StrictAndHedged => true,
        };
        let keys = writes.flat_map(|command| &command.keys);
        let ticket = is_ordered.then(|| Arc::new(call.database().key_order.reserve(keys)));
        Self { call, operation: Arc::new(operation), ticket, state: Mutex::default() }
    }

    /// Makes this wait for the same earlier writes as `other`, which it prepares the way for.
    pub fn ahead_of(self, other: &Self) -> Self {
        Self { ticket: other.ticket.clone(), ..self }
    }

    pub fn command_count(&self) -> usize {
        self.operation.commands.len()
    }

    /// The result of a single command, and the attempts that it took.
    pub async fn value(self) -> Result<(Value, u32)> {
        let value = self.call.retry(|number| self.try_once(number)).await?;
        Ok((value, self.state.lock().attempts))
    }

    /// One attempt at a single command.
    pub async fn try_once(&self, number: u32) -> Result<Value> {
        self.begin();
        self.try_next_piece(number).await?;
        match self.state.lock().fates.pop() {
            Some(Fate::Answered(Ok(value))) => Ok(value),
            _ => Err(Error::internal("a command was answered without a result")),
        }
    }

    pub(super) fn try_once_boxed(&self, number: u32) -> BoxFuture<'_, Result<Value>> {
        Box::pin(self.try_once(number))
    }

    /// Each piece has the whole number of attempts, as it would in a loop of calls.
    pub async fn report(self) -> Report {
        self.begin();
        let mut failure = None;
        while failure.is_none() && !self.state.lock().pending.is_empty() {
            if let Err(error) = self.call.retry(|number| self.try_next_piece(number)).await {
                failure = self.give_up(error);
            }
        }
        let State { fates, attempts, lane, .. } = self.state.into_inner();
        Report { operation: self.operation, fates, failure, attempts, lane }
    }

    fn begin(&self) {
        let (mut state, count) = (self.state.lock(), self.operation.commands.len());
        if state.pending.is_empty() {
            (state.fates, state.pending) = (vec![Fate::Unsent; count], (0..count).collect());
        }
    }

    /// Gives `error` back if it ends the whole operation.
    fn give_up(&self, error: Error) -> Option<Error> {
        let State { fates, pending, piece, was_refused, window, .. } = &mut *self.state.lock();
        if *was_refused && error.kind.refusal().is_some() {
            pending.retain(|&index| !matches!(fates[index], Fate::Answered(_)));
            return None;
        }
        if self.operation.pace.is_none() {
            return Some(error);
        }
        let is_one_command = piece.take().is_some_and(|piece| piece.indexes.len() == 1);
        let is_its_own = is_one_command && error.kind.is_too_large();
        for index in pending.drain(..if is_its_own { 1 } else { pending.len() }) {
            fates[index] = Fate::Failed(Box::new(error.clone()));
        }
        *window = None;
        Some(error).filter(|_| !is_its_own)
    }

    async fn try_next_piece(&self, number: u32) -> Result<()> {
        {
            let mut state = self.state.lock();
            (state.attempts, state.was_refused) = (number, false);
        }
        let outcome = self.call.retrier.bounded(self.send_next_piece(number)).await;
        let State { piece, fates, .. } = &mut *self.state.lock();
        let Some(piece) = piece else { return outcome.and_then(|outcome| outcome) };
        let outcome = outcome.unwrap_or_else(|ended| Err(cut_short(piece, ended)));
        if outcome.as_ref().is_err_and(|error| error.may_have_run) {
            piece.indexes.iter().for_each(|&index| fates[index] = Fate::Unconfirmed);
        }
        outcome
    }

    async fn send_next_piece(&self, number: u32) -> Result<()> {
        loop {
            let clock = Clock::start(self.timeout(number));
            let pace = self.operation.pace.as_deref();
            let _single_file = match pace {
                Some(pace) => tokio::select! {
                    biased;
                    single_file = Box::pin(self.wait_for_lane(pace)) => single_file?,
                    () = clock.expiry(&self.call.database().silence) => {
                        return Err(ErrorKind::Timeout.into());
                    }
                },
                None => None,
            };
            let (piece, started, timeout) = (self.next_piece(), Instant::now(), clock.timeout);
            match attempt(&piece, number, clock, self.ticket.as_deref()).await {
                Ok(answer) => {
                    if let Some(pace) = pace {
                        pace.note_answer(
                            piece.indexes.len(),
                            piece.bytes(),
                            started.elapsed(),
                            timeout,
                        );
                    }
                    if let Some(outcome) = self.record(&piece, answer) {
                        return outcome;
                    }
                }
                Err(error) if self.halves(&piece, &error) => {}
                Err(error) => {
                    self.slow_down(&piece, &error);
                    return Err(error);
                }
            }
        }
    }

    fn timeout(&self, number: u32) -> Duration {
        let policy = &self.call.retrier.policy;
        let is_last = || {
            let effect = effect_of_all(&self.operation.commands);
            let is_guarded = self.call.exactly_once
                && self.call.allows_scripts() != Some(false)
                && self.operation.commands.iter().all(|command| command.runs_in_scripts);
            number > policy.retries || (effect == Effect::NotIdempotent && !is_guarded)
        };
        policy.last_timeout.filter(|_| is_last()).unwrap_or(policy.timeout)
    }

    /// The lane comes after the keys, so an operation that waits for its keys holds up no other.
    async fn wait_for_lane<'a>(
        &self,
        pace: &'a Pace,
    ) -> Result<Option<tokio::sync::MutexGuard<'a, ()>>> {
        if let Some(ticket) = &self.ticket {
            ticket.wait_for_earlier_writes().await;
        }
        if self.state.lock().lane.is_none() {
            let lane = pace.lane().await?;
            self.state.lock().lane = Some(lane);
        }
        Ok(pace.single_file().await)
    }

    fn next_piece(&self) -> Arc<Piece> {
        let State { piece, pending, window, fates, .. } = &mut *self.state.lock();
        let slow_window = self.operation.pace.as_ref().and_then(|pace| pace.window());
        let most = [*window, slow_window].into_iter().flatten().min().unwrap_or(usize::MAX);
        piece.take_if(|piece| piece.indexes.len() > most && piece.may_be_repeated(false));
        let new_piece = || {
            // What the script could not call goes outside it, apart from the rest.
            let is_malformed = |index: usize| fates[index].is_malformed();
            let malformed = is_malformed(pending[0]);
            let alike =
                pending.iter().copied().take_while(|&index| is_malformed(index) == malformed);
            let piece =
                Piece::new(self.call.clone(), self.operation.clone(), alike.take(most).collect());
            piece.history.lock().unguarded = malformed.then_some(Unguarded::Malformed);
            Arc::new(piece)
        };
        piece.get_or_insert_with(new_piece).clone()
    }

    /// Gives the attempt's outcome, or `None` if some commands are to be sent again at once.
    fn record(&self, piece: &Piece, answer: Answer) -> Option<Result<()>> {
        let Answer { entries, mut repeats, was_guarded } = answer;
        let operation = &self.operation;
        repeats.resize(entries.len(), false);
        for (repeat, entry) in repeats.iter_mut().zip(&entries) {
            *repeat |= entry.is_err() && operation.retries_refusals;
        }
        if operation.is_atomic() && repeats.contains(&true) {
            repeats
                .fill(piece.effect != Effect::NotIdempotent || entries.iter().all(Entry::is_err));
        }
        let mut state = self.state.lock();
        state.piece = None;
        state.pending.drain(..entries.len());
        let (mut refusal, mut goes_again) = (None, false);
        for ((&index, entry), repeat) in piece.indexes.iter().zip(entries).zip(repeats).rev() {
            if let Some(own) = entry.as_ref().err().filter(|_| repeat) {
                refusal = Some((index, own.clone()));
            }
            state.fates[index] = Fate::Answered(entry);
            let is_malformed =
                was_guarded && !operation.is_atomic() && state.fates[index].is_malformed();
            if repeat || is_malformed {
                state.pending.push_front(index);
                goes_again = true;
            }
        }
        state.was_refused = refusal.is_some();
        match refusal {
            Some((index, refusal)) => {
                Some(Err(Error::reply(operation.label_of(index), BadReply::Rejected(refusal))))
            }
            None => (!goes_again).then_some(Ok(())),
        }
    }

    /// Whether the piece was too large, and half of it is to be tried at once.
    fn halves(&self, piece: &Piece, error: &Error) -> bool {
        let halves = error.kind.is_too_large()
            && self.operation.may_be_split()
            && piece.indexes.len() > 1
            && piece.may_be_repeated(false);
        if halves {
            self.state.lock().window = Some(piece.indexes.len() / 2);
        }
        halves
    }

    fn slow_down(&self, piece: &Piece, error: &Error) {
        let reads_many = matches!(self.operation.form, Form::Merged(_)) && !piece.is_write();
        if let Some(pace) = &self.operation.pace
            && error.is_timeout()
            && (reads_many || piece.bytes() > LARGE_BYTES)
        {
            pace.note_timeout();
        }
    }
}
