//! What a call tells the outside world while it runs.

use std::fmt::Arguments;

use serde::Serialize;

#[derive(Clone, Copy)]
pub enum Level {
    Log,
    Warn,
    Error,
}

/// One HTTP request, once it has ended. It holds no value, no token and no text from the server.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    pub label: String,
    pub url: String,
    pub attempt: u32,
    pub hedge: bool,
    pub commands: usize,
    pub request_bytes: usize,
    pub duration_ms: f64,
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_status: Option<u16>,
}

pub trait Observer: Send + Sync {
    fn log(&self, level: Level, line: Arguments);
    fn wants_traces(&self) -> bool;
    fn trace(&self, trace: Trace);
}
