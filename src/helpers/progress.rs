//! The `onProgress` option of the batch helpers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::Result;
use crate::input::{Invocation, Options};
use crate::node::Caller;

pub struct Progress {
    listener: Option<Caller>,
    done: AtomicUsize,
    total: usize,
}

impl Progress {
    pub fn new(invocation: &Invocation, options: &Options, total: usize) -> Result<Self> {
        let listener = options.get("onProgress", |callback| {
            invocation.scope.invoke("useProgress", (callback.function()?,))?;
            Ok(invocation.caller.clone())
        })?;
        Ok(Self { listener, done: AtomicUsize::new(0), total })
    }

    /// Fails with the callback's own exception.
    pub async fn advance(&self, count: usize) -> Result<()> {
        let Some(caller) = self.listener.as_ref().filter(|_| count > 0) else {
            return Ok(());
        };
        let done = self.done.fetch_add(count, Relaxed) + count;
        let counts = (done as f64, self.total as f64);
        caller.visit(move |scope| scope.invoke("progress", counts).map(drop)).await
    }
}
