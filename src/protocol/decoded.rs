//! A result as a tree whose strings are bytes, for helpers that take it apart.

use std::str::FromStr;

use serde_json::Value as Json;

use super::value::{Value, decode_base64};
use crate::error::BadReply::{self, Unexpected};

#[derive(Debug)]
pub enum Decoded {
    Bytes(Vec<u8>),
    List(Vec<Decoded>),
    Other(Json),
}

impl Decoded {
    pub fn of_value(value: &Value, is_base64: bool) -> Result<Self, BadReply> {
        Self::of_json(serde_json::from_str(&value.json()).or(Err(Unexpected))?, is_base64)
    }

    fn of_json(result: Json, is_base64: bool) -> Result<Self, BadReply> {
        Ok(match result {
            Json::String(text) if is_base64 => Self::Bytes(decode_base64(text)?),
            Json::String(text) => Self::Bytes(text.into()),
            Json::Array(items) => {
                let items = items.into_iter().map(|item| Self::of_json(item, is_base64));
                Self::List(items.collect::<Result<_, _>>()?)
            }
            other => Self::Other(other),
        })
    }

    pub fn items(self) -> Result<Vec<Self>, BadReply> {
        if let Self::List(items) = self { Ok(items) } else { Err(Unexpected) }
    }

    pub fn tuple<const N: usize>(self) -> Result<[Self; N], BadReply> {
        self.items()?.try_into().or(Err(Unexpected))
    }

    /// A number gives its digits.
    pub fn word(self) -> Result<Vec<u8>, BadReply> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Other(Json::Number(number)) => Ok(number.to_string().into()),
            _ => Err(Unexpected),
        }
    }

    pub fn words(self) -> Result<Vec<Vec<u8>>, BadReply> {
        self.items()?.into_iter().map(Self::word).collect()
    }

    pub fn text(self) -> Result<String, BadReply> {
        String::from_utf8(self.word()?).or(Err(Unexpected))
    }

    pub fn parsed<T: FromStr>(self) -> Result<T, BadReply> {
        self.text()?.parse().or(Err(Unexpected))
    }
}
