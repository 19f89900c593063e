//! What can go wrong, and what each failure says about trying again.

mod kind;
mod redact;
mod refusal;
mod text;
mod thrown;

use std::fmt::{self, Display};
use std::sync::Arc;

use tokio_util::sync::DropGuard;

pub(crate) use kind::{BadReply, ErrorKind, HttpFailure, PERMANENT_STATUSES, Wording, status};
pub(crate) use redact::redact;
pub(crate) use refusal::{Refusal, RefusalKind};
pub(crate) use text::{cut, one_line};
pub(crate) use thrown::{Cause, Thrown};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with the history of the call that failed.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: Box<ErrorKind>,
    pub attempts: u32,
    /// Whether Redis may have run the command in any of the attempts.
    pub may_have_run: bool,
    /// Stops our retry loop, because a repeat could do harm.
    pub stops_retries: bool,
    /// Stops a caller's own `withRetry` from starting the call again.
    pub is_final: bool,
    /// After a 429, the database stays paused for as long as the retry loop waits with this error.
    pub pause: Option<Arc<DropGuard>>,
}

impl Error {
    pub fn bad_input(message: impl Into<String>) -> Self {
        ErrorKind::BadInput(message.into()).into()
    }

    pub fn internal(reason: impl Display) -> Self {
        ErrorKind::Internal(reason.to_string()).into()
    }

    pub fn reply(label: impl Into<String>, problem: BadReply) -> Self {
        ErrorKind::Reply { label: label.into(), problem }.into()
    }

    pub fn after(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// Names what a bad argument belongs to.
    pub fn about(mut self, subject: impl Display) -> Self {
        if let ErrorKind::BadInput(message) = &mut *self.kind {
            *message = format!("{subject}: {message}");
        }
        self
    }

    /// Sets the label and wording of a request's failure for one of the calls that shared the
    /// request.
    pub fn label(&mut self, name: &str, wording: Wording) {
        match &mut *self.kind {
            ErrorKind::Http(failure) => (failure.label, failure.wording) = (name.into(), wording),
            ErrorKind::Reply { label, .. } => *label = name.into(),
            _ => {}
        }
    }

    /// Stops a caller's `withRetry` from repeating a call that was already retried, which would
    /// turn three attempts into nine.
    pub fn final_if_retried(mut self) -> Self {
        self.is_final |= self.attempts > 1;
        self
    }

    pub fn is_aborted(&self) -> bool {
        matches!(*self.kind, ErrorKind::Aborted)
    }

    pub fn is_timeout(&self) -> bool {
        matches!(*self.kind, ErrorKind::Timeout)
    }

    /// Whether this is our own timeout, or a `TimeoutError` that a stub of `fetch` threw.
    pub fn is_any_timeout(&self) -> bool {
        match &*self.kind {
            ErrorKind::Network { thrown: Some(thrown), .. } => thrown.name == "TimeoutError",
            _ => self.is_timeout(),
        }
    }

    pub fn with_cause(&self) -> String {
        match self.kind.cause() {
            Some(cause) => format!("{self} (cause: {})", cause.summary()),
            None => self.to_string(),
        }
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self {
            kind: Box::new(kind),
            attempts: 0,
            may_have_run: false,
            stops_retries: false,
            is_final: false,
            pause: None,
        }
    }
}

impl From<BadReply> for Error {
    fn from(problem: BadReply) -> Self {
        Self::reply("", problem)
    }
}

/// Callers log error messages, so each message is escaped to a single line.
impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&one_line(self.kind.to_string()))
    }
}
