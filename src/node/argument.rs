//! A value with the name under which the caller passed it.

use std::borrow::Cow;
use std::ops::Deref;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::limits::{LONGEST_WAIT, MIB, VALUE_BYTES};
use crate::node::{Js, Scope, Type};
use crate::upstash::{Command, Ttl, Word};

const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

#[derive(Clone)]
pub struct Arg<'a> {
    pub name: Cow<'static, str>,
    pub value: Js<'a>,
}

impl<'a> Deref for Arg<'a> {
    type Target = Js<'a>;

    fn deref(&self) -> &Js<'a> {
        &self.value
    }
}

impl<'a> Arg<'a> {
    pub fn new(name: impl Into<Cow<'static, str>>, value: Js<'a>) -> Self {
        Self { name: name.into(), value }
    }

    /// The call's positional arguments.
    pub fn list<const N: usize>(scope: &'a Scope, names: [&'static str; N]) -> Result<[Self; N]> {
        let values = scope.property("args")?;
        let arguments =
            names.into_iter().zip(0..).map(|(name, at)| Ok(Self::new(name, values.item(at)?)));
        let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
        Ok(arguments.try_into().ok().expect("there is one argument for each name"))
    }

    /// Says what was wanted. A string is never quoted, since it may be a token or a value.
    pub fn must_be(&self, wanted: &str) -> Error {
        let got = match (self.kind(), self.number()) {
            (_, Some(number)) => number.to_string().replace("inf", "Infinity"),
            (Type::Undefined, _) => "undefined".into(),
            (Type::Null, _) => "null".into(),
            (Type::Object, _) if self.is_array() => "an array".into(),
            (Type::Object, _) => "an object".into(),
            (kind, _) => format!("a {}", kind.to_string().to_lowercase()),
        };
        Error::bad_input(format!("{} must be {wanted} (got {got})", self.name))
    }

    /// Reads the argument unless it is `undefined` or null.
    pub fn optional<T>(&self, read: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        (!self.is_nullish()).then(|| read(self)).transpose()
    }

    /// Reads the argument unless it is falsy.
    pub fn if_truthy<T>(&self, read: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        self.is_truthy().then(|| read(self)).transpose()
    }

    pub fn member(&self, name: &str) -> Result<Self> {
        Ok(Self::new(format!("{}.{name}", self.name), self.field(name)?))
    }

    pub fn elements(&self) -> Result<impl Iterator<Item = Result<Self>>> {
        if !self.is_array() {
            return Err(self.must_be("an array"));
        }
        let name = |index| format!("{}[{index}]", self.name);
        Ok(self.items().enumerate().map(move |(index, item)| Ok(Self::new(name(index), item?))))
    }

    pub fn string(&self) -> Result<String> {
        self.within_limit(self.text().ok_or_else(|| self.must_be("a string"))?)
    }

    pub fn flag(&self) -> Result<bool> {
        self.boolean().ok_or_else(|| self.must_be("true or false"))
    }

    pub fn record(&self) -> Result<Js<'a>> {
        self.is_record().then_some(self.value).ok_or_else(|| self.must_be("an object"))
    }

    pub fn function(&self) -> Result<Js<'a>> {
        (self.kind() == Type::Function)
            .then_some(self.value)
            .ok_or_else(|| self.must_be("a function"))
    }

    pub fn number_that(&self, wanted: &str, fits: impl FnOnce(f64) -> bool) -> Result<f64> {
        self.number().filter(|number| fits(*number)).ok_or_else(|| self.must_be(wanted))
    }

    /// Reads a string of digits as a number, since such arguments often come from the environment.
    pub fn numeric(&self) -> Result<Self> {
        match self.text().and_then(|text| text.trim().parse::<f64>().ok()) {
            Some(number) => Ok(Self::new(self.name.clone(), self.scope.value(number)?)),
            None => Ok(self.clone()),
        }
    }

    fn positive_integer(&self) -> Result<u64> {
        let fits =
            |number: f64| number.fract() == 0.0 && (1.0..=MAX_SAFE_INTEGER).contains(&number);
        Ok(self.number_that("a positive whole number", fits)? as u64)
    }

    pub fn size(&self) -> Result<usize> {
        Ok(self.positive_integer()? as usize)
    }

    pub fn ttl(&self) -> Result<Ttl> {
        Ok(Ttl { amount: self.numeric()?.positive_integer()?, quoted: self.kind() == Type::String })
    }

    pub fn count(&self) -> Result<u32> {
        let fits = |number: f64| number >= 0.0 && number.floor() == number;
        Ok(self.number_that("a whole number, 0 or more", fits)? as u32)
    }

    /// Milliseconds to wait.
    pub fn delay(&self) -> Result<Duration> {
        let fits = |number: f64| number >= 0.0 && number.is_finite();
        self.number_that("a number of milliseconds, 0 or more", fits).map(duration)
    }

    /// Milliseconds to allow. Zero is refused, as it could mean "none" or "no limit".
    pub fn time_limit(&self) -> Result<Duration> {
        self.number_that("a positive number of milliseconds", |number| number > 0.0).map(duration)
    }

    /// What `JSON.stringify` makes of the argument.
    pub fn payload(&self) -> Result<String> {
        self.within_limit(self.json()?.ok_or_else(|| self.without_json_form())?)
    }

    pub fn without_json_form(&self) -> Error {
        self.must_be("a value that has a JSON form")
    }

    pub fn word(&self) -> Result<Word> {
        match self.kind() {
            Type::String => self.string().map(Word::Text),
            Type::Boolean => self.payload().map(Word::Literal),
            _ if self.number().is_some_and(f64::is_finite) => self.payload().map(Word::Literal),
            _ => Err(self.must_be("a string, a finite number or a boolean")),
        }
    }

    pub fn command(&self) -> Result<Command> {
        let words: Vec<_> = self.elements()?.map(|word| word?.word()).collect::<Result<_>>()?;
        match words.first() {
            Some(Word::Text(name)) if !name.is_empty() => Ok(Command(words)),
            _ => Err(Error::bad_input(format!("{} must start with a command's name", self.name))),
        }
    }

    fn within_limit(&self, text: String) -> Result<String> {
        if text.len() > VALUE_BYTES {
            let (name, bytes, limit) = (&self.name, text.len(), VALUE_BYTES / MIB);
            return Err(Error::bad_input(format!(
                "{name} is {bytes} bytes, over the limit of {limit} MiB"
            )));
        }
        Ok(text)
    }
}

fn duration(millis: f64) -> Duration {
    Duration::from_millis(millis.ceil() as u64).min(LONGEST_WAIT)
}
