//! The locks that `run` holds for this process. `run` names them in its command's environment.

use std::ffi::CStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::lock::Lock;
use crate::client::{Call, Fence};
use crate::error::Result;
use crate::protocol::guard::temporary_key;
use crate::protocol::script::hash_of;

pub(crate) const INHERITED_LOCKS: &CStr = c"SEED_REDIS_LOCKS";

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct InheritedLocks(Vec<InheritedLock>);

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct InheritedLock {
    /// With its prefix.
    key: String,
    holder: String,
    ttl_ms: u64,
}

impl InheritedLocks {
    pub(crate) fn parse(variable: Option<String>) -> Self {
        variable.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
    }

    pub(crate) fn has(&self, fence: &Fence) -> bool {
        self.0.iter().any(|lock| lock.holder == fence.holder)
    }

    pub(crate) fn add(&mut self, fence: &Fence, ttl_ms: u64) {
        self.0.push(InheritedLock { key: fence.key.clone(), holder: fence.holder.clone(), ttl_ms });
    }

    pub(super) fn on(&self, key: &str, call: &Call) -> Option<&InheritedLock> {
        let key = call.prefix().before(key);
        self.0.iter().rfind(|lock| lock.key == key)
    }

    /// The lock on `key`, if `run` has not lost that lock. A process may outlive its `run`.
    pub(super) async fn held_on(
        &self,
        key: &str,
        call: &Arc<Call>,
    ) -> Result<Option<&InheritedLock>> {
        let Some(inherited) = self.on(key, call) else { return Ok(None) };
        let outer = inherited.outer(key);
        Ok(call.retry(|attempt| outer.is_ours(call, attempt)).await?.then_some(inherited))
    }

    /// The inner key while `run` holds the lock on `key`, and otherwise `key` itself.
    pub(super) async fn key_to_lock(&self, key: String, call: &Arc<Call>) -> Result<String> {
        Ok(self.held_on(&key, call).await?.map_or(key, InheritedLock::inner_key))
    }
}

impl InheritedLock {
    /// `key` has no prefix.
    pub(super) fn outer(&self, key: &str) -> Lock {
        Lock { key: key.into(), run_id: self.holder.clone().into() }
    }

    /// The lock on this key keeps the command's own calls apart. The name depends on the holder, so
    /// that a killed command cannot block the next run. Scans and dumps leave out such keys.
    pub(super) fn inner_key(&self) -> String {
        temporary_key(&hash_of(&self.holder)[..32])
    }

    /// A failed check proves nothing. If the lock cannot be renewed either, `run` ends this process.
    pub(super) async fn until_lost(&self, lock: &Lock, call: &Arc<Call>) {
        loop {
            sleep(Duration::from_millis(self.ttl_ms / 4)).await;
            if lock.is_ours(call, 1).await.is_ok_and(|is_ours| !is_ours) {
                return;
            }
        }
    }
}
