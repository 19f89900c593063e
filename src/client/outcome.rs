//! Splits a response, or the lack of one, into an outcome for each member of its request.

use std::sync::Arc;
use std::time::SystemTime;

use super::attempt::Member;
use super::exchange::{Exchange, commands_of};
use super::operation::{Form, Reading};
use super::piece::{Piece, Unguarded};
use crate::error::{BadReply, Error, ErrorKind, HttpFailure, Refusal, RefusalKind, Result, status};
use crate::protocol::guard::{self, Verdict};
use crate::protocol::reply::{self, Reply};
use crate::protocol::{Entry, commands_to_repeat};
use crate::retry::parse_retry_after;
use crate::transport::HttpResponse;

/// One for each member, or `None` if the guard script found the request given up.
pub type Verdicts = Option<Vec<Verdict>>;

pub enum Outcome {
    Answered(Answer),
    /// Nothing went wrong with the call itself, so this costs it no attempt and no wait.
    SendAgain,
    Failed(Error),
}

pub struct Answer {
    /// One for each of the piece's indexes.
    pub entries: Vec<Entry>,
    /// Which of them to send again after a temporary refusal. Empty if there was none.
    pub repeats: Vec<bool>,
    pub was_guarded: bool,
}

impl Exchange {
    pub fn judge(&self, response: HttpResponse) -> Result<Verdicts> {
        if !response.ok {
            let HttpResponse { status, retry_after, body, .. } = response;
            let retry_after = retry_after
                .filter(|_| status == Some(status::TOO_MANY_REQUESTS))
                .and_then(|header| parse_retry_after(&header, SystemTime::now()));
            let failure = self.http_failure(status, &body.unwrap_or_default());
            return Err(ErrorKind::Http(HttpFailure { retry_after, ..failure }).into());
        }
        let status = response.status.unwrap_or(status::OK);
        let verdicts = response.body.and_then(|body| self.read(Reply { body: &body, status }));
        verdicts.map_err(|problem| match problem {
            BadReply::Rejected(refusal) => BadReply::Rejected(self.redacted(refusal)).into(),
            problem => problem.into(),
        })
    }

    fn read(&self, reply: Reply) -> std::result::Result<Verdicts, BadReply> {
        let (lead, pieces) = (self.lead(), self.members.iter().map(|member| &member.piece));
        if let Some(flight) = &self.flight {
            let counts: Vec<_> = pieces.map(|piece| piece.commands.len()).collect();
            let verdicts = guard::verdicts(reply.result()?, &counts, lead.operation.in_base64)?;
            self.call().note_scripts(true);
            let is_expected = verdicts.is_some() || !flight.is_awaited();
            return if is_expected { Ok(verdicts) } else { Err(BadReply::Unexpected) };
        }
        if self.members.len() > 1 {
            let mut entries = reply.entries(commands_of(&self.members).len())?.into_iter();
            let share = |piece: &Arc<Piece>| entries.by_ref().take(piece.commands.len()).collect();
            return Ok(Some(pieces.map(share).map(Verdict::Ran).collect()));
        }
        let (operation, count) = (&lead.operation, lead.indexes.len());
        let entries = match (operation.form, operation.reading) {
            (_, Reading::Lenient) => reply.lenient_entries(count)?,
            _ if operation.is_list() => reply.entries(count)?,
            (Form::Merged(_), _) => reply.texts(count)?,
            (_, Reading::Text) => vec![Ok(reply.text()?)],
            (_, Reading::WholeObject) => vec![Ok(reply.whole_object()?)],
            (_, Reading::Json) => vec![Ok(reply.value()?)],
        };
        Ok(Some(vec![Verdict::Ran(entries)]))
    }

    pub fn outcomes(&self, verdicts: Result<Verdicts>) -> Vec<Outcome> {
        let members = self.members.iter();
        match verdicts {
            Err(error) => {
                let outcome = |member: &Arc<Member>| match self.falls_back(member, &error) {
                    true => Outcome::SendAgain,
                    false => Outcome::Failed(error.clone()),
                };
                members.map(outcome).collect()
            }
            Ok(None) => members.map(|_| Outcome::SendAgain).collect(),
            Ok(Some(verdicts)) => {
                let mut repeats = self.repeats(&verdicts).into_iter();
                let outcome = |(member, verdict): (&Arc<Member>, _)| {
                    let repeats = repeats.next().unwrap_or_default();
                    self.after_answer(&member.piece, verdict, repeats)
                };
                members.zip(verdicts).map(outcome).collect()
            }
        }
    }

