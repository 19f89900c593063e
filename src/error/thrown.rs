//! What Rust knows of a JavaScript exception. The object itself stays with its call.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Thrown {
    /// Where the call keeps the object.
    pub index: u32,
    pub name: String,
    pub message: String,
    pub code: Option<String>,
    pub cause: Option<Cause>,
    pub non_retryable: bool,
    /// An earlier call set `nonRetryable` on this very object, when its retries were spent.
    pub is_tagged_by_us: bool,
    retry_after_ms: Option<f64>,
    #[serde(skip)]
    pub never_connected: bool,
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
}

impl Cause {
    /// Node's error for a refused dual-stack connection has a code and an empty message.
    pub fn summary(&self) -> &str {
        match &self.code {
            Some(code) if self.message.is_empty() => code,
            _ => &self.message,
        }
    }
}
