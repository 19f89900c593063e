//! The commands of an operation that travel together, and what their attempts have shown so far.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::call::Call;
use super::guard::Fence;
use super::operation::{Form, Operation, Order};
use super::pending_hedges::PendingHedge;
use crate::error::Error;
use crate::limits::{KIB, PROXY_BODY_BYTES};
use crate::protocol::guard::{self, RECORD_LIFE, SCRIPT_BYTES};
use crate::protocol::{Command, Effect, Key, Request, Route, effect_of_all};

/// A smaller request is not slow because of its size.
pub const LARGE_BYTES: usize = 16 * KIB;

pub struct Piece {
    pub call: Arc<Call>,
    pub operation: Arc<Operation>,
    /// Places in the operation's commands.
    pub indexes: Vec<usize>,
    /// As they are sent.
    pub commands: Vec<Arc<Command>>,
    pub effect: Effect,
    pub history: Mutex<History>,
}

#[derive(Default)]
pub struct History {
    /// The name under which Redis records its results.
    pub id: u64,
    /// The guarded requests that carried it, and when the first did.
    pub requests: Vec<u64>,
    pub first_guarded_at: Option<Instant>,
    pub is_in_flight: bool,
    /// While it is in an unguarded joined request: the keys that are held until that one ends.
    pub joined_request: Weak<Mutex<Vec<PendingHedge>>>,
    pub has_waited_for_keys: bool,
    pub may_have_run: bool,
    pub needs_new_connection: bool,
    /// The most calls that it may share a request with, itself included.
    pub most_joined: Option<usize>,
    pub unguarded: Option<Unguarded>,
}

/// Why a write that should run in the guard script does not.
#[derive(Clone, Copy, PartialEq)]
pub enum Unguarded {
    ScriptsRefused,
    NotInScripts,
    TooLarge,
    /// The script could not call it, so it is sent alone for the server's own answer.
    Malformed,
}

impl History {
    /// Starts afresh: recorded results are no longer its own.
    pub fn forget_results(&mut self) {
        static IDS: AtomicU64 = AtomicU64::new(1);
        self.id = IDS.fetch_add(1, Relaxed);
        self.requests.clear();
        (self.first_guarded_at, self.may_have_run) = (None, false);
    }
}

impl Piece {
    pub fn new(call: Arc<Call>, operation: Arc<Operation>, indexes: Vec<usize>) -> Self {
        let chosen = indexes.iter().map(|&index| &operation.commands[index]);
        let commands = match operation.form {
            Form::Merged(name) => vec![Arc::new(Command::merged(name, chosen.map(|each| &**each)))],
            _ => chosen.cloned().collect(),
        };
        let effect = effect_of_all(&commands).declared(operation.idempotent);
        let mut history = History::default();
        history.forget_results();
        Self { call, operation, indexes, commands, effect, history: Mutex::new(history) }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> + Clone {
        self.commands.iter().flat_map(|command| &command.keys)
    }

    pub fn bytes(&self) -> usize {
        self.commands.iter().map(|command| command.bytes() + 1).sum()
    }

    pub fn is_whole_operation(&self) -> bool {
        self.indexes.len() == self.operation.commands.len()
    }

    pub fn is_write(&self) -> bool {
        self.effect != Effect::Read
    }

    pub fn fence(&self) -> Option<&Fence> {
        let fence = self.operation.fence.as_ref().or(self.call.fence.as_ref());
        fence.filter(|_| self.is_write()).map(|fence| &**fence)
    }

    pub fn wants_guard(&self) -> bool {
        self.is_write() && (self.call.exactly_once || self.fence().is_some())
    }

    /// What keeps it out of the guard script, if anything does.
    pub fn obstacle(&self) -> Option<Unguarded> {
        let history = self.history.lock();
        // Only the script can tell what became of an earlier attempt.
        if history.unguarded.is_some() || !history.requests.is_empty() {
            return history.unguarded;
        }
        // Redis discards a whole transaction for one malformed command. A script would not.
        let runs = |command: &Arc<Command>| {
            command.runs_in_scripts
                && (command.is_sure_to_be_queued() || !self.operation.is_atomic())
        };
        let allows_scripts = self.call.allows_scripts();
        // A proxy that resets on the script's extra bytes would never get to refuse it.
        let outgrows_proxy = || {
            let guarded = self.commands.iter().map(|command| guard::bytes_of(command));
            self.bytes() <= PROXY_BODY_BYTES + 1
                && guarded.sum::<usize>() + SCRIPT_BYTES > PROXY_BODY_BYTES
        };
        match allows_scripts {
            Some(false) => Some(Unguarded::ScriptsRefused),
            _ if !self.commands.iter().all(runs) => Some(Unguarded::NotInScripts),
            None if outgrows_proxy() => Some(Unguarded::TooLarge),
            _ => None,
        }
    }

    /// Whether sending it again cannot run anything a second time to harm.
    pub fn may_be_repeated(&self, is_guarded: bool) -> bool {
        let history = self.history.lock();
        // With a margin for the time that the retry takes.
        let is_recorded = history.first_guarded_at.is_some_and(|at| at.elapsed() < RECORD_LIFE / 2);
        self.effect != Effect::NotIdempotent || !history.may_have_run || (is_guarded && is_recorded)
    }

    pub fn may_be_hedged(&self, is_guarded: bool) -> bool {
        let is_forwarded_set = self.operation.forwarded.is_some() && self.has_repeatable_result();
        is_guarded
            || !self.is_write()
            || self.operation.order == Order::StrictAndHedged
            || is_forwarded_set
    }

    pub fn has_repeatable_result(&self) -> bool {
        self.effect != Effect::NotIdempotent
            && self.commands.iter().all(|command| command.has_repeatable_result())
    }

    pub fn returns_data(&self) -> bool {
        self.commands.iter().any(|command| command.returns_data())
    }

    /// The error for a write whose lock is not held. Another database's word does not end the lock.
    pub fn fenced_out(&self, fence: &Fence) -> Error {
        if fence.url == self.call.url() { fence.lose() } else { fence.error() }
    }

    /// Its request when it travels alone and unguarded.
    pub fn plain_request(&self) -> Request {
        let commands: Vec<_> = self.commands.iter().map(|command| &**command).collect();
        match (&self.operation.forwarded, self.operation.form) {
            (Some(forwarded), _) if self.is_whole_operation() => forwarded.request.clone(),
            (_, Form::Plain(route @ (Route::Pipeline | Route::Transaction))) => {
                Request::list(route, &commands)
            }
            (_, Form::GetByPath) if !self.call.database().lacks_paths.load(Relaxed) => {
                Request::get(&commands[0].keys[0]).unwrap_or_else(|| Request::command(commands[0]))
            }
            _ => Request::command(commands[0]),
        }
    }
}
