//! The forwarded writes that were rejected though they may have run, kept for the program's own retry.
//!
//! `@upstash/redis` retries by calling `fetch` again with the same `init` object. Equal bytes alone
//! prove nothing, since a second `SET … NX` is a new attempt at a lock.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::later_writes::Watch;
use crate::client::operation::Identity;
use crate::client::plan::part::PriorRequest;
use crate::protocol::Request;

/// A later call is taken for a new write.
const KEPT_FOR: Duration = Duration::from_secs(10);

pub(crate) struct RejectedWrite {
    pub request: Request,
    pub watch: Arc<Watch>,
    /// The unanswered requests that carried the write.
    pub earlier: Vec<PriorRequest>,
}

/// Each write is paired with the task that forgets it.
#[derive(Default)]
pub(crate) struct RejectedWrites(Mutex<HashMap<Identity, (RejectedWrite, AbortOnDropHandle<()>)>>);

impl RejectedWrites {
    pub(crate) fn keep(self: &Arc<Self>, identity: Identity, write: RejectedWrite) {
        let writes = self.clone();
        let expiry = tokio::spawn(async move {
            sleep(KEPT_FOR).await;
            writes.0.lock().remove(&identity);
        });
        self.0.lock().insert(identity, (write, AbortOnDropHandle::new(expiry)));
    }

    /// If `request` is the program's retry of a rejected write, gives that write's earlier requests.
    pub(crate) fn take(&self, identity: Identity, request: &Request) -> Option<Vec<PriorRequest>> {
        let (write, _) = self.0.lock().remove(&identity)?;
        let is_same =
            (&write.request.target, &write.request.body) == (&request.target, &request.body);
        (is_same && !write.watch.has_any_later_write()).then_some(write.earlier)
    }
}
