//! A JavaScript value, read without coercion.

use napi::bindgen_prelude::{FromNapiValue, JsObjectValue, Object, ToNapiValue, Unknown};
use napi::{JsValue, sys};

pub use napi::ValueType as Type;

use super::Scope;
use crate::error::Result;

#[derive(Clone, Copy)]
pub struct Js<'a> {
    pub scope: &'a Scope<'a>,
    pub(super) raw: Unknown<'a>,
}

impl<'a> Js<'a> {
    pub(super) fn new(scope: &'a Scope<'a>, raw: Unknown<'a>) -> Self {
        Self { scope, raw }
    }

    pub fn kind(self) -> Type {
        self.raw.get_type().unwrap_or(Type::Unknown)
    }

    pub fn is_nullish(self) -> bool {
        matches!(self.kind(), Type::Undefined | Type::Null)
    }

    pub fn is_truthy(self) -> bool {
        self.raw.coerce_to_bool().unwrap_or(false)
    }

    pub fn is_array(self) -> bool {
        self.raw.is_array().unwrap_or(false)
    }

    /// An object that is not an array.
    pub fn is_record(self) -> bool {
        self.kind() == Type::Object && !self.is_array()
    }

    pub fn defined(self) -> Option<Self> {
        (self.kind() != Type::Undefined).then_some(self)
    }

    pub fn text(self) -> Option<String> {
        self.read_as(Type::String)
    }

    pub fn number(self) -> Option<f64> {
        self.read_as(Type::Number)
    }

    pub fn boolean(self) -> Option<bool> {
        self.read_as(Type::Boolean)
    }

    /// `JSON.stringify`, or `None` for a value that has no JSON form.
    pub fn json(self) -> Result<Option<String>> {
        Ok(self.scope.invoke("stringify", (self,))?.text())
    }

    /// `value?.[name]`, where only objects and functions have fields.
    pub fn field(self, name: &str) -> Result<Self> {
        if !matches!(self.kind(), Type::Object | Type::Function) {
            return self.scope.value(());
        }
        self.get(self.scope.value(name)?)
    }

    pub fn set(self, name: impl ToNapiValue, value: impl ToNapiValue) -> Result<()> {
        let (name, value) = (self.scope.value(name)?, self.scope.value(value)?);
        self.scope.catch(self.as_object().set_property(name.raw, value.raw))
    }

    /// The element of an array.
    pub fn item(self, index: u32) -> Result<Self> {
        Ok(Self::new(self.scope, self.scope.catch(self.as_object().get_element(index))?))
    }

    /// The elements of an array. Anything else has none.
    pub fn items(self) -> impl Iterator<Item = Result<Self>> {
        (0..self.length().unwrap_or(0)).map(move |index| self.item(index))
    }

    /// The length of an array.
    pub fn length(self) -> Option<u32> {
        self.as_object().get_array_length().ok()
    }

    /// `Object.entries`
    pub fn entries(self) -> Result<Vec<(Self, Self)>> {
        let names = self.scope.invoke("keys", (self,))?;
        names.items().map(|name| name.and_then(|name| Ok((name, self.get(name)?)))).collect()
    }

    fn get(self, name: Self) -> Result<Self> {
        let value = self.as_object().get_property_unchecked(name.raw);
        Ok(Self::new(self.scope, self.scope.catch(value)?))
    }

    /// napi checks the type at each use, and fails if it is wrong.
    fn as_object(self) -> Object<'a> {
        Object::from_raw(self.raw.value().env, self.raw.raw())
    }

    fn read_as<T: FromNapiValue>(self, kind: Type) -> Option<T> {
        (self.kind() == kind).then(|| T::from_unknown(self.raw).ok())?
    }
}

impl ToNapiValue for Js<'_> {
    unsafe fn to_napi_value(_: sys::napi_env, value: Self) -> napi::Result<sys::napi_value> {
        Ok(value.raw.raw())
    }
}
