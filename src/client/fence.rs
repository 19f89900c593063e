//! A lock that a write depends on.

use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind};

pub struct Fence {
    /// The URL of the database that holds the lock.
    pub url: String,
    pub key: String,
    pub holder: String,
    /// Cancelled once the lock is known not to be held.
    pub lost: CancellationToken,
}

impl Fence {
    pub const WITHOUT_SCRIPTS: &str = "withLock cannot use a script here, so the lock is checked \
        just before each step, and could be lost in between";

    pub fn new(url: String, key: String, holder: String) -> Self {
        Self { url, key, holder, lost: CancellationToken::new() }
    }

    pub fn error(&self) -> Error {
        ErrorKind::LockLost { key: self.key.clone() }.into()
    }
}
