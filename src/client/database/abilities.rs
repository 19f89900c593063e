//! What a database is known to let one token do, and which scripts it has.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Callers' scripts can produce any number of guards. A forgotten guard is just sent in full again.
const MOST_HASHES: usize = 1000;
/// A limit may be lifted, so what a server lacks is tried again after this long.
const LACKS_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Ability {
    Scripts,
    /// A script may access the guard's keys.
    Records,
    KeyLocking,
    Hashes,
    /// The guard can check a transaction's commands by itself.
    TransactionChecks,
    /// The token may use every command.
    EveryCommand,
    /// The guard runs to its end. A lack counts only on a server that has never run the guard.
    SoundGuard,
    /// The server runs the lock scripts when they are sent without the guard.
    LockScripts,
    /// The server has the path `/get/`.
    Paths,
    Mset,
    Transactions,
    /// The server obeys `Upstash-Encoding: base64`.
    Base64,
    /// A command's last argument may be the request's body.
    RawBodies,
    /// `PEXPIRETIME`, which came with Redis 7.0.
    ExpiryTimes,
    /// `HPEXPIRETIME`, which came with Redis 7.4.
    FieldExpiries,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct AbilitySet(u16);

/// What is known at one moment.
#[derive(Clone, Default)]
pub(crate) struct Abilities {
    shown: AbilitySet,
    lacking: AbilitySet,
    /// The server has run the guard for this process, under any token or prefix.
    pub has_run_guard: bool,
}

#[derive(Default)]
pub(crate) struct Knowledge {
    state: Mutex<State>,
    /// The time of the latest probe. Calls that are refused together share a probe through this
    /// lock.
    pub probed_at: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct State {
    shown: AbilitySet,
    lacking_since: Vec<(Ability, Instant)>,
    loaded: HashSet<String>,
}

pub(crate) fn is_fresh(learned_at: Instant) -> bool {
    learned_at.elapsed() < LACKS_FOR
}

impl AbilitySet {
    fn has(self, ability: Ability) -> bool {
        self.0 & 1 << ability as u8 != 0
    }
}

impl FromIterator<Ability> for AbilitySet {
    fn from_iter<I: IntoIterator<Item = Ability>>(abilities: I) -> Self {
        Self(abilities.into_iter().fold(0, |set, ability| set | 1 << ability as u8))
    }
}

impl Abilities {
    pub(crate) fn lacks(&self, ability: Ability) -> bool {
        self.lacking.has(ability)
    }

    pub(crate) fn has_shown(&self, ability: Ability) -> bool {
        self.shown.has(ability)
    }

    pub(crate) fn is_unknown(&self, ability: Ability) -> bool {
        !self.has_shown(ability) && !self.lacks(ability)
    }

    pub(crate) fn has_shown_all(&self, needs: AbilitySet) -> bool {
        needs.0 & !self.shown.0 == 0
    }

    /// Whether a request with these needs cannot have run, now or earlier.
    pub(crate) fn rule_out(&self, needs: AbilitySet) -> bool {
        needs.0 & self.lacking.0 & !self.shown.0 != 0
    }
}

impl Knowledge {
    pub(crate) fn abilities(&self, has_run_guard: bool) -> Abilities {
        let State { shown, lacking_since, .. } = &mut *self.state.lock();
        lacking_since.retain(|(_, since)| is_fresh(*since));
        let lacking = lacking_since.iter().map(|(ability, _)| *ability).collect();
        Abilities { shown: *shown, lacking, has_run_guard }
    }

    pub(crate) fn note(&self, ability: Ability, has: bool) {
        match has {
            true => self.note_shown([ability].into_iter().collect()),
            false => self.note_lacking(ability),
        }
    }

    pub(crate) fn note_shown(&self, abilities: AbilitySet) {
        let mut state = self.state.lock();
        state.shown.0 |= abilities.0;
        state.lacking_since.retain(|(ability, _)| !abilities.has(*ability));
    }

    pub(crate) fn note_lacking(&self, ability: Ability) {
        let lacking_since = &mut self.state.lock().lacking_since;
        lacking_since.retain(|(other, _)| *other != ability);
        lacking_since.push((ability, Instant::now()));
    }

    pub(crate) fn is_loaded(&self, hash: &str) -> bool {
        self.state.lock().loaded.contains(hash)
    }

    pub(crate) fn note_loaded(&self, hash: &str) {
        let loaded = &mut self.state.lock().loaded;
        if loaded.len() >= MOST_HASHES {
            loaded.clear();
        }
        loaded.insert(hash.into());
    }

    /// Forgets every loaded script, since a restart or a `SCRIPT FLUSH` removes them all.
    pub(crate) fn note_unloaded(&self) {
        self.state.lock().loaded.clear();
    }
}
