//! What Rust asks of the JavaScript engine. Each name here is a member of `Call` in `lib/core/call.js`.

use std::ffi::CStr;
use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::{
    External, FnArgs, FromNapiValue, JsValuesTupleIntoVec, ToNapiValue, Uint8ArraySlice, Unknown,
};
use tokio_util::sync::CancellationToken;

use super::raw::property;
use super::scope::{Kept, Scope};
use super::value::Js;
use crate::client::Fence;
use crate::error::{Error, Result};
use crate::observer::Level;
use crate::protocol::big_integers::Marked;

/// Reads `native`, the only member of `Call` that is needed before a scope exists.
pub(crate) fn native_client<'env>(env: Env, call: Unknown<'env>) -> napi::Result<Unknown<'env>> {
    property(env, call, c"native")
}

/// Returns the value that a promise resolved to, or its rejection as an error.
pub(crate) fn settlement(report: Js) -> Result<Js> {
    if report.field(c"failed")?.is_truthy() {
        return Err(report.scope.thrown(report.field(c"thrown")?));
    }
    report.field(c"value")
}

impl Scope<'_> {
    fn member(&self, name: &CStr) -> Result<Js<'_>> {
        Ok(Js::new(self, self.catch(property(self.env, self.call, name))?))
    }

    fn invoke<A>(&self, method: &CStr, arguments: A) -> Result<Js<'_>>
    where
        FnArgs<A>: JsValuesTupleIntoVec,
    {
        Ok(Js::new(self, self.catch(self.try_invoke(method, arguments))?))
    }

    fn tell<A>(&self, method: &CStr, arguments: A) -> Result<()>
    where
        FnArgs<A>: JsValuesTupleIntoVec,
    {
        self.invoke(method, arguments).map(drop)
    }

    // The call

    pub fn call_id(&self) -> Result<u32> {
        Ok(self.member(c"id")?.number().unwrap_or_default() as u32)
    }

    pub fn arguments(&self) -> Result<Js<'_>> {
        self.member(c"args")
    }

    pub fn wants_traces(&self) -> Result<bool> {
        Ok(self.member(c"wantsTraces")?.is_truthy())
    }

    pub fn succeed(&self, value: Js) -> Result<()> {
        self.tell(c"succeed", (value,))
    }

    /// `description` is a `Description` as JSON.
    pub fn fail(&self, description: String) -> Result<()> {
        self.tell(c"fail", (description,))
    }

    /// Adds error fields that are too large for the JSON description, or would be rounded in it.
    pub fn add_to_error(&self, fields: Js) -> Result<()> {
        self.tell(c"addToError", (fields,))
    }

    // The process

    /// `Date.now()`, which tests replace.
    pub fn now(&self) -> Result<Js<'_>> {
        self.member(c"now")
    }

    /// Reads `process.env`, because a worker's variables never reach `std::env`. An empty variable
    /// counts as unset.
    pub fn variable(&self, name: &CStr) -> Result<Option<String>> {
        Ok(self.member(c"env")?.field(name)?.text().filter(|value| !value.is_empty()))
    }

    /// Whether `protectRequests()` has run on this thread.
    pub fn is_protected(&self) -> Result<bool> {
        Ok(self.member(c"isProtected")?.is_truthy())
    }

    pub fn host(&self) -> Result<String> {
        Ok(self.member(c"host")?.text().unwrap_or_default())
    }

    pub fn exec_argv(&self) -> Result<Vec<String>> {
        Ok(self.member(c"execArgv")?.items().filter_map(|flag| flag.ok()?.text()).collect())
    }

    pub fn use_logger(&self, logger: Js) -> Result<()> {
        self.tell(c"useLogger", (logger,))
    }

    pub fn log(&self, level: Level, line: String) -> Result<()> {
        let method = match level {
            Level::Log => "log",
            Level::Warn => "warn",
            Level::Error => "error",
        };
        self.tell(c"log", (method, line))
    }

    pub fn trace(&self, json: String) -> Result<()> {
        self.tell(c"trace", (json,))
    }

    pub fn debug(&self, line: String) -> Result<()> {
        self.tell(c"debug", (line,))
    }

    // Values

    /// napi would create the object in the addon's realm, which under Jest is not the caller's.
    pub fn object(&self) -> Result<Js<'_>> {
        self.invoke(c"object", ((),))
    }

    pub fn array(&self, length: usize) -> Result<Js<'_>> {
        self.invoke(c"array", (length as u32,))
    }

    /// `JSON.stringify`: a string, or `undefined`.
    pub fn stringify(&self, value: Js) -> Result<Js<'_>> {
        self.invoke(c"stringify", (value,))
    }

    /// `JSON.parse`, or `None` if `json` is not JSON.
    pub fn parse(&self, json: impl ToNapiValue) -> Result<Option<Js<'_>>> {
        Ok(self.invoke(c"parse", (json,))?.defined())
    }

    /// As `stringify`, but a `BigInt` is written as its digits.
    pub fn stringify_exactly(&self, value: Js) -> Result<Js<'_>> {
        self.invoke(c"stringifyExactly", (value,))
    }

    /// Each marked integer becomes a `BigInt`.
    pub fn parse_marked(&self, Marked { json, mark }: Marked) -> Result<Js<'_>> {
        self.invoke(c"parseMarked", (json, mark))
    }

    /// The first member of `value` whose contents `JSON.stringify` loses, with its path.
    pub fn lost_member(&self, value: Js) -> Result<Option<(String, Js<'_>)>> {
        let Some(lost) = self.invoke(c"lostMember", (value,))?.defined() else { return Ok(None) };
        Ok(Some((lost.field(c"path")?.text().unwrap_or_default(), lost.field(c"member")?)))
    }

    /// Such as `Map` or `Object`.
    pub fn class_of(&self, value: Js) -> Result<String> {
        Ok(self.invoke(c"classOf", (value,))?.text().unwrap_or_default())
    }

    pub fn keys(&self, object: Js) -> Result<Js<'_>> {
        self.invoke(c"keys", (object,))
    }

    /// Collects up to `most` items of an iterable. An array or a non-iterable is returned as is.
    pub fn list(&self, value: Js, most: usize) -> Result<Js<'_>> {
        self.invoke(c"list", (value, most as u32))
    }

    pub fn is_iterable(&self, value: Js) -> Result<bool> {
        Ok(self.invoke(c"isIterable", (value,))?.is_truthy())
    }

    pub fn flatten(&self, arrays: Js) -> Result<Js<'_>> {
        self.invoke(c"flatten", (arrays,))
    }

    pub fn kept(&self, kept: &Kept) -> Result<Js<'_>> {
        self.invoke(c"kept", (kept.id,))
    }

    // The caller's code

    /// Calls `callback` in the caller's context.
    pub fn call_back(&self, callback: Js, argument: Js) -> Result<Js<'_>> {
        self.invoke(c"callBack", (callback, argument))
    }

    /// Wraps `change`, so that its calls count as inside an update, even after an `await`.
    pub fn as_update(&self, change: Js) -> Result<Js<'_>> {
        self.invoke(c"asUpdate", (change,))
    }

    pub fn is_inside_update(&self) -> Result<bool> {
        Ok(self.member(c"isInsideUpdate")?.is_truthy())
    }

    /// Awaits `value`, and answers `ticket` with a report for `settlement` to read.
    pub fn await_value(&self, ticket: u32, value: Js) -> Result<()> {
        self.tell(c"awaitValue", (ticket, value))
    }

    /// The token that `signal` cancels, for as long as the call lasts.
    pub fn watch(&self, signal: Js) -> Result<CancellationToken> {
        let token = self.invoke(c"watch", (signal,))?.external::<CancellationToken>();
        token.ok_or_else(|| Error::internal("a signal has no token"))
    }

    /// The `lock` that a job is given.
    pub fn create_lock(&self, fence: Arc<Fence>) -> Result<Js<'_>> {
        self.invoke(c"createLock", (External::new(fence),))
    }

    pub fn fence_of(&self, lock: Js) -> Result<Option<Arc<Fence>>> {
        Ok(self.invoke(c"fenceOf", (lock,))?.external())
    }

    /// Aborts the signal of this call's lock, with the error that is described.
    pub fn abort_lock(&self, description: String) -> Result<()> {
        self.tell(c"abortLock", (description,))
    }

    /// Starts offering each item of `source` to `sink`.
    pub fn feed(&self, source: Js, sink: impl ToNapiValue) -> Result<()> {
        self.tell(c"feed", (source, sink))
    }

    pub fn resume_feed(&self, wants_more: bool) -> Result<()> {
        self.tell(c"resumeFeed", (wants_more,))
    }

    // The fetch transport

    /// Answers one ticket with the response's head, and the other with its body.
    pub fn fetch(&self, head_ticket: u32, body_ticket: u32, request: Js) -> Result<()> {
        self.tell(c"fetch", (head_ticket, body_ticket, request))
    }

    pub fn sleep(&self, ticket: u32, millis: f64) -> Result<()> {
        self.tell(c"sleep", (ticket, millis))
    }

    /// Stops the work for a ticket that is no longer awaited.
    pub fn withdraw(&self, ticket: u32) -> Result<()> {
        self.tell(c"withdraw", (ticket,))
    }
}

impl<'a> Js<'a> {
    /// `Object.entries`
    pub fn entries(self) -> Result<Vec<(Self, Self)>> {
        let names = self.scope.keys(self)?;
        names.items().map(|name| name.and_then(|name| Ok((name, self.get(name)?)))).collect()
    }

    /// The bytes of an `ArrayBuffer` or of any view of one.
    pub fn with_bytes<T>(self, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let Some(view) = self.scope.invoke(c"byteView", (self,))?.defined() else {
            return Ok(None);
        };
        Ok(Some(read(&self.scope.catch(Uint8ArraySlice::from_unknown(view.into()))?)))
    }
}
