//! What all calls to one database share, across the clients and the threads of a process.

pub mod abilities;
pub mod admission;
pub mod hedge_budget;
pub mod key_order;
pub mod latency;
pub mod process;
pub mod renewals;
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
    pub hedge_budget: hedge_budget::HedgeBudget,
    pub latency: latency::Latency,
    pub renewals: renewals::Renewals,
    pub lasting: Arc<Lasting>,
    /// It has answered `/get/` with "no such endpoint".
    pub lacks_paths: AtomicBool,
    pub lacks_mset: AtomicBool,
    /// It has been seen to obey `Upstash-Encoding: base64`.
    pub sends_base64: AtomicBool,
    pub takes_raw_bodies: AtomicBool,
    knowledge: Mutex<HashMap<Arc<str>, Arc<abilities::Knowledge>>>,
    warnings: Mutex<HashSet<String>>,
}

/// What the guarantees depend on, and so is kept while no call uses the database.
#[derive(Default)]
pub struct Lasting {
    pub sync_token: sync_token::SyncToken,
    pub guard_history: Arc<process::GuardHistory>,
}

impl Database {
    pub fn new(process: Arc<process::Process>, lasting: Arc<Lasting>) -> Self {
        Self { process, lasting, ..Self::default() }
    }

    pub fn knowledge_for(&self, token: &Arc<str>) -> Arc<abilities::Knowledge> {
        self.knowledge.lock().entry(token.clone()).or_default().clone()
    }

    pub fn is_new_warning(&self, warning: &str) -> bool {
        self.warnings.lock().insert(warning.into())
    }
}
