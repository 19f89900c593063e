//! What one attempt at a part has shown.

use super::part::PriorRequest;
use crate::client::database::abilities::AbilitySet;
use crate::error::{Error, status};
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
    /// It was held back, or the guard could not check its transaction, or it only asked for results
    /// and found none.
    NotRun,
    /// The guard found that the request had been abandoned, and ran nothing.
    Late,
    LockNotHeld,
    /// An earlier request may have run it, and its results are in no record.
    ResultsLost,
    /// The guard did not run this transaction, since a `MULTI` would refuse one of its commands.
    TransactionRefused,
    /// It was not sent, since the records of its earlier requests may have expired, or were disowned.
    TooOld,
    Failed(Failure),
}

/// What may have run, beyond what the outcome says.
#[derive(Clone)]
pub enum Evidence {
    /// Nothing of this attempt. That says nothing of the earlier ones.
    Nothing,
    /// A copy of this request has no answer: it may have run, or may still.
    Unanswered(Option<PriorRequest>),
    /// Nothing of any guarded attempt: the guard has read their records, and cancelled the rest.
    Settled,
}

#[derive(Clone)]
pub struct Failure {
    pub error: Error,
    /// How many parts shared the request.
    pub parts: usize,
    /// Whether the request may have run.
    pub may_have_run: bool,
    pub rejected: Option<Rejected>,
}

/// What the server turned down in the form that we chose for a request.
#[derive(Clone, Copy)]
pub enum Rejected {
    /// A header, a path, a hash or a flag, which the next request does without.
    Detail,
    /// It would not store the guard's record, so nothing ran.
    Record,
    /// It would not start the script, which had these needs.
    Script(AbilitySet),
    /// It failed the script in words that we do not know, perhaps midway.
    Crash(AbilitySet),
    /// Its answer is none that the guard gives.
    Answer,
}

impl Failure {
    /// A 500 is more likely a gateway's passing trouble than the script's.
    pub fn has_broken_the_guard(&self) -> bool {
        matches!(self.rejected, Some(Rejected::Crash(_) | Rejected::Answer))
            && self.error.kind.status() != Some(status::SERVER_ERROR)
    }
}

impl Outcome {
    pub fn answered(entries: Vec<Entry>) -> Self {
        Self::Answered { entries, repeats_in_chain: None }
    }
}

impl Event {
    pub fn failed(error: Error, parts: usize, evidence: Evidence) -> Self {
        let may_have_run = matches!(evidence, Evidence::Unanswered(_));
        Self {
            outcome: Outcome::Failed(Failure { error, parts, may_have_run, rejected: None }),
            evidence,
            was_in_script: false,
        }
    }

    pub fn unsent(outcome: Outcome) -> Self {
        Self { outcome, evidence: Evidence::Nothing, was_in_script: false }
    }
}
