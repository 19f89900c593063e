//! Wakes JavaScript's thread from any other thread, through a Node-API thread-safe function.
//!
//! napi's own wrapper cannot be given an async resource. Without a resource that has `hasRef`,
//! tools such as Jest report an idle thread-safe function as an open handle.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use napi::bindgen_prelude::{Unknown, retain_current_module_for_unload_safety};
use napi::{Env, JsValue, check_status, sys};
use parking_lot::Mutex;

/// A callback receives the JavaScript function that was passed to `ThreadsafeFunction::new`.
type Callback = Box<dyn FnOnce(Env, Unknown) + Send>;

/// Holds `None` once JavaScript's thread is ending, after which Node frees the function.
#[derive(Default)]
pub struct ThreadsafeFunction(Mutex<Option<Function>>);

struct Function(sys::napi_threadsafe_function);

// SAFETY: a thread-safe function may be called from any thread.
unsafe impl Send for Function {}

impl ThreadsafeFunction {
    /// The new function does not keep the event loop alive.
    pub fn new(env: Env, function: Unknown, resource: Unknown) -> napi::Result<Arc<Self>> {
        const NO_QUEUE_LIMIT: usize = 0;
        const OWNERS: usize = 1;
        // The network thread outlives a worker, so the worker's end must not unload our code.
        retain_current_module_for_unload_safety();
        let (threadsafe_function, mut raw) = (Arc::<Self>::default(), null_mut());
        // SAFETY: the handles are live in this scope, and `disconnect` takes the `Arc` back.
        check_status!(unsafe {
            sys::napi_create_threadsafe_function(
                env.raw(),
                function.raw(),
                resource.raw(),
                env.create_string("seed-redis")?.raw(),
                NO_QUEUE_LIMIT,
                OWNERS,
                Arc::into_raw(threadsafe_function.clone()).cast_mut().cast(),
                Some(disconnect),
                null_mut(),
                Some(run_callback),
                &mut raw,
            )
        })?;
        *threadsafe_function.0.lock() = Some(Function(raw));
        threadsafe_function.keep_loop_alive(env, false);
        Ok(threadsafe_function)
    }

    pub fn keep_loop_alive(&self, env: Env, keeps: bool) {
        let Some(Function(raw)) = *self.0.lock() else { return };
        // SAFETY: an `Env` exists only on the function's thread, and the function is not yet freed.
        unsafe {
            match keeps {
                true => sys::napi_ref_threadsafe_function(env.raw(), raw),
                false => sys::napi_unref_threadsafe_function(env.raw(), raw),
            };
        }
    }

    /// Queues `callback` on JavaScript's thread, or returns false if that thread is ending.
    pub fn call(&self, callback: Callback) -> bool {
        let mut function = self.0.lock();
        let Some(Function(raw)) = *function else { return false };
        let callback = Box::into_raw(Box::new(callback));
        let mode = sys::ThreadsafeFunctionCallMode::nonblocking;
        // SAFETY: the lock keeps `disconnect` out, so the function has not been freed.
        let status = unsafe { sys::napi_call_threadsafe_function(raw, callback.cast(), mode) };
        if status != sys::Status::napi_ok {
            *function = None;
            drop(function);
            // SAFETY: the call failed, so Node did not take ownership of `callback`.
            drop(unsafe { Box::from_raw(callback) });
        }
        status == sys::Status::napi_ok
    }
}

/// Node passes a null `env` for the callbacks that are still queued when the thread ends.
unsafe extern "C" fn run_callback(
    env: sys::napi_env,
    function: sys::napi_value,
    _: *mut c_void,
    callback: *mut c_void,
) {
    // SAFETY: Node hands over each pointer from `call` once, and `function` is live with `env`.
    unsafe {
        let callback = Box::from_raw(callback.cast::<Callback>());
        if !env.is_null() {
            callback(Env::from_raw(env), Unknown::from_raw_unchecked(env, function));
        }
    }
}

unsafe extern "C" fn disconnect(
    _: sys::napi_env,
    threadsafe_function: *mut c_void,
    _: *mut c_void,
) {
    // SAFETY: this is the `Arc` from `new`, and Node finalizes a function once.
    *unsafe { Arc::from_raw(threadsafe_function.cast::<ThreadsafeFunction>()) }.0.lock() = None;
}
