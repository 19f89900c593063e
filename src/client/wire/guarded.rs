//! Commands inside the guard script.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;

use super::destination::Destination;
use super::plain::answer;
use crate::client::database::Database;
use crate::client::database::abilities::{Abilities, Ability, AbilitySet, Knowledge};
use crate::client::database::process::RequestId;
use crate::client::plan::event::{Outcome, Rejected};
use crate::client::plan::obstacle::is_vouched_for;
use crate::client::plan::part::Part;
use crate::error::{BadReply, Error, ErrorKind, RefusalKind, status};
use crate::protocol::guard::{self, Guarded, Position, Transaction};
use crate::protocol::reply::Reply;
use crate::protocol::ruling::{Ruling, rulings, split_count};
use crate::protocol::script::Script;
use crate::protocol::{Command, Effect, Request};

/// How one request uses the guard script.
pub(super) struct ScriptUse {
    /// `None` if the script only checks a lock.
    pub id: Option<Arc<RequestId>>,
    list_key: String,
    script: Arc<Script>,
    abilities: Abilities,
    locks_keys: bool,
    is_by_hash: bool,
}

impl ScriptUse {
    pub(super) fn new(parts: &[Arc<Part>], database: &Database, destination: &Destination) -> Self {
        let (process, Destination { knowledge, guard_history, prefix, .. }) =
            (&database.process, destination);
        let id = parts[0].guard.as_ref().map(|_| process.begin_request(guard_history));
        let (abilities, mut commands) =
            (destination.abilities(), parts.iter().flat_map(|part| &part.commands));
        // A request has no id when memory is full, and Redis then refuses any script with a
        // shebang.
        let locks_keys = id.is_some()
            && !abilities.lacks(Ability::KeyLocking)
            && commands.all(|command| command.names_all_its_keys);
        let commands = parts.iter().flat_map(|part| &part.commands).map(|command| &**command);
        let script = guard::script_for(commands, locks_keys);
        let is_by_hash = !abilities.lacks(Ability::Hashes) && knowledge.is_loaded(&script.hash);
        let list_key = guard::list_key(prefix, process.id);
        Self { id, list_key, script, abilities, locks_keys, is_by_hash }
    }

    pub(super) fn request(&self, parts: &[Arc<Part>], is_hedge: bool) -> Request {
        let Self { id, list_key, script, .. } = self;
        let position = id.as_ref().map(|id| Position {
            list_key,
            record: id.record,
            is_hedge: is_hedge && !is_harmless_as_a_second_copy(parts),
            list: id.list.as_ref(),
        });
        let guarded: Vec<_> = parts.iter().map(|part| guarded(part, &self.abilities)).collect();
        let call = if self.is_by_hash { ["EVALSHA", &script.hash] } else { ["EVAL", &script.text] };
        guard::request(call, position.as_ref(), &guarded)
    }

    /// Sets `inner_commands` to the number of billed commands that the script ran.
    pub(super) fn read(
        &self,
        reply: Reply,
        parts: &[Arc<Part>],
        Destination { knowledge, lasting, .. }: &Destination,
        inner_commands: &mut Option<usize>,
    ) -> Result<Vec<Outcome>, BadReply> {
        let (count, result) = split_count(reply.result()?)?;
        *inner_commands = Some(count);
        knowledge.note_shown(self.needs());
        lasting.has_run_guard.store(true, Relaxed);
        if !self.is_by_hash {
            knowledge.note_loaded(&self.script.hash);
        }
        let wanted: Vec<_> = parts.iter().map(|part| wanted(part)).collect();
        let outcome = |(part, ruling): (&Arc<Part>, _)| match ruling {
            Ruling::Ran(entries) => answer(part, entries),
            Ruling::NotRun if part.commands.is_empty() => Ok(Outcome::NotRun),
            Ruling::NotRun => Ok(Outcome::LockNotHeld),
            Ruling::ResultsLost => Ok(Outcome::ResultsLost),
            Ruling::TransactionRefused => Ok(Outcome::TransactionRefused),
            Ruling::TransactionUnchecked => {
                knowledge.note_lacking(Ability::TransactionChecks);
                Ok(Outcome::NotRun)
            }
            Ruling::Late if self.id.as_ref().is_some_and(|id| !id.is_awaited()) => {
                Ok(Outcome::Late)
            }
            Ruling::Late => Err(BadReply::NotTheGuards),
        };
        let rulings = rulings(result, &wanted, parts[0].operation.in_base64)?;
        parts.iter().zip(rulings).map(outcome).collect()
    }

