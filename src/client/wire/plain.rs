//! Requests without the guard script: a single command, a pipeline or a transaction.

use std::sync::Arc;

use super::destination::Destination;
use crate::client::database::abilities::Ability;
use crate::client::operation::{Form, Reading};
use crate::client::plan::event::Outcome;
use crate::client::plan::part::Part;
use crate::error::BadReply;
use crate::protocol::reply::{self, Reply};
use crate::protocol::{Entry, Request, Route};

pub(super) fn request(parts: &[Arc<Part>], destination: &Destination) -> Request {
    let commands: Vec<_> =
        parts.iter().flat_map(|part| &part.commands).map(|each| &**each).collect();
    let [part] = parts else { return Request::list(Route::Pipeline, &commands) };
    match (&part.operation.forwarded, part.operation.form) {
        (Some(forwarded), _) if part.is_whole_operation() => forwarded.request.clone(),
        (_, Form::Plain(route @ (Route::Pipeline | Route::Transaction))) => {
            Request::list(route, &commands)
        }
        (_, Form::GetByPath) if !destination.abilities().lacks(Ability::Paths) => {
            Request::get(&commands[0].keys[0]).unwrap_or_else(|| Request::command(commands[0]))
        }
        _ => Request::command(commands[0]),
    }
}

pub(super) fn read(reply: Reply, parts: &[Arc<Part>]) -> Result<Vec<Outcome>, BadReply> {
    let [part] = parts else {
        let mut entries =
            reply.entries(parts.iter().map(|part| part.commands.len()).sum())?.into_iter();
        let share =
            |part: &Arc<Part>| answer(part, entries.by_ref().take(part.commands.len()).collect());
        return parts.iter().map(share).collect();
    };
    Ok(vec![Outcome::answered(match (part.operation.form, part.operation.reading) {
        _ if part.operation.quirks.takes_any_json() => reply.lenient_entries(part.indexes.len())?,
        _ if part.operation.is_list() => reply.entries(part.indexes.len())?,
        (Form::Merged("MGET"), _) => reply.texts(part.indexes.len())?,
        (Form::Merged(name), _) => reply::spread(name, &reply.value()?, part.indexes.len())?,
        (_, Reading::Text) => vec![Ok(reply.text()?)],
        (_, Reading::WholeObject) => vec![Ok(reply.whole_object()?)],
        (_, Reading::Json) => vec![Ok(reply.value()?)],
    })])
}

/// `entries` match the commands as sent, so the entry of a merged command is split up here.
pub(super) fn answer(part: &Part, entries: Vec<Entry>) -> Result<Outcome, BadReply> {
    Ok(Outcome::answered(match (part.operation.form, &entries[..]) {
        (Form::Merged(name), [Ok(merged)]) => reply::spread(name, merged, part.indexes.len())?,
        (Form::Merged(_), [refused]) => vec![refused.clone(); part.indexes.len()],
        _ => entries,
    }))
}
