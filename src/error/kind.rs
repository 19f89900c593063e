//! Each kind of failure. Callers and log classifiers match on these messages, so they are public.

use std::fmt::{self, Display};
use std::time::Duration;

use super::refusal::{Refusal, RefusalKind};
use super::text::cut;
use super::thrown::{Cause, Thrown};
use crate::limits::{MIB, PROXY_BODY_BYTES, PUBLISHED_BYTES, REPLY_BYTES, RESULT_NESTING};

pub(crate) mod status {
    pub(crate) const OK: u16 = 200;
    pub(crate) const BAD_REQUEST: u16 = 400;
    pub(crate) const FORBIDDEN: u16 = 403;
    pub(crate) const CONTENT_TOO_LARGE: u16 = 413;
    pub(crate) const URI_TOO_LONG: u16 = 414;
    pub(crate) const TOO_MANY_REQUESTS: u16 = 429;
    pub(crate) const HEADERS_TOO_LARGE: u16 = 431;
    pub(crate) const SERVER_ERROR: u16 = 500;

    /// The statuses with which servers relay a command's error. worldmonitor's proxy uses 500.
    pub(crate) fn may_be_from_redis(status: u16) -> bool {
        matches!(status, BAD_REQUEST | SERVER_ERROR)
    }

    pub(crate) fn is_redirect(status: u16) -> bool {
        matches!(status, 301 | 302 | 303 | 307 | 308)
    }
}

pub(crate) const PERMANENT_STATUSES: [u16; 8] = [400, 401, 403, 404, 410, 413, 422, 451];
const QUOTED_BODY_CHARACTERS: usize = 200;
const QUOTED_REFUSAL_CHARACTERS: usize = 500;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ErrorKind {
    #[error("{0}")]
    BadInput(String),
    #[error("Missing UPSTASH_REDIS_REST_URL or UPSTASH_REDIS_REST_TOKEN")]
    MissingCredentials,
    #[error("Payload too large: {:.1}MB > {}MB limit", megabytes(*bytes), PUBLISHED_BYTES / MIB)]
    PayloadTooLarge { bytes: usize },
    #[error("{0}")]
    Http(HttpFailure),
    #[error("The operation was aborted due to timeout")]
    Timeout,
    /// `thrown` is what `fetch` threw, on that transport. It reaches the caller as the same object.
    #[error("{}", thrown.as_ref().map_or("fetch failed", |thrown| &thrown.message))]
    Network { cause: Option<Cause>, connected: bool, request_bytes: usize, thrown: Option<Thrown> },
    #[error("{label} {problem}")]
    Reply { label: String, problem: BadReply },
    #[error("The value stored at {key} is not valid JSON")]
    StoredNotJson { key: String },
    #[error("The lock {key} is no longer held by this run")]
    LockLost { key: String },
    #[error("{method} gave up, as the value at {key} changed during every try")]
    Contended { method: &'static str, key: String },
    /// What the server cannot do.
    #[error("{0}")]
    Unsupported(String),
    /// An exception from the caller's code, which reaches the caller as the same object.
    #[error("{}", .0.message)]
    Thrown(Thrown),
    #[error("This operation was aborted")]
    Aborted,
    #[error("seed-redis-native could not start its network thread: {0}")]
    NoThread(String),
    #[error("seed-redis-native failed internally: {0}")]
    Internal(String),
}

/// A reply with a status outside 2xx.
#[derive(Clone, Debug, Default)]
pub struct HttpFailure {
    pub label: String,
    pub wording: Wording,
    /// A stub of `fetch` may leave it out.
    pub status: Option<u16>,
    pub body: String,
    pub refusal: Option<Refusal>,
    pub retry_after: Option<Duration>,
}

/// How the message of an HTTP failure reads.
#[derive(Clone, Copy, Debug, Default)]
pub enum Wording {
    /// `<label> failed: HTTP <n> — <body>`
    #[default]
    WithBody,
    /// `<label> failed: HTTP <n>`
    StatusOnly,
    /// `<label> failed (HTTP <n>)`
    Parenthesised,
}

/// Why a reply with a 2xx status is of no use.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadReply {
    #[error("returned invalid JSON (HTTP {status})")]
    NotJson { status: u16, reason: String },
    #[error("returned an unexpected Upstash response")]
    Unexpected,
    /// A result that the guard script does not give.
    #[error("returned an unexpected Upstash response")]
    NotTheGuards,
    #[error("rejected by Upstash: {}", cut(&.0.text, QUOTED_REFUSAL_CHARACTERS))]
    Rejected(Refusal),
    #[error("{}", Refusal::not_text().text)]
    NotUtf8,
    /// The guard could not store its record, and so ran nothing.
    #[error("rejected by Upstash: {}", cut(&.0.text, QUOTED_REFUSAL_CHARACTERS))]
    Unrecorded(Refusal),
    #[error(
        "has a reply that is too large for the server, as base64 adds a third to its bytes: {}",
        cut(&.0.text, QUOTED_REFUSAL_CHARACTERS)
    )]
    TooLargeInBase64(Refusal),
    #[error("may have been run by Redis, which has no record of its results")]
    ResultsLost,
    #[error("was turned back by the server in every form in which it was sent")]
    TurnedBack,
    #[error("returned an Upstash response without a result")]
    NoResult,
    #[error("returned {got} result(s) for {sent} command(s)")]
    WrongLength { sent: usize, got: usize },
    #[error("returned a reply over the limit of {} MiB", REPLY_BYTES / MIB)]
    TooLarge,
    #[error("returned a result nested deeper than the limit of {RESULT_NESTING} levels")]
    TooDeep,
    #[error("returned a non-string result")]
    NotText,
    #[error("returned malformed stored JSON")]
    SnapshotNotJson,
    #[error("returned a null stored snapshot")]
    SnapshotNull,
}

