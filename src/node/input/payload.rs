//! The text that is stored for a value.

use super::argument::Arg;
use crate::error::{Error, Result, cut};
use crate::node::bridge::value::{Js, Type};

const QUOTED_PATH_CHARACTERS: usize = 200;

impl Arg<'_> {
    /// Serialises a value for the seeder helpers, exactly as `JSON.stringify` does.
    pub fn payload(&self) -> Result<String> {
        let json = self.json_text(self.scope.stringify(self.value)?)?;
        if json == "{}" {
            self.check_empty_json()?;
        }
        Ok(json)
    }

    /// Serialises a client's value. Writes a `BigInt` as digits, and refuses what JSON would lose.
    pub fn json_value(&self) -> Result<String> {
        let json = self.json_text(self.scope.stringify_exactly(self.value)?)?;
        if json.starts_with(r#"{"type":"Buffer""#) && self.with_bytes(|_| ())?.is_some() {
            return Err(Error::bad_input(format!(
                "{} is a Buffer: store it with setBytes",
                self.name
            )));
        }
        if json == "{}" {
            self.check_awaited()?;
        }
        if (json.contains("null") || json.contains("{}"))
            && let Some((path, member)) = self.scope.lost_member(self.value)?
        {
            let name = format!("{}{}", self.name, cut(&path, QUOTED_PATH_CHARACTERS));
            return Err(Arg::new(&name, member).loss()?);
        }
        Ok(json)
    }

    fn json_text(&self, json: Js) -> Result<String> {
        Arg { name: self.name, value: json.defined().ok_or_else(|| self.without_json_form())? }
            .string()
    }

    pub fn without_json_form(&self) -> Error {
        self.must_be("a value that has a JSON form")
    }

    /// `JSON.stringify` gives `{}` for a promise, a `Map` and the like, and loses what they hold.
    pub fn check_empty_json(&self) -> Result<()> {
        self.check_awaited()?;
        let class = self.scope.class_of(self.value)?;
        if matches!(&*class, "Object" | "Module") || self.field(c"toJSON")?.kind() == Type::Function
        {
            return Ok(());
        }
        Err(self.loss()?)
    }

    /// The error for a value that `JSON.stringify` would write as `null` or `{}`.
    fn loss(&self) -> Result<Error> {
        self.check_awaited()?;
        let name = self.name;
        Ok(match &*self.scope.class_of(self.value)? {
            "Number" => self.must_be("a finite number, or JSON would store it as null"),
            "Date" => Error::bad_input(format!(
                "{name} is an invalid Date, which would be stored as null"
            )),
            class => Error::bad_input(format!(
                "{name} is of the class {class}, which would be stored as {{}}: \
                 convert it to a plain object, an array or a string"
            )),
        })
    }

    pub fn check_awaited(&self) -> Result<()> {
        if self.is_promise()? {
            let name = self.name;
            return Err(Error::bad_input(format!("{name} is a Promise: is an await missing?")));
        }
        Ok(())
    }
}
