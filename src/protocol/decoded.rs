//! A result as a tree whose strings are bytes, for helpers that take it apart.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

use super::value::{Value, decode_base64};
use crate::error::BadReply::{self, Unexpected};
use crate::limits::LATEST_EXPIRY;

#[derive(Debug)]
pub enum Decoded {
    Bytes(Vec<u8>),
    List(Vec<Decoded>),
    Other(Json),
}

impl Decoded {
    pub fn of_value(value: &Value, is_base64: bool) -> Result<Self, BadReply> {
        let json = value.json();
        Decoder { is_base64 }
            .deserialize(&mut serde_json::Deserializer::from_str(&json))
            .or(Err(Unexpected))
    }

    /// Consumes one result from `text`, which holds RESP arrays and bulk strings, except that no
    /// line ending follows a string.
    pub fn of_resp(text: &mut &[u8]) -> Option<Self> {
        let head = text.split_off(..text.iter().position(|&byte| byte == b'\n')? + 1)?;
        let length = str::from_utf8(&head[1..]).ok()?.trim_end().parse().ok()?;
        match head[0] {
            b'*' => (0..length).map(|_| Self::of_resp(text)).collect::<Option<_>>().map(Self::List),
            _ => Some(Self::Bytes(text.split_off(..length)?.into())),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Other(Json::Null))
    }

    /// Whether `PEXPIRETIME` or `HPEXPIRETIME` found no such key or field.
    pub fn is_missing(&self) -> bool {
        self.integer() == Some(-2)
    }

    /// The time that `PEXPIRETIME` or `HPEXPIRETIME` gave. `None` is no expiry.
    pub fn time(&self) -> Result<Option<u64>, BadReply> {
        let time = u64::try_from(self.integer().ok_or(Unexpected)?).ok();
        Ok(time.map(|time| time.min(LATEST_EXPIRY)))
    }

    /// A script gives a large integer as its digits, and the fetch transport as a double.
    fn integer(&self) -> Option<i64> {
        match self {
            Self::Other(number) => number.as_i64().or_else(|| Some(number.as_f64()? as i64)),
            Self::Bytes(digits) => str::from_utf8(digits).ok()?.parse().ok(),
            Self::List(_) => None,
        }
    }

    /// The values with these names, from a list of names and values.
    pub fn fields<const N: usize>(self, names: [&str; N]) -> Result<[Self; N], BadReply> {
        let (mut items, mut found) = (self.items()?.into_iter(), names.map(|_| None));
        while let Some((name, value)) = items.next().zip(items.next()) {
            let name = name.text()?;
            names.iter().position(|wanted| *wanted == name).map(|at| found[at].replace(value));
        }
        Self::List(found.into_iter().flatten().collect()).tuple()
    }

    pub fn items(self) -> Result<Vec<Self>, BadReply> {
        if let Self::List(items) = self { Ok(items) } else { Err(Unexpected) }
    }

    pub fn tuple<const N: usize>(self) -> Result<[Self; N], BadReply> {
        self.items()?.try_into().or(Err(Unexpected))
    }

    /// A number gives its digits.
    pub fn bytes(self) -> Result<Vec<u8>, BadReply> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Other(Json::Number(number)) => Ok(number.to_string().into()),
            _ => Err(Unexpected),
        }
    }

    pub fn byte_strings(self) -> Result<Vec<Vec<u8>>, BadReply> {
        self.items()?.into_iter().map(Self::bytes).collect()
    }

    pub fn text(self) -> Result<String, BadReply> {
        String::from_utf8(self.bytes()?).or(Err(Unexpected))
    }

    pub fn parsed<T: FromStr>(self) -> Result<T, BadReply> {
        self.text()?.parse().or(Err(Unexpected))
    }
}

/// Decodes each string straight from the reply's text, which may be megabytes.
#[derive(Clone, Copy)]
struct Decoder {
    is_base64: bool,
}

impl<'de> DeserializeSeed<'de> for Decoder {
    type Value = Decoded;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Decoded, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Decoder {
    type Value = Decoded;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a result")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Decoded, E> {
        let bytes = if self.is_base64 { decode_base64(text) } else { Ok(text.into()) };
        bytes.map(Decoded::Bytes).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Decoded, A::Error> {
        let items = std::iter::from_fn(|| list.next_element_seed(self).transpose());
        items.collect::<Result<_, _>>().map(Decoded::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Decoded, A::Error> {
        Json::deserialize(de::value::MapAccessDeserializer::new(object)).map(Decoded::Other)
    }

    fn visit_unit<E>(self) -> Result<Decoded, E> {
        Ok(Decoded::Other(Json::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Decoded, E> {
        Ok(Decoded::Other(value.into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Decoded, E> {
        Ok(Decoded::Other(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Decoded, E> {
        Ok(Decoded::Other(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Decoded, E> {
        Ok(Decoded::Other(number.into()))
    }
}
