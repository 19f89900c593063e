//! What the driver does in addition for a program's own request, so that the program is never worse
//! off than it would be alone.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::database::Database;
use super::database::later_writes::Watch;
use super::database::rejected_writes::RejectedWrite;
use super::plan::decide::Next;
use super::plan::event::{Event, Outcome};
use super::plan::ledger::Ledger;
use super::wire::verbatim::Relayed;
use crate::coverage::count_if;
use crate::error::Error;

#[derive(Default)]
pub(super) struct Forwarding {
    /// The latest response.
    pub relayed: Option<Relayed>,
    /// Set for a write.
    pub watch: Option<Arc<Watch>>,
    /// What the program would have got alone.
    first_failure: Option<(Error, Option<Relayed>)>,
}

impl Forwarding {
    /// Call this just before the first request.
    pub(super) fn begin(&mut self, database: &Database, ledger: &mut Ledger) {
        let operation = ledger.operation.clone();
        let rejected = operation.forwarded.as_ref().and_then(|forwarded| {
            database.rejected_writes.take(forwarded.identity?, &forwarded.request)
        });
        rejected.into_iter().for_each(|earlier| ledger.resume(earlier));
        if operation.writes().next().is_some() {
            self.watch = Some(Arc::new(database.later_writes.watch(operation.writes())));
        }
    }

    /// Whether the commands have failed once, and a retry could now undo a later write.
    pub(super) fn must_not_repeat(&self) -> bool {
        self.first_failure.is_some() && self.watch.as_ref().is_some_and(|it| it.is_overtaken())
    }

    /// An overtaken write may still read its record. Without one, it ends with its first failure.
    pub(super) fn end_if_overtaken(&mut self, ledger: &mut Ledger) -> Option<Error> {
        if !count_if(self.must_not_repeat(), "a later write keeps a forwarded one from its retry")
            || ledger.only_ask()
        {
            return None;
        }
        let (error, relayed) = self.first_failure.take()?;
        self.relayed = relayed;
        Some(error)
    }

    /// A script that crashes on a server that has run it is a fault, though its resend costs no attempt.
    pub(super) fn note_crash(&mut self, event: &Event) {
        if let Outcome::Failed(failure) = &event.outcome
            && failure.has_broken_the_guard()
        {
            self.first_failure.get_or_insert_with(|| (failure.error.clone(), None));
        }
    }

    pub(super) fn note_decision(&mut self, next: &Next) {
        match next {
            Next::RetryLater(error) => {
                let alone = Error { pause: None, ..error.clone() };
                self.first_failure.get_or_insert_with(|| (alone, self.relayed.clone()));
            }
            Next::SendAgain => self.relayed = None,
            Next::Done | Next::Fail(_) => {}
        }
    }

    /// Call this before the ledger drops its records.
    pub(super) fn note_failure(&self, database: &Database, ledger: &Ledger, error: &Error) {
        let has_spent_retries = error.attempts > 1 && (!error.stops_retries || error.is_aborted());
        database.is_in_outage.fetch_or(has_spent_retries, Relaxed);
        if let (Some(forwarded), Some(watch)) = (&ledger.operation.forwarded, &self.watch)
            && let (Some(identity), Some(earlier)) = (forwarded.identity, ledger.unsettled())
            && !ledger.is_harmless_to_repeat()
        {
            let (request, watch) = (forwarded.request.clone(), watch.clone());
            database.rejected_writes.keep(identity, RejectedWrite { request, watch, earlier });
        }
    }
}
