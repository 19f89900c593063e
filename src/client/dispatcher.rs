//! The one place where calls meet: under `autoPipeline`, those that are ready together share a
//! request.
//!
//! The first to arrive spawns the flush. The runtime runs tasks in order, so all that were ready by
//! then have arrived before it, and no timer is needed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use super::attempt::{Member, wait_for_keys};
use super::database::Database;
use super::exchange::exchange;
use super::key_order::KeyTicket;
use super::operation::Priority;
use super::outcome::Outcome;
use crate::error::Error;
use crate::limits::KIB;
use crate::protocol::{Effect, MAX_COMMANDS, Tally};

/// Joined requests must not time out on a slow link where the calls alone would not, so they are
/// kept small, and so is their sum.
const REQUEST_BYTES: usize = 256 * KIB;
const BYTES_IN_FLIGHT: usize = 4 * REQUEST_BYTES;

pub struct Dispatcher {
    ready: Mutex<Vec<Waiting>>,
    /// Commands that wait for earlier writes to their keys, and may follow them in a request.
    /// By ticket.
    followers: Mutex<HashMap<u64, Waiting>>,
    bytes_in_flight: Semaphore,
}

struct Waiting {
    member: Arc<Member>,
    reply: oneshot::Sender<Outcome>,
}

/// The members of one request.
struct Batch {
    waiting: Vec<Waiting>,
    tally: Tally,
    most_members: usize,
    returns_data: bool,
    minds_a_repeat: bool,
}

impl Default for Dispatcher {
    fn default() -> Self {
        let bytes_in_flight = Semaphore::new(BYTES_IN_FLIGHT);
        Self { ready: Mutex::default(), followers: Mutex::default(), bytes_in_flight }
    }
}

impl Member {
    pub fn may_join(&self) -> bool {
        let (piece, operation) = (&self.piece, &self.piece.operation);
        piece.call.auto_pipeline
            && operation.may_be_split()
            && !operation.in_base64
            && piece.indexes.len() < MAX_COMMANDS / 2
            && piece.bytes() < REQUEST_BYTES / 2
            && !piece.commands.iter().any(|command| command.is_binary() || command.blocks)
            && !(self.minds_a_repeat() && piece.returns_data())
            && (self.is_guarded || piece.fence().is_none())
            && piece.history.lock().most_joined != Some(1)
    }

    pub fn hedge_after(&self) -> Option<Duration> {
        let delay = self.piece.call.retrier.policy.hedge_after;
        delay.filter(|_| self.piece.may_be_hedged(self.is_guarded))
    }

    fn minds_a_repeat(&self) -> bool {
        !self.is_guarded && !self.piece.has_repeatable_result()
    }

    fn bytes(&self) -> usize {
        self.piece.commands.iter().map(|command| self.piece.call.bytes_of(command)).sum()
    }
}

impl Dispatcher {
    pub async fn join(&self, member: &Arc<Member>) -> Outcome {
        let (reply, outcome) = oneshot::channel();
        self.enqueue(Waiting { member: member.clone(), reply });
        received(outcome.await)
    }

    /// As `join`, for a command that has not yet waited for the earlier writes to its keys.
    pub async fn join_in_order(&self, member: &Arc<Member>, ticket: Option<&KeyTicket>) -> Outcome {
        let Some(number) = ticket.filter(|ticket| !ticket.is_first()).map(|ticket| ticket.number)
        else {
            wait_for_keys(&member.piece, ticket).await;
            return self.join(member).await;
        };
        let (reply, mut outcome) = oneshot::channel();
        self.followers.lock().insert(number, Waiting { member: member.clone(), reply });
        let follower = Follower(self, number);
        tokio::select! {
            biased;
            outcome = &mut outcome => return received(outcome),
            () = wait_for_keys(&member.piece, ticket) => {}
        }
        if let Some(waiting) = follower.leave() {
            self.enqueue(waiting);
        }
        received(outcome.await)
    }

    fn enqueue(&self, waiting: Waiting) {
        let mut ready = self.ready.lock();
        if ready.is_empty() {
            tokio::spawn(flush(waiting.member.piece.call.database().clone()));
        }
        ready.push(waiting);
    }
}

/// A place among the followers, which is left on drop.
struct Follower<'a>(&'a Dispatcher, u64);

impl Follower<'_> {
    fn leave(&self) -> Option<Waiting> {
        self.0.followers.lock().remove(&self.1)
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}

fn received(outcome: Result<Outcome, oneshot::error::RecvError>) -> Outcome {
    outcome.unwrap_or_else(|_| Outcome::Failed(Error::internal("a joined request was dropped")))
}

