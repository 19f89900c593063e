//! The one pipeline that asks a server what it can do with scripts, and what its answers show.

use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout};

use super::call::Call;
use super::database::abilities::{Abilities, Ability, Knowledge, is_fresh};
use super::operation::Operation;
use super::plan::event::{Event, Evidence, Outcome, Rejected};
use super::plan::part::{Part, Unguarded};
use crate::error::{BadReply, Error, ErrorKind, RefusalKind, Result};
use crate::protocol::{Command, Effect, Entry, Route, Value, guard};

/// In the order of the questions.
const ASKED: [Ability; 4] =
    [Ability::Scripts, Ability::KeyLocking, Ability::Hashes, Ability::Records];

pub(super) type Answers = (Vec<Entry>, Result<()>);
/// The driver's way to send the questions once.
pub(super) trait Ask: FnOnce(Operation) -> BoxFuture<'static, Answers> {}
impl<T: FnOnce(Operation) -> BoxFuture<'static, Answers>> Ask for T {}

/// Each part probes the server at most once.
#[derive(Default)]
pub(super) struct Probe {
    has_asked: bool,
    has_asked_for_user: bool,
    has_prepared: bool,
}

impl Probe {
    /// Whether the probe has been answered ahead of the part's request.
    pub(super) fn has_prepared(&self) -> bool {
        self.has_prepared
    }

    pub(super) fn is_due(&self, call: &Call, part: &Part) -> bool {
        match self.has_asked {
            true => !self.has_asked_for_user && needs_user(call, part),
            false => is_needed_before(call, part),
        }
    }

    pub(super) async fn before(&mut self, call: &Call, part: &Part, ask: impl Ask) -> Event {
        match self.run(call, part, ask).await {
            Ok(()) => {
                self.has_prepared = true;
                Event::unsent(Outcome::NotRun)
            }
            Err(error) => Event::failed(error, 1, Evidence::Nothing),
        }
    }

    /// Probes why the server rejected the script, and corrects `event` from the answers.
    pub(super) async fn after(
        &mut self,
        call: &Call,
        part: &Part,
        event: &mut Event,
        ask: impl Ask,
    ) {
        let Outcome::Failed(failure) = &mut event.outcome else { return };
        let needs = match failure.rejected.filter(|_| !self.has_asked) {
            Some(Rejected::Script(needs)) => needs,
            Some(Rejected::Crash(needs)) if !call.abilities().has_shown_all(needs) => needs,
            _ => return,
        };
        if let Err(error) = self.run(call, part, ask).await {
            (failure.error, failure.rejected) = (error, None);
        } else if call.abilities().rule_out(needs) {
            failure.rejected = Some(Rejected::Detail);
            // While the guard can still be used, its record is better evidence than the probe.
            let has_guard = !call.lacks(Ability::Scripts) && !call.lacks(Ability::Records);
            if !(has_guard && matches!(event.evidence, Evidence::Unanswered(Some(_)))) {
                event.evidence = Evidence::Nothing;
            }
        } else if !failure.may_have_run {
            // The refusal may have been brief, so the guard gets one more try.
            failure.rejected = Some(Rejected::Detail);
        }
    }

    /// Fails only with an error that the call itself would have received.
    async fn run(&mut self, call: &Call, part: &Part, ask: impl Ask) -> Result<()> {
        let knowledge = &call.destination.knowledge;
        let mut probed_at = if part.operation.forwarded.is_some() && is_needed_before(call, part) {
            // The program's unsent request may hold the socket that the probe in progress waits for.
            knowledge.probed_at.try_lock().ok()
        } else {
            let turn = timeout(call.retrier.policy.timeout, knowledge.probed_at.lock());
            Some(call.retrier.bounded(turn).await?.or(Err(ErrorKind::Timeout))?)
        };
        let asks_for_user = needs_user(call, part);
        if !probed_at.as_ref().is_some_and(|at| at.is_some_and(is_fresh))
            || is_needed_before(call, part)
        {
            let (answers, outcome) = ask(questions(call, part)).await;
            let learned_at = learn(&answers, knowledge, &call.abilities()).then(Instant::now);
            probed_at.iter_mut().for_each(|at| **at = learned_at);
            outcome.or_else(|error| if is_final(&error) { Ok(()) } else { Err(error) })?;
        }
        (self.has_asked, self.has_asked_for_user) = (true, asks_for_user);
        Ok(())
    }
}

