//! What a call resolves to: a recipe that becomes a value on JavaScript's thread.

pub(super) mod description;

use napi::bindgen_prelude::Buffer;
use parking_lot::Mutex;
use serde::Serialize;

use self::description::Description;
use crate::error::{Error, Result};
use crate::helpers::backup::Row;
use crate::limits::MIB;
use crate::node::bridge::scope::Scope;
use crate::node::bridge::value::Js;
use crate::observer::{Level, Observer, Trace};
use crate::protocol::big_integers::{self, is_past_safe_range};
use crate::protocol::{Decoded, Entry, Key, entry_json};

/// V8's longest string has about 512 MB, and a pipeline's results may have more.
const PARSED_AT_ONCE: usize = 16 * MIB;

type Recipe = dyn for<'a> FnOnce(&'a Scope<'a>) -> Result<Js<'a>> + Send;

pub struct Output(Box<Recipe>);

/// Whether the integers of a result are still as Redis gave them.
#[derive(Clone, Copy, PartialEq)]
pub enum Integers {
    Exact,
    Rounded,
}

/// An error with extra fields, and optionally an error for each key.
pub struct DetailedError {
    pub error: Error,
    pub fields: Vec<(&'static str, Output)>,
    pub by_key: Option<Vec<(Key, Error)>>,
}

impl Output {
    pub fn with(
        recipe: impl for<'a> FnOnce(&'a Scope<'a>) -> Result<Js<'a>> + Send + 'static,
    ) -> Self {
        Self(Box::new(recipe))
    }

    pub fn undefined() -> Self {
        Self::with(|scope| scope.value(()))
    }

    pub fn null() -> Self {
        Self::with(|scope| scope.null())
    }

    pub fn json(json: String) -> Self {
        Self::with(|scope| {
            scope.parse(json)?.ok_or_else(|| Error::internal("an output is not JSON"))
        })
    }

    pub fn of(value: &impl Serialize) -> Self {
        Self::json(to_json(value))
    }

    /// JSON from Redis. An integer that a double would round becomes a `BigInt`.
    pub fn result(json: String, integers: Integers) -> Self {
        match (integers == Integers::Exact)
            .then(|| big_integers::mark(&json, is_past_safe_range))
            .flatten()
        {
            Some(marked) => Self::with(|scope| scope.parse_marked(marked)),
            None => Self::json(json),
        }
    }

    pub fn buffer(bytes: Vec<u8>) -> Self {
        Self::with(|scope| scope.value(Buffer::from(bytes)))
    }

    pub fn decoded(result: Decoded, integers: Integers) -> Self {
        match result {
            Decoded::Bytes(bytes) => Self::buffer(bytes),
            Decoded::Other(json) => Self::result(json.to_string(), integers),
            Decoded::List(items) => {
                Self::list(items.into_iter().map(|item| Self::decoded(item, integers)).collect())
            }
        }
    }

    pub fn list(items: Vec<Self>) -> Self {
        Self::with(|scope| {
            let list = scope.array(items.len())?;
            for (index, item) in items.into_iter().enumerate() {
                list.set_item(index, item.make(scope)?)?;
            }
            Ok(list)
        })
    }

    /// A text value is passed to the engine directly. Escaping and parsing the text would cost as
    /// much as the rest of a dump.
    pub fn rows(mut rows: Vec<Row>) -> Self {
        let texts: Vec<_> = rows.iter_mut().map(Row::take_text).collect();
        let list = Self::of(&rows);
        Self::with(|scope| {
            let list = list.make(scope)?;
            for (index, text) in (0..).zip(texts) {
                let Some(text) = text else { continue };
                scope.briefly(|| list.item(index)?.set_field(c"value", text))?;
            }
            Ok(list)
        })
    }

    pub fn entries(entries: Vec<Entry>, integers: Integers) -> Self {
        let mut lists = vec![String::from("[")];
        for json in entries.into_iter().map(entry_json) {
            match lists.last_mut() {
                Some(list) if list.len() == 1 => list.push_str(&json),
                Some(list) if list.len() + json.len() < PARSED_AT_ONCE => list.extend([",", &json]),
                _ => lists.push(["[", &json].concat()),
            }
        }
        let lists = lists.into_iter().map(|list| Self::result(list + "]", integers));
        let arrays = Self::list(lists.collect());
        Self::with(|scope| scope.flatten(arrays.make(scope)?))
    }

    /// Rejects the call. A field that cannot be created is omitted, so the error still arrives.
    pub fn failure(failure: DetailedError) -> Self {
        Self::with(move |scope| {
            let fields = scope.object()?;
            for (name, output) in failure.fields {
                output.make(scope).and_then(|value| fields.set(name, value)).ok();
            }
            scope.add_to_error(fields)?;
            scope.fail(to_json(&Description::new(&failure.error, failure.by_key.as_deref())))?;
            Err(failure.error)
        })
    }

    /// Uses `fallback` if the value cannot be created. The fallback's log lines are written
    /// immediately, because the call is about to settle.
    pub fn or_else(
        self,
        wants_logs: bool,
        fallback: impl FnOnce(&dyn Observer, &Error) -> Self + Send + 'static,
    ) -> Self {
        Self::with(move |scope| {
            self.make(scope).or_else(|error| {
                let lines = Lines { wants_logs, lines: Mutex::default() };
                let output = fallback(&lines, &error);
                for (level, line) in lines.lines.into_inner() {
                    scope.log(level, line)?;
                }
                output.make(scope)
            })
        })
    }

    pub fn make<'a>(self, scope: &'a Scope<'a>) -> Result<Js<'a>> {
        self.0(scope)
    }
}

struct Lines {
    wants_logs: bool,
    lines: Mutex<Vec<(Level, String)>>,
}

impl Observer for Lines {
    fn wants_logs(&self) -> bool {
        self.wants_logs
    }

    fn write(&self, level: Level, line: String) {
        self.lines.lock().push((level, line));
    }

    fn wants_traces(&self) -> bool {
        false
    }

    fn trace(&self, _: Trace) {}
}

/// Hands the outcome to the JavaScript `Call`, which keeps only the first outcome that it receives.
pub(super) fn settle(scope: &Scope, outcome: Result<Output>) {
    let fail = |error: Error| scope.fail(to_json(&Description::new(&error, None)));
    let settled = outcome.and_then(|output| scope.succeed(output.make(scope)?)).or_else(fail);
    // If even the error could not be delivered, report why the delivery failed.
    settled.or_else(|why| fail(Error::internal(why))).ok();
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our own types always have a JSON form")
}
