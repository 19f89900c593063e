//! The response for a program whose request was forwarded.

use crate::client::operation::{Form, Operation};
use crate::client::plan::ledger::CommandState;
use crate::error::{Error, ErrorKind, Refusal, Result, status};
use crate::protocol::{Effect, Route, entry_json};
use crate::transport::HttpResponse;

pub(crate) struct Answer {
    pub response: HttpResponse,
    /// The status and the body are ours. Otherwise the program gets the response as it came.
    pub is_rewritten: bool,
}

/// The latest response to a forwarded operation.
#[derive(Clone)]
pub(crate) struct Relayed {
    /// If the guard answered, the body is removed, because the guard's format is no use to the
    /// caller.
    pub response: HttpResponse,
    /// The response answers the caller's request exactly as the caller wrote it.
    pub is_verbatim: bool,
    pub claim: Claim,
}

/// What a response tells the caller, which a later attempt may have made untrue.
#[derive(Clone, Copy)]
pub(crate) enum Claim {
    Results,
    NothingRan,
    None,
}

/// What the server would have answered, had the request been sent once and as it was.
pub(crate) fn answer_for(
    operation: &Operation,
    states: Vec<CommandState>,
    failure: Option<Error>,
    latest: Option<Relayed>,
) -> Result<Answer> {
    let error = || failure.clone().unwrap_or_else(|| Error::internal("no response"));
    let Some(Relayed { mut response, is_verbatim, claim }) = latest else {
        return Err(error());
    };
    // If a write may have run, a 429 or a list of refusals would invite the caller to repeat it.
    let misleads = match claim {
        Claim::NothingRan => {
            states.iter().any(CommandState::is_in_doubt)
                && operation.effect_of(&operation.commands) == Effect::NotIdempotent
        }
        Claim::Results => states.iter().all(|state| matches!(state, CommandState::MayHaveRun)),
        Claim::None => false,
    };
    if failure.as_ref().is_some_and(|it| misleads || matches!(*it.kind, ErrorKind::LockLost { .. }))
    {
        return Err(error());
    }
    let entries: Vec<_> = states.into_iter().map(CommandState::into_entry).collect();
    if entries.iter().all(Option::is_none) || (is_verbatim && failure.is_none()) {
        let is_usable = is_verbatim || response.body.is_ok();
        return is_usable.then_some(Answer { response, is_rewritten: false }).ok_or_else(error);
    }
    let is_single = operation.form == Form::Plain(Route::Command);
    response.ok = !(is_single && matches!(entries[0], Some(Err(_))));
    response.status = Some(if response.ok { status::OK } else { status::BAD_REQUEST });
    let json = |entry: Option<_>| {
        entry_json(entry.unwrap_or_else(|| Err(Refusal::new(error().to_string()))))
    };
    let entries = entries.into_iter().map(json).collect::<Vec<_>>().join(",");
    response.body = Ok(if is_single { entries } else { ["[", &entries, "]"].concat() });
    Ok(Answer { response, is_rewritten: true })
}
