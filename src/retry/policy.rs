//! How often to try and how long to wait. Pure arithmetic: nothing here reads a clock.

use std::time::Duration;

use crate::limits::LONGEST_WAIT;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub retries: u32,
    pub base_delay: Duration,
    /// The largest fraction of a wait that random jitter may add.
    pub jitter: f64,
    /// The most that a `Retry-After` can ask for.
    pub longest_hint: Duration,
    /// The limit on one request, body included.
    pub timeout: Duration,
    /// A longer limit for an attempt that cannot be retried.
    pub last_timeout: Option<Duration>,
    /// The limit on the whole call.
    pub deadline: Option<Duration>,
    /// No retry begins later than this, but an attempt that has begun goes on.
    pub retry_window: Option<Duration>,
    pub hedge_after: Option<Duration>,
    /// Shortens real sleeps under a test runner. It changes no decision and no log line.
    pub sleep_cap: Option<Duration>,
    pub logs_retries: bool,
}

impl Policy {
    /// The standard contract: three attempts of `seconds` each, 1 s and then 2 s apart.
    pub const fn with_timeout_secs(seconds: u64) -> Self {
        Self {
            retries: 2,
            base_delay: Duration::from_secs(1),
            jitter: 0.0,
            longest_hint: LONGEST_WAIT,
            timeout: Duration::from_secs(seconds),
            last_timeout: None,
            deadline: None,
            retry_window: None,
            hedge_after: None,
            sleep_cap: None,
            logs_retries: true,
        }
    }

    /// The wait before retry number `retry`, counted from 1, in whole milliseconds.
    /// `chance` is between 0 and 1.
    pub fn wait(&self, retry: u32, hint: Option<Duration>, chance: f64) -> Duration {
        let backoff = self.base_delay.saturating_mul(2u32.saturating_pow(retry.saturating_sub(1)));
        let seconds = backoff.max(hint.unwrap_or_default().min(self.longest_hint)).as_secs_f64();
        let millis = (seconds * (1.0 + self.jitter * chance) * 1000.0).round();
        Duration::from_millis(millis as u64).min(LONGEST_WAIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STANDARD: Policy = Policy::with_timeout_secs(10);

    #[test]
    fn the_wait_doubles_unless_the_hint_is_longer() {
        let hint = Some(Duration::from_millis(1500));
        let waits = [1, 2, 3].map(|retry| STANDARD.wait(retry, hint, 0.9).as_millis());
        assert_eq!(waits, [1500, 2000, 4000]);
    }

    #[test]
    fn jitter_only_lengthens_a_wait() {
        let policy = Policy { jitter: 0.5, ..STANDARD };
        let waits = [0.0, 0.5, 1.0].map(|chance| policy.wait(2, None, chance).as_millis());
        assert_eq!(waits, [2000, 2500, 3000]);
    }

    #[test]
    fn huge_waits_saturate() {
        assert_eq!(STANDARD.wait(u32::MAX, None, 1.0), LONGEST_WAIT);
        assert_eq!(STANDARD.wait(1, Some(Duration::MAX), 1.0), LONGEST_WAIT);
    }
}
