//! The options of one call, laid over those of `configure`.

use super::Arg;
use super::tuning::{Tuning, unknown_option};
use crate::error::{Error, Result};
use crate::node::Type;

pub struct Options<'a> {
    pub tuning: Tuning,
    /// The signal, and the helper's own options.
    others: Vec<Arg<'a>>,
}

impl<'a> Options<'a> {
    pub(super) fn none(tuning: Tuning) -> Self {
        Self { tuning, others: Vec::new() }
    }

    pub(super) fn read(
        mut self,
        options: &Arg<'a>,
        own_names: &[&str],
        on_unknown: impl Fn(Error) -> Result<()>,
    ) -> Result<Self> {
        // A number is the index that `keys.map(readCanonicalValue)` passes.
        if options.is_nullish() || options.kind() == Type::Number {
            return Ok(self);
        }
        if is_signal(options)? {
            return Err(Error::bad_input("a signal must be passed as { signal }"));
        }
        for (name, value) in options.record()?.entries()? {
            let option = Arg::new(name.text().unwrap_or_default(), value);
            match &*option.name {
                _ if option.is_nullish() => {}
                "signal" if !is_signal(&option)? => return Err(option.must_be("an AbortSignal")),
                name if name == "signal" || own_names.contains(&name) => self.others.push(option),
                name if Tuning::NAMES.contains(&name) => self.tuning.set(&option, options)?,
                name => on_unknown(unknown_option(name, &[own_names, &["signal"]].concat()))?,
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
        self.others.iter().find(|option| option.name == name).map(read).transpose()
    }
}

fn is_signal(value: &Arg) -> Result<bool> {
    Ok(value.field("aborted")?.kind() == Type::Boolean
        && value.field("addEventListener")?.kind() == Type::Function)
}
