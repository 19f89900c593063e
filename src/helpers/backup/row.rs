//! A key, or a piece of one, as `dump` gives it and `restore` takes it.

use std::mem::take;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::members::{Base64, ConsumerGroup, as_text};
use crate::helpers::bulk::paging::{Collection, Member, StreamId};

pub(crate) const STRING: &str = "string";
pub(crate) const JSON: &str = "json";

pub struct Row {
    pub key: String,
    pub content: Content,
    /// In milliseconds since 1970.
    pub expires_at: Option<u64>,
    /// `None` if the row is the whole key.
    pub piece: Option<Piece>,
}

#[derive(Clone, Copy)]
pub struct Piece {
    /// Pieces are numbered from 1.
    pub number: usize,
    pub is_last: bool,
}

pub enum Content {
    String(Vec<u8>),
    /// A document's text.
    Json(Vec<u8>),
    /// The members of any collection except a stream.
    Members(Collection, Vec<Member>),
    Stream(Stream),
    /// A `DUMP` payload, for a module's type or from a version 1 row.
    Dump {
        kind: String,
        payload: Vec<u8>,
    },
}

/// A piece of a stream holds the entries and the pending entries of one range of ids.
#[derive(Default)]
pub struct Stream {
    pub entries: Vec<Member>,
    pub last_id: StreamId,
    pub groups: Vec<ConsumerGroup>,
}

impl Row {
    pub fn bytes(&self) -> usize {
        self.key.len() + self.content.bytes()
    }

    /// Moves the text out of a string row, which leaves an empty `value` in the row's JSON form.
    pub fn take_text(&mut self) -> Option<String> {
        let Content::String(bytes) = &mut self.content else { return None };
        as_text(bytes)?;
        String::from_utf8(take(bytes)).ok()
    }

    pub fn is_first(&self) -> bool {
        self.piece.is_none_or(|piece| piece.number == 1)
    }

    pub fn is_last(&self) -> bool {
        self.piece.is_none_or(|piece| piece.is_last)
    }
}

impl Content {
    /// The row's `type`.
    pub fn kind(&self) -> &str {
        match self {
            Self::String(_) => STRING,
            Self::Json(_) => JSON,
            Self::Members(collection, _) => collection.name(),
            Self::Stream(_) => Collection::Stream.name(),
            Self::Dump { kind, .. } => kind,
        }
    }

    /// The bytes of a string, a JSON document or a `DUMP`. `None` for a collection.
    pub fn blob(&self) -> Option<&[u8]> {
        match self {
            Self::String(bytes) | Self::Json(bytes) | Self::Dump { payload: bytes, .. } => {
                Some(bytes)
            }
            _ => None,
        }
    }

    pub fn members(&self) -> &[Member] {
        match self {
            Self::Members(_, members) | Self::Stream(Stream { entries: members, .. }) => members,
            _ => &[],
        }
    }

    /// The approximate size in memory.
    pub fn bytes(&self) -> usize {
        let of_member = |member: &Member| member.bytes() + size_of::<Member>();
        self.blob().map_or_else(|| self.members().iter().map(of_member).sum(), <[u8]>::len)
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut row = serializer.serialize_map(None)?;
        row.serialize_entry("key", &self.key)?;
        row.serialize_entry("type", self.content.kind())?;
        if let Some(Piece { number, is_last }) = self.piece {
            row.serialize_entry("piece", &number)?;
            row.serialize_entry("last", &is_last)?;
        }
        match &self.content {
            Content::String(bytes) | Content::Json(bytes) => match as_text(bytes) {
                Some(text) => row.serialize_entry("value", text)?,
                None => row.serialize_entry("base64", &Base64(bytes))?,
            },
            Content::Dump { payload, .. } => row.serialize_entry("dump", &Base64(payload))?,
            Content::Members(_, members) => row.serialize_entry("members", members)?,
            Content::Stream(Stream { entries, last_id, groups }) => {
                row.serialize_entry("members", entries)?;
                row.serialize_entry("lastId", last_id)?;
                row.serialize_entry("groups", groups)?;
            }
        }
        if let Some(time) = self.expires_at {
            row.serialize_entry("expiresAt", &time)?;
        }
        row.end()
    }
}
