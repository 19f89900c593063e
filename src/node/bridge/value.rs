//! A JavaScript value, read without coercion.

use std::ffi::CStr;
use std::ptr::null_mut;

use napi::bindgen_prelude::{
    ExternalRef, FromNapiValue, JsObjectValue, Null, Object, ToNapiValue, Unknown,
};
use napi::{JsValue, sys};

pub(crate) use napi::ValueType as Type;

use super::raw::property;
use super::scope::Scope;
use crate::error::Result;
use crate::limits::MIB;

/// Reserving three bytes per UTF-16 unit saves a pass, but takes too much memory past this length.
const LONGEST_UNMEASURED: usize = 8 * MIB;

#[derive(Clone, Copy)]
pub struct Js<'a> {
    pub scope: &'a Scope<'a>,
    raw: Unknown<'a>,
}

impl Scope<'_> {
    pub fn value(&self, value: impl ToNapiValue) -> Result<Js<'_>> {
        Ok(Js::new(self, self.catch(value.into_unknown(&self.env))?))
    }

    pub fn null(&self) -> Result<Js<'_>> {
        self.value(Null)
    }
}

impl<'a> Js<'a> {
    pub fn new(scope: &'a Scope<'a>, raw: Unknown<'a>) -> Self {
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

    /// The length of a string in UTF-16 units, which is known without scanning the string.
    pub fn units(self) -> Option<usize> {
        let mut units = 0;
        // SAFETY: both handles are live in this scope, and with no buffer napi only measures.
        let status = unsafe {
            sys::napi_get_value_string_utf16(
                self.scope.env.raw(),
                self.raw.raw(),
                null_mut(),
                0,
                &mut units,
            )
        };
        (status == sys::Status::napi_ok).then_some(units)
    }

    pub fn text(self) -> Option<String> {
        self.text_of(self.units()?)
    }

    /// V8 copies UTF-16 out far faster than it makes UTF-8. A lone surrogate becomes U+FFFD.
    pub fn text_of(self, units: usize) -> Option<String> {
        const MOST_BYTES_A_UNIT: usize = 3;
        if units > LONGEST_UNMEASURED {
            return String::from_unknown(self.raw).ok();
        }
        let (mut utf16, mut written) = (Vec::<u16>::with_capacity(units + "\0".len()), 0);
        let (env, value) = (self.scope.env.raw(), self.raw.raw());
        // SAFETY: both handles are live in this scope, and napi initialises `written` units.
        unsafe {
            let (start, capacity) = (utf16.as_mut_ptr(), utf16.capacity());
            let copied =
                sys::napi_get_value_string_utf16(env, value, start, capacity, &mut written);
            (copied == sys::Status::napi_ok).then_some(())?;
            utf16.set_len(written);
        }
        let mut bytes = vec![0; units * MOST_BYTES_A_UNIT];
        let length = encoding_rs::mem::convert_utf16_to_utf8(&utf16, &mut bytes);
        bytes.truncate(length);
        // SAFETY: the converter writes only UTF-8.
        Some(unsafe { String::from_utf8_unchecked(bytes) })
    }

    /// The digits of a `BigInt`.
    pub fn digits(self) -> Option<String> {
        self.raw.coerce_to_string().ok()?.into_utf8().ok()?.into_owned().ok()
    }

    /// A Rust value that was handed to JavaScript as an `External`.
    pub fn external<T: Clone + 'static>(self) -> Option<T> {
        self.read_as::<ExternalRef<T>>(Type::External).map(|external| T::clone(&external))
    }

    pub fn is_promise(self) -> Result<bool> {
        Ok(self.field(c"then")?.kind() == Type::Function)
    }

    pub fn number(self) -> Option<f64> {
        self.read_as(Type::Number)
    }

    pub fn boolean(self) -> Option<bool> {
        self.read_as(Type::Boolean)
    }

    /// `value?.[name]`, where only objects and functions have fields.
    pub fn field(self, name: &CStr) -> Result<Self> {
        if !matches!(self.kind(), Type::Object | Type::Function) {
            return self.scope.value(());
        }
        Ok(Self::new(self.scope, self.scope.catch(property(self.scope.env, self.raw, name))?))
    }

    pub fn set_field(self, name: &CStr, value: impl ToNapiValue) -> Result<()> {
        self.set(&*name.to_string_lossy(), value)
    }

    pub fn set_item(self, index: usize, value: Self) -> Result<()> {
        self.scope.catch(self.as_object().set_element(index as u32, value.raw))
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
        self.is_array().then(|| self.as_object().get_array_length().ok())?
    }

    pub fn get(self, name: Self) -> Result<Self> {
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

impl<'a> From<Js<'a>> for Unknown<'a> {
    fn from(value: Js<'a>) -> Self {
        value.raw
    }
}

impl ToNapiValue for Js<'_> {
    unsafe fn to_napi_value(_: sys::napi_env, value: Self) -> napi::Result<sys::napi_value> {
        Ok(value.raw.raw())
    }
}
