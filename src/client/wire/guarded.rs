//! Commands inside the guard script.

use std::sync::Arc;

use super::plain::answer;
use crate::client::database::Database;
use crate::client::database::abilities::Ability;
use crate::client::database::process::RequestId;
use crate::client::plan::event::Outcome;
use crate::client::plan::part::Part;
use crate::error::BadReply;
use crate::protocol::guard::{self, Guarded, Position};
use crate::protocol::reply::Reply;
use crate::protocol::ruling::{Ruling, rulings, split_count};
use crate::protocol::script::Script;
use crate::protocol::{Command, Request};

/// How one request uses the guard script.
pub struct ScriptUse {
    pub script: Arc<Script>,
    /// `None` if it only checks a lock.
    pub id: Option<Arc<RequestId>>,
    pub locks_keys: bool,
    pub is_by_hash: bool,
}

impl ScriptUse {
    pub fn new(parts: &[Arc<Part>], database: &Database, token: &str) -> (Self, Request) {
        let Database { process, scripting, abandoned, .. } = database;
        let begun = parts[0].guard.as_ref().map(|_| process.begin_request(abandoned));
        let position = begun.as_ref().map(|(id, awaited)| Position {
            process: process.id,
            record: id.record,
            awaited: awaited.as_deref(),
        });
        let (abilities, mut commands) =
            (scripting.of(token), parts.iter().flat_map(|part| &part.commands));
        // There is no record when memory is full, and Redis then refuses any script with a shebang.
        let locks_keys = begun.is_some()
            && !abilities.lacks(Ability::KeyLocking)
            && commands.all(|command| command.names_all_its_keys);
        let guarded: Vec<_> = parts.iter().map(|part| guarded(part)).collect();
        let script = guard::script_for(&guarded, locks_keys);
        let is_by_hash = !abilities.lacks(Ability::Hashes) && scripting.is_loaded(&script.hash);
        let call = if is_by_hash { ["EVALSHA", &script.hash] } else { ["EVAL", &script.text] };
        let request = guard::request(call, position.as_ref(), &guarded);
        (Self { script, id: begun.map(|(id, _)| id), locks_keys, is_by_hash }, request)
    }

    /// What it needs of the server, the most basic first.
    pub fn needs(&self) -> impl Iterator<Item = Ability> {
        let needs = [
            (Ability::Scripts, true),
            (Ability::Records, self.id.is_some()),
            (Ability::KeyLocking, self.locks_keys),
            (Ability::Hashes, self.is_by_hash),
        ];
        needs.into_iter().filter_map(|(ability, is_needed)| is_needed.then_some(ability))
    }

    /// `inner_commands` is told how many commands the script ran.
    pub fn read(
        &self,
        reply: Reply,
        parts: &[Arc<Part>],
        inner_commands: &mut Option<usize>,
    ) -> Result<Vec<Outcome>, BadReply> {
        let (count, result) = split_count(reply.result()?)?;
        *inner_commands = Some(count);
        let wanted: Vec<_> = parts.iter().map(|part| wanted(part)).collect();
        let outcome = |(part, ruling): (&Arc<Part>, _)| match ruling {
            Ruling::Ran(entries) => answer(part, entries),
            Ruling::NotRun if part.commands.is_empty() => Ok(Outcome::NotRun),
            Ruling::NotRun => Ok(Outcome::LockNotHeld),
            Ruling::Unknown => Ok(Outcome::Unknown),
            Ruling::Unsure => Ok(Outcome::Unsure),
            Ruling::Late if self.id.as_ref().is_some_and(|id| !id.is_awaited()) => {
                Ok(Outcome::Late)
            }
            Ruling::Late => Err(BadReply::Unexpected),
        };
        parts
            .iter()
            .zip(rulings(result, &wanted, parts[0].operation.in_base64)?)
            .map(outcome)
            .collect()
    }
}

/// The commands whose results it wants. Merged ones have one result.
fn wanted(part: &Part) -> Vec<&Command> {
    let count = if part.operation.is_list() { part.indexes.len() } else { 1 };
    part.indexes[..count].iter().map(|&index| &*part.operation.commands[index]).collect()
}

fn guarded(part: &Part) -> Guarded<'_> {
    let carriers = part.guard.iter().flat_map(|guard| &guard.earlier);
    let skipped = part.guard.as_ref().map_or(0, |guard| guard.skipped);
    Guarded {
        earlier: carriers.map(|carrier| (carrier.request.record, carrier.place)).collect(),
        results: skipped..skipped + wanted(part).len(),
        lock: part.fence.as_ref().map(|fence| (&*fence.key, &*fence.holder)),
        is_transaction: part.operation.is_atomic(),
        commands: part.commands.iter().map(|command| &**command).collect(),
    }
}
