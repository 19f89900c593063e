//! One attempt at a piece: its wait in the queues, and its way into a request.

use std::sync::Arc;

use super::exchange::exchange;
use super::guard::{Fence, Flight};
use super::key_order::KeyTicket;
use super::operation::{Operation, Order, Priority};
use super::outcome::{Answer, Outcome};
use super::piece::{Piece, Unguarded};
use super::silence::Clock;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{Command, Effect};

/// A piece on its way into one request.
pub struct Member {
    pub piece: Arc<Piece>,
    pub attempt: u32,
    pub is_guarded: bool,
    pub clock: Clock,
    /// Its ticket, if it may share a request with the writes before and after it on its keys.
    pub chain_ticket: Option<u64>,
}

/// Keeps a request that a member has stopped waiting for from undoing a later write.
struct Awaiting<'a>(&'a Piece);

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        let (piece, history) = (self.0, self.0.history.lock());
        if let Some(&number) = history.requests.last() {
            Flight::give_up(number);
        }
        if let Some(held) = history.joined_request.upgrade().filter(|_| piece.is_write()) {
            held.lock()
                .push(piece.call.database().pending_hedges.hold(piece.keys().cloned().collect()));
        }
    }
}

/// Sends `piece` until it has an answer or a failure that counts as an attempt.
pub async fn attempt(
    piece: &Arc<Piece>,
    number: u32,
    mut clock: Clock,
    ticket: Option<&KeyTicket>,
) -> Result<Answer> {
    loop {
        let is_guarded = piece.wants_guard() && is_guardable(piece)?;
        let is_chained =
            piece.operation.order == Order::WhenPipelined && !piece.operation.is_list();
        let chain_ticket = ticket.filter(|_| is_chained).map(|ticket| ticket.number);
        let member =
            Member { piece: piece.clone(), attempt: number, is_guarded, clock, chain_ticket };
        let member = Arc::new(member);
        let outcome = {
            let _awaiting = Awaiting(piece);
            tokio::select! {
                biased;
                outcome = send(&member, ticket) => outcome,
                () = member.clock.expiry(&piece.call.database().silence) => {
                    Outcome::Failed(cut_short(piece, ErrorKind::Timeout.into()))
                }
            }
        };
        piece.history.lock().is_in_flight = false;
        match outcome {
            Outcome::Answered(answer) => return Ok(answer),
            Outcome::Failed(error) => return Err(note_failure(&member, error)),
            Outcome::SendAgain => {
                clock = Clock::start(member.clock.timeout);
                if let Some(forwarded) = &piece.operation.forwarded {
                    forwarded.latest.lock().take();
                }
            }
        }
    }
}

/// Completes the error of an attempt that ended from our side.
pub fn cut_short(piece: &Piece, error: Error) -> Error {
    Error { may_have_run: piece.history.lock().is_in_flight, ..error }
}

async fn send(member: &Arc<Member>, ticket: Option<&KeyTicket>) -> Outcome {
    let (piece, database) = (&member.piece, member.piece.call.database());
    if member.chain_ticket.is_some() && member.may_join() {
        return database.dispatcher.join_in_order(member, ticket).await;
    }
    wait_for_keys(piece, ticket).await;
    if member.may_join() {
        return database.dispatcher.join(member).await;
    }
    // The look at the lock needs a spare connection, and must come after every wait.
    let looks_first = piece.fence().is_some() && !member.is_guarded;
    let slot =
        database.admit(if looks_first { Priority::Normal } else { piece.operation.priority }).await;
    if let Some(fence) = piece.fence()
        && let Err(error) = check_fence(member, fence).await
    {
        return Outcome::Failed(Error { may_have_run: false, ..error });
    }
    Box::pin(exchange(vec![member.clone()], slot)).await.remove(0)
}

pub async fn wait_for_keys(piece: &Piece, ticket: Option<&KeyTicket>) {
    if let Some(ticket) = ticket {
        ticket.wait_for_earlier_writes().await;
    }
    // Only once, or a retry would wait for its own earlier attempt.
    if piece.is_write() && !piece.history.lock().has_waited_for_keys {
        piece.call.database().pending_hedges.wait_for_keys(piece.keys()).await;
        piece.history.lock().has_waited_for_keys = true;
    }
}

/// Warns if it is not, since the caller asked for a guarantee that will not hold.
fn is_guardable(piece: &Piece) -> Result<bool> {
    let Some(obstacle) = piece.obstacle() else { return Ok(true) };
    if piece.operation.fence.is_some() {
        return Err(ErrorKind::Unsupported("this server refuses scripts".into()).into());
    }
    if piece.call.exactly_once && obstacle != Unguarded::Malformed {
        piece.call.warn_once(match obstacle {
            Unguarded::ScriptsRefused => "exactlyOnce is off, because this server refuses scripts",
            Unguarded::TooLarge => {
                "exactlyOnce is off for a request that is too large for a script"
            }
            _ => "exactlyOnce is off for a command that a script cannot run",
        });
    }
    if piece.fence().is_some() && obstacle != Unguarded::Malformed {
        piece.call.warn_once(Fence::WITHOUT_SCRIPTS);
    }
    Ok(false)
}

/// Without the script, the best that can be done is to look at the lock just before the write.
async fn check_fence(member: &Member, fence: &Fence) -> Result<()> {
    let piece = &member.piece;
    // An earlier attempt may have run while the lock was held, and only the script can tell.
    if fence.lost.is_cancelled() && piece.history.lock().requests.is_empty() {
        return Err(fence.lose());
    }
    if member.is_guarded {
        return Ok(());
    }
    let get = Operation::command(Command::on_key("GET", &fence.key));
    let get = piece.call.prepare(Operation { priority: Priority::CleanUp, ..get });
    let holder = get.try_once_boxed(member.attempt).await?;
    if holder.is_text(&fence.holder) { Ok(()) } else { Err(piece.fenced_out(fence)) }
}

fn note_failure(member: &Member, mut error: Error) -> Error {
    let piece = &member.piece;
    {
        let mut history = piece.history.lock();
        history.may_have_run |= error.may_have_run;
        history.needs_new_connection = error.may_have_run && error.kind.is_transient();
        // The others in its request may be what made it slow.
        if error.is_timeout() && error.may_have_run && piece.effect != Effect::NotIdempotent {
            history.most_joined = Some(1);
        }
    }
    error.stops_retries |= !piece.may_be_repeated(member.is_guarded);
    error.labelled(&piece.operation.label, piece.operation.wording)
}
