//! The `onProgress` option of the batch helpers.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::future::BoxFuture;

use crate::error::{Error, Result};

/// Is told how many are done, and of how many if that is known.
pub type OnProgress =
    Box<dyn Fn(usize, Option<usize>) -> BoxFuture<'static, Result<()>> + Send + Sync>;

pub struct Progress {
    listener: Option<OnProgress>,
    done: AtomicUsize,
    total: Option<usize>,
    exception: OnceLock<Error>,
}

impl Progress {
    pub fn new(listener: Option<OnProgress>, total: Option<usize>) -> Self {
        Self { listener, done: AtomicUsize::new(0), total, exception: OnceLock::new() }
    }

    /// Fails once the listener has thrown, with its exception.
    pub async fn advance(&self, count: usize) -> Result<()> {
        if let Some(listener) = &self.listener
            && count > 0
            && self.exception.get().is_none()
            && let Err(exception) =
                listener(self.done.fetch_add(count, Relaxed) + count, self.total).await
        {
            self.exception.get_or_init(|| exception);
        }
        self.exception.get().cloned().map_or(Ok(()), Err)
    }
}
