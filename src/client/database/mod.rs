//! What all calls to one database share, across the clients and the threads of a process.

pub mod admission;
pub mod hedge_budget;
pub mod held_keys;
pub mod key_order;
pub mod process;
pub mod silence;
pub mod sync_token;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Database {
    pub process: Arc<process::Process>,
    pub admission: admission::Admission,
    pub key_order: Arc<key_order::KeyOrder>,
    pub held_keys: Arc<held_keys::HeldKeys>,
    pub hedge_budget: hedge_budget::HedgeBudget,
    pub sync_token: sync_token::SyncToken,
    /// It has answered `/get/` with "no such endpoint".
    pub lacks_paths: AtomicBool,
    /// It has been seen to obey `Upstash-Encoding: base64`.
    pub sends_base64: AtomicBool,
    /// By token.
    scripts: Mutex<HashMap<Arc<str>, bool>>,
    warnings: Mutex<HashSet<String>>,
}

impl Database {
    pub fn new(process: Arc<process::Process>) -> Self {
        Self { process, ..Self::default() }
    }

    /// `None` until the server has either run a script for this token or refused one.
    pub fn allows_scripts(&self, token: &str) -> Option<bool> {
        self.scripts.lock().get(token).copied()
    }

    /// Keeps the first answer: a later refusal is about one command or key.
    pub fn note_scripts(&self, token: &Arc<str>, are_allowed: bool) {
        self.scripts.lock().entry(token.clone()).or_insert(are_allowed);
    }

    pub fn is_new_warning(&self, warning: &str) -> bool {
        self.warnings.lock().insert(warning.into())
    }
}
