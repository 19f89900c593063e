//! Reads options: the options that clients and calls share, and each helper's own options.

use std::sync::Arc;

use super::argument::Arg;
use crate::client::{Credentials, ExactlyOnce, Fence, Settings};
use crate::error::{Error, Result};
use crate::node::bridge::thread::Thread;
use crate::node::bridge::value::{Js, Type};

const SHARED: [&str; 10] = [
    "url",
    "token",
    "retries",
    "baseDelayMs",
    "jitter",
    "timeoutMs",
    "deadlineMs",
    "hedgeAfterMs",
    "autoPipeline",
    "exactlyOnce",
];
pub(crate) const SIGNAL: &str = "signal";
pub(crate) const LOCK: &str = "lock";
pub(crate) const STAGING: &str = "staging";
pub(crate) const NEVER_SHORTEN: &str = "neverShorten";

/// The options of one call, which override the client's settings.
pub struct Options<'a> {
    pub settings: Settings,
    /// The signal, the lock, and the helper's own options.
    others: Vec<(&'static str, Js<'a>)>,
}

impl<'a> Options<'a> {
    pub fn none(settings: Settings) -> Self {
        Self { settings, others: Vec::new() }
    }

    pub fn and(
        mut self,
        thread: &Thread,
        options: &Arg<'a>,
        own_names: &[&'static str],
        on_unknown: impl Fn(Error) -> Result<()>,
    ) -> Result<Self> {
        // A number is the index that `keys.map(readCanonicalValue)` passes.
        if options.is_nullish() || options.kind() == Type::Number {
            return Ok(self);
        }
        if is_signal(options.value)? {
            return Err(Error::bad_input("a signal must be passed as { signal }"));
        }
        let own_names = [own_names, &[SIGNAL, LOCK]].concat();
        for (name, value) in options.record()?.entries()? {
            let name = name.text().unwrap_or_default();
            let option = Arg::new(&name, value);
            match own_names.iter().find(|own| **own == name) {
                _ if option.is_nullish() => {}
                Some(&SIGNAL) if !is_signal(value)? => return Err(option.must_be("an AbortSignal")),
                Some(own) => self.others.push((own, value)),
                None if set_shared(&mut self.settings, thread, &name, &option, options)? => {}
                None => on_unknown(unknown_option(&name, &own_names))?,
            }
        }
        Ok(self)
    }

    /// Reads one of the helper's own options, if it was given.
    pub fn get<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Arg<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        let given = self.others.iter().find(|(own, _)| *own == name);
        given.map(|&(name, value)| read(&Arg::new(name, value))).transpose()
    }

    pub fn is_on(&self, name: &str) -> Result<bool> {
        Ok(self.get(name, Arg::flag)? == Some(true))
    }

    pub fn add(&mut self, name: &'static str, value: Js<'a>) {
        self.others.insert(0, (name, value));
    }
}

/// Applies `option`, a member of `options`, or returns false if it is not a shared option.
/// `undefined` clears the setting.
pub(crate) fn set_shared(
    settings: &mut Settings,
    thread: &Thread,
    name: &str,
    option: &Arg,
    options: &Arg,
) -> Result<bool> {
    match name {
        "url" | "token" => settings.credentials = read_pair(thread, options)?,
        "retries" => settings.retries = if_defined(option, Arg::count)?,
        "baseDelayMs" => settings.base_delay = if_defined(option, Arg::delay)?,
        "jitter" => settings.jitter = if_defined(option, read_share)?,
        "timeoutMs" => settings.timeout = if_defined(option, Arg::time_limit)?,
        "deadlineMs" => settings.deadline = if_defined(option, Arg::time_limit)?,
        "hedgeAfterMs" => settings.hedge_after = if_defined(option, Arg::time_limit)?,
        "autoPipeline" => settings.auto_pipeline = if_defined(option, Arg::flag)?,
        "exactlyOnce" => settings.exactly_once = if_defined(option, read_exactly_once)?,
        _ => return Ok(false),
    }
    Ok(true)
}

