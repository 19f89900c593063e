//! What became of each command of an operation, and so what is to be sent next.
//!
//! Once a command may have run, its state changes only when its result arrives, or when the guard's
//! records show that it has not run.

use std::mem::take;
use std::sync::Arc;

use super::event::{Event, Evidence, Outcome};
use super::obstacle::{fits_guard, obstacle, outage};
use super::part::{ExactlyOnce, Guard, Part, PriorRequest, Unguarded};
use crate::client::database::abilities::Abilities;
use crate::client::fence::Fence;
use crate::client::operation::{Form, Operation, Order};
use crate::coverage::count_if;
use crate::error::{Error, Refusal, RefusalKind};
use crate::protocol::guard::outgrows_plan;
use crate::protocol::{Command, Effect, Entry, Route, Value};

#[derive(Clone, Debug)]
pub(crate) enum CommandState {
    Unsent,
    MayHaveRun,
    Ran(Value),
    /// A refused command may still have run, in an earlier attempt or as a script that failed
    /// midway.
    Refused {
        refusal: Refusal,
        may_have_run: bool,
    },
    /// Only in a batch, whose commands fail one by one.
    Failed(Box<Error>),
}

/// How the next part is to differ from the last.
#[derive(Debug, PartialEq)]
pub(crate) enum LedgerChange {
    None,
    /// Of the last part's commands, only these are sent again.
    Keep(Vec<usize>),
    JoinAtMost(usize),
    CommandsAtMost(usize),
    Unguard(Unguarded),
    /// On a server that has never run the guard, later writes do without the guard for a while.
    NoteFailedGuard,
    /// Sends the `SET`s of an `MSET` as a pipeline. `for_good` is set if the server lacks `MSET`.
    Unmerge {
        for_good: bool,
    },
}

/// Commands that may have run in guarded requests, whose records can still show the outcome.
struct Recorded {
    indexes: Vec<usize>,
    guard: Guard,
    stage: Stage,
}

/// Records are indexed by part, so a part that was sent cannot be split. A smaller request has to
/// leave the commands out, and only ask for their results.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Resending,
    Asking,
    /// The results do not fit one reply.
    FetchingSlices,
}

pub(crate) struct Ledger {
    pub operation: Arc<Operation>,
    pub fence: Option<Arc<Fence>>,
    exactly_once: ExactlyOnce,
    states: Vec<CommandState>,
    /// The indexes of the commands still to be sent. `latest` has the indexes in the latest part.
    pending: Vec<usize>,
    latest: Vec<usize>,
    was_in_script: bool,
    was_answered: bool,
    recorded: Option<Recorded>,
    /// The abandoned records in which later calls follow these commands on their keys.
    followed: Vec<PriorRequest>,
    /// The failure that left a command in doubt.
    doubt: Option<Error>,
    most_commands: usize,
    most_joined: usize,
    unguarded: Option<Unguarded>,
    needs_new_connection: bool,
    /// The recorded commands must not be sent again.
    only_asks: bool,
}

impl CommandState {
    /// Whether the command may have run without its result being known.
    pub(crate) fn is_in_doubt(&self) -> bool {
        match self {
            Self::Unsent | Self::Ran(_) => false,
            Self::MayHaveRun => true,
            Self::Refused { may_have_run, .. } => *may_have_run,
            Self::Failed(error) => error.may_have_run,
        }
    }

    pub(crate) fn may_have_run(&self) -> bool {
        self.is_in_doubt() || matches!(self, Self::Ran(_))
    }

    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        if let Self::Refused { refusal, .. } = self { Some(refusal) } else { None }
    }

    pub(crate) fn into_entry(self) -> Option<Entry> {
        match self {
            Self::Ran(value) => Some(Ok(value)),
            Self::Refused { refusal, .. } => Some(Err(refusal)),
            _ => None,
        }
    }

    /// Whether the guard script could not call the command.
    pub(crate) fn is_malformed(&self) -> bool {
        self.refusal().is_some_and(|refusal| refusal.kind == RefusalKind::NotInScript)
    }
}

