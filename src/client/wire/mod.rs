//! Turns parts into a request, and its response into an outcome for each part.

pub(super) mod destination;
mod guarded;
mod plain;
pub(super) mod verbatim;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use self::destination::Destination;
use self::guarded::ScriptUse;
use super::database::Database;
use super::database::abilities::Ability;
use super::database::process::RequestId;
use super::operation::Form;
use super::plan::event::{Failure, Outcome, Rejected};
use super::plan::join::judge_chain;
use super::plan::part::Part;
use crate::error::{BadReply, Error, ErrorKind, HttpFailure, Refusal, RefusalKind, redact, status};
use crate::protocol::reply::{self, Reply};
use crate::protocol::{Entry, Request};
use crate::retry::parse_retry_after;
use crate::transport::{Header, HttpResponse, SYNC_TOKEN};

/// One HTTP request, however many copies of it are sent.
pub(super) struct Wire {
    pub parts: Vec<Arc<Part>>,
    pub destination: Arc<Destination>,
    pub database: Arc<Database>,
    pub request: Request,
    script: Option<ScriptUse>,
    sync_token: Option<String>,
}

impl Wire {
    pub(super) fn new(
        parts: Vec<Arc<Part>>,
        destination: Arc<Destination>,
        database: Arc<Database>,
    ) -> Self {
        let script = parts[0].is_in_script.then(|| ScriptUse::new(&parts, &database, &destination));
        let request = match &script {
            Some(script) => script.request(&parts, false),
            None => plain::request(&parts, &destination),
        };
        let sync_token =
            database.lasting.sync_token.get().filter(|_| parts[0].operation.forwarded.is_none());
        Self { parts, destination, database, request, script, sync_token }
    }

    /// The request's id, if the request is guarded.
    pub(super) fn id(&self) -> Option<&Arc<RequestId>> {
        self.script.as_ref()?.id.as_ref()
    }

    pub(super) fn is_in_script(&self) -> bool {
        self.script.is_some()
    }

    pub(super) fn request_for(&self, is_hedge: bool) -> Request {
        match self.script.as_ref().filter(|_| is_hedge) {
            Some(script) => script.request(&self.parts, true),
            None => self.request.clone(),
        }
    }

    pub(super) fn is_write(&self) -> bool {
        self.parts.iter().any(|part| part.is_write())
    }

    /// Whether this is a forwarded request, sent exactly as the caller wrote it.
    pub(super) fn is_verbatim(&self) -> bool {
        let lead = &self.parts[0];
        lead.operation.forwarded.is_some() && self.script.is_none() && lead.is_whole_operation()
    }

    /// Whether the request only prepares a call, or has a form that the server has yet to accept.
    pub(super) fn is_tentative(&self) -> bool {
        self.parts[0].operation.is_auxiliary
            || (self.is_in_script() && !self.destination.lasting.has_run_guard.load(Relaxed))
    }

    pub(super) fn headers(&self) -> Vec<Header> {
        let operation = &self.parts[0].operation;
        // A program's own request has its own token.
        let token =
            operation.forwarded.is_none().then(|| ["Bearer ", &self.destination.token].concat());
        let mut headers = Vec::from_iter(token.map(|token| ("Authorization".into(), token)));
        if self.request.body.is_some() {
            let kind = if self.request.is_binary { "octet-stream" } else { "json" };
            headers.push(("Content-Type".into(), ["application/", kind].concat()));
        }
        if operation.in_base64 {
            headers.push(("Upstash-Encoding".into(), "base64".into()));
        }
        headers.extend(self.sync_token.clone().map(|token| (SYNC_TOKEN.into(), token)));
        headers
    }

