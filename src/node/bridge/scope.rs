//! Access to JavaScript's thread on behalf of one call, and the handling of exceptions there.
//! `engine.rs` has the operations that a scope offers.

use std::ffi::CStr;
use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::{FnArgs, FromNapiValue, JsValuesTupleIntoVec, Unknown};

use super::mailbox::Mailbox;
use super::raw::{apply, property, take_exception};
use crate::error::{Error, ErrorKind, Result, Thrown};

pub struct Scope<'env> {
    pub env: Env,
    /// The `Call` of `lib/core/call.js`.
    pub call: Unknown<'env>,
    pub mailbox: &'env Arc<Mailbox>,
}

/// A JavaScript value that stays alive until this handle is dropped.
pub struct Kept {
    pub id: u32,
    mailbox: Arc<Mailbox>,
}

impl<'env> Scope<'env> {
    /// Runs `task` on JavaScript's thread for the call `id`, unless that thread is ending.
    pub fn post(
        mailbox: &Arc<Mailbox>,
        id: u32,
        task: impl FnOnce(&Scope) -> Result<()> + Send + 'static,
    ) {
        mailbox.post(id, Box::new(|env, call, mailbox| drop(task(&Scope { env, call, mailbox }))));
    }

    /// Frees the handles that `work` creates, so that a long loop does not accumulate them.
    pub fn briefly<T: 'static>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.catch(self.env.run_in_scope(|| Ok(work())))?
    }

    /// Calls a method of the `Call`, with a tuple of arguments, and leaves any exception pending.
    pub fn try_invoke<A>(&self, method: &CStr, arguments: A) -> napi::Result<Unknown<'env>>
    where
        FnArgs<A>: JsValuesTupleIntoVec,
    {
        apply(self.env, property(self.env, self.call, method)?, self.call, arguments)
    }

    /// Any napi step may run a getter, a proxy or a `toJSON`, and so may throw.
    pub fn catch<T>(&self, outcome: napi::Result<T>) -> Result<T> {
        outcome.map_err(|failure| match take_exception(self.env) {
            Some(exception) => self.thrown(exception),
            None => Error::internal(&failure.reason),
        })
    }

    /// An error that reaches the caller as `exception` itself.
    pub fn thrown<'a>(&self, exception: impl Into<Unknown<'a>>) -> Error {
        self.keep_exception(exception)
            .map_or_else(|failure| failure, |it| ErrorKind::Thrown(it).into())
    }

    pub fn keep_exception<'a>(&self, exception: impl Into<Unknown<'a>>) -> Result<Thrown> {
        let exception = exception.into();
        let mut thrown = self.describe(exception)?;
        thrown.original = Some(Arc::new(self.keep(exception)?));
        Ok(thrown)
    }

    pub fn describe<'a>(&self, exception: impl Into<Unknown<'a>>) -> Result<Thrown> {
        let facts: String = self.ask_quietly(c"describe", exception.into())?;
        serde_json::from_str(&facts).map_err(Error::internal)
    }

    pub fn keep<'a>(&self, value: impl Into<Unknown<'a>>) -> Result<Kept> {
        Ok(Kept { id: self.ask_quietly(c"keep", value.into())?, mailbox: self.mailbox.clone() })
    }

    /// Avoids `catch`, which would recurse if `method` threw too.
    fn ask_quietly<T: FromNapiValue>(&self, method: &CStr, value: Unknown) -> Result<T> {
        self.try_invoke(method, (value,)).and_then(T::from_unknown).map_err(|failure| {
            take_exception(self.env);
            Error::internal(&failure.reason)
        })
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        let id = self.id;
        Scope::post(&self.mailbox, 0, move |scope| {
            scope.catch(scope.try_invoke(c"forget", (id,))).map(drop)
        });
    }
}