impl Ledger {
    pub(crate) fn new(
        operation: Arc<Operation>,
        exactly_once: ExactlyOnce,
        fence: Option<Arc<Fence>>,
    ) -> Self {
        let count = operation.commands.len();
        Self {
            fence,
            operation,
            exactly_once,
            states: vec![CommandState::Unsent; count],
            pending: (0..count).collect(),
            latest: Vec::new(),
            was_in_script: false,
            was_answered: false,
            recorded: None,
            followed: Vec::new(),
            doubt: None,
            most_commands: usize::MAX,
            most_joined: usize::MAX,
            unguarded: None,
            needs_new_connection: false,
            only_asks: false,
        }
    }

    // What is sent

    /// `link_allows` caps the number of commands, since a slow link may allow fewer than the
    /// server.
    pub(crate) fn next_part(&mut self, link_allows: usize, abilities: &Abilities) -> Part {
        let operation = self.operation.clone();
        let outage = outage(abilities, self.needs_script());
        self.choose(link_allows, Some(abilities).filter(|_| outage.is_none()));
        let asks_only = self.recorded.as_ref().is_some_and(|it| it.stage != Stage::Resending);
        let chosen = self.latest.iter().map(|&index| &operation.commands[index]);
        let commands = match operation.form {
            _ if asks_only => Vec::new(),
            Form::Merged(name) => vec![Arc::new(Command::merged(name, chosen.map(|each| &**each)))],
            _ => chosen.cloned().collect(),
        };
        count_if(asks_only, "a retry only asks for results");
        let effect = if asks_only { Effect::Idempotent } else { operation.effect_of(&commands) };
        let wants_guard = effect != Effect::Read && self.wants_guard();
        let unguarded = match self.unguarded {
            _ if !wants_guard || self.recorded.is_some() => None,
            None if self.states[self.latest[0]].is_malformed() => Some(Unguarded::Malformed),
            None if operation.forwarded.is_some()
                && !self.needs_script()
                && outgrows_plan(&commands) =>
            {
                Some(Unguarded::TooLarge)
            }
            why => why.or(outage).or_else(|| obstacle(&commands, operation.is_atomic(), abilities)),
        };
        let guard = (wants_guard && unguarded.is_none())
            .then(|| self.recorded.as_ref().map(|it| it.guard.clone()).unwrap_or_default());
        assert!(self.recorded.is_none() || guard.is_some(), "only the guard can read a record");
        assert!(
            self.recorded.is_some() || self.is_harmless_to_repeat(),
            "a command that may have run goes again only with its record, or if that is harmless"
        );

        Part {
            is_in_script: guard.is_some() || unguarded.is_some_and(|why| self.keeps_script(why)),
            fence: self.fence.clone().filter(|_| effect != Effect::Read),
            operation,
            commands,
            indexes: self.latest.clone(),
            effect,
            guard,
            unguarded,
            most_joined: self.most_joined,
            needs_new_connection: self.needs_new_connection,
        }
    }