/// Whether `part` cannot be sent in its best form until the server has been asked.
fn is_needed_before(call: &Call, part: &Part) -> bool {
    let (abilities, knowledge) = (call.abilities(), &call.destination.knowledge);
    // A proxy may reset the connection over the script's extra bytes, instead of refusing the
    // script.
    let depends_on_scripts = || {
        if part.is_in_script { guard::outgrows_proxy(&part.commands) } else { part.needs_script() }
    };
    // A binary command puts the script in the URL, where only the script's hash fits.
    let needs_hash = part.is_in_script
        && part.commands.iter().any(|command| command.is_binary())
        && !abilities.lacks(Ability::Hashes)
        && !knowledge.is_loaded(&guard::script_for([], !abilities.lacks(Ability::KeyLocking)).hash);
    (abilities.is_unknown(Ability::Scripts) && depends_on_scripts())
        || needs_hash
        || needs_user(call, part)
}

/// Where the guard cannot check a transaction, the client must know what the token may do.
fn needs_user(call: &Call, part: &Part) -> bool {
    part.unguarded == Some(Unguarded::UncheckedTransaction)
        && call.lacks(Ability::TransactionChecks)
        && call.abilities().is_unknown(Ability::EveryCommand)
}

/// With no arguments the guard is only loaded, so nothing here writes.
fn questions(call: &Call, part: &Part) -> Operation {
    let [usual, with_key_locking] =
        [false, true].map(|locks_keys| guard::script_for([], locks_keys));
    let list_key = guard::list_key(call.prefix(), call.database().process.id);
    let key = part.commands.iter().find_map(|it| it.keys.first()).map_or(&*list_key, |key| key);
    let mut questions = vec![
        Command::of_texts(&["EVAL", &usual.text, "0"]),
        Command::of_texts(&["EVAL", &with_key_locking.text, "0"]),
        Command::of_texts(&["EVALSHA", &usual.hash, "0"]),
        Command::of_texts(&["EVAL", "return 0", "1", &list_key]),
        Command::on_key("EXISTS", key),
    ];
    if needs_user(call, part) {
        questions.extend(
            [&["ACL", "WHOAMI"][..], &["ACL", "GETUSER", "default"]].map(Command::of_texts),
        );
    }
    Operation {
        declared_effect: Some(Effect::Read),
        priority: part.operation.priority,
        ..Operation::list(Route::Pipeline, questions, "Script check").auxiliary()
    }
}

/// A refusal shows that an ability is lacking only if the plain command in the same pipeline
/// succeeded. Returns whether that command succeeded.
fn learn(answers: &[Entry], knowledge: &Knowledge, known: &Abilities) -> bool {
    let passes = |answer: &Entry| answer.as_ref().is_ok_and(|result| result.number().is_some());
    let says_nothing = |answer: &Entry| {
        answer.as_ref().is_err_and(|it| it.is_about_any_request() || it.kind == RefusalKind::Full)
    };
    let is_taking_commands = answers.get(ASKED.len()).is_some_and(passes);
    for (ability, answer) in ASKED.into_iter().zip(answers) {
        match answer {
            _ if says_nothing(answer) => {}
            _ if passes(answer) => {
                knowledge.note(ability, true);
                if matches!(ability, Ability::Scripts | Ability::KeyLocking) {
                    knowledge
                        .note_loaded(&guard::script_for([], ability == Ability::KeyLocking).hash);
                }
            }
            // A script that fails once must not take the guard from other calls.
            Err(refusal) if known.has_shown(ability) && refusal.kind == RefusalKind::Other => {}
            _ if is_taking_commands => knowledge.note_lacking(ability),
            _ => {}
        }
    }
    if let Some([user, rules]) = answers.get(ASKED.len() + 1..)
        && ![user, rules].into_iter().any(says_nothing)
    {
        knowledge.note(Ability::EveryCommand, may_use_every_command(user, rules));
    }
    is_taking_commands
}

/// The default user may use every command, unless a rule of its ACL removes a permission. On a
/// server that offers no ACLs, every token is that user's.
fn may_use_every_command(user: &Entry, rules: &Entry) -> bool {
    let is_default = match user {
        Ok(name) => name.is_text("default"),
        Err(it) => it.kind != RefusalKind::Forbidden || it.is_about_a_missing_command(),
    };
    let removes_one = |rules: &Value| ["\"-", " -"].iter().any(|it| rules.json().contains(it));
    is_default && !rules.as_ref().is_ok_and(removes_one)
}

/// Whether the probe failed in a way that would only repeat, so that the call proceeds without it.
fn is_final(error: &Error) -> bool {
    let is_about_any_request =
        matches!(error.kind.refusal_kind(), Some(RefusalKind::Temporary | RefusalKind::Quota));
    !is_about_any_request
        && match &*error.kind {
            ErrorKind::Http(_) => error.kind.is_permanent(),
            ErrorKind::Reply { problem, .. } => !matches!(problem, BadReply::NotJson { .. }),
            _ => false,
        }
}
