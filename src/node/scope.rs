//! A visit to JavaScript's thread on behalf of one call. `engine.rs` has what can be asked there.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;

use napi::bindgen_prelude::{
    FnArgs, FromNapiValue, JsValuesTupleIntoVec, Null, Object, ToNapiValue, Unknown,
};
use napi::{Env, JsValue, check_status, sys};

use super::mailbox::Mailbox;
use super::value::Js;
use crate::error::{Error, Result};

pub struct Scope<'env> {
    pub env: Env,
    /// The `Call` of `lib/call.js`.
    pub call: Unknown<'env>,
    pub mailbox: &'env Arc<Mailbox>,
}

impl<'env> Scope<'env> {
    pub fn value(&self, value: impl ToNapiValue) -> Result<Js<'_>> {
        Ok(Js::new(self, self.catch(value.into_unknown(&self.env))?))
    }

    pub fn null(&self) -> Result<Js<'_>> {
        self.value(Null)
    }

    pub fn object(&self) -> Result<Js<'_>> {
        self.value(self.catch(Object::new(&self.env))?)
    }

    pub fn array(&self, length: usize) -> Result<Js<'_>> {
        self.value(self.catch(self.env.create_array(length as u32))?)
    }

    /// Frees the handles that `work` makes, so that a long loop does not keep all its garbage.
    pub fn briefly<T: 'static>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.catch(self.env.run_in_scope(|| Ok(work())))?
    }

    /// Any napi step may run a getter, a proxy or a `toJSON`, and so may throw.
    pub fn catch<T>(&self, outcome: napi::Result<T>) -> Result<T> {
        outcome.map_err(|failure| match take_exception(self.env) {
            Some(exception) => self.thrown(Js::new(self, exception)),
            None => Error::internal(&failure.reason),
        })
    }

    /// Calls a method of the `Call`, with a tuple of arguments, and leaves any exception pending.
    pub fn try_invoke<A>(&self, method: &CStr, arguments: A) -> napi::Result<Js<'_>>
    where
        FnArgs<A>: JsValuesTupleIntoVec,
    {
        let method = property(self.env, self.call, method)?;
        Ok(Js::new(self, apply(self.env, method, self.call, arguments)?))
    }
}

pub fn property<'env>(env: Env, object: Unknown<'env>, name: &CStr) -> napi::Result<Unknown<'env>> {
    let mut value = null_mut();
    // SAFETY: the handle is live in this scope, and napi sets `value` when it succeeds.
    unsafe {
        check_status!(sys::napi_get_named_property(
            env.raw(),
            object.raw(),
            name.as_ptr(),
            &mut value
        ))?;
        Unknown::from_napi_value(env.raw(), value)
    }
}

/// napi's own `Function::call` would turn an exception into text, and lose the object.
pub fn apply<'env, A>(
    env: Env,
    function: Unknown,
    this: Unknown,
    arguments: A,
) -> napi::Result<Unknown<'env>>
where
    FnArgs<A>: JsValuesTupleIntoVec,
{
    let arguments = FnArgs::from(arguments).into_vec(env.raw())?;
    let (env, count, mut result) = (env.raw(), arguments.len(), null_mut());
    // SAFETY: every handle is live in this scope, and napi sets `result` when it succeeds.
    unsafe {
        check_status!(sys::napi_call_function(
            env,
            this.raw(),
            function.raw(),
            count,
            arguments.as_ptr(),
            &mut result
        ))?;
        Ok(Unknown::from_raw_unchecked(env, result))
    }
}

pub fn take_exception<'env>(env: Env) -> Option<Unknown<'env>> {
    let (env, mut pending, mut exception) = (env.raw(), false, null_mut());
    // SAFETY: `env` is live in this scope, and `exception` is used only once napi has set it.
    unsafe {
        sys::napi_is_exception_pending(env, &mut pending);
        let taken = pending
            && sys::napi_get_and_clear_last_exception(env, &mut exception) == sys::Status::napi_ok;
        taken.then(|| Unknown::from_raw_unchecked(env, exception))
    }
}
