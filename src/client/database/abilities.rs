//! What a database lets each token do with scripts, and which scripts it has.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

/// Callers' scripts make ever new guards. Forgetting one only means sending its text again.
const MOST_HASHES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Ability {
    Scripts,
    /// A script may have the guard's keys.
    Records,
    KeyLocking,
    Hashes,
}

/// For each ability, `None` until the server has shown it or refused it.
#[derive(Clone, Copy, Default)]
pub struct Abilities([Option<bool>; 4]);

#[derive(Default)]
pub struct Scripting(Mutex<State>);

#[derive(Default)]
struct State {
    by_token: HashMap<Arc<str>, Abilities>,
    denied_tokens: HashSet<Arc<str>>,
    loaded: HashSet<String>,
}

impl Abilities {
    pub fn lacks(self, ability: Ability) -> bool {
        self.0[ability as usize] == Some(false)
    }

    pub fn is_unknown(self, ability: Ability) -> bool {
        self.0[ability as usize].is_none()
    }
}

impl Scripting {
    pub fn of(&self, token: &str) -> Abilities {
        self.0.lock().by_token.get(token).copied().unwrap_or_default()
    }

    /// Keeps the first answer: a later refusal is about one command or key.
    pub fn note(&self, token: &Arc<str>, ability: Ability, has_it: bool) {
        self.0.lock().by_token.entry(token.clone()).or_default().0[ability as usize]
            .get_or_insert(has_it);
    }

    pub fn is_first_denial(&self, token: &Arc<str>) -> bool {
        self.0.lock().denied_tokens.insert(token.clone())
    }

    pub fn is_loaded(&self, hash: &str) -> bool {
        self.0.lock().loaded.contains(hash)
    }

    pub fn note_loaded(&self, hash: &str) {
        let loaded = &mut self.0.lock().loaded;
        if loaded.len() >= MOST_HASHES {
            loaded.clear();
        }
        loaded.insert(hash.into());
    }

    /// A restart or a `SCRIPT FLUSH` has taken them all.
    pub fn note_unloaded(&self) {
        self.0.lock().loaded.clear();
    }
}