pub(crate) fn fence_in(lock: &Arg) -> Result<Arc<Fence>> {
    lock.scope.fence_of(lock.value)?.ok_or_else(|| lock.must_be("the lock that withLock gave"))
}

pub(crate) fn if_defined<'a, T>(
    option: &Arg<'a>,
    read: fn(&Arg<'a>) -> Result<T>,
) -> Result<Option<T>> {
    option.defined().map(|_| read(option)).transpose()
}

pub(crate) fn unknown_option(name: &str, own_names: &[&str]) -> Error {
    let known = [own_names, &SHARED].concat().join(", ");
    Error::bad_input(format!("unknown option {name} (the options are {known})"))
}

pub(crate) fn is_option(name: &str) -> bool {
    SHARED.contains(&name) || [SIGNAL, LOCK].contains(&name)
}

/// Refuses options that were passed in place of an argument that would be stored or ignored. An
/// object counts as options if it has credentials, a signal, a lock, or a name that `is_telling`.
pub(crate) fn refuse_misplaced_options(
    argument: &Arg,
    is_telling: impl Fn(&str) -> bool,
) -> Result<()> {
    if !argument.is_record() {
        return Ok(());
    }
    let (mut pair, mut is_options) = (0, false);
    for name in argument.scope.keys(argument.value)?.items() {
        match &*name?.text().unwrap_or_default() {
            name if is_telling(name) => is_options = true,
            "url" | "token" => pair += 1,
            SIGNAL => is_options |= is_signal(argument.field(c"signal")?)?,
            LOCK => is_options |= argument.scope.fence_of(argument.field(c"lock")?)?.is_some(),
            _ => {}
        }
    }
    if is_options || pair == 2 {
        let name = argument.name;
        return Err(Error::bad_input(format!(
            "{name} holds a call's options. They go last, after {name} and the other arguments, \
             which may be null"
        )));
    }
    Ok(())
}

/// Refuses null or `undefined` for an option that narrows which keys a call touches. An unset
/// variable must not select all keys.
pub(crate) fn refuse_unset(options: &Arg, wanted: &str) -> Result<()> {
    let entries = if options.is_record() { options.entries()? } else { Vec::new() };
    let is_unset =
        |(name, value): &(Js, Js)| value.is_nullish() && name.text().as_deref() == Some(wanted);
    match entries.into_iter().find(is_unset) {
        Some((_, value)) => {
            Err(Arg::new(wanted, value).must_be("a string, or left out for all keys"))
        }
        None => Ok(()),
    }
}

fn is_signal(value: Js) -> Result<bool> {
    Ok(value.field(c"aborted")?.kind() == Type::Boolean
        && value.field(c"addEventListener")?.kind() == Type::Function)
}

fn read_exactly_once(option: &Arg) -> Result<ExactlyOnce> {
    match option.boolean() {
        Some(true) => Ok(ExactlyOnce::On),
        Some(false) => Ok(ExactlyOnce::Off),
        None if option.text().is_some_and(|text| text == "auto") => Ok(ExactlyOnce::Auto),
        None => Err(option.must_be("true or false, or 'auto'")),
    }
}

fn read_share(option: &Arg) -> Result<f64> {
    option.number_that("a number from 0 to 1", |share| (0.0..=1.0).contains(&share))
}

fn read_pair(thread: &Thread, options: &Arg) -> Result<Option<Credentials>> {
    let url = Arg::new("url", options.field(c"url")?).optional(Arg::string)?;
    match (url, Arg::new("token", options.field(c"token")?).optional(Arg::string)?) {
        (Some(url), Some(token)) => thread.credentials([url, token], ["url", "token"]).map(Some),
        (None, None) => Ok(None),
        _ => Err(Error::bad_input(
            "url and token must be given together, so that a token never goes to another database",
        )),
    }
}
