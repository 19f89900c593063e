//! The wait between attempts, and the deadline and cancellation that bound every wait in a call.

mod policy;
mod retry_after;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

pub(crate) use policy::Policy;
pub(crate) use retry_after::parse_retry_after;

use crate::error::{Error, ErrorKind, Result};
use crate::limits::LONGEST_WAIT;
use crate::observer::Observer;

/// Sleeps in place of tokio, for tests that replace `setTimeout`.
pub trait Timer: Send + Sync {
    fn sleep(&self, duration: Duration) -> BoxFuture<'_, Result<()>>;
}

pub struct Retrier {
    pub policy: Policy,
    pub observer: Arc<dyn Observer>,
    /// What a logged retry is about, where the error alone does not say.
    pub subject: Option<String>,
    timer: Option<Arc<dyn Timer>>,
    cancelled: CancellationToken,
    deadline: Option<Instant>,
    last_retry: Option<Instant>,
}

impl Retrier {
    /// Starts the clock of the policy's deadline.
    pub fn new(
        policy: Policy,
        timer: Option<Arc<dyn Timer>>,
        observer: Arc<dyn Observer>,
        cancelled: CancellationToken,
    ) -> Self {
        let [deadline, last_retry] =
            [policy.deadline, policy.retry_window].map(|limit| Some(Instant::now() + limit?));
        Self { policy, subject: None, timer, observer, cancelled, deadline, last_retry }
    }

    /// Waits until the next attempt is due, or returns `error` if the call is not to be retried.
    pub async fn back_off(&self, error: Error, attempts: u32) -> Result<()> {
        let Policy { retries, sleep_cap, logs_retries, .. } = self.policy;
        let wait = self.policy.wait(attempts, error.kind.retry_after(), fastrand::f64());
        let is_hopeless = error.stops_retries || error.kind.is_permanent();
        let is_in_time = self.has_time_after(wait)
            && self.last_retry.is_none_or(|last| Instant::now() + wait < last);
        if is_hopeless || attempts > retries || !is_in_time {
            return Err(error);
        }
        if logs_retries {
            let (millis, why) = (wait.as_millis(), error.with_cause());
            let subject = self.subject.as_ref().map_or(String::new(), |it| format!("{it}: "));
            self.observer
                .warn(format_args!("Retry {attempts}/{retries} in {millis}ms: {subject}{why}"));
        }
        let wait = wait.min(sleep_cap.unwrap_or(wait));
        match &self.timer {
            Some(timer) => self.bounded(timer.sleep(wait)).await?,
            None => self.bounded(sleep(wait)).await,
        }
    }

    /// Runs `work`, and drops it when the call is cancelled or reaches its deadline.
    pub async fn bounded<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.check()?;
        let deadline = async {
            match self.deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.cancelled.cancelled() => Err(ErrorKind::Aborted.into()),
            () = deadline => Err(ErrorKind::Timeout.into()),
            value = work => Ok(value),
        }
    }

    pub fn has_deadline(&self) -> bool {
        self.policy.deadline.is_some_and(|limit| limit < LONGEST_WAIT)
    }

    /// Fails if the call is over already.
    pub fn check(&self) -> Result<()> {
        if self.cancelled.is_cancelled() {
            Err(ErrorKind::Aborted.into())
        } else if !self.has_time_after(Duration::ZERO) {
            Err(ErrorKind::Timeout.into())
        } else {
            Ok(())
        }
    }

    fn has_time_after(&self, wait: Duration) -> bool {
        self.deadline.is_none_or(|deadline| Instant::now() + wait < deadline)
    }
}