    /// Returns `None` for a failure that is not specific to the script. Servers have no common
    /// message for refusing a script, so the probe has to explain most refusals.
    pub(super) fn rejection(&self, error: &Error, knowledge: &Knowledge) -> Option<Rejected> {
        let (kind, refused) = (&*error.kind, Rejected::Script(self.needs()));
        let no_record = if self.id.is_some() { Rejected::Record } else { refused };
        let Some(refusal) = kind.refusal_by_redis() else {
            return match kind {
                ErrorKind::Reply { problem: BadReply::NotTheGuards, .. } => Some(Rejected::Answer),
                _ => matches!(kind.status(), Some(status::BAD_REQUEST | status::FORBIDDEN))
                    .then_some(refused),
            };
        };
        if kind.is_unrecorded() {
            return (refusal.kind != RefusalKind::Temporary).then_some(no_record);
        }
        Some(match refusal.kind {
            _ if refusal.is_about_any_request() => return None,
            RefusalKind::NoSuchEndpoint | RefusalKind::Oversized => return None,
            _ if refusal.is_about_an_unknown_hash() && self.is_by_hash => {
                knowledge.note_unloaded();
                Rejected::Detail
            }
            _ if refusal.is_about_a_script_flag() && self.locks_keys => {
                knowledge.note_lacking(Ability::KeyLocking);
                Rejected::Detail
            }
            RefusalKind::Full => no_record,
            _ if kind.status() == Some(status::FORBIDDEN) || !refusal.may_come_from_a_script() => {
                refused
            }
            _ => Rejected::Crash(self.needs()),
        })
    }

    fn needs(&self) -> AbilitySet {
        let needs = [
            (Ability::Scripts, true),
            (Ability::Records, self.id.is_some()),
            (Ability::KeyLocking, self.locks_keys),
            (Ability::Hashes, self.is_by_hash),
        ];
        needs.into_iter().filter_map(|(ability, is_needed)| is_needed.then_some(ability)).collect()
    }
}

/// The other copy's success hides a copy that stops halfway. So no key may be written twice, or the
/// earlier write could end up on top of the later one.
fn is_harmless_as_a_second_copy(parts: &[Arc<Part>]) -> bool {
    let commands = parts.iter().flat_map(|part| &part.commands);
    let writes = commands.filter(|command| command.effect != Effect::Read);
    let mut seen = HashSet::default();
    parts.iter().all(|part| part.effect.is_harmless_to_repeat())
        && writes.flat_map(|command| &command.keys).all(|key| seen.insert(key))
}

/// The commands whose results the part asks for. Merged commands have a single result.
fn wanted(part: &Part) -> Vec<&Command> {
    let count = if part.operation.is_list() { part.indexes.len() } else { 1 };
    part.indexes[..count].iter().map(|&index| &*part.operation.commands[index]).collect()
}

fn guarded<'a>(part: &'a Part, abilities: &Abilities) -> Guarded<'a> {
    let skipped = part.guard.as_ref().map_or(0, |guard| guard.skipped);
    let pieces: usize = wanted(part).into_iter().map(Command::piece_count).sum();
    Guarded {
        earlier: part.earlier().map(|prior| (prior.request.record, prior.place)).collect(),
        results: skipped..skipped + pieces,
        lock: part.fence.as_ref().map(|fence| (&*fence.key, &*fence.holder)),
        transaction: match part.operation.is_atomic() {
            true if is_vouched_for(&part.commands, abilities) => Transaction::VouchedFor,
            true => Transaction::Unchecked,
            false => Transaction::None,
        },
        is_harmless: part.effect.is_harmless_to_repeat(),
        commands: part.commands.iter().map(|command| &**command).collect(),
    }
}
