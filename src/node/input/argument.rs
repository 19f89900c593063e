//! A value with the name under which the caller passed it.

use std::cell::RefCell;
use std::ffi::CStr;
use std::fmt::{self, Display};
use std::ops::Deref;
use std::time::Duration;

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::limits::{LIST_ITEMS, LONGEST_WAIT, MIB, VALUE_BYTES};
use crate::node::bridge::value::{Js, Type};
use crate::protocol::{Argument, Command, Ttl};

const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
/// A longer time could overflow a clock.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

#[derive(Clone, Copy)]
pub struct Arg<'a> {
    pub name: Name<'a>,
    pub value: Js<'a>,
}

/// A name is formatted only for an error message, since a batch has thousands of names.
#[derive(Clone, Copy)]
pub enum Name<'a> {
    Plain(&'a str),
    Member(&'a Name<'a>, &'a CStr),
    Element(&'a Name<'a>, usize),
}

impl Display for Name<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Plain(name) => out.write_str(name),
            Self::Member(parent, name) => write!(out, "{parent}.{}", name.to_string_lossy()),
            Self::Element(parent, index) => write!(out, "{parent}[{index}]"),
        }
    }
}

impl<'a> Deref for Arg<'a> {
    type Target = Js<'a>;

    fn deref(&self) -> &Js<'a> {
        &self.value
    }
}

impl<'a> Arg<'a> {
    pub fn new(name: &'a str, value: Js<'a>) -> Self {
        Self { name: Name::Plain(name), value }
    }

    /// Builds the error for a wrong argument. A string is never quoted, since it may be a secret.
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

    pub fn member(&self, name: &'static CStr) -> Result<Arg<'_>> {
        Ok(Arg { name: Name::Member(&self.name, name), value: self.field(name)? })
    }

    /// Reads each element of an array.
    pub fn each<T: 'static>(&self, read: impl Fn(&Arg) -> Result<T>) -> Result<Vec<T>> {
        let element = |index: u32| {
            read(&Arg { name: Name::Element(&self.name, index as usize), value: self.item(index)? })
        };
        let length = self.length().ok_or_else(|| self.must_be("an array"))?;
        (0..length).map(|index| self.scope.briefly(|| element(index))).collect()
    }

    /// Any iterable but a string, as an array.
    pub fn list(&self, wanted: &str) -> Result<Self> {
        let is_object = self.kind() == Type::Object;
        let list =
            if is_object { self.scope.list(self.value, LIST_ITEMS + 1)? } else { self.value };
        if list.length().ok_or_else(|| self.must_be(wanted))? as usize > LIST_ITEMS {
            let name = self.name;
            return Err(Error::bad_input(format!(
                "{name} is over the limit of {LIST_ITEMS} items"
            )));
        }
        Ok(Self { value: list, ..*self })
    }

    pub fn string(&self) -> Result<String> {
        // Each UTF-16 unit takes at least a byte, so an oversized string is never copied.
        let units = self.units().ok_or_else(|| self.must_be("a string"))?;
        self.check_size(units)?;
        let text = self.text_of(units).ok_or_else(|| self.must_be("a string"))?;
        self.check_size(text.len()).map(|()| text)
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
            Some(number) => Ok(Self { value: self.scope.value(number)?, ..*self }),
            None => Ok(*self),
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

    /// Validates with `read`, but without the cap that JavaScript's timers need.
    pub fn uncapped(&self, read: impl FnOnce(&Self) -> Result<Duration>) -> Result<Duration> {
        let millis = read(self).map(|_| self.number().unwrap_or_default())?;
        Ok(Duration::from_millis(millis.ceil() as u64).min(CENTURY))
    }

    pub fn command_argument(&self) -> Result<Argument<'static>> {
        match self.kind() {
            Type::String => self.string().map(Argument::from),
            Type::BigInt => Ok(self.digits().unwrap_or_default().into()),
            Type::Boolean => self.literal(),
            _ => match self.number() {
                Some(f64::INFINITY) => Ok("+inf".into()),
                Some(f64::NEG_INFINITY) => Ok("-inf".into()),
                Some(number) if !number.is_nan() => self.literal(),
                _ if self.with_bytes(|_| ())?.is_some() => Err(Error::bad_input(format!(
                    "{} is a Buffer, which only a command outside a pipeline can have",
                    self.name
                ))),
                _ => Err(self.must_be("a string, a finite number or a boolean")),
            },
        }
    }

    fn literal(&self) -> Result<Argument<'static>> {
        Ok(Argument::Literal(self.scope.stringify(self.value)?.text().unwrap_or_default()))
    }

    pub fn command(&self) -> Result<Command> {
        let argv = self.each(|argument| argument.command_argument())?;
        self.check_name(&argv).map(|()| Command::new(&argv))
    }

    /// Reads a command that is sent alone. One of its arguments may be bytes.
    pub fn lone_command(&self) -> Result<Command> {
        let found = RefCell::new(Vec::new());
        let argv = self.each(|argument| {
            let Some(bytes) = argument.optional_bytes()? else {
                return argument.command_argument().map(Some);
            };
            found.borrow_mut().push(bytes);
            Ok(None)
        })?;
        let place = argv.iter().position(Option::is_none);
        let argv: Vec<_> = argv.into_iter().flatten().collect();
        self.check_name(&argv[..place.unwrap_or(argv.len())])?;
        match (place, &found.into_inner()[..]) {
            (None, _) => Ok(Command::new(&argv)),
            (Some(place), [bytes]) => {
                let mut before: Vec<_> =
                    argv.iter().map(|argument| argument.as_str().into()).collect();
                let after = before.split_off(place);
                let command = Command::with_bytes(before, bytes.clone(), after);
                command.check_fits_a_url().map(|()| command).map_err(|it| it.about(self.name))
            }
            _ => Err(Error::bad_input(format!("{} can have only one Buffer", self.name))),
        }
    }

    fn check_name(&self, argv: &[Argument]) -> Result<()> {
        match argv.first() {
            Some(Argument::Text(name)) if !name.is_empty() => Ok(()),
            _ => Err(Error::bad_input(format!("{} must start with a command's name", self.name))),
        }
    }

    /// A copy of the bytes of an `ArrayBuffer` or of any view of one.
    pub fn optional_bytes(&self) -> Result<Option<Bytes>> {
        let copy =
            |given: &[u8]| self.check_size(given.len()).map(|()| Bytes::copy_from_slice(given));
        if self.kind() == Type::Object { self.with_bytes(copy)?.transpose() } else { Ok(None) }
    }

    pub fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes > VALUE_BYTES {
            let (name, limit) = (&self.name, VALUE_BYTES / MIB);
            return Err(Error::bad_input(format!(
                "{name} is {bytes} bytes, over the limit of {limit} MiB"
            )));
        }
        Ok(())
    }
}

fn duration(millis: f64) -> Duration {
    Duration::from_millis(millis.ceil() as u64).min(LONGEST_WAIT)
}
