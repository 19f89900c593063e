//! What all kinds of call are made with.

use std::sync::Arc;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value as Json, json};
use tokio::task::JoinHandle;

use crate::client::{Fence, Setup};
use crate::error::{Error, Result};
use crate::helpers::common::batch::BatchOptions;
use crate::helpers::values::get::Found;
use crate::helpers::values::set::Write;
use crate::protocol::{Argument, Command, Stored, Ttl, Value};
use crate::sim::history::{Told, Waits};
use crate::sim::network::{AGE_STEP, Network};
use crate::sim::redis::{Words, words};

const TTL: Ttl = Ttl::new(9000);
pub(super) const LOCK_TTL: Ttl = Ttl::new(2 * AGE_STEP.as_millis() as u64);
/// What a call said of each of its steps, and its error.
type Outcome = (Vec<Told>, Option<Error>);

/// A call that has been made.
pub(crate) struct Plan {
    pub name: &'static str,
    pub steps: Vec<Words>,
    /// Without `autoPipeline`, or `None` if it stays outside the order with that option too.
    pub waits: Option<Waits>,
    pub is_transaction: bool,
    pub is_always_guarded: bool,
    pub oddities: Oddities,
    /// Whether a deadline or a signal ends it.
    pub is_bounded: bool,
    pub outcome: BoxFuture<'static, Outcome>,
}

/// What a call needs of the run around it.
pub(crate) trait Surroundings: Send + Sync {
    fn network(&self) -> &Network;
    /// Makes a call of any kind. It has reserved its keys when this returns, as in JavaScript.
    fn start_call(self: Arc<Self>, fence: Option<Arc<Fence>>) -> JoinHandle<()>;
}

/// What in a call's commands the server may not take.
#[derive(Default)]
pub(crate) struct Oddities {
    /// It has a script that the server may not know or not take. A `MULTI` then runs the rest.
    pub may_skip_a_step: bool,
    pub may_fail: bool,
    /// The steps that no script can run here.
    pub unguardable: Vec<usize>,
}

pub(super) struct Caller {
    pub world: Arc<dyn Surroundings>,
    pub number: usize,
    pub setup: Setup,
    pub random: Rng,
    pub steps: Vec<Words>,
    pub oddities: Oddities,
}

impl Caller {
    pub(super) fn plan(
        self,
        name: &'static str,
        waits: Option<Waits>,
        outcome: impl Future<Output = Outcome> + Send + 'static,
    ) -> Plan {
        let (steps, outcome) = (self.steps, Box::pin(outcome));
        Plan {
            name,
            steps,
            waits,
            is_transaction: false,
            oddities: self.oddities,
            is_always_guarded: false,
            is_bounded: true,
            outcome,
        }
    }

    /// For a call that succeeds or fails as a whole.
    pub(super) fn plan_writes<T>(
        self,
        name: &'static str,
        outcome: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Plan {
        let done = vec![Told::Done; self.steps.len()];
        self.plan(name, Some(Waits::ForWrites), outcome.map(|outcome| told(outcome.map(|_| done))))
    }

    pub(super) fn tag(&self) -> usize {
        1_000_000 + 100 * self.number + self.steps.len()
    }

    pub(super) fn key(&mut self, kind: &str) -> String {
        format!("{kind}{}", self.random.u8(..2))
    }

    /// Some are large enough for a few to pass the server's limit.
    pub(super) fn value(&mut self) -> String {
        let padding = if self.random.u8(..4) == 0 { 8000 } else { 0 };
        format!("{}{}", self.tag(), ".".repeat(padding))
    }

    pub(super) fn batch_options(&mut self) -> BatchOptions {
        BatchOptions { max_bytes: self.random.bool().then_some(100), on_progress: None }
    }

    pub(super) fn add_write(&mut self, key: String) -> Write {
        let value = self.value();
        self.steps.push(words(&format!("SET {key} {value} EX {TTL}")));
        Write { key, value, ttl: Some(TTL) }
    }

    pub(super) fn add_any_write(&mut self) -> Write {
        let key = self.key("value");
        self.add_write(key)
    }
}

pub(super) fn command_of(words: Vec<String>) -> Command {
    Command::new(&words.into_iter().map(Argument::from).collect::<Vec<_>>())
}

pub(super) fn told(outcome: Result<Vec<Told>>) -> Outcome {
    outcome.map_or_else(|error| (Vec::new(), Some(error)), |told| (told, None))
}

pub(super) fn done_if(is_done: bool) -> Vec<Told> {
    vec![if is_done { Told::Done } else { Told::Nothing }]
}

pub(super) fn result_of(value: &Value) -> Told {
    Told::Result(serde_json::from_str(&value.json()).unwrap())
}

pub(super) fn stored(found: Found) -> Told {
    told_of(found.stored)
}

pub(super) fn told_of(stored: Stored) -> Told {
    Told::Result(if let Stored::Text(text) = stored { json!(text) } else { Json::Null })
}
