//! What a call resolves to: a recipe that becomes a value on JavaScript's thread.

use serde::Serialize;

use super::{Js, Scope};
use crate::error::{Description, Error, Result};

type Recipe = dyn for<'a> FnOnce(&'a Scope<'a>) -> Result<Js<'a>> + Send;

pub struct Output(Box<Recipe>);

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

    pub fn make<'a>(self, scope: &'a Scope<'a>) -> Result<Js<'a>> {
        self.0(scope)
    }
}

/// Hands the outcome to the JavaScript `Call`, which returns or throws it.
pub(super) fn settle(scope: &Scope, outcome: Result<Output>) -> Result<()> {
    match outcome.and_then(|output| output.make(scope)) {
        Ok(value) => scope.invoke("succeed", (value,)),
        Err(error) => scope.invoke("fail", (to_json(&Description::from(&error)),)),
    }
    .map(drop)
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our own types always have a JSON form")
}