    /// Chooses the commands of the next part. `abilities` is `None` while there is no guard.
    fn choose(&mut self, link_allows: usize, abilities: Option<&Abilities>) {
        let (operation, most) = (&self.operation, self.most_commands.min(link_allows));
        if let Some(Recorded { indexes, stage, .. }) = &mut self.recorded {
            let count = if operation.is_list() { self.most_commands } else { usize::MAX };
            self.latest = indexes.iter().copied().take(count).collect();
            *stage = match *stage {
                Stage::FetchingSlices => Stage::FetchingSlices,
                _ if indexes.len() > count => Stage::FetchingSlices,
                _ if indexes.len() > most || self.only_asks => Stage::Asking,
                _ => Stage::Resending,
            };
            return;
        }
        // Commands that a script cannot run are sent separately, so that the others stay guarded.
        let may_be_split = operation.may_be_split();
        let is_write =
            |it: &Arc<Command>| it.effect.declared(operation.declared_effect) != Effect::Read;
        let has_guard = self.wants_guard() && operation.commands.iter().any(is_write);
        let abilities = abilities.filter(|_| may_be_split && has_guard);
        // Redis checks its memory only at a script's first write. So in a script with no mark, a
        // `DEL` must not open the way for a `SET`.
        let has_no_mark = self.unguarded.is_some_and(|why| self.keeps_script(why));
        let kind = |index: usize| {
            let command = &operation.commands[index];
            let fits = abilities.is_some_and(|it| fits_guard(command, it));
            (self.states[index].is_malformed(), fits, has_no_mark.then_some(&command.name))
        };
        // Only the commands for which the guard was refused are sent without it.
        let most = if self.unguarded.is_some() { most.min(self.latest.len()) } else { most };
        let first_kind = kind(self.pending[0]);
        let alike = self.pending.iter().copied().take_while(|&index| kind(index) == first_kind);
        self.latest = alike.take(if may_be_split { most } else { usize::MAX }).collect();
    }

    fn wants_guard(&self) -> bool {
        self.exactly_once != ExactlyOnce::Off || self.needs_script()
    }

    /// Whether the operation's writes depend on a check that only a script can make atomically.
    pub(crate) fn needs_script(&self) -> bool {
        self.fence.is_some() || self.operation.needs_script
    }

    /// Whether the part still runs in the script, for the check of `needs_script`, when no record
    /// can be stored. A transaction does not, because a full Redis could run only half of it.
    pub(crate) fn keeps_script(&self, why: Unguarded) -> bool {
        self.needs_script() && why == Unguarded::NoRecord && !self.operation.is_atomic()
    }

    /// From now on, parts only ask for recorded results. Returns whether there is a record to ask for.
    pub(crate) fn only_ask(&mut self) -> bool {
        self.only_asks = true;
        self.can_ask_guard()
    }

    /// The unanswered requests that carried the whole operation.
    pub(crate) fn unsettled(&self) -> Option<Vec<PriorRequest>> {
        let whole = self.recorded.as_ref().filter(|it| it.indexes.len() == self.states.len());
        whole.map(|recorded| recorded.guard.earlier.clone())
    }

    /// Takes up where an equal operation ended, whose `unsettled` gave `earlier`.
    pub(crate) fn resume(&mut self, earlier: Vec<PriorRequest>) {
        let guard = Guard { earlier, skipped: 0 };
        self.recorded =
            Some(Recorded { indexes: self.pending.clone(), guard, stage: Stage::Resending });
    }

    // What the ledger learns

    /// Updates the commands' states from `event`, and moves the entries out of the event.
    pub(crate) fn take(&mut self, event: &mut Event) {
        self.was_answered = matches!(event.outcome, Outcome::Answered { .. });
        self.was_in_script = event.was_in_script;
        // Without a record the guard runs a harmless write again, so a refusal may be that of a repeat.
        let may_be_a_repeat = self.recorded.is_some() && self.is_harmless_to_repeat();
        // An unordered write may land after any other, so its repeat outdates no result.
        if event.may_have_run() && self.operation.order != Order::Any {
            for prior in self.followed.drain(..) {
                let keys = self.operation.writes().flat_map(|command| &command.keys);
                prior.request.distrust_results_after(prior.place, keys);
            }
        }
        match &event.evidence {
            Evidence::Nothing => {}
            Evidence::Unanswered(Some(prior)) => self.add_prior_request(prior),
            Evidence::Unanswered(None) => self.leave_in_doubt(&self.latest.clone()),
            Evidence::Settled => self.settle(),
        }
        match &mut event.outcome {
            Outcome::Answered { entries, .. } => {
                for (&index, entry) in self.latest.iter().zip(take(entries)) {
                    let (state, command) =
                        (&mut self.states[index], &self.operation.commands[index]);
                    *state = entry.map_or_else(
                        |refusal| CommandState::Refused {
                            may_have_run: state.may_have_run()
                                || (may_be_a_repeat && command.effect != Effect::Read)
                                || command.may_have_run_despite(&refusal),
                            refusal,
                        },
                        CommandState::Ran,
                    );
                }
            }
            Outcome::Failed(failure) => {
                let is_unanswered = matches!(event.evidence, Evidence::Unanswered(_));
                self.needs_new_connection = is_unanswered && failure.error.kind.is_transient();
                if is_unanswered {
                    self.doubt = Some(Error { pause: None, ..failure.error.clone() });
                }
            }
            Outcome::TooOld => self.start_afresh(),
            Outcome::ResultsLost => {
                self.start_afresh();
                self.leave_in_doubt(&self.latest.clone());
            }
            _ => {}
        }
    }

