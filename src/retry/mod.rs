//! The one retry loop, and the deadline and cancellation that bound every wait in a call.

mod policy;
mod retry_after;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

pub use policy::Policy;
pub use retry_after::parse_retry_after;

use crate::error::{Error, Fault, Result};
use crate::observer::{Level, Observer};
use crate::transport::Transport;

/// Whether an attempt that may already have reached Redis can be made again.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    Harmless,
    Harmful,
}

pub struct Retrier {
    pub policy: Policy,
    pub transport: Arc<dyn Transport>,
    pub observer: Arc<dyn Observer>,
    cancelled: CancellationToken,
    deadline: Option<Instant>,
}

impl Retrier {
    /// Starts the clock of the policy's deadline.
    pub fn new(
        policy: Policy,
        transport: Arc<dyn Transport>,
        observer: Arc<dyn Observer>,
        cancelled: CancellationToken,
    ) -> Self {
        let deadline = policy.deadline.map(|limit| Instant::now() + limit);
        Self { policy, transport, observer, cancelled, deadline }
    }

    /// Calls `attempt` with 1, 2, … until it succeeds or must not be called again.
    pub async fn run<T, F>(&self, repeat: Repeat, mut attempt: impl FnMut(u32) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut attempts = 0;
        let mut may_have_run = false;
        let error = loop {
            if let Err(error) = self.check() {
                break error;
            }
            attempts += 1;
            let error = match attempt(attempts).await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            may_have_run |= !error.fault.proves_nothing_ran();
            if may_have_run && repeat == Repeat::Harmful {
                break error;
            }
            if let Err(error) = self.back_off(error, attempts).await {
                break error;
            }
        };
        Err(Error { attempts, may_have_run, ..error })
    }

    /// Waits until the next attempt is due, or gives `error` back if there is to be none.
    pub async fn back_off(&self, error: Error, attempts: u32) -> Result<()> {
        let Policy { retries, sleep_cap, .. } = self.policy;
        let wait = self.policy.wait(attempts, error.fault.retry_after(), fastrand::f64());
        if error.fault.is_permanent() || attempts > retries || !self.has_time_after(wait) {
            return Err(error);
        }
        let millis = wait.as_millis();
        let cause = error.fault.cause().map(|cause| format!(" (cause: {})", cause.summary()));
        let cause = cause.unwrap_or_default();
        self.observer.log(
            Level::Warn,
            format_args!("  Retry {attempts}/{retries} in {millis}ms: {error}{cause}"),
        );
        self.bounded(self.transport.sleep(wait.min(sleep_cap.unwrap_or(wait)))).await?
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
            () = self.cancelled.cancelled() => Err(Fault::Aborted.into()),
            () = deadline => Err(Fault::Timeout.into()),
            value = work => Ok(value),
        }
    }

    /// Fails if the call is over already.
    pub fn check(&self) -> Result<()> {
        if self.cancelled.is_cancelled() {
            Err(Fault::Aborted.into())
        } else if !self.has_time_after(Duration::ZERO) {
            Err(Fault::Timeout.into())
        } else {
            Ok(())
        }
    }

    fn has_time_after(&self, wait: Duration) -> bool {
        self.deadline.is_none_or(|deadline| Instant::now() + wait < deadline)
    }
}
