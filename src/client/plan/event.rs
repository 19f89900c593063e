//! What one attempt at a part has shown.

use super::part::Carrier;
use crate::error::Error;
use crate::protocol::Entry;

pub struct Event {
    pub outcome: Outcome,
    pub evidence: Evidence,
    pub was_in_script: bool,
}

pub enum Outcome {
    /// An entry for each command. One that followed others on its key in the request also has the
    /// word of that whole chain on whether to go again.
    Answered {
        entries: Vec<Entry>,
        repeats_in_chain: Option<bool>,
    },
    /// It was held back, or it only asked for results and found none.
    NotRun,
    /// The guard found that the request had been given up, and ran nothing.
    Late,
    LockNotHeld,
    /// The guard began to run it in some request, and recorded no results.
    Unknown,
    /// The guard did not run this transaction, since a `MULTI` might refuse one of its commands.
    Unsure,
    /// It was not sent, since the records of its earlier requests may have expired.
    TooOld,
    Failed(Failure),
}

/// What may have run, beyond what the outcome says.
#[derive(Clone)]
pub enum Evidence {
    /// Nothing of this attempt. That says nothing of the earlier ones.
    Nothing,
    /// A copy of this request has no answer: it may have run, or may still.
    Unanswered(Option<Carrier>),
    /// Nothing of any guarded attempt: the guard has read their records, and cancelled the rest.
    Settled,
}

#[derive(Clone)]
pub struct Failure {
    pub error: Error,
    /// How many parts shared the request.
    pub parts: usize,
    pub blame: Option<Blame>,
}

/// The part of a request's form that the server turned down.
#[derive(Clone, Copy, PartialEq)]
pub enum Blame {
    /// A header or a path, which the next request does without.
    Wrapping,
    Script,
    Record,
    /// One of the commands in the script, or one of their keys.
    Commands,
}

impl Outcome {
    pub fn answered(entries: Vec<Entry>) -> Self {
        Self::Answered { entries, repeats_in_chain: None }
    }
}

impl Event {
    pub fn failed(error: Error, parts: usize, evidence: Evidence) -> Self {
        Self {
            outcome: Outcome::Failed(Failure { error, parts, blame: None }),
            evidence,
            was_in_script: false,
        }
    }

    pub fn unsent(outcome: Outcome) -> Self {
        Self { outcome, evidence: Evidence::Nothing, was_in_script: false }
    }
}
