//! What a helper is told of an operation that has ended.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::operation::Operation;
use super::plan::ledger::CommandState;
use super::wire::verbatim::{Answer, Relayed, answer_for};
use crate::error::{Error, Refusal, RefusalKind, Result, status};
use crate::protocol::{Entry, Value};

pub(crate) struct Report {
    pub(super) operation: Arc<Operation>,
    pub(super) states: Vec<CommandState>,
    pub(super) relayed: Option<Relayed>,
    /// The error that stopped the operation. A refused command in a list does not stop the
    /// operation.
    pub failure: Option<Error>,
    /// The number of attempts at the last part.
    pub attempts: u32,
    /// The batch starts another operation only once this is dropped.
    pub(super) _batch_permit: Option<OwnedSemaphorePermit>,
}

impl Report {
    /// The number of commands up to and including the last command that was answered or may have
    /// run.
    pub(crate) fn reached(&self) -> usize {
        self.states
            .iter()
            .rposition(|state| !matches!(state, CommandState::Unsent))
            .map_or(0, |at| at + 1)
    }

    /// The entries, up to the first command that has none.
    pub(crate) fn take_entries(&mut self) -> impl Iterator<Item = Entry> {
        self.states.drain(..).map_while(CommandState::into_entry)
    }

    /// Each command's result, or why it has none.
    pub(crate) fn take_results(&mut self) -> Vec<Result<Value>> {
        let Self { operation, failure, attempts, .. } = self;
        let result = |(index, state)| match state {
            CommandState::Ran(value) if failure.is_none() || !operation.is_atomic() => Ok(value),
            CommandState::Refused { refusal, may_have_run }
                if failure.is_none() || operation.pace.is_some() =>
            {
                Err(Error { may_have_run, ..operation.refused(index, refusal).after(*attempts) })
            }
            CommandState::Failed(error) => Err(*error),
            _ => Err(failure.clone().unwrap_or_else(|| Error::internal("a command was lost"))),
        };
        self.states.drain(..).enumerate().map(result).collect()
    }

    /// The server's refusal, if it found a command or a result too large.
    pub(crate) fn size_refusal(&self) -> Option<&Refusal> {
        let whole = self.failure.as_ref().and_then(|failure| failure.kind.refusal());
        let mut refusals = self.states.iter().filter_map(CommandState::refusal).chain(whole);
        refusals.find(|refusal| refusal.kind == RefusalKind::TooLarge)
    }

    /// Only the program's own request can follow such a redirect.
    pub(crate) fn was_redirected_in_guard(&self) -> bool {
        let is_redirect = |it: &Relayed| it.response.status.is_some_and(status::is_redirect);
        self.attempts == 1
            && self.relayed.as_ref().is_some_and(|it| !it.is_verbatim && is_redirect(it))
    }

    /// For a forwarded operation.
    pub(crate) fn into_answer(self) -> Result<Answer> {
        answer_for(&self.operation, self.states, self.failure, self.relayed)
    }
}
