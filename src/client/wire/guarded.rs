//! Commands inside the guard script.

use std::sync::Arc;

use super::plain::answer;
use crate::client::database::Database;
use crate::client::database::process::RequestId;
use crate::client::plan::event::Outcome;
use crate::client::plan::part::Part;
use crate::error::{BadReply, Error, RefusalKind, status};
use crate::protocol::Request;
use crate::protocol::guard::{self, Guarded, Position, Ruling};
use crate::protocol::reply::Reply;

pub fn request(parts: &[Arc<Part>], database: &Database) -> (Request, Option<Arc<RequestId>>) {
    let (id, awaited) = database.process.begin_request();
    let position = Position { process: database.process.id, number: id.number, awaited: &awaited };
    let guarded: Vec<_> = parts.iter().map(|part| guarded(part)).collect();
    (guard::request(&position, &guarded), Some(id))
}

pub fn read(reply: Reply, parts: &[Arc<Part>], id: &RequestId) -> Result<Vec<Outcome>, BadReply> {
    let counts: Vec<_> = parts.iter().map(|part| result_count(part)).collect();
    let Some(rulings) = guard::rulings(reply.result()?, &counts, parts[0].operation.in_base64)?
    else {
        let late = parts.iter().map(|_| Outcome::Late).collect();
        return if id.is_awaited() { Err(BadReply::Unexpected) } else { Ok(late) };
    };
    let outcome = |(part, ruling): (&Arc<Part>, _)| match ruling {
        Ruling::Ran(entries) => answer(part, entries),
        Ruling::NotRun if part.commands.is_empty() => Ok(Outcome::NotRun),
        Ruling::NotRun => Ok(Outcome::LockNotHeld),
    };
    parts.iter().zip(rulings).map(outcome).collect()
}

/// Servers have no common words for this, so any refusal that names scripts counts, but for an
/// error from inside ours.
pub fn is_refusal_of_scripts(error: &Error) -> bool {
    let Some(refusal) = error.kind.refusal() else { return false };
    let text = refusal.text.to_ascii_lowercase();
    let names_scripts = ["script", "eval", "lua"].iter().any(|word| text.contains(word))
        && !text.contains("user_script")
        && error.kind.status().is_none_or(|code| code == 403 || status::may_be_from_redis(code));
    refusal.kind == RefusalKind::Forbidden || (refusal.kind == RefusalKind::Other && names_scripts)
}

fn result_count(part: &Part) -> usize {
    if part.operation.is_list() { part.count } else { 1 }
}

fn guarded(part: &Part) -> Guarded<'_> {
    let carriers = part.guard.iter().flat_map(|guard| &guard.earlier);
    let skipped = part.guard.as_ref().map_or(0, |guard| guard.skipped);
    Guarded {
        earlier: carriers.map(|carrier| (carrier.request.number, carrier.place)).collect(),
        results: skipped..skipped + result_count(part),
        lock: part.fence.as_ref().map(|fence| (&*fence.key, &*fence.holder)),
        commands: part.commands.iter().map(|command| &**command).collect(),
    }
}
