//! Hands each attempt to an exchange: alone, or under `autoPipeline` joined with the other attempts
//! that are ready.
//!
//! The first call to arrive spawns the flush. The runtime runs tasks in order, so every call that
//! was ready by then arrives before the flush runs, and no timer is needed.

use std::collections::{BTreeSet, HashMap};
use std::mem::take;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use super::attempt::Attempt;
use super::exchange::exchange;
use crate::client::database::Database;
use crate::client::database::admission::{Permit, Priority};
use crate::client::plan::event::Event;
use crate::client::plan::join::{REQUEST_BYTES, RequestSize};
use crate::error::Error;
use crate::protocol::Sequence;

/// Limits the joined requests in flight, so that together they do not time out on a slow link.
const BYTES_IN_FLIGHT: usize = 4 * REQUEST_BYTES;

pub(crate) struct Dispatcher {
    pub database: Arc<Database>,
    ready: Mutex<Vec<Queued>>,
    /// By ticket number, the commands that wait for earlier writes to their keys and may follow
    /// those writes in the same request.
    followers: Mutex<HashMap<u64, Queued>>,
    bytes_in_flight: Semaphore,
}

struct Queued {
    attempt: Arc<Attempt>,
    reply: oneshot::Sender<Event>,
}

/// The attempts of one request.
#[derive(Default)]
struct Group {
    queued: Vec<Queued>,
    size: RequestSize,
}

impl Dispatcher {
    pub(crate) fn new(database: Database) -> Arc<Self> {
        Arc::new(Self {
            database: Arc::new(database),
            ready: Mutex::default(),
            followers: Mutex::default(),
            bytes_in_flight: Semaphore::new(BYTES_IN_FLIGHT),
        })
    }

    pub(crate) async fn send_alone(&self, attempt: &Arc<Attempt>, permit: Permit) -> Event {
        Box::pin(exchange(vec![attempt.clone()], &self.database, permit)).await.remove(0)
    }

    /// Sends the attempt with the other ready attempts once its turn has come. It may be sent
    /// sooner, in the same request as the writes that it waits for.
    pub(crate) async fn join(self: &Arc<Self>, attempt: &Arc<Attempt>) -> Event {
        let (reply, mut event) = oneshot::channel();
        let queued = Queued { attempt: attempt.clone(), reply };
        let queued = match attempt.ticket.upgrade().filter(|ticket| !ticket.is_first()) {
            Some(ticket) if attempt.part.may_follow() => {
                self.followers.lock().insert(ticket.number, queued);
                let follower = Follower(self, ticket.number);
                tokio::select! {
                    biased;
                    event = &mut event => return received(event, attempt),
                    () = ticket.wait_for_turn() => follower.leave(),
                }
            }
            Some(ticket) => {
                ticket.wait_for_turn().await;
                Some(queued)
            }
            None => Some(queued),
        };
        if let Some(queued) = queued {
            let mut ready = self.ready.lock();
            if ready.is_empty() {
                tokio::spawn(self.clone().flush());
            }
            ready.push(queued);
        }
        received(event.await, attempt)
    }

    async fn flush(self: Arc<Self>) {
        let mut groups: Vec<Group> = Vec::new();
        for queued in take(&mut *self.ready.lock()) {
            // Only recent groups are searched: older groups are full, unless calls are of many
            // kinds.
            match groups.iter_mut().rev().take(16).find(|group| group.accepts(&queued.attempt)) {
                Some(group) => group.push(queued),
                None => groups.push(Group::of(queued)),
            }
        }
        for group in groups {
            tokio::spawn(self.clone().send_group(group));
        }
    }

