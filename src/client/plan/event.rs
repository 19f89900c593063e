//! What one attempt at a part has shown.

use super::part::PriorRequest;
use crate::client::database::abilities::AbilitySet;
use crate::error::{Error, Refusal, RefusalKind, status};
use crate::protocol::Entry;

pub(crate) struct Event {
    pub outcome: Outcome,
    pub evidence: Evidence,
    pub was_in_script: bool,
}

pub(crate) enum Outcome {
    /// An entry for each command. For a joined single command, `repeats_in_chain` says whether it
    /// must be sent again, as judged together with the other commands on its key.
    Answered {
        entries: Vec<Entry>,
        repeats_in_chain: Option<bool>,
    },
    /// The part was held back, or the guard could not check its transaction, or the part only asked
    /// for results and found none.
    NotRun,
    /// The guard found that the request had been abandoned, and ran nothing.
    Late,
    LockNotHeld,
    /// An earlier request may have run the part, but no record holds its results.
    ResultsLost,
    /// The guard did not run this transaction, since a `MULTI` would refuse one of its commands.
    TransactionRefused,
    /// The part was not sent, because its earlier requests' records may have expired or are
    /// outdated.
    TooOld,
    Failed(Failure),
}

/// What may have run, beyond what the outcome says.
#[derive(Clone)]
pub(crate) enum Evidence {
    /// This attempt ran nothing beyond its outcome. Earlier attempts may still have run.
    Nothing,
    /// A copy of this request has no answer, so it may have run or may still run.
    Unanswered(Option<PriorRequest>),
    /// No guarded attempt is in doubt: the guard has read their records and cancelled late
    /// requests.
    Settled,
}

#[derive(Clone)]
pub(crate) struct Failure {
    pub error: Error,
    /// How many parts shared the request.
    pub parts: usize,
    /// Whether the request may have run.
    pub may_have_run: bool,
    pub rejected: Option<Rejected>,
}

/// Which aspect of a request's form the server rejected.
#[derive(Clone, Copy)]
pub(crate) enum Rejected {
    /// A header, a path, a script hash or a script flag, which the next request leaves out.
    Detail,
    /// The server would not store the guard's record, so nothing ran.
    Record,
    /// The server would not start the script, which needed these abilities.
    Script(AbilitySet),
    /// The script failed with an unrecognised message, perhaps midway.
    Crash(AbilitySet),
    /// The answer is not in the guard's format.
    Answer,
}

impl Failure {
    /// A 500 is more likely a gateway's transient failure than a failure of the script.
    pub(crate) fn has_broken_the_guard(&self) -> bool {
        matches!(self.rejected, Some(Rejected::Crash(_) | Rejected::Answer))
            && self.error.kind.status() != Some(status::SERVER_ERROR)
    }

    /// Whether the server has said in its own words why it turned the request down. Gateways send
    /// a 403 or a 500 with any words, so with those statuses the words must be known ones.
    pub(crate) fn is_evidence(&self) -> bool {
        let kind = &self.error.kind;
        let may_be_a_gateways =
            matches!(kind.status(), Some(status::FORBIDDEN | status::SERVER_ERROR));
        let is_the_servers = |it: &Refusal| it.kind != RefusalKind::Other || !may_be_a_gateways;
        kind.is_too_large()
            || kind.is_head_too_large()
            || kind.refusal_by_redis().is_some_and(is_the_servers)
    }
}

impl Outcome {
    pub(crate) fn answered(entries: Vec<Entry>) -> Self {
        Self::Answered { entries, repeats_in_chain: None }
    }
}

impl Event {
    /// Whether this attempt may have run a command that is harmless to repeat.
    pub(crate) fn may_have_run(&self) -> bool {
        match &self.outcome {
            Outcome::Answered { entries, .. } => entries.iter().any(Result::is_ok),
            _ => matches!(self.evidence, Evidence::Unanswered(_)),
        }
    }

    pub(crate) fn failed(error: Error, parts: usize, evidence: Evidence) -> Self {
        let may_have_run = matches!(evidence, Evidence::Unanswered(_));
        Self {
            outcome: Outcome::Failed(Failure { error, parts, may_have_run, rejected: None }),
            evidence,
            was_in_script: false,
        }
    }

    pub(crate) fn unsent(outcome: Outcome) -> Self {
        Self { outcome, evidence: Evidence::Nothing, was_in_script: false }
    }
}
