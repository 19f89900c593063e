//! The one place where a failure gets its JavaScript name, cause and tags.

use serde::Serialize;

use super::{Cause, Error, Fault, Flaw, Partial};
use crate::upstash::reply::Entry;

/// Signs of a network fault that may pass, in lower case.
const TRANSIENT_SIGNS: [&str; 7] = [
    "und_err_",
    "connect timeout error",
    "fetch failed",
    "econnreset",
    "enotfound",
    "etimedout",
    "eai_again",
];

/// What `lib/errors.js` turns into the value to throw.
#[derive(Serialize)]
pub struct Description<'a> {
    origin: Origin<'a>,
    tags: Tags<'a>,
    failures: Option<Vec<(&'a str, Description<'a>)>>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
enum Origin<'a> {
    Created { name: &'a str, message: String, cause: Option<Cause> },
    Thrown { index: u32 },
    Aborted,
}

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Tags<'a> {
    non_retryable: Option<bool>,
    http_status: Option<u16>,
    retry_after_ms: Option<u128>,
    attempts: Option<u32>,
    results: Option<&'a [Entry]>,
    ran_count: Option<usize>,
    unconfirmed_count: Option<usize>,
    unsent_count: Option<usize>,
    written_keys: Option<&'a [String]>,
}

impl<'a> From<&'a Error> for Description<'a> {
    fn from(error: &'a Error) -> Self {
        let mut tags = Tags { non_retryable: error.is_final.then_some(true), ..Tags::default() };
        let origin = match &*error.fault {
            Fault::Aborted => Origin::Aborted,
            Fault::Thrown(thrown) => Origin::Thrown { index: thrown.index },
            fault => {
                tags.non_retryable = (error.is_final || fault.is_permanent()).then_some(true);
                tags.attempts = Some(error.attempts);
                tags.retry_after_ms = fault.retry_after().map(|wait| wait.as_millis());
                if let Fault::Http { status, .. } = fault {
                    tags.http_status = *status;
                }
                Origin::Created {
                    name: fault.name(),
                    message: fault.to_string(),
                    cause: fault.cause(),
                }
            }
        };
        let mut failures = None;
        match error.partial.as_deref() {
            Some(Partial::Pipeline { results, unconfirmed, unsent }) => {
                tags.results = Some(results);
                tags.ran_count = Some(results.len());
                tags.unconfirmed_count = Some(*unconfirmed);
                tags.unsent_count = Some(*unsent);
            }
            Some(Partial::Keys { written, failures: failed }) => {
                tags.written_keys = Some(written);
                failures = Some(failed.iter().map(|(key, error)| (&**key, error.into())).collect());
            }
            None => {}
        }
        Self { origin, tags, failures }
    }
}

impl Fault {
    fn name(&self) -> &str {
        match self {
            Self::BadInput(_) | Self::Network { .. } => "TypeError",
            Self::Timeout => "TimeoutError",
            Self::StoredNotJson { .. } => "SyntaxError",
            Self::Thrown(thrown) => &thrown.name,
            _ => "Error",
        }
    }

    pub fn cause(&self) -> Option<Cause> {
        let (name, message, code) = match self {
            Self::Network { code, reason, .. } => ("Error", &**reason, Some(&**code)),
            Self::Reply { flaw: Flaw::NotJson { reason, .. }, .. } => {
                ("SyntaxError", &**reason, None)
            }
            // Not the parser's own message, which quotes the value.
            Self::Reply { flaw: Flaw::SnapshotNotJson, .. } => {
                ("SyntaxError", "The stored value is not valid JSON", None)
            }
            Self::Thrown(thrown) => return thrown.cause.clone(),
            _ => return None,
        };
        Some(Cause { name: name.into(), message: message.into(), code: code.map(Into::into) })
    }

    /// The rule of `isTransientRedisError`, which goes by what JavaScript sees of an error.
    pub fn is_transient(&self) -> bool {
        let mut texts = vec![self.to_string()];
        if let Self::Thrown(thrown) = self {
            texts.extend(thrown.code.clone());
        }
        if let Some(cause) = self.cause() {
            texts.push(cause.message);
            texts.extend(cause.code);
        }
        let text = texts.join("\n").to_ascii_lowercase();
        self.name() == "TimeoutError" || TRANSIENT_SIGNS.iter().any(|sign| text.contains(sign))
    }
}
