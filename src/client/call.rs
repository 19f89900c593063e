//! One call of a helper: its database, its policy and its way out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::credentials::Credentials;
use super::database::Database;
use super::execution::Execution;
use super::guard::Fence;
use super::operation::Operation;
use super::settings::Settings;
use crate::error::Result;
use crate::observer::Observer;
use crate::protocol::{Command, guard};
use crate::retry::{Policy, Retrier, Timer};
use crate::transport::Transport;

/// A way to the server. Calls share a request only if their links have the same `id`.
#[derive(Clone)]
pub struct Link {
    pub id: usize,
    pub transport: Arc<dyn Transport>,
    pub timer: Option<Arc<dyn Timer>>,
}

/// All that a helper is given beside its own arguments.
#[derive(Clone)]
pub struct Context {
    pub settings: Settings,
    pub credentials: Credentials,
    pub link: Link,
    pub observer: Arc<dyn Observer>,
    pub cancelled: CancellationToken,
    pub fence: Option<Arc<Fence>>,
    pub sleep_cap: Option<Duration>,
    pub logs_retries: bool,
}

pub struct Call {
    pub retrier: Retrier,
    pub(super) credentials: Credentials,
    pub(super) link: Link,
    pub(super) fence: Option<Arc<Fence>>,
    pub(super) auto_pipeline: bool,
    pub exactly_once: bool,
    pub(super) has_sent: AtomicBool,
}

impl Context {
    /// `contract` is the helper's retry contract, which the settings may override.
    pub fn call(&self, contract: Policy) -> Arc<Call> {
        let Self { settings, link, sleep_cap, logs_retries, .. } = self;
        let policy = Policy {
            sleep_cap: *sleep_cap,
            logs_retries: *logs_retries,
            ..settings.over(contract)
        };
        let (observer, cancelled) = (self.observer.clone(), self.cancelled.clone());
        Arc::new(Call {
            retrier: Retrier::new(policy, link.timer.clone(), observer, cancelled),
            credentials: self.credentials.clone(),
            link: link.clone(),
            fence: self.fence.clone(),
            auto_pipeline: settings.auto_pipeline == Some(true),
            exactly_once: settings.exactly_once == Some(true),
            has_sent: AtomicBool::new(false),
        })
    }
}

impl Call {
    /// Reserves the operation's keys, so that operations take effect in the order of this step.
    pub fn prepare(self: &Arc<Self>, operation: Operation) -> Execution {
        Execution::new(self.clone(), operation)
    }

    /// Retries several operations as one unit. `attempt` uses `Execution::try_once`.
    pub async fn retry<T, F>(&self, attempt: impl FnMut(u32) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        self.retrier.run(attempt).await.map_err(|error| {
            let ended_in_queue = !self.has_sent.load(Relaxed) && self.retrier.check().is_err();
            if ended_in_queue && error.attempts == 1 { error.after(0) } else { error }
        })
    }

    /// What `command` adds to a request of this call.
    pub fn bytes_of(&self, command: &Command) -> usize {
        if self.exactly_once || self.fence.is_some() {
            guard::bytes_of(command)
        } else {
            command.bytes()
        }
    }

    pub fn url(&self) -> &str {
        self.credentials.endpoint.url.as_str()
    }

    pub fn observer(&self) -> &dyn Observer {
        &*self.retrier.observer
    }

    /// Warns once for each database.
    pub fn warn_once(&self, warning: &'static str) {
        if self.database().warnings.lock().insert(warning) {
            self.observer().warn(format_args!("WARNING: {warning}"));
        }
    }

    /// `None` until the server has either run a script for this token or refused one.
    pub fn allows_scripts(&self) -> Option<bool> {
        self.database().allows_scripts.lock().get(&self.credentials.token).copied()
    }

    /// Keeps the first answer: a later refusal is about one command or key.
    pub fn note_scripts(&self, are_allowed: bool) {
        let mut by_token = self.database().allows_scripts.lock();
        by_token.entry(self.credentials.token.clone()).or_insert(are_allowed);
    }

    /// Whether the server has been seen to obey `Upstash-Encoding: base64`.
    pub fn sends_base64(&self) -> &AtomicBool {
        &self.database().sends_base64
    }

    pub(super) fn database(&self) -> &Arc<Database> {
        &self.credentials.database
    }
}
