//! The options that `configure` and single calls have in common.

use std::time::Duration;

use super::Arg;
use crate::database::Credentials;
use crate::error::{Error, Result};
use crate::retry::Policy;

/// `None` leaves a choice to the level below: `configure`, then the environment and the defaults.
#[derive(Clone, Default)]
pub struct Tuning {
    pub credentials: Option<Credentials>,
    pub retries: Option<u32>,
    pub base_delay: Option<Duration>,
    jitter: Option<f64>,
    timeout: Option<Duration>,
    deadline: Option<Duration>,
    hedge_after: Option<Duration>,
}

impl Tuning {
    pub const NAMES: [&str; 8] = [
        "url",
        "token",
        "retries",
        "baseDelayMs",
        "jitter",
        "timeoutMs",
        "deadlineMs",
        "hedgeAfterMs",
    ];

    /// Sets `option`, one of `options`, if it is among `NAMES`. `undefined` clears it.
    pub fn set(&mut self, option: &Arg, options: &Arg) -> Result<()> {
        match &*option.name {
            "url" | "token" => self.credentials = read_pair(options)?,
            "retries" => self.retries = if_defined(option, Arg::count)?,
            "baseDelayMs" => self.base_delay = if_defined(option, Arg::delay)?,
            "jitter" => self.jitter = if_defined(option, read_share)?,
            "timeoutMs" => self.timeout = if_defined(option, Arg::time_limit)?,
            "deadlineMs" => self.deadline = if_defined(option, Arg::time_limit)?,
            "hedgeAfterMs" => self.hedge_after = if_defined(option, Arg::time_limit)?,
            _ => {}
        }
        Ok(())
    }

    pub fn over(&self, defaults: Policy) -> Policy {
        Policy {
            retries: self.retries.unwrap_or(defaults.retries),
            base_delay: self.base_delay.unwrap_or(defaults.base_delay),
            jitter: self.jitter.unwrap_or(defaults.jitter),
            timeout: self.timeout.unwrap_or(defaults.timeout),
            deadline: self.deadline.or(defaults.deadline),
            hedge_after: self.hedge_after.or(defaults.hedge_after),
            ..defaults
        }
    }
}

pub fn if_defined<'a, T>(option: &Arg<'a>, read: fn(&Arg<'a>) -> Result<T>) -> Result<Option<T>> {
    option.defined().map(|_| read(option)).transpose()
}

pub fn unknown_option(name: &str, own_names: &[&str]) -> Error {
    let known = [own_names, &Tuning::NAMES].concat().join(", ");
    Error::bad_input(format!("unknown option {name} (the options are {known})"))
}

fn read_share(option: &Arg) -> Result<f64> {
    option.number_that("a number from 0 to 1", |share| (0.0..=1.0).contains(&share))
}

fn read_pair(options: &Arg) -> Result<Option<Credentials>> {
    let read = |name| Arg::new(name, options.field(name)?).optional(Arg::string);
    match (read("url")?, read("token")?) {
        (Some(url), Some(token)) => Credentials::new(&url, &token, ["url", "token"]).map(Some),
        (None, None) => Ok(None),
        _ => Err(Error::bad_input(
            "url and token must be given together, so that a token never goes to another database",
        )),
    }
}
