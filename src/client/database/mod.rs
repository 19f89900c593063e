//! What all calls to one database share, across the clients and the threads of a process.

pub(super) mod abilities;
pub(super) mod admission;
pub(super) mod hedge_budget;
pub(super) mod key_order;
pub(super) mod latency;
pub(super) mod later_writes;
pub(super) mod process;
pub(super) mod rejected_writes;
pub(super) mod renewals;
pub(super) mod silence;
pub(super) mod stray_writes;
pub(super) mod sync_token;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use crate::protocol::Prefix;

#[derive(Default)]
pub(super) struct Database {
    pub process: Arc<process::Process>,
    pub admission: admission::Admission,
    pub key_order: Arc<key_order::KeyOrder>,
    pub hedge_budget: hedge_budget::HedgeBudget,
    pub latency: latency::Latency,
    pub renewals: renewals::Renewals,
    pub later_writes: Arc<later_writes::LaterWrites>,
    pub rejected_writes: Arc<rejected_writes::RejectedWrites>,
    /// A forwarded call has spent its retries, and the database has not answered since.
    pub is_in_outage: AtomicBool,
    pub lasting: Arc<Lasting>,
    knowledge: Mutex<HashMap<Access, Arc<abilities::Knowledge>>>,
    warnings: Mutex<HashSet<String>>,
}

/// State that the guarantees depend on, which is kept even while no call uses the database.
#[derive(Default)]
pub(super) struct Lasting {
    pub sync_token: sync_token::SyncToken,
    pub has_run_guard: AtomicBool,
    pub stray_writes: stray_writes::StrayWrites,
    guard_histories: Mutex<HashMap<Prefix, Arc<process::GuardHistory>>>,
}

/// A token, and a prefix. An ACL may allow the guard's keys under one prefix and not under another.
type Access = (Arc<str>, Prefix);

impl Lasting {
    /// Each prefix has its own list and slots.
    pub(super) fn guard_history(&self, prefix: &Prefix) -> Arc<process::GuardHistory> {
        self.guard_histories.lock().entry(prefix.clone()).or_default().clone()
    }
}

impl Database {
    pub(super) fn new(process: Arc<process::Process>, lasting: Arc<Lasting>) -> Self {
        Self { process, lasting, ..Self::default() }
    }

    pub(super) fn knowledge_for(&self, access: Access) -> Arc<abilities::Knowledge> {
        self.knowledge.lock().entry(access).or_default().clone()
    }

    pub(super) fn is_new_warning(&self, warning: &str) -> bool {
        self.warnings.lock().insert(warning.into())
    }
}