impl From<Refusal> for BadReply {
    fn from(refusal: Refusal) -> Self {
        if refusal.kind == RefusalKind::NotText { Self::NotUtf8 } else { Self::Rejected(refusal) }
    }
}

/// Rounds half up, as `toFixed` does. `{:.1}` alone rounds half to even.
fn megabytes(bytes: usize) -> f64 {
    (bytes as f64 / MIB as f64 * 10.0).round() / 10.0
}

impl Display for HttpFailure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { label, body, .. } = self;
        let status = self.status.map_or("undefined".into(), |status| status.to_string());
        match self.wording {
            Wording::Parenthesised => write!(out, "{label} failed (HTTP {status})"),
            Wording::WithBody if !body.is_empty() => {
                write!(out, "{label} failed: HTTP {status} — {}", cut(body, QUOTED_BODY_CHARACTERS))
            }
            _ => write!(out, "{label} failed: HTTP {status}"),
        }
    }
}

impl ErrorKind {
    pub fn needs(feature: &str, ability: &str) -> Self {
        Self::Unsupported(format!("{feature} needs a server that {ability}"))
    }

    /// Whether another attempt would receive the same answer.
    pub fn is_permanent(&self) -> bool {
        match self {
            Self::BadInput(_)
            | Self::MissingCredentials
            | Self::LockLost { .. }
            | Self::Unsupported(_)
            | Self::Aborted
            | Self::Internal(_) => true,
            Self::Http(HttpFailure { status, .. }) => match self.refusal_kind() {
                Some(RefusalKind::Temporary) => false,
                // worldmonitor's proxy answers these with a 500.
                Some(RefusalKind::Forbidden | RefusalKind::Mistake) => true,
                _ => status.is_some_and(|status| PERMANENT_STATUSES.contains(&status)),
            },
            Self::Reply { problem, .. } => {
                matches!(
                    problem,
                    BadReply::TooLarge
                        | BadReply::TooDeep
                        | BadReply::ResultsLost
                        | BadReply::NotUtf8
                )
            }
            Self::Thrown(thrown) | Self::Network { thrown: Some(thrown), .. } => {
                thrown.non_retryable
            }
            _ => false,
        }
    }

    /// Whether this answer to a request shows that Redis ran none of it.
    pub fn proves_nothing_ran(&self) -> bool {
        match self {
            _ if matches!(
                self.refusal_kind(),
                Some(RefusalKind::Temporary | RefusalKind::Quota)
            ) =>
            {
                true
            }
            // The same message is used for a reply that is too large, after the commands have run.
            Self::Http(HttpFailure { status, refusal: Some(refusal), .. })
                if refusal.kind == RefusalKind::TooLarge =>
            {
                *status == Some(status::CONTENT_TOO_LARGE) && !refusal.is_about_the_reply()
            }
            Self::Http(failure) => {
                self.is_permanent()
                    || self.is_head_too_large()
                    || failure.status == Some(status::TOO_MANY_REQUESTS)
            }
            Self::Network { connected, .. } => !connected,
            Self::LockLost { .. } => true,
            _ => false,
        }
    }