    pub(crate) fn apply(&mut self, change: LedgerChange) {
        match change {
            LedgerChange::None | LedgerChange::NoteFailedGuard => {}
            LedgerChange::Keep(kept) => {
                let has = |list: &[usize], index: &usize| list.binary_search(index).is_ok();
                self.pending.retain(|index| !has(&self.latest, index) || has(&kept, index));
                (self.most_joined, self.unguarded) = (usize::MAX, None);
                self.needs_new_connection = false;
            }
            LedgerChange::JoinAtMost(parts) => self.most_joined = parts,
            LedgerChange::CommandsAtMost(count) => self.most_commands = count,
            LedgerChange::Unguard(why) => {
                self.start_afresh();
                self.unguarded = Some(why);
            }
            LedgerChange::Unmerge { .. } => {
                Arc::make_mut(&mut self.operation).form = Form::Plain(Route::Pipeline);
                self.unguarded = None;
            }
        }
    }

    /// Stops trying the latest part, and returns `error` if that ends the whole operation. A
    /// refused command in a list does not end the operation, nor does an oversized command in a
    /// batch.
    pub(crate) fn fail_part(&mut self, error: Error) -> Option<Error> {
        // The commands after a slice may already have run, so they must not be sent as new.
        let stands_alone = !self.fetches_in_slices();
        self.stop_asking();
        // The guard's message for a command that it could not call must not reach the caller.
        if !self.was_answered {
            let unanswered =
                self.states.iter_mut().filter(|it| it.is_malformed() && !it.is_in_doubt());
            unanswered.for_each(|state| *state = CommandState::Unsent);
        }
        let is_refusal =
            self.was_answered && self.operation.is_list() && error.kind.refusal().is_some();
        if stands_alone && is_refusal && self.is_harmless_to_repeat() {
            self.apply(LedgerChange::Keep(Vec::new()));
            return None;
        }
        let is_its_own = stands_alone && self.latest.len() == 1 && error.kind.is_too_large();
        if self.operation.pace.is_some() {
            for index in self.pending.drain(..if is_its_own { 1 } else { self.pending.len() }) {
                let may_have_run = self.states[index].may_have_run();
                self.states[index] =
                    CommandState::Failed(Box::new(Error { may_have_run, ..error.clone() }));
            }
            (self.most_commands, self.unguarded) = (usize::MAX, None);
        }
        (self.operation.pace.is_none() || !is_its_own).then_some(error)
    }

    /// Returns the result and resets the ledger, since `Call::retry` may run this step again.
    pub(crate) fn take_value_and_restart(&mut self) -> Option<Value> {
        self.pending = vec![0];
        std::mem::replace(&mut self.states[0], CommandState::Unsent).into_entry()?.ok()
    }

    pub(crate) fn into_states(self) -> Vec<CommandState> {
        self.states
    }

    fn add_prior_request(&mut self, prior: &PriorRequest) {
        let Recorded { guard, indexes, .. } = self.recorded.get_or_insert_with(|| Recorded {
            indexes: self.latest.clone(),
            guard: Guard::default(),
            stage: Stage::Resending,
        });
        assert!(indexes.starts_with(&self.latest), "a record is read by the commands' places");
        assert!(!prior.request.is_awaited(), "a request is abandoned before its retry begins");
        guard.earlier.push(prior.clone());
    }