    /// Returns an outcome for each part, or the failure of the whole request. For a request in the
    /// guard script, also sets `inner_commands` to the number of billed commands that ran.
    pub(super) fn read(
        &self,
        response: HttpResponse,
        inner_commands: &mut Option<usize>,
    ) -> Result<Vec<Outcome>, Failure> {
        let HttpResponse { ok, status, retry_after, body, .. } = response;
        if !ok {
            let retry_after = retry_after
                .filter(|_| status == Some(status::TOO_MANY_REQUESTS))
                .and_then(|header| parse_retry_after(&header, SystemTime::now()));
            let body = body.unwrap_or_default();
            let refusal = reply::refusal_in(&body)
                .map(|it| self.destination.redacted(it.with_status(status)));
            let body = redact(&body, &self.destination.token);
            let failure =
                HttpFailure { status, body, refusal, retry_after, ..HttpFailure::default() };
            return Err(self.failure(ErrorKind::Http(failure).into()));
        }
        let outcomes = body.and_then(|body| {
            let reply = Reply { body: &body, status: status.unwrap_or(status::OK) };
            match &self.script {
                Some(script) => script.read(reply, &self.parts, &self.destination, inner_commands),
                None => plain::read(reply, &self.parts),
            }
        });
        let mut outcomes = outcomes.map_err(|problem| self.failure(problem.into()))?;
        self.finish(&mut outcomes);
        Ok(outcomes)
    }

    /// Works out whether the commands may have run, and which aspect of the request was rejected.
    pub(super) fn failure(&self, mut error: Error) -> Failure {
        if let Some(refusal) = error.kind.refusal_mut() {
            *refusal = self.destination.redacted(refusal.clone());
        }
        let mut commands = self.parts.iter().flat_map(|part| &part.commands);
        // The guard catches the errors of the scripts that it carries.
        let script_failed = self.script.is_none()
            && commands.any(|command| command.is_script())
            && error.kind.status().is_none_or(status::may_be_from_redis)
            && error.kind.refusal_mut().is_some_and(Refusal::reclassify_as_script_error);
        let rejected = match error.kind.refusal_kind() {
            _ if self.drops_sync_token(&error) => Some(Rejected::Detail),
            Some(RefusalKind::NoSuchEndpoint) if self.stops_using_paths() => Some(Rejected::Detail),
            _ => self
                .script
                .as_ref()
                .and_then(|it| it.rejection(&error, &self.destination.knowledge)),
        };
        let may_have_run = match rejected {
            Some(rejected) => matches!(rejected, Rejected::Crash(_) | Rejected::Answer),
            // The server may have ended the script at the oversized command.
            None if self.script.is_some() && error.kind.is_about_one_oversized_command() => {
                self.parts.iter().flat_map(|part| &part.commands).nth(1).is_some()
            }
            None => script_failed || !error.kind.proves_nothing_ran(),
        };
        Failure { error, parts: self.parts.len(), may_have_run, rejected }
    }

    /// If the server temporarily refused the record, it would have refused each write too, so every
    /// command is given that refusal.
    pub(super) fn outcomes_of(&self, failure: Failure) -> Vec<Outcome> {
        let outcome = |part: &Arc<Part>| match &*failure.error.kind {
            ErrorKind::Reply { problem: BadReply::Unrecorded(refusal), .. }
                if failure.rejected.is_none() =>
            {
                Outcome::answered(vec![Err(refusal.clone()); part.indexes.len()])
            }
            _ => Outcome::Failed(failure.clone()),
        };
        self.parts.iter().map(outcome).collect()
    }

    fn finish(&self, outcomes: &mut [Outcome]) {
        let mut has_refusals = false;
        for (part, outcome) in self.parts.iter().zip(&mut *outcomes) {
            let Outcome::Answered { entries, .. } = outcome else { continue };
            for (&index, entry) in part.indexes.iter().zip(entries) {
                let Entry::Err(refusal) = entry else { continue };
                if part.operation.commands[index].is_script() {
                    refusal.reclassify_as_script_error();
                }
                if part.operation.forwarded.is_none() {
                    *refusal = self.destination.redacted(refusal.clone());
                }
                has_refusals = true;
            }
        }
        if has_refusals {
            judge_chain(&self.parts, outcomes);
        }
    }

    fn drops_sync_token(&self, error: &Error) -> bool {
        let is_refused = error.kind.status() == Some(status::HEADERS_TOO_LARGE);
        let token = self.sync_token.as_ref().filter(|_| is_refused);
        token.inspect(|token| self.database.lasting.sync_token.refuse(token.len())).is_some()
    }

    fn stops_using_paths(&self) -> bool {
        let used_a_path =
            self.parts[0].operation.form == Form::GetByPath && self.request.body.is_none();
        if used_a_path {
            self.destination.knowledge.note_lacking(Ability::Paths);
        }
        used_a_path
    }
}
