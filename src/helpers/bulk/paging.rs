//! Reads a collection page by page, for `entries` and for `dump`.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::scan::FIRST_AND_LAST_CURSOR;
use crate::error::BadReply;
use crate::protocol::{DEFAULT_MAX_BYTES, Decoded};

pub(crate) const PAGE_BYTES: usize = DEFAULT_MAX_BYTES / 2;
const MOST_MEMBERS: usize = 4000;
/// The first page is small because the members' size is unknown. This number is also the largest
/// factor by which a page may grow.
pub(crate) const FIRST_MEMBERS: usize = 16;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Collection {
    Hash,
    List,
    Set,
    SortedSet,
    Stream,
}

#[derive(Debug, PartialEq)]
pub enum Member {
    /// An element of a list or a set.
    Element(Vec<u8>),
    Field {
        name: Vec<u8>,
        value: Vec<u8>,
        expires_at: Option<u64>,
    },
    Scored {
        name: Vec<u8>,
        score: f64,
    },
    /// `fields` holds each name and then its value. A name may be repeated.
    Entry {
        id: StreamId,
        fields: Vec<Vec<u8>>,
    },
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    Eq,
    Hash,
    Ord,
    PartialEq,
    PartialOrd,
    DeserializeFromStr,
    SerializeDisplay,
)]
pub struct StreamId(u64, u64);

/// Where a page starts, and how many members it asks for.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Bookmark {
    /// A cursor, an index or a stream id. "0" is the start for all three.
    pub start: String,
    pub count: usize,
}

/// Some members, and where the next page starts if there is one.
pub(crate) type Page = (Vec<Member>, Option<Bookmark>);

impl Collection {
    /// `name` is what `TYPE` gives.
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Hash, Self::List, Self::Set, Self::SortedSet, Self::Stream];
        all.into_iter().find(|collection| collection.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Hash => "hash",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Stream => "stream",
        }
    }

    /// The name of the command that reads a page, and its arguments after the key.
    pub fn page_command(self, bookmark: &Bookmark) -> (&'static str, Vec<String>) {
        let (start, count) = (bookmark.start.clone(), bookmark.count.to_string());
        match self {
            Self::Hash => ("HSCAN", vec![start, "COUNT".into(), count]),
            Self::Set => ("SSCAN", vec![start, "COUNT".into(), count]),
            Self::SortedSet => ("ZSCAN", vec![start, "COUNT".into(), count]),
            Self::Stream => ("XRANGE", vec![start, "+".into(), "COUNT".into(), count]),
            Self::List => ("LRANGE", vec![start, bookmark.last_index().to_string()]),
        }
    }

    /// `reply` answers the `page_command` for `bookmark`.
    pub fn page_in(self, reply: Decoded, bookmark: &Bookmark) -> Result<Page, BadReply> {
        let (members, next_start) = match self {
            Self::List => {
                let members: Vec<_> =
                    reply.byte_strings()?.into_iter().map(Member::Element).collect();
                let is_full = members.len() == bookmark.count;
                (members, is_full.then(|| bookmark.advanced(bookmark.count).start))
            }
            Self::Stream => {
                let members: Vec<_> =
                    reply.items()?.into_iter().map(stream_entry).collect::<Result<_, _>>()?;
                let last = members.get(bookmark.count - 1).and_then(Member::id);
                (members, last.and_then(StreamId::next).map(|id| id.to_string()))
            }
            _ => {
                let [cursor, strings] = reply.tuple()?;
                let cursor = Some(cursor.text()?).filter(|it| it != FIRST_AND_LAST_CURSOR);
                (self.scanned_members(strings.byte_strings()?)?, cursor)
            }
        };
        let count = bookmark.count_after(&members);
        Ok((members, next_start.map(|start| Bookmark { start, count })))
    }

    fn scanned_members(self, strings: Vec<Vec<u8>>) -> Result<Vec<Member>, BadReply> {
        let (mut strings, mut members) = (strings.into_iter(), Vec::new());
        while let Some(name) = strings.next() {
            let mut second = || strings.next().ok_or(BadReply::Unexpected);
            members.push(match self {
                Self::Hash => Member::Field { name, value: second()?, expires_at: None },
                Self::SortedSet => {
                    Member::Scored { name, score: Decoded::Bytes(second()?).parsed()? }
                }
                _ => Member::Element(name),
            });
        }
        Ok(members)
    }
}

fn stream_entry(entry: Decoded) -> Result<Member, BadReply> {
    let [id, fields] = entry.tuple()?;
    Ok(Member::Entry { id: id.parsed()?, fields: fields.byte_strings()? })
}

impl Member {
    pub fn id(&self) -> Option<StreamId> {
        if let Self::Entry { id, .. } = self { Some(*id) } else { None }
    }

    /// The element, the field's name or the scored member. Empty for a stream entry.
    pub fn name(&self) -> &[u8] {
        match self {
            Self::Element(name) | Self::Field { name, .. } | Self::Scored { name, .. } => name,
            Self::Entry { .. } => &[],
        }
    }

    pub fn expires_at(&self) -> Option<u64> {
        if let Self::Field { expires_at, .. } = self { *expires_at } else { None }
    }

    pub fn score(&self) -> Option<f64> {
        if let Self::Scored { score, .. } = self { Some(*score) } else { None }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Element(name) | Self::Scored { name, .. } => name.len(),
            Self::Field { name, value, .. } => name.len() + value.len(),
            Self::Entry { fields, .. } => fields.iter().map(Vec::len).sum(),
        }
    }
}

impl Bookmark {
    pub fn first(count: usize) -> Self {
        Self { start: FIRST_AND_LAST_CURSOR.into(), count }
    }

    /// Moves the start forward. The start must be an index, not a cursor or a stream id.
    pub fn advanced(&self, by: usize) -> Self {
        Self { start: (self.index() + by).to_string(), count: self.count }
    }

    pub fn last_index(&self) -> usize {
        self.index() + self.count - 1
    }

    fn index(&self) -> usize {
        self.start.parse().unwrap_or_default()
    }

    /// Estimates how many members of the size of `members` would fill a page.
    pub fn count_after(&self, members: &[Member]) -> usize {
        let bytes: usize = members.iter().map(Member::bytes).sum();
        let fitting = PAGE_BYTES * members.len().max(1) / bytes.max(1);
        fitting.clamp(1, MOST_MEMBERS.min(FIRST_MEMBERS * self.count))
    }
}

impl StreamId {
    pub fn next(self) -> Option<Self> {
        match self.1.checked_add(1) {
            Some(sequence) => Some(Self(self.0, sequence)),
            None => Some(Self(self.0.checked_add(1)?, 0)),
        }
    }
}

impl FromStr for StreamId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers =
            |(time, sequence): (&str, &str)| Some(Self(time.parse().ok()?, sequence.parse().ok()?));
        text.split_once('-').and_then(numbers).ok_or("a stream id has the form 1700000000000-0")
    }
}

impl Display for StreamId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}-{}", self.0, self.1)
    }
}
