//! What a client's requests have cost so far.

use parking_lot::Mutex;
use serde::Serialize;

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub requests: usize,
    pub retries: usize,
    pub hedges: usize,
    pub failures: usize,
    pub billed_commands: usize,
    pub request_bytes: usize,
    pub response_bytes: usize,
}

pub(crate) type Meter = Mutex<Stats>;