    /// Judges each member's commands alone, but those that follow each other on a key together.
    fn repeats(&self, verdicts: &[Verdict]) -> Vec<Vec<bool>> {
        let is_temporary = |entry: &Entry| {
            entry.as_ref().is_err_and(|refusal| refusal.kind == RefusalKind::Temporary)
        };
        let refused_in = |verdict: &Verdict| verdict.entries().iter().map(is_temporary).collect();
        if !verdicts.iter().flat_map(Verdict::entries).any(is_temporary) {
            return Vec::new();
        }
        let mut repeats: Vec<Vec<bool>> = verdicts.iter().map(refused_in).collect();
        let (mut chained, mut chain) = (Vec::new(), Vec::new());
        for (member, flags) in self.members.iter().zip(&mut repeats) {
            let commands = commands_of(std::slice::from_ref(member));
            if member.chain_ticket.is_some() {
                chain.extend(commands.into_iter().take(flags.len()));
                chained.extend(flags);
            } else if flags.len() == commands.len() {
                *flags = commands_to_repeat(&commands, flags);
            }
        }
        let refused: Vec<_> = chained.iter().map(|flag| **flag).collect();
        for (flag, repeat) in chained.into_iter().zip(commands_to_repeat(&chain, &refused)) {
            *flag = repeat;
        }
        repeats
    }

    fn after_answer(&self, piece: &Piece, verdict: Verdict, repeats: Vec<bool>) -> Outcome {
        let was_guarded = self.flight.is_some();
        piece.history.lock().forget_results();
        // If a command is forbidden outside the script too, the script was not what was refused.
        let is_forbidden =
            |entry: &Entry| entry.as_ref().is_err_and(|it| it.kind == RefusalKind::Forbidden);
        if piece.history.lock().unguarded == Some(Unguarded::ScriptsRefused)
            && !verdict.entries().iter().any(is_forbidden)
        {
            piece.call.note_scripts(false);
        }
        let mut entries = match (verdict, piece.fence()) {
            (Verdict::Ran(entries), _) => entries,
            (Verdict::LockNotHeld, Some(fence)) => return Outcome::Failed(piece.fenced_out(fence)),
            (Verdict::LockNotHeld, None) => return Outcome::Failed(BadReply::Unexpected.into()),
        };
        if piece.operation.is_list() {
            if piece.operation.forwarded.is_none() {
                entries =
                    entries.into_iter().map(|it| it.map_err(|it| self.redacted(it))).collect();
            }
            return Outcome::Answered(Answer { entries, repeats, was_guarded });
        }
        let (is_shared, repeats) = (was_guarded || self.members.len() > 1, repeats.contains(&true));
        match (&entries[0], piece.operation.form) {
            (Err(refusal), _) if was_guarded && refusal.kind == RefusalKind::NotInScript => {
                piece.history.lock().unguarded = Some(Unguarded::Malformed);
                return Outcome::SendAgain;
            }
            (Err(refusal), _) => return Outcome::Failed(self.as_if_alone(piece, refusal, repeats)),
            (Ok(_), _) if repeats => return Outcome::SendAgain,
            (Ok(merged), Form::Merged(_)) if is_shared => {
                match reply::spread(merged, piece.indexes.len()) {
                    Ok(spread) => entries = spread,
                    Err(problem) => return Outcome::Failed(problem.into()),
                }
            }
            (Ok(_), _) => {}
        }
        Outcome::Answered(Answer { entries, repeats: Vec::new(), was_guarded })
    }

    /// A refused command fails with the 400 that it would have met in a request of its own.
    fn as_if_alone(&self, piece: &Piece, refusal: &Refusal, may_repeat: bool) -> Error {
        let body = reply::entry_json(Err(refusal.clone()));
        let failure = self.http_failure(Some(status::BAD_REQUEST), &body);
        if let Some(forwarded) = &piece.operation.forwarded
            && let Some((response, _)) = &mut *forwarded.latest.lock()
        {
            (response.ok, response.status, response.body) = (false, failure.status, Ok(body));
        }
        let script_failed = piece.commands[0].is_script()
            && matches!(refusal.kind, RefusalKind::Mistake | RefusalKind::Other);
        Error {
            stops_retries: !may_repeat,
            may_have_run: script_failed,
            ..ErrorKind::Http(failure).into()
        }
    }

    fn http_failure(&self, status: Option<u16>, body: &str) -> HttpFailure {
        let refusal = reply::refusal_in(body).map(|refusal| self.redacted(refusal));
        let body = self.call().credentials.redact(body);
        HttpFailure { status, body, refusal, ..HttpFailure::default() }
    }

    fn redacted(&self, refusal: Refusal) -> Refusal {
        Refusal { text: self.call().credentials.redact(&refusal.text), ..refusal }
    }
}