    async fn send_group(self: Arc<Self>, mut group: Group) {
        let priorities = group.queued.iter().map(|each| each.attempt.part.operation.priority);
        let priority = priorities.max().unwrap_or(Priority::Normal);
        let is_counted = group.queued.len() > 1 && priority == Priority::Normal;
        let bytes = if is_counted { group.size.tally.bytes().min(REQUEST_BYTES) } else { 0 };
        let _bytes = self.bytes_in_flight.acquire_many(bytes as u32).await;
        let permit = self.database.admission.admit(priority).await;

        group.queued.retain(|queued| !queued.reply.is_closed());
        if group.queued.is_empty() {
            return;
        }
        self.add_followers(&mut group);
        let (attempts, mut replies): (Vec<_>, Vec<_>) =
            group.queued.into_iter().map(|queued| (queued.attempt, queued.reply)).unzip();
        let all_left = async {
            for reply in &mut replies {
                reply.closed().await;
            }
        };
        let events = tokio::select! {
            biased;
            events = exchange(attempts, &self.database, permit) => events,
            () = all_left => return,
        };
        for (reply, event) in replies.into_iter().zip(events) {
            reply.send(event).ok();
        }
    }

    /// Adds the commands that wait only for writes in this request. The write and its follower must
    /// both have the request's timeout, or the write could be retried after the follower was
    /// answered.
    fn add_followers(&self, group: &mut Group) {
        let mut followers = self.followers.lock();
        if followers.is_empty() {
            return;
        }
        let timeout = group.queued.iter().map(|each| each.attempt.clock.timeout).max();
        // `included` maps each ticket to whether its call would be retried after a lost reply.
        let (mut included, mut candidates, mut seen) = (HashMap::new(), BTreeSet::new(), 0);
        // The commands that a lost reply would make run again.
        let mut repeated = Sequence::default();
        loop {
            for Queued { attempt, .. } in &group.queued[seen..] {
                if attempt.part.guard.is_none() && attempt.part.survives_a_lost_reply() {
                    attempt.part.commands.iter().for_each(|command| repeated.push(command));
                }
                let may_lead = attempt.part.may_follow() && Some(attempt.clock.timeout) == timeout;
                if let Some(ticket) = attempt.ticket.upgrade().filter(|_| may_lead) {
                    included.insert(ticket.number, attempt.part.survives_a_lost_reply());
                    candidates.extend(ticket.successors());
                }
            }
            seen = group.queued.len();
            let Some(number) = candidates.pop_first() else { return };
            let may_follow = followers.get(&number).is_some_and(|Queued { attempt, .. }| {
                // A call that is retried runs again after its follower, so the follower must be
                // retried too, and the two must be harmless to repeat together.
                let is_retried_safely = || attempt.part.is_safe_to_repeat_after(&repeated);
                let may_lead = |earlier| {
                    included
                        .get(&earlier)
                        .is_some_and(|is_retried| !is_retried || is_retried_safely())
                };
                Some(attempt.clock.timeout) == timeout
                    && group.accepts(attempt)
                    && attempt
                        .ticket
                        .upgrade()
                        .is_some_and(|ticket| ticket.waits_only_for(may_lead))
            });
            if may_follow && let Some(follower) = followers.remove(&number) {
                group.push(follower);
            }
        }
    }

    #[cfg(test)]
    pub(crate) fn is_idle(&self) -> bool {
        self.ready.lock().is_empty()
            && self.followers.lock().is_empty()
            && self.bytes_in_flight.available_permits() == BYTES_IN_FLIGHT
    }
}

impl Group {
    fn of(first: Queued) -> Self {
        let mut group = Self::default();
        group.push(first);
        group
    }

    fn accepts(&self, attempt: &Attempt) -> bool {
        let kind = |it: &Attempt| (it.part.guard.is_some(), it.hedge_after);
        let lead = &self.queued[0].attempt;
        lead.destination.may_share_with(&attempt.destination)
            && kind(lead) == kind(attempt)
            && self.size.has_room_for(&attempt.part)
    }

    fn push(&mut self, queued: Queued) {
        self.size.add(&queued.attempt.part);
        self.queued.push(queued);
    }
}

/// An entry in `followers`, which is removed on drop.
struct Follower<'a>(&'a Dispatcher, u64);

impl Follower<'_> {
    fn leave(&self) -> Option<Queued> {
        self.0.followers.lock().remove(&self.1)
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}

fn received(event: Result<Event, oneshot::error::RecvError>, attempt: &Attempt) -> Event {
    event.unwrap_or_else(|_| attempt.cut_short(Error::internal("a joined request was dropped")))
}
