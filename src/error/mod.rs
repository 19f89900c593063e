//! What can go wrong, and what each failure says about trying again.
//!
//! Callers and log classifiers match on these messages, so they are part of the public interface.

mod description;
mod thrown;

use std::fmt::{self, Display};
use std::time::Duration;

pub use description::Description;
pub use thrown::{Cause, Thrown};

use crate::limits::{MIB, PUBLISHED_BYTES, REPLY_BYTES, RESULT_NESTING};
use crate::upstash::reply::Entry;

pub type Result<T> = std::result::Result<T, Error>;

pub const PERMANENT_STATUSES: [u16; 8] = [400, 401, 403, 404, 410, 413, 422, 451];
const UNAUTHORIZED: u16 = 401;
pub const TOO_MANY_REQUESTS: u16 = 429;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    BadInput(String),
    #[error("Missing UPSTASH_REDIS_REST_URL or UPSTASH_REDIS_REST_TOKEN")]
    MissingCredentials,
    #[error("Payload too large: {:.1}MB > {}MB limit", megabytes(*bytes), PUBLISHED_BYTES / MIB)]
    PayloadTooLarge { bytes: usize },
    #[error("{message}")]
    Http { message: String, status: Option<u16>, retry_after: Option<Duration> },
    #[error("The operation was aborted due to timeout")]
    Timeout,
    #[error("fetch failed")]
    Network { code: String, reason: String, connected: bool },
    #[error("{label} {flaw}")]
    Reply { label: String, flaw: Flaw },
    #[error("The value stored at {key} is not valid JSON")]
    StoredNotJson { key: String },
    /// An exception from JavaScript, which reaches the caller as the same object.
    #[error("{}", .0.message)]
    Thrown(Thrown),
    #[error("This operation was aborted")]
    Aborted,
    #[error("seed-redis-native failed internally: {0}")]
    Internal(String),
}

/// Why a reply with a 2xx status is of no use.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("returned invalid JSON (HTTP {status})")]
    NotJson { status: u16, reason: String },
    #[error("returned an unexpected Upstash response")]
    Unexpected,
    #[error("rejected by Upstash: {0}")]
    Rejected(String),
    #[error("returned an Upstash response without a result")]
    NoResult,
    #[error("returned {got} result(s) for {sent} command(s)")]
    WrongLength { sent: usize, got: usize },
    #[error("returned a reply over the limit of {} MiB", REPLY_BYTES / MIB)]
    TooLarge,
    #[error("returned a result nested deeper than the limit of {RESULT_NESTING} levels")]
    TooDeep,
    #[error("returned a non-string result")]
    SnapshotNotText,
    #[error("returned malformed stored JSON")]
    SnapshotNotJson,
    #[error("returned a null stored snapshot")]
    SnapshotNull,
}

/// Rounds half up, as `toFixed` does. `{:.1}` alone rounds half to even.
fn megabytes(bytes: usize) -> f64 {
    (bytes as f64 / MIB as f64 * 10.0).round() / 10.0
}

/// How far a batch had come when it failed.
#[derive(Clone, Debug)]
pub enum Partial {
    Pipeline { results: Vec<Entry>, unconfirmed: usize, unsent: usize },
    Keys { written: Vec<String>, failures: Vec<(String, Error)> },
}

/// A fault, with the history of the call that met it.
#[derive(Clone, Debug)]
pub struct Error {
    pub fault: Box<Fault>,
    pub attempts: u32,
    /// Whether any of the attempts may have reached Redis.
    pub may_have_run: bool,
    /// Set to stop a caller's own `withRetry` from starting the call again.
    pub is_final: bool,
    pub partial: Option<Box<Partial>>,
}

impl Fault {
    /// Whether another attempt would meet the same answer.
    pub fn is_permanent(&self) -> bool {
        match self {
            Self::BadInput(_) | Self::MissingCredentials | Self::Aborted | Self::Internal(_) => {
                true
            }
            Self::Http { status, .. } => status.is_some_and(|s| PERMANENT_STATUSES.contains(&s)),
            Self::Reply { flaw, .. } => matches!(flaw, Flaw::TooLarge | Flaw::TooDeep),
            Self::Thrown(thrown) => thrown.non_retryable,
            _ => false,
        }
    }

    /// Whether the failure shows that Redis never ran the command.
    pub fn proves_nothing_ran(&self) -> bool {
        match self {
            Self::Http { status, .. } => matches!(status, Some(UNAUTHORIZED | TOO_MANY_REQUESTS)),
            Self::Network { connected, .. } => !connected,
            Self::Thrown(thrown) => thrown.never_connected,
            _ => false,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Http { retry_after, .. } => *retry_after,
            Self::Thrown(thrown) => thrown.retry_after(),
            _ => None,
        }
    }
}

impl Error {
    pub fn bad_input(message: impl Into<String>) -> Self {
        Fault::BadInput(message.into()).into()
    }

    pub fn internal(reason: impl Display) -> Self {
        Fault::Internal(reason.to_string()).into()
    }

    pub fn reply(label: impl Into<String>, flaw: Flaw) -> Self {
        Fault::Reply { label: label.into(), flaw }.into()
    }

    pub fn after(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// Names what a bad argument belongs to.
    pub fn about(mut self, subject: impl Display) -> Self {
        if let Fault::BadInput(message) = &mut *self.fault {
            *message = format!("{subject}: {message}");
        }
        self
    }

    /// For helpers that callers wrap in `withRetry`, where three attempts would become nine.
    pub fn final_if_retried(mut self) -> Self {
        self.is_final |= self.attempts > 1;
        self
    }

    pub fn with_partial(self, partial: Partial) -> Self {
        Self { partial: Some(Box::new(partial)), ..self }
    }

    pub fn is_aborted(&self) -> bool {
        matches!(*self.fault, Fault::Aborted)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self {
            fault: Box::new(fault),
            attempts: 0,
            may_have_run: false,
            is_final: false,
            partial: None,
        }
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.fault.fmt(formatter)
    }
}