    /// Whether the server answered, and might have accepted the same commands in another form.
    pub fn may_be_about_the_request(&self) -> bool {
        let is_about_any =
            |code| matches!(code, 401 | 408 | 429 | 502..) || status::is_redirect(code);
        let is_garbled = matches!(self, Self::Reply { problem: BadReply::NotJson { .. }, .. });
        matches!(self, Self::Http(_) | Self::Reply { .. })
            && !is_garbled
            && !self.status().is_some_and(is_about_any)
            && !self.refusal().is_some_and(Refusal::is_about_any_request)
            && self.refusal_kind() != Some(RefusalKind::NoSuchEndpoint)
    }

    /// The rule of `isTransientRedisError`: the server could not be reached, or did not answer.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Thrown(thrown) | Self::Network { thrown: Some(thrown), .. } => {
                thrown.is_transient()
            }
            Self::Timeout | Self::Network { .. } => true,
            _ => false,
        }
    }

    /// Whether a request with fewer commands might pass.
    pub fn is_too_large(&self) -> bool {
        self.status() == Some(status::CONTENT_TOO_LARGE)
            || self.refusal_kind() == Some(RefusalKind::TooLarge)
            || matches!(self, Self::Reply { problem: BadReply::TooLarge, .. })
    }

    /// Whether one command of the request is over a limit, so that the others might pass without it.
    pub fn is_about_one_oversized_command(&self) -> bool {
        self.refusal_by_redis().is_some_and(|refusal| refusal.kind == RefusalKind::Oversized)
    }

    pub fn is_head_too_large(&self) -> bool {
        matches!(self.status(), Some(status::URI_TOO_LONG | status::HEADERS_TOO_LARGE))
    }

    pub fn status(&self) -> Option<u16> {
        if let Self::Http(failure) = self { failure.status } else { None }
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Http(failure) => failure.refusal.as_ref(),
            Self::Reply {
                problem:
                    BadReply::Rejected(it) | BadReply::Unrecorded(it) | BadReply::TooLargeInBase64(it),
                ..
            } => Some(it),
            _ => None,
        }
    }

    /// The refusal, unless the HTTP status shows that it came from a gateway.
    pub fn refusal_by_redis(&self) -> Option<&Refusal> {
        let is_passed_on = |code| code == status::FORBIDDEN || status::may_be_from_redis(code);
        self.refusal().filter(|_| self.status().is_none_or(is_passed_on))
    }

    pub fn refusal_mut(&mut self) -> Option<&mut Refusal> {
        match self {
            Self::Http(failure) => failure.refusal.as_mut(),
            Self::Reply { problem: BadReply::Rejected(it) | BadReply::Unrecorded(it), .. } => {
                Some(it)
            }
            _ => None,
        }
    }

    pub fn is_unrecorded(&self) -> bool {
        matches!(self, Self::Reply { problem: BadReply::Unrecorded(_), .. })
    }

    pub fn refusal_kind(&self) -> Option<RefusalKind> {
        self.refusal().map(|refusal| refusal.kind)
    }

    /// The status and the server's message, if the server sent a message.
    pub fn server_message(&self) -> Option<String> {
        let message = match (self.refusal(), self) {
            (Some(refusal), _) => &refusal.text,
            (None, Self::Http(failure)) if !failure.body.is_empty() => &failure.body,
            _ => return None,
        };
        let status = self.status().unwrap_or(status::OK);
        Some(format!("HTTP {status} — {}", cut(message, QUOTED_REFUSAL_CHARACTERS)))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Http(failure) => failure.retry_after,
            Self::Thrown(thrown) | Self::Network { thrown: Some(thrown), .. } => {
                thrown.retry_after()
            }
            _ => None,
        }
    }

    pub fn cause(&self) -> Option<Cause> {
        let syntax_error = |message: &str| Cause {
            name: "SyntaxError".into(),
            message: message.into(),
            code: None,
        };
        match self {
            Self::Network { cause, .. } => cause.clone().map(|mut cause| {
                cause.message.extend(self.size_hint());
                cause
            }),
            Self::Reply { problem: BadReply::NotJson { reason, .. }, .. } => {
                Some(syntax_error(reason))
            }
            // The parser's own message is not used, because it quotes the stored value.
            Self::Reply { problem: BadReply::SnapshotNotJson, .. } => {
                Some(syntax_error("The stored value is not valid JSON"))
            }
            Self::Thrown(thrown) => thrown.cause.clone(),
            _ => None,
        }
    }

    /// What to add to the cause when a connection broke under a large request.
    pub fn size_hint(&self) -> Option<String> {
        let Self::Network { connected: true, request_bytes, .. } = self else { return None };
        (*request_bytes > PROXY_BODY_BYTES).then(|| {
            let size = megabytes(*request_bytes);
            format!("; a likely reason is the request's size, {size:.1} MB ({request_bytes} bytes)")
        })
    }
}
