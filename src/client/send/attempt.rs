//! A part on its way into one request.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::client::database::Database;
use crate::client::database::admission::Clock;
use crate::client::database::key_order::KeyTicket;
use crate::client::database::process::RequestId;
use crate::client::plan::event::{Event, Evidence};
use crate::client::plan::part::{Part, PriorRequest};
use crate::client::wire::sender::Sender;
use crate::client::wire::verbatim::Relayed;
use crate::error::Error;

pub struct Attempt {
    pub part: Arc<Part>,
    pub sender: Arc<Sender>,
    pub number: u32,
    pub clock: Clock,
    pub hedge_after: Option<Duration>,
    pub may_join: bool,
    pub ticket: Weak<KeyTicket>,
    /// Filled in when it leaves.
    pub sent: Mutex<Option<Sent>>,
    pub relayed: Mutex<Option<Relayed>>,
}

pub struct Sent {
    pub at: Instant,
    pub parts: usize,
    /// If it is guarded.
    pub request: Option<Arc<RequestId>>,
    /// If it also keeps a record.
    pub prior: Option<PriorRequest>,
    /// Its request's timeout is longer than its own.
    pub ends_sooner: bool,
}

impl Attempt {
    /// `None` once the request's own timer has taken over.
    pub fn due(&self, database: &Database) -> Option<Instant> {
        match &*self.sent.lock() {
            Some(sent) if !sent.ends_sooner => None,
            sent => Some(database.admission.due(self.clock, sent.as_ref().map(|sent| sent.at))),
        }
    }

    /// What is known of it if no answer comes.
    pub fn unanswered(&self) -> Evidence {
        let sent = self.sent.lock();
        sent.as_ref().map_or(Evidence::Nothing, |sent| Evidence::Unanswered(sent.prior.clone()))
    }

    pub fn recorded_request(&self) -> Option<PriorRequest> {
        self.sent.lock().as_ref()?.prior.clone()
    }

    /// The event of an attempt that ended from our side.
    pub fn cut_short(&self, error: Error) -> Event {
        let parts = self.sent.lock().as_ref().map_or(1, |sent| sent.parts);
        Event::failed(error, parts, self.unanswered())
    }

    /// Abandons its guarded request, unless that has ended.
    pub fn leave(&self) {
        if let Some(Sent { request: Some(request), .. }) = self.sent.lock().take() {
            request.abandon();
        }
    }
}
