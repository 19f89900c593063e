//! One attempt to send a part in a request.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::client::database::Database;
use crate::client::database::admission::Clock;
use crate::client::database::key_order::KeyTicket;
use crate::client::database::later_writes::Watch;
use crate::client::plan::event::{Event, Evidence};
use crate::client::plan::part::{Part, PriorRequest};
use crate::client::wire::destination::Destination;
use crate::client::wire::verbatim::Relayed;
use crate::error::Error;

pub(crate) struct Attempt {
    pub part: Arc<Part>,
    pub destination: Arc<Destination>,
    pub number: u32,
    pub clock: Clock,
    pub hedge_after: Option<Duration>,
    pub may_join: bool,
    pub ticket: Weak<KeyTicket>,
    /// Set for a forwarded write.
    pub watch: Option<Arc<Watch>>,
    /// Set when the request is sent.
    pub sent: Mutex<Option<Sent>>,
    pub relayed: Mutex<Option<Relayed>>,
}

pub(crate) struct Sent {
    pub at: Instant,
    pub parts: usize,
    /// Set if the request is guarded.
    pub prior: Option<PriorRequest>,
    /// The attempt's own timeout is shorter than the timeout of the request that it shares.
    pub ends_sooner: bool,
}

impl Attempt {
    /// `None` once the request's own timer has taken over.
    pub(crate) fn due(&self, database: &Database) -> Option<Instant> {
        match &*self.sent.lock() {
            Some(sent) if !sent.ends_sooner => None,
            sent => Some(database.admission.due(self.clock, sent.as_ref().map(|sent| sent.at))),
        }
    }

    /// What is known about the attempt if no answer comes.
    pub(crate) fn unanswered(&self) -> Evidence {
        let sent = self.sent.lock();
        sent.as_ref().map_or(Evidence::Nothing, |sent| Evidence::Unanswered(sent.prior.clone()))
    }

    pub(crate) fn recorded_request(&self) -> Option<PriorRequest> {
        self.sent.lock().as_ref()?.prior.clone()
    }

    /// The event for an attempt that the client ended, such as by a timeout or an abort.
    pub(crate) fn cut_short(&self, error: Error) -> Event {
        let parts = self.sent.lock().as_ref().map_or(1, |sent| sent.parts);
        Event::failed(error, parts, self.unanswered())
    }

    /// Abandons the attempt's guarded request, unless the request has ended.
    pub(crate) fn leave(&self) {
        if let Some(Sent { prior: Some(prior), .. }) = self.sent.lock().take() {
            prior.request.abandon();
        }
    }
}
