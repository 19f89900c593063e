//! What became of each command of an operation.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::operation::Operation;
use crate::error::{BadReply, Error, RefusalKind, Result};
use crate::protocol::{Entry, Value};

/// What became of one command.
#[derive(Clone, Debug)]
pub enum Fate {
    Unsent,
    /// Its request failed, and it may have run.
    Unconfirmed,
    Answered(Entry),
    /// Only in a batch, whose commands fail one by one.
    Failed(Box<Error>),
}

pub struct Report {
    pub operation: Arc<Operation>,
    pub fates: Vec<Fate>,
    /// What stopped the operation. A command that Redis refuses does not.
    pub failure: Option<Error>,
    /// Those of the last request.
    pub attempts: u32,
    /// The batch starts another operation only once this is dropped.
    pub lane: Option<OwnedSemaphorePermit>,
}

impl Fate {
    /// The guard script could not call the command.
    pub(super) fn is_malformed(&self) -> bool {
        matches!(self, Self::Answered(Err(refusal)) if refusal.kind == RefusalKind::NotInScript)
    }
}

impl Report {
    /// Each command's result, or why it has none.
    pub fn take_results(&mut self) -> Vec<Result<Value>> {
        let result = |(index, fate)| match fate {
            Fate::Answered(Ok(value)) if self.failure.is_none() || !self.operation.is_atomic() => {
                Ok(value)
            }
            Fate::Answered(Err(refusal))
                if self.failure.is_none() || self.operation.pace.is_some() =>
            {
                let label = self.operation.label_of(index);
                Err(Error::reply(label, BadReply::Rejected(refusal)).after(self.attempts))
            }
            Fate::Failed(error) => Err(*error),
            _ => Err(self.failure.clone().unwrap_or_else(|| Error::internal("a command was lost"))),
        };
        std::mem::take(&mut self.fates).into_iter().enumerate().map(result).collect()
    }
}
