//! What Rust knows of an exception that it did not create.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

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

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Thrown {
    /// The exception itself, so that the layer that caught it can rethrow it.
    #[serde(skip)]
    pub original: Option<Arc<dyn Any + Send + Sync>>,
    pub name: String,
    pub message: String,
    pub code: Option<String>,
    pub cause: Option<Cause>,
    pub non_retryable: bool,
    /// An earlier call set `nonRetryable` on this same object when it ran out of retries.
    pub is_tagged_by_us: bool,
    /// Set if an earlier call created this error, so that its kind is known.
    known_transient: Option<bool>,
    has_http_status: bool,
    retry_after_ms: Option<f64>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Cause {
    pub name: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
}

impl Thrown {
    pub fn retry_after(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.retry_after_ms? / 1000.0).ok()
    }

    /// A foreign error has no known kind, so its name, code and message decide.
    pub fn is_transient(&self) -> bool {
        let cause = self.cause.iter().flat_map(|cause| cause.code.iter().chain([&cause.message]));
        let mut texts = self.code.iter().chain([&self.message]).chain(cause);
        let has_sign = |text: &String| {
            let text = text.to_ascii_lowercase();
            TRANSIENT_SIGNS.iter().any(|sign| text.contains(sign))
        };
        self.known_transient.unwrap_or_else(|| {
            !self.has_http_status && (self.name == "TimeoutError" || texts.any(has_sign))
        })
    }
}

impl Cause {
    pub fn network(code: impl Into<String>, message: String) -> Self {
        Self { name: "Error".into(), message, code: Some(code.into()) }
    }

    /// Node's error for a refused dual-stack connection has a code and an empty message.
    pub fn summary(&self) -> &str {
        match &self.code {
            Some(code) if self.message.is_empty() => code,
            _ => &self.message,
        }
    }
}
