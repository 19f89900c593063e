//! The logs and traces that a call emits while it runs.

use std::fmt::Arguments;

use serde::Serialize;

use crate::error::{Error, ErrorKind, one_line};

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
    pub billed_commands: usize,
    pub request_bytes: usize,
    pub response_bytes: usize,
    pub duration_ms: f64,
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_status: Option<u16>,
}

pub trait Observer: Send + Sync {
    fn wants_logs(&self) -> bool;
    fn write(&self, level: Level, line: String);
    fn wants_traces(&self) -> bool;
    fn trace(&self, trace: Trace);

    /// Whether `NODE_DEBUG` asks for a line about each request.
    fn wants_debug(&self) -> bool {
        false
    }

    fn debug(&self, _line: String) {}

    /// Keeps the process alive until the result is dropped, for work that outlives its call.
    fn delay_exit(&self) -> Box<dyn Send> {
        Box::new(())
    }
}

impl dyn Observer + '_ {
    /// Writes one indented line, even if a key or a reply in the text has line breaks.
    pub fn log(&self, level: Level, line: Arguments) {
        if self.wants_logs() {
            self.write(level, one_line(format!("  {line}")));
        }
    }

    pub fn warn(&self, line: Arguments) {
        self.log(Level::Warn, line);
    }

    /// Logs the server's own message, for a helper that turns `error` into null or false.
    pub fn explain_refusal(&self, error: &Error) {
        if let Some(message) = error.kind.server_message() {
            self.warn(format_args!("Reason: {message}"));
        }
    }

    /// Logs the reason for `error`, for a helper that would otherwise hide the error altogether.
    pub fn explain(&self, error: &Error) {
        match &*error.kind {
            ErrorKind::Aborted | ErrorKind::MissingCredentials => {}
            kind if kind.server_message().is_some() => self.explain_refusal(error),
            _ => self.warn(format_args!("Reason: {}", error.with_cause())),
        }
    }
}
