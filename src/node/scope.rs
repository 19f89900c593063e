//! A visit to JavaScript's thread on behalf of one call, whose other half is `lib/call.js`.

use std::ptr::null_mut;

use napi::bindgen_prelude::{
    ExternalRef, FnArgs, FromNapiValue, JsObjectValue, JsValuesTupleIntoVec, Null, Object,
    ToNapiValue, Unknown,
};
use napi::{Env, JsValue, check_status, sys};
use tokio_util::sync::CancellationToken;

use super::Js;
use crate::error::{Error, Fault, Result, Thrown};

pub struct Scope<'env> {
    pub(super) env: Env,
    call: Unknown<'env>,
}

impl<'env> Scope<'env> {
    pub(super) fn new(env: Env, call: Unknown<'env>) -> Self {
        Self { env, call }
    }

    /// A property of the JavaScript `Call`.
    pub fn property(&self, name: &str) -> Result<Js<'_>> {
        Js::new(self, self.call).field(name)
    }

    /// Calls a method of the JavaScript `Call`, with a tuple of arguments.
    pub fn invoke<A>(&self, method: &str, arguments: A) -> Result<Js<'_>>
    where
        FnArgs<A>: JsValuesTupleIntoVec,
    {
        let method = self.property(method)?;
        Ok(Js::new(self, self.catch(self.apply(method.raw, arguments))?))
    }

    pub fn value(&self, value: impl ToNapiValue) -> Result<Js<'_>> {
        Ok(Js::new(self, self.catch(value.into_unknown(&self.env))?))
    }

    pub fn null(&self) -> Result<Js<'_>> {
        self.value(Null)
    }

    pub fn object(&self) -> Result<Js<'_>> {
        self.value(self.catch(Object::new(&self.env))?)
    }

    /// `JSON.parse`, or `None` if `json` is not JSON.
    pub fn parse(&self, json: impl ToNapiValue) -> Result<Option<Js<'_>>> {
        Ok(self.invoke("parse", (json,))?.defined())
    }

    /// `Date.now()`, which tests replace.
    pub fn now(&self) -> Result<Js<'_>> {
        self.property("now")
    }

    /// From `process.env`, because a worker's variables never reach `std::env`. Empty is unset.
    pub fn variable(&self, name: &str) -> Result<Option<String>> {
        Ok(self.property("env")?.field(name)?.text().filter(|value| !value.is_empty()))
    }

    /// The token that `signal` cancels, for as long as the call lasts.
    pub fn watch(&self, signal: Js) -> Result<CancellationToken> {
        let token = self.invoke("watch", (signal,))?;
        let token: ExternalRef<CancellationToken> =
            self.catch(ExternalRef::from_unknown(token.raw))?;
        Ok(CancellationToken::clone(&token))
    }

    /// An error that reaches the caller as `exception` itself.
    pub fn thrown(&self, exception: Js) -> Error {
        self.keep(exception).map_or_else(|failure| failure, |thrown| Fault::Thrown(thrown).into())
    }

    /// Has the call keep `exception`. It avoids `catch`, which would recurse if this step threw too.
    pub(super) fn keep(&self, exception: Js) -> Result<Thrown> {
        let facts = (self.call.coerce_to_object())
            .and_then(|call| call.get_named_property("keep"))
            .and_then(|keep| self.apply(keep, (exception,)))
            .and_then(String::from_unknown)
            .map_err(|failure| {
                self.take_exception();
                Error::internal(&failure.reason)
            })?;
        serde_json::from_str(&facts).map_err(Error::internal)
    }

    /// Any napi step may run a getter, a proxy or a `toJSON`, and so may throw.
    pub(super) fn catch<T>(&self, outcome: napi::Result<T>) -> Result<T> {
        outcome.map_err(|failure| match self.take_exception() {
            Some(exception) => self.thrown(Js::new(self, exception)),
            None => Error::internal(&failure.reason),
        })
    }

    /// napi's own `Function::call` would turn an exception into text, and lose the object.
    fn apply<A>(&self, method: Unknown, arguments: A) -> napi::Result<Unknown<'env>>
    where
        FnArgs<A>: JsValuesTupleIntoVec,
    {
        let (env, this) = (self.env.raw(), self.call.raw());
        let arguments = FnArgs::from(arguments).into_vec(env)?;
        let (count, mut result) = (arguments.len(), null_mut());
        // SAFETY: every handle is live in this scope, and napi sets `result` when it succeeds.
        unsafe {
            check_status!(sys::napi_call_function(
                env,
                this,
                method.raw(),
                count,
                arguments.as_ptr(),
                &mut result
            ))?;
            Ok(Unknown::from_raw_unchecked(env, result))
        }
    }

    fn take_exception(&self) -> Option<Unknown<'env>> {
        let (env, mut pending, mut exception) = (self.env.raw(), false, null_mut());
        // SAFETY: `env` is live in this scope, and `exception` is used only once napi has set it.
        unsafe {
            sys::napi_is_exception_pending(env, &mut pending);
            let taken = pending
                && sys::napi_get_and_clear_last_exception(env, &mut exception)
                    == sys::Status::napi_ok;
            taken.then(|| Unknown::from_raw_unchecked(env, exception))
        }
    }
}
