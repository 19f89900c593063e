//! The `onProgress` option of the batch helpers.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::input::{Invocation, Options};
use crate::node::Caller;

pub struct Progress {
    listener: Option<Caller>,
    done: AtomicUsize,
    total: usize,
    exception: OnceLock<Error>,
}

impl Progress {
    pub fn new(invocation: &Invocation, options: &Options, total: usize) -> Result<Self> {
        let listener = options.get("onProgress", |callback| {
            invocation.scope.invoke("useProgress", (callback.function()?,))?;
            Ok(invocation.caller.clone())
        })?;
        Ok(Self { listener, done: AtomicUsize::new(0), total, exception: OnceLock::new() })
    }

    pub async fn advance(&self, count: usize) {
        let Some(caller) = self.listener.as_ref().filter(|_| count > 0 && self.check().is_ok())
        else {
            return;
        };
        let done = self.done.fetch_add(count, Relaxed) + count;
        let counts = (done as f64, self.total as f64);
        let told = caller.visit(move |scope| scope.invoke("progress", counts).map(drop));
        if let Err(exception) = told.await {
            self.exception.get_or_init(|| exception);
        }
    }

    /// Fails once the callback has thrown, with its exception. A batch then starts nothing more.
    pub fn check(&self) -> Result<()> {
        self.exception.get().cloned().map_or(Ok(()), Err)
    }
}
