//! The `Setup` that a helper is given, and the `Call` that the helper makes from it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::credentials::Credentials;
use super::database::Database;
use super::database::abilities::{Abilities, Ability};
use super::database::key_order::KeyTicket;
use super::database::renewals::Renewals;
use super::defaults::Defaults;
use super::fence::Fence;
use super::meter::Meter;
use super::plan::part::ExactlyOnce;
use super::send::dispatcher::Dispatcher;
use super::settings::Settings;
use super::wire::destination::{Destination, Link};
use crate::error::{Error, Result, redact};
use crate::observer::Observer;
use crate::protocol::{Command, Key, Prefix, guard};
use crate::retry::{Policy, Retrier};

/// All that a helper is given beside its own arguments.
#[derive(Clone)]
pub struct Setup {
    pub settings: Settings,
    pub defaults: Defaults,
    pub credentials: Credentials,
    pub link: Link,
    pub observer: Arc<dyn Observer>,
    pub meter: Arc<Meter>,
    pub cancelled: CancellationToken,
    /// Cancels even the background work that outlives the call and its signal.
    pub shut_down: CancellationToken,
    pub fence: Option<Arc<Fence>>,
    pub sleep_cap: Option<Duration>,
    pub logs_retries: bool,
    /// This call is made from inside the function of an `update`.
    pub is_inside_update: bool,
    pub may_have_run: MayHaveRun,
}

/// Whether Redis may have run any command of a helper's call. Each error's `mayHaveRun` is this.
#[derive(Clone, Default)]
pub struct MayHaveRun(Arc<AtomicBool>);

/// What the operations of one call share: the retry policy, the deadline and `mayHaveRun`.
pub struct Call {
    pub retrier: Retrier,
    pub(super) destination: Arc<Destination>,
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) fence: Option<Arc<Fence>>,
    pub(super) auto_pipeline: bool,
    pub(super) exactly_once: ExactlyOnce,
    pub(super) checks_text: bool,
    is_inside_update: bool,
    may_have_run: MayHaveRun,
}

/// A call's place in the queues of some keys. Dropping the place leaves the queues.
pub struct Place(pub(super) Option<Arc<KeyTicket>>);

impl Place {
    pub async fn wait_for_turn(&self) {
        if let Some(ticket) = &self.0 {
            ticket.wait_for_turn().await;
        }
    }
}

impl Setup {
    /// `contract` is the helper's retry contract, which the settings may override.
    pub fn call(&self, contract: Policy) -> Arc<Call> {
        self.call_about(None, contract)
    }

    /// Each logged retry of the call names `subject`.
    pub fn call_about(&self, subject: Option<String>, contract: Policy) -> Arc<Call> {
        let Self { settings, link, sleep_cap, logs_retries, .. } = self;
        let hedge_after = contract.hedge_after.or(self.defaults.hedge_after);
        let policy = Policy {
            sleep_cap: *sleep_cap,
            logs_retries: *logs_retries,
            ..settings.over(Policy { hedge_after, ..contract })
        };
        let (observer, cancelled) = (self.observer.clone(), self.cancelled.clone());
        let Credentials { endpoint, token, dispatcher } = self.credentials.clone();
        let destination = Destination {
            prefix: settings.prefix.clone(),
            knowledge: dispatcher.database.knowledge_for((token.clone(), settings.prefix.clone())),
            guard_history: dispatcher.database.lasting.guard_history(&settings.prefix),
            lasting: dispatcher.database.lasting.clone(),
            endpoint,
            token,
            link: link.clone(),
            observer: observer.clone(),
            meter: self.meter.clone(),
            usual_pause: policy.base_delay,
            has_sent: AtomicBool::new(false),
        };
        let mut retrier = Retrier::new(policy, link.timer.clone(), observer, cancelled);
        retrier.subject = subject.map(|subject| redact(&subject, &destination.token));
        Arc::new(Call {
            retrier,
            destination: Arc::new(destination),
            dispatcher,
            fence: self.fence.clone(),
            auto_pipeline: settings.auto_pipeline == Some(true),
            exactly_once: settings.exactly_once.unwrap_or(self.defaults.exactly_once),
            checks_text: settings.checks_text,
            is_inside_update: self.is_inside_update,
            may_have_run: self.may_have_run.clone(),
        })
    }

    /// For the steps that keep a lock, which the call's signal and deadline must not end.
    pub fn for_upkeep(&self) -> Self {
        let settings = Settings { auto_pipeline: None, deadline: None, ..self.settings.clone() };
        let (cancelled, may_have_run) = (self.shut_down.clone(), MayHaveRun::default());
        Self { settings, cancelled, fence: None, may_have_run, ..self.clone() }
    }
}

impl Call {
    /// Retries several operations as one unit. `attempt` uses `Driver::try_once`.
    pub async fn retry<T, Attempt>(&self, attempt: impl Fn(u32) -> Attempt) -> Result<T>
    where
        Attempt: Future<Output = Result<T>>,
    {
        let mut number = 1;
        loop {
            let error = match attempt(number).await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            if let Err(error) = Box::pin(self.retrier.back_off(error, number)).await {
                return Err(self.failed(self.conclude(error, number)));
            }
            number += 1;
        }
    }

