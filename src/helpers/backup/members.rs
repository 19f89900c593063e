//! The JSON form of a row's members, and of a stream's consumer groups.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value as Json;

use crate::helpers::bulk::paging::{Collection, Member, StreamId};

/// Timestamps that were probably given in seconds by mistake. As seconds they cover the years 2001
/// to 2286, and as milliseconds only the first months of 1970.
const TIMES_IN_SECONDS: std::ops::Range<u64> = 1_000_000_000..10_000_000_000;

/// Any bytes. In JSON they are a string if they are text, and otherwise `{ "base64": … }`.
#[derive(Clone, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Text<Bytes = Vec<u8>>(pub Bytes);

pub(super) struct Base64<'a>(pub &'a [u8]);

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ConsumerGroup {
    pub name: Text,
    pub last_delivered_id: StreamId,
    #[serde(default)]
    pub consumers: Vec<Text>,
    #[serde(default)]
    pub pending: Vec<Pending>,
}

/// An entry that was delivered and not acknowledged. The stream may no longer hold the entry.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Pending {
    pub id: StreamId,
    pub consumer: Text,
    pub idle_ms: u64,
    pub deliveries: u64,
}

/// Bytes with a NUL do not count as text. A bitmap can be valid UTF-8, but each NUL would take six
/// bytes in JSON.
pub(super) fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// Whether `time` looks like milliseconds since 1970, and not like seconds.
pub(crate) fn is_time(time: u64) -> bool {
    !TIMES_IN_SECONDS.contains(&time)
}

/// The error is the index of the first bad member, and the form that a member must have.
pub(crate) fn members_in(
    collection: Collection,
    list: Vec<Json>,
) -> Result<Vec<Member>, (usize, &'static str)> {
    let form = match collection {
        Collection::Hash => "[field, value] or [field, value, expiresAt]",
        Collection::List | Collection::Set => "a string or { base64 }",
        Collection::SortedSet => "[member, score]",
        Collection::Stream => "[id, [name, value, …]]",
    };
    let member = |(at, json)| member_in(collection, json).ok_or((at, form));
    list.into_iter().enumerate().map(member).collect()
}

pub(crate) fn groups_in(list: Json) -> Option<Vec<ConsumerGroup>> {
    serde_json::from_value(list).ok()
}

fn member_in(collection: Collection, json: Json) -> Option<Member> {
    if matches!(collection, Collection::List | Collection::Set) {
        return bytes_in(json).map(Member::Element);
    }
    let Json::Array(parts) = json else { return None };
    let mut parts = parts.into_iter();
    let (first, second) = (parts.next()?, parts.next()?);
    let member = match (collection, second) {
        (Collection::Hash, value) => {
            let expires_at = match parts.next() {
                Some(time) => Some(time.as_u64().filter(|&time| is_time(time))?),
                None => None,
            };
            Member::Field { name: bytes_in(first)?, value: bytes_in(value)?, expires_at }
        }
        (Collection::SortedSet, score) => {
            let score = score.as_f64().or_else(|| score.as_str()?.parse().ok());
            Member::Scored { name: bytes_in(first)?, score: score.filter(|it| !it.is_nan())? }
        }
        (_, Json::Array(fields)) if !fields.is_empty() && fields.len() % 2 == 0 => Member::Entry {
            id: first.as_str()?.parse().ok()?,
            fields: fields.into_iter().map(bytes_in).collect::<Option<_>>()?,
        },
        _ => return None,
    };
    parts.next().is_none().then_some(member)
}

fn bytes_in(json: Json) -> Option<Vec<u8>> {
    match json {
        Json::String(text) => Some(text.into()),
        object => BASE64_STANDARD.decode(object.get("base64")?.as_str()?).ok(),
    }
}

impl Serialize for Member {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Element(element) => Text(element).serialize(out),
            Self::Field { name, value, expires_at: None } => {
                (Text(name), Text(value)).serialize(out)
            }
            Self::Field { name, value, expires_at } => {
                (Text(name), Text(value), expires_at).serialize(out)
            }
            Self::Scored { name, score } if score.is_finite() => (Text(name), score).serialize(out),
            Self::Scored { name, score } => (Text(name), score.to_string()).serialize(out),
            Self::Entry { id, fields } => {
                (id, fields.iter().map(Text).collect::<Vec<_>>()).serialize(out)
            }
        }
    }
}

impl<Bytes: AsRef<[u8]>> Serialize for Text<Bytes> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match as_text(self.0.as_ref()) {
            Some(text) => out.serialize_str(text),
            None => out.collect_map([("base64", Base64(self.0.as_ref()))]),
        }
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        bytes_in(Json::deserialize(input)?).map(Self).ok_or_else(|| de::Error::custom("not text"))
    }
}

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&BASE64_STANDARD.encode(self.0))
    }
}