async fn flush(database: Arc<Database>) {
    let mut batches: Vec<Batch> = Vec::new();
    for waiting in take(&mut *database.dispatcher.ready.lock()) {
        // The earlier batches are full, unless there are many kinds of call.
        match batches.iter_mut().rev().take(16).find(|batch| batch.accepts(&waiting.member)) {
            Some(batch) => batch.push(waiting),
            None => batches.push(Batch::of(waiting)),
        }
    }
    for batch in batches {
        tokio::spawn(batch.send(database.clone()));
    }
}

impl Batch {
    fn of(first: Waiting) -> Self {
        let mut batch = Self {
            waiting: Vec::new(),
            tally: Tally::default(),
            most_members: usize::MAX,
            returns_data: false,
            minds_a_repeat: false,
        };
        batch.push(first);
        batch
    }

    fn accepts(&self, member: &Member) -> bool {
        let (lead, piece) = (&self.waiting[0].member, &member.piece);
        let most_members = piece.history.lock().most_joined.unwrap_or(usize::MAX);
        // Data can make the reply too large, and all that has run is then sent again.
        let clashes = (self.minds_a_repeat && piece.returns_data())
            || (self.returns_data && member.minds_a_repeat());
        lead.piece.call.link.id == piece.call.link.id
            && lead.piece.call.credentials.token == piece.call.credentials.token
            && (lead.is_guarded, lead.hedge_after()) == (member.is_guarded, member.hedge_after())
            && !clashes
            && self.waiting.len() < self.most_members.min(most_members)
            && self.tally.has_room(piece.commands.len(), member.bytes(), REQUEST_BYTES)
    }

    fn push(&mut self, waiting: Waiting) {
        let piece = &waiting.member.piece;
        self.tally.add(piece.commands.len(), waiting.member.bytes());
        self.most_members =
            self.most_members.min(piece.history.lock().most_joined.unwrap_or(usize::MAX));
        self.returns_data |= piece.returns_data();
        self.minds_a_repeat |= waiting.member.minds_a_repeat();
        self.waiting.push(waiting);
    }

    async fn send(mut self, database: Arc<Database>) {
        let priorities = self.waiting.iter().map(|each| each.member.piece.operation.priority);
        let priority = priorities.max().unwrap_or(Priority::Normal);
        let is_counted = self.waiting.len() > 1 && priority == Priority::Normal;
        let bytes = if is_counted { self.tally.bytes().min(REQUEST_BYTES) } else { 0 };
        let _bytes = database.dispatcher.bytes_in_flight.acquire_many(bytes as u32).await;
        let slot = database.admit(priority).await;

        self.waiting.retain(|waiting| !waiting.reply.is_closed());
        if self.waiting.is_empty() {
            return;
        }
        self.take_followers(&database);
        let (members, mut replies): (Vec<_>, Vec<_>) =
            self.waiting.into_iter().map(|waiting| (waiting.member, waiting.reply)).unzip();
        let all_left = async {
            for reply in &mut replies {
                reply.closed().await;
            }
        };
        let outcomes = tokio::select! {
            biased;
            outcomes = exchange(members, slot) => outcomes,
            () = all_left => return,
        };
        for (reply, outcome) in replies.into_iter().zip(outcomes) {
            reply.send(outcome).ok();
        }
    }

    /// Adds the commands that wait for nothing but members of this request. Both must time out
    /// with the request itself, or the earlier could be retried after the later has been answered.
    fn take_followers(&mut self, database: &Database) {
        let mut followers = database.dispatcher.followers.lock();
        if followers.is_empty() {
            return;
        }
        let order = &database.key_order;
        let timeout = self.waiting.iter().map(|each| each.member.clock.timeout).max();
        // After a lost reply, one that is retried must not run again behind one that is not.
        let is_retried =
            |member: &Member| member.is_guarded || member.piece.effect != Effect::NotIdempotent;
        let (mut aboard, mut not_retried) = (HashSet::new(), HashSet::new());
        let mut candidates = BTreeSet::new();
        let mut boarded = 0;
        loop {
            for Waiting { member, .. } in &self.waiting[boarded..] {
                if let Some(number) = member.chain_ticket
                    && Some(member.clock.timeout) == timeout
                {
                    aboard.insert(number);
                    not_retried.extend((!is_retried(member)).then_some(number));
                    candidates.extend(order.next_after(number, member.piece.keys()));
                }
            }
            boarded = self.waiting.len();
            let Some(number) = candidates.pop_first() else { return };
            let may_follow = followers.get(&number).is_some_and(|Waiting { member, .. }| {
                Some(member.clock.timeout) == timeout
                    && self.accepts(member)
                    && order.waits_only_for(
                        if is_retried(member) { &aboard } else { &not_retried },
                        number,
                        member.piece.keys(),
                    )
                    && !database.pending_hedges.holds_any(member.piece.keys())
            });
            if may_follow && let Some(follower) = followers.remove(&number) {
                self.push(follower);
            }
        }
    }
}