    /// A call to the same database that has none of this call's options, and outlives its signal.
    pub(super) fn detached(&self, policy: Policy) -> Arc<Self> {
        let observer = self.retrier.observer.clone();
        Arc::new(Self {
            retrier: Retrier::new(policy, None, observer, CancellationToken::new()),
            destination: self.destination.clone(),
            dispatcher: self.dispatcher.clone(),
            fence: None,
            auto_pipeline: false,
            exactly_once: ExactlyOnce::Off,
            checks_text: false,
            is_inside_update: false,
            may_have_run: MayHaveRun::default(),
        })
    }

    /// Sets `error.may_have_run` to whether Redis may have run any of the call's commands so far.
    pub fn failed(&self, error: Error) -> Error {
        Error { may_have_run: self.may_have_run.0.load(Relaxed), ..error }
    }

    pub(super) fn note_run(&self) {
        self.may_have_run.0.store(true, Relaxed);
    }

    /// For a conditional write whose answer shows that the call has changed nothing so far.
    pub fn note_no_effect(&self) {
        self.may_have_run.0.store(false, Relaxed);
    }

    /// Completes the call's final error. A call that ended while still queued reports no attempts.
    pub(super) fn conclude(&self, error: Error, attempts: u32) -> Error {
        let ended_in_queue = attempts == 1
            && !self.destination.has_sent.load(Relaxed)
            && self.retrier.check().is_err();
        Error { attempts: if ended_in_queue { 0 } else { attempts }, pause: None, ..error }
    }

    pub(super) fn reserve<'a>(
        &self,
        written: impl Iterator<Item = &'a Key>,
        read: impl Iterator<Item = &'a Key>,
    ) -> KeyTicket {
        let order = &self.database().key_order;
        match self.is_inside_update {
            true => order.reserve_inside_update(written, read, self.auto_pipeline),
            false => order.reserve(written, read, self.auto_pipeline),
        }
    }

    /// For reads whose operations are prepared later, a few at a time.
    pub fn reserve_reads<'a>(&self, keys: impl ExactSizeIterator<Item = &'a str> + Clone) -> Place {
        let reserve = || {
            if !self.is_inside_update && self.prefix().is_empty() {
                return self.database().key_order.reserve_reads(keys);
            }
            let keys: Vec<Key> = keys.map(|key| self.prefix().before(key).into()).collect();
            match self.is_inside_update {
                true => self.reserve([].iter(), keys.iter()),
                false => self.database().key_order.reserve_reads(keys.iter().map(|key| &**key)),
            }
        };
        Place(self.auto_pipeline.then(reserve).map(Arc::new))
    }

    /// For writes that may take several operations.
    pub fn reserve_writes<'a>(&self, keys: impl Iterator<Item = &'a str>) -> Place {
        let keys: Vec<Key> = keys.map(|key| self.prefix().before(key).into()).collect();
        Place(Some(Arc::new(self.reserve(keys.iter(), [].iter()))))
    }

    /// A nested update reserves no place, since the calls around it must not wait for it.
    pub fn reserve_update(&self, key: &str) -> Place {
        let key = self.prefix().before(key);
        let reserve = || self.database().key_order.reserve_update(key.into(), self.auto_pipeline);
        Place((!self.is_inside_update).then(reserve).map(Arc::new))
    }

    /// What `command` adds to a request of this call.
    pub fn bytes_of(&self, command: &Command) -> usize {
        let prefixes = self.prefix().len() * command.keys.len();
        match self.wants_guard() {
            true => guard::bytes_of(command) + 2 * prefixes,
            false => command.bytes() + prefixes,
        }
    }

    pub fn prefix(&self) -> &Prefix {
        &self.destination.prefix
    }

    pub fn url(&self) -> &str {
        self.destination.endpoint.url.as_str()
    }

    pub fn observer(&self) -> &dyn Observer {
        &*self.retrier.observer
    }

    pub fn redacted(&self, message: &str) -> String {
        redact(message, &self.destination.token)
    }

    pub fn unique_id(&self) -> String {
        self.database().process.unique_id()
    }

    /// Warns once for each database.
    pub fn warn_once(&self, warning: &str) {
        if self.database().is_new_warning(warning) {
            self.observer().warn(format_args!("WARNING: {warning}"));
        }
    }

    pub fn lacks_scripts(&self) -> bool {
        self.lacks(Ability::Scripts) || self.lacks(Ability::LockScripts)
    }

    pub fn lacks(&self, ability: Ability) -> bool {
        self.abilities().lacks(ability)
    }

    pub fn has_shown(&self, ability: Ability) -> bool {
        self.abilities().has_shown(ability)
    }

    pub fn is_unknown(&self, ability: Ability) -> bool {
        self.abilities().is_unknown(ability)
    }

    pub fn note(&self, ability: Ability, has: bool) {
        self.destination.knowledge.note(ability, has);
    }

    pub(super) fn abilities(&self) -> Abilities {
        self.destination.abilities()
    }

    pub fn wants_guard(&self) -> bool {
        self.exactly_once != ExactlyOnce::Off || self.fence.is_some()
    }

    pub fn renewals(&self) -> &Renewals {
        &self.database().renewals
    }

    pub(super) fn database(&self) -> &Database {
        &self.dispatcher.database
    }
}
