//! The `onProgress` option of the batch helpers.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::future::BoxFuture;

use crate::error::{Error, Result};

pub(crate) type OnProgress = Box<dyn Fn(Status) -> BoxFuture<'static, Result<()>> + Send + Sync>;

#[serde_with::skip_serializing_none]
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub done: usize,
    pub total: Option<usize>,
    pub resume_at: Option<usize>,
}

pub(crate) struct Progress {
    listener: Option<OnProgress>,
    done: AtomicUsize,
    total: Option<usize>,
    exception: OnceLock<Error>,
}

impl Progress {
    pub(crate) fn new(listener: Option<OnProgress>, total: Option<usize>) -> Self {
        Self { listener, done: AtomicUsize::new(0), total, exception: OnceLock::new() }
    }

    /// Once the listener has thrown, this always fails with the listener's exception.
    pub(crate) async fn advance(&self, count: usize, resume_at: Option<usize>) -> Result<()> {
        if let Some(listener) = &self.listener
            && count > 0
            && self.exception.get().is_none()
            && let Err(exception) = listener(Status {
                done: self.done.fetch_add(count, Relaxed) + count,
                total: self.total,
                resume_at,
            })
            .await
        {
            self.exception.get_or_init(|| exception);
        }
        self.exception.get().cloned().map_or(Ok(()), Err)
    }
}