    /// Drops the settled commands from `recorded`. If their results were only a slice, the
    /// remaining commands have run too.
    fn settle(&mut self) {
        let Some(mut rest) = self.recorded.take().filter(|_| self.was_answered) else { return };
        let fetched = rest.indexes.drain(..self.latest.len());
        rest.guard.skipped +=
            fetched.map(|at| self.operation.commands[at].piece_count()).sum::<usize>();
        self.leave_in_doubt(&rest.indexes);
        self.recorded = Some(rest).filter(|rest| !rest.indexes.is_empty());
    }

    /// Stops relying on the records. If the commands now run again, they overwrite later calls on
    /// their keys in the same request, so those calls must not rely on that request's record
    /// either.
    fn start_afresh(&mut self) {
        if self.is_harmless_to_repeat() {
            let earlier = self.recorded.iter().flat_map(|recorded| &recorded.guard.earlier);
            self.followed.extend(earlier.filter(|prior| prior.has_followers).cloned());
        }
        self.stop_asking();
    }

    /// Drops the references to the records, which leaves the recorded commands in doubt.
    fn stop_asking(&mut self) {
        if let Some(Recorded { indexes, .. }) = self.recorded.take() {
            self.leave_in_doubt(&indexes);
        }
    }

    fn leave_in_doubt(&mut self, indexes: &[usize]) {
        for &index in indexes {
            match &mut self.states[index] {
                CommandState::Refused { may_have_run, .. } if self.was_answered => {
                    *may_have_run = true
                }
                state => *state = CommandState::MayHaveRun,
            }
        }
    }

    // What the ledger knows

    pub(crate) fn is_done(&self) -> bool {
        self.pending.is_empty()
    }

    pub(crate) fn may_have_run(&self) -> bool {
        self.recorded.is_some() || self.states.iter().any(CommandState::may_have_run)
    }

    /// The commands of the latest part, with their indexes.
    pub(crate) fn latest(
        &self,
    ) -> impl ExactSizeIterator<Item = (usize, &Command, &CommandState)> + Clone {
        self.latest
            .iter()
            .map(|&index| (index, &*self.operation.commands[index], &self.states[index]))
    }

    /// False once the part has been set to go in a request of its own.
    pub(crate) fn may_be_joined(&self) -> bool {
        self.most_joined > 1
    }

    pub(crate) fn was_in_script(&self) -> bool {
        self.was_in_script
    }

    /// Whether the guard can still tell what became of the commands in doubt.
    pub(crate) fn can_ask_guard(&self) -> bool {
        self.recorded.is_some()
    }

    /// Whether the guard is being asked for results a few at a time.
    pub(crate) fn fetches_in_slices(&self) -> bool {
        self.recorded.as_ref().is_some_and(|it| it.stage == Stage::FetchingSlices)
    }

    /// Whether the unfinished commands in doubt could run once more and do no harm.
    pub(crate) fn is_harmless_to_repeat(&self) -> bool {
        if self.operation.is_atomic() && self.pending.len() < self.states.len() {
            return false;
        }
        let is_recorded = |index| {
            self.recorded.as_ref().is_some_and(|it| it.indexes.binary_search(index).is_ok())
        };
        let in_doubt = self
            .pending
            .iter()
            .filter(|&index| is_recorded(index) || self.states[*index].is_in_doubt());
        let commands: Vec<_> = in_doubt.map(|&index| &*self.operation.commands[index]).collect();
        commands.is_empty() || self.operation.effect_of(&commands).is_harmless_to_repeat()
    }

    /// Half the latest part, if it can be made smaller.
    pub(crate) fn half(&self) -> Option<usize> {
        let may_be_split = self.operation.may_be_split() || self.can_ask_guard();
        Some(self.latest.len() / 2)
            .filter(|half| may_be_split && (1..self.most_commands).contains(half))
    }

    pub(crate) fn doubt(&self) -> Option<&Error> {
        self.doubt.as_ref()
    }
}
