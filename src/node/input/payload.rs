//! The text that is stored for a value: exactly what `JSON.stringify` gives.

use super::argument::Arg;
use crate::error::{Error, Result};
use crate::node::bridge::value::Type;

impl Arg<'_> {
    pub fn payload(&self) -> Result<String> {
        let json =
            self.scope.stringify(self.value)?.defined().ok_or_else(|| self.without_json_form())?;
        let json = Arg { value: json, ..*self }.string()?;
        if json == "{}" {
            self.check_empty_json()?;
        }
        Ok(json)
    }

    /// For a client, which has a better way to store bytes than as a list of numbers.
    pub fn json_value(&self) -> Result<String> {
        let json = self.payload()?;
        if json.starts_with(r#"{"type":"Buffer""#) && self.with_bytes(|_| ())?.is_some() {
            return Err(Error::bad_input(format!(
                "{} is a Buffer: store it with setBytes",
                self.name
            )));
        }
        Ok(json)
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
        let name = self.name;
        Err(Error::bad_input(format!(
            "{name} is of the class {class}, which would be stored as {{}}: \
             convert it to a plain object, an array or a string"
        )))
    }

    pub fn check_awaited(&self) -> Result<()> {
        if self.is_promise()? {
            let name = self.name;
            return Err(Error::bad_input(format!("{name} is a Promise: is an await missing?")));
        }
        Ok(())
    }
}
