//! The credentials, transport and per-call state with which a request is sent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::client::database::Lasting;
use crate::client::database::abilities::{Abilities, Knowledge};
use crate::client::database::process::GuardHistory;
use crate::client::meter::Meter;
use crate::error::{Refusal, redact};
use crate::observer::Observer;
use crate::protocol::{Endpoint, Prefix};
use crate::retry::Timer;
use crate::transport::Transport;

/// A way to the server. Calls share a request only if their links have the same `id`.
#[derive(Clone)]
pub struct Link {
    pub id: usize,
    pub transport: Arc<dyn Transport>,
    pub timer: Option<Arc<dyn Timer>>,
}

/// Where the requests of one call go.
pub(crate) struct Destination {
    pub endpoint: Arc<Endpoint>,
    pub token: Arc<str>,
    pub prefix: Prefix,
    pub knowledge: Arc<Knowledge>,
    pub lasting: Arc<Lasting>,
    pub guard_history: Arc<GuardHistory>,
    pub link: Link,
    pub observer: Arc<dyn Observer>,
    pub meter: Arc<Meter>,
    /// How long a 429 with no `Retry-After` pauses the database.
    pub usual_pause: Duration,
    pub has_sent: AtomicBool,
}

impl Destination {
    pub(crate) fn may_share_with(&self, other: &Self) -> bool {
        self.link.id == other.link.id && self.token == other.token && self.prefix == other.prefix
    }

    pub(crate) fn abilities(&self) -> Abilities {
        self.knowledge.abilities(self.lasting.has_run_guard.load(Relaxed))
    }

    pub(crate) fn redacted(&self, refusal: Refusal) -> Refusal {
        Refusal { text: redact(&refusal.text, &self.token), ..refusal }
    }
}
