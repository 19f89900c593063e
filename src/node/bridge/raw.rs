//! Raw Node-API calls, for the few cases where napi's wrappers do not fit.

use std::ffi::CStr;
use std::ptr::null_mut;

use napi::bindgen_prelude::{FnArgs, FromNapiValue, JsValuesTupleIntoVec, Unknown};
use napi::{Env, JsValue, check_status, sys};

pub(super) fn property<'env>(
    env: Env,
    object: Unknown<'env>,
    name: &CStr,
) -> napi::Result<Unknown<'env>> {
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
pub(super) fn apply<'env, A>(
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

pub(super) fn take_exception<'env>(env: Env) -> Option<Unknown<'env>> {
    let (env, mut pending, mut exception) = (env.raw(), false, null_mut());
    // SAFETY: `env` is live in this scope, and `exception` is used only once napi has set it.
    unsafe {
        sys::napi_is_exception_pending(env, &mut pending);
        let taken = pending
            && sys::napi_get_and_clear_last_exception(env, &mut exception) == sys::Status::napi_ok;
        taken.then(|| Unknown::from_raw_unchecked(env, exception))
    }
}
