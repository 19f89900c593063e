//! The options that a client and single calls have in common.

use std::time::Duration;

use super::credentials::Credentials;
use super::plan::part::ExactlyOnce;
use crate::limits::LONGEST_WAIT;
use crate::protocol::Prefix;
use crate::retry::Policy;

/// `None` leaves a choice to the level below: the client, then the environment and the defaults.
#[derive(Clone, Default)]
pub struct Settings {
    pub credentials: Option<Credentials>,
    pub prefix: Prefix,
    pub retries: Option<u32>,
    pub base_delay: Option<Duration>,
    pub jitter: Option<f64>,
    pub timeout: Option<Duration>,
    pub deadline: Option<Duration>,
    pub hedge_after: Option<Duration>,
    pub auto_pipeline: Option<bool>,
    pub exactly_once: Option<ExactlyOnce>,
    pub staging: Option<bool>,
    pub never_shorten: Option<bool>,
    pub renew_locks: Option<bool>,
    /// Off for the top-level helpers, which return garbled text as worldmonitor's helpers do.
    pub checks_text: bool,
}

impl Settings {
    pub fn over(&self, defaults: Policy) -> Policy {
        Policy {
            retries: self.retries.unwrap_or(defaults.retries),
            base_delay: self.base_delay.unwrap_or(defaults.base_delay),
            jitter: self.jitter.unwrap_or(defaults.jitter),
            timeout: self.timeout.unwrap_or(defaults.timeout),
            last_timeout: defaults.last_timeout.filter(|_| self.timeout.is_none()),
            deadline: self.deadline.or(defaults.deadline),
            hedge_after: self
                .hedge_after
                .or(defaults.hedge_after)
                .filter(|delay| *delay < LONGEST_WAIT),
            ..defaults
        }
    }
}
