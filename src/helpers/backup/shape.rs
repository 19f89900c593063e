//! Which commands read a page of a key, and what their results mean.
//!
//! A hash's field expiries and a stream's pending entries can be requested only by field name or
//! group name. So a shape also holds these names, and a reply can show that some were missing.

use std::collections::HashMap;

use super::members::{ConsumerGroup, Pending, Text};
use super::reader::Read;
use super::row::{Content, JSON, STRING, Stream};
use crate::error::{BadReply, Result};
use crate::helpers::bulk::paging::{Bookmark, Collection, Member, StreamId};
use crate::limits::LARGE_BYTES;
use crate::protocol::{Decoded, split};

#[derive(Clone, PartialEq)]
pub(super) enum Shape {
    /// For a string, a bookmark's start and count are in bytes.
    String,
    Json,
    /// The names are those of a hash's fields, or of a stream's groups.
    Collection(Collection, Vec<Vec<u8>>),
    /// A module's type, by its name.
    Other(String),
}

pub(super) struct Page {
    pub content: Content,
    /// `None` after the last page.
    pub next: Option<Bookmark>,
}

impl Shape {
    /// `name` is what `TYPE` gives. Returns `None` for a missing key.
    pub(super) fn of_type(name: &str) -> Option<Self> {
        Some(match (name, Collection::named(name)) {
            (_, Some(collection)) => Self::Collection(collection, Vec::new()),
            ("none", _) => return None,
            (STRING, _) => Self::String,
            (JSON | "ReJSON-RL", _) => Self::Json,
            _ => Self::Other(name.into()),
        })
    }

    pub(super) fn is_hash(&self) -> bool {
        matches!(self, Self::Collection(Collection::Hash, _))
    }

    pub(super) fn page_read(&self, bookmark: &Bookmark) -> Read {
        match self {
            Self::String => {
                Read::new("GETRANGE", [bookmark.start.clone(), bookmark.last_index().to_string()])
            }
            Self::Json => Read::bare("JSON.GET"),
            Self::Other(_) => Read::bare("DUMP"),
            Self::Collection(collection, _) => {
                let (name, arguments) = collection.page_command(bookmark);
                Read::new(name, arguments)
            }
        }
    }

    /// `reply` answers the `page_read` for `bookmark`.
    pub(super) fn page_in(&self, reply: Decoded, bookmark: &Bookmark) -> Result<Page, BadReply> {
        let (content, next) = match self {
            Self::String => {
                let mut bytes = reply.bytes()?;
                let is_full = bytes.len() == bookmark.count;
                if is_full {
                    bytes.truncate(end_of_characters(&bytes));
                }
                let next = is_full.then(|| bookmark.advanced(bytes.len()));
                (Content::String(bytes), next)
            }
            Self::Collection(collection, _) => {
                let (members, next) = collection.page_in(reply, bookmark)?;
                match collection {
                    Collection::Stream => {
                        (Content::Stream(Stream { entries: members, ..Stream::default() }), next)
                    }
                    _ => (Content::Members(*collection, members), next),
                }
            }
            _ => (self.blob(reply.bytes()?), None),
        };
        Ok(Page { content, next })
    }

    /// Wraps `bytes` as content. The shape must not be a collection.
    pub(super) fn blob(&self, bytes: Vec<u8>) -> Content {
        match self {
            Self::Json => Content::Json(bytes),
            Self::Other(kind) => Content::Dump { kind: kind.clone(), payload: bytes },
            _ => Content::String(bytes),
        }
    }

    /// The reads for the details that a page lacks: a hash's field expiries, or a stream's last id
    /// and groups.
    pub(super) fn detail_reads(&self, bookmark: &Bookmark) -> Vec<Read> {
        match self {
            Self::Collection(Collection::Hash, fields) => {
                let read = |fields: Vec<&Vec<u8>>| {
                    let head = [b"FIELDS".to_vec(), fields.len().to_string().into()];
                    Read::new("HPEXPIRETIME", head.into_iter().chain(fields.into_iter().cloned()))
                };
                split(fields, LARGE_BYTES, |field| field.len()).into_iter().map(read).collect()
            }
            Self::Collection(Collection::Stream, groups) => {
                let count = bookmark.count.to_string();
                let of_group = |group: &Vec<u8>| {
                    let range = [group, bookmark.start.as_bytes(), b"+", count.as_bytes()];
                    [Read::new("XINFO CONSUMERS", [group.clone()]), Read::new("XPENDING", range)]
                };
                let of_stream = ["XINFO STREAM", "XINFO GROUPS"].map(Read::bare);
                of_stream.into_iter().chain(groups.iter().flat_map(of_group)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Completes `page` from the results of `detail_reads`. If this shape lacked a field or group
    /// name, returns a corrected shape instead, with which to read again.
    pub(super) fn add_details(
        &self,
        page: &mut Page,
        details: Vec<Result<Decoded>>,
        bookmark: &Bookmark,
        has_field_expiries: bool,
    ) -> Result<Option<Self>> {
        let Self::Collection(collection, names) = self else { return Ok(None) };
        let names_needed = match &mut page.content {
            Content::Members(Collection::Hash, fields) if has_field_expiries => {
                add_expiries(fields, names, details)?
            }
            Content::Stream(stream) => {
                add_groups(stream, &mut page.next, names, details, bookmark)?
            }
            _ => None,
        };
        Ok(names_needed.map(|names| Self::Collection(*collection, names)))
    }
}

/// Where to cut `bytes` so that no UTF-8 character is split.
pub(super) fn end_of_characters(bytes: &[u8]) -> usize {
    match str::from_utf8(bytes) {
        Err(error) if error.error_len().is_none() && error.valid_up_to() > 0 => error.valid_up_to(),
        _ => bytes.len(),
    }
}

fn add_expiries(
    fields: &mut Vec<Member>,
    asked: &[Vec<u8>],
    details: Vec<Result<Decoded>>,
) -> Result<Option<Vec<Vec<u8>>>> {
    let mut times = Vec::with_capacity(asked.len());
    for detail in details {
        times.extend(detail?.items()?);
    }
    let times: HashMap<_, _> = asked.iter().map(|name| &name[..]).zip(times).collect();
    if !fields.iter().all(|field| times.contains_key(field.name())) {
        return Ok(Some(fields.iter().map(|field| field.name().to_vec()).collect()));
    }
    // A field can expire between two commands, even inside a transaction.
    fields.retain(|field| !times[field.name()].is_missing());
    for field in fields {
        if let Member::Field { name, expires_at, .. } = field {
            *expires_at = times[&name[..]].time()?;
        }
    }
    Ok(None)
}

fn add_groups(
    stream: &mut Stream,
    next: &mut Option<Bookmark>,
    asked: &[Vec<u8>],
    details: Vec<Result<Decoded>>,
    bookmark: &Bookmark,
) -> Result<Option<Vec<Vec<u8>>>> {
    let mut details = details.into_iter();
    let mut detail = || details.next().unwrap_or_else(|| Err(BadReply::Unexpected.into()));
    let [last_id] = detail()?.fields(["last-generated-id"])?;
    let mut groups = Vec::new();
    for group in detail()?.items()? {
        let [name, last_delivered_id] = group.fields(["name", "last-delivered-id"])?;
        groups.push((name.bytes()?, last_delivered_id.parsed()?));
    }
    groups.sort();
    if !groups.iter().map(|(name, _)| name).eq(asked) {
        return Ok(Some(groups.into_iter().map(|(name, _)| name).collect()));
    }

    stream.last_id = last_id.parsed()?;
    for (name, last_delivered_id) in groups {
        let consumers =
            detail()?.items()?.into_iter().map(consumer_in).collect::<Result<_, _>>()?;
        let pending = detail()?.items()?.into_iter().map(pending_in).collect::<Result<_, _>>()?;
        stream.groups.push(ConsumerGroup {
            name: Text(name),
            last_delivered_id,
            consumers,
            pending,
        });
    }
    end_at_first_full_list(stream, next, bookmark);
    Ok(None)
}

/// The entries and each group's pending entries are separate lists, and a list that fills the page
/// may be incomplete. So all the lists are cut at the lowest id that ends a full list.
fn end_at_first_full_list(stream: &mut Stream, next: &mut Option<Bookmark>, bookmark: &Bookmark) {
    let last_pending =
        stream.groups.iter().filter_map(|it| Some(it.pending.get(bookmark.count - 1)?.id));
    let last_entry = stream.entries.get(bookmark.count - 1).and_then(Member::id);
    let Some(end) = last_pending.chain(last_entry).min() else { return };
    stream.entries.retain(|entry| entry.id() <= Some(end));
    stream.groups.iter_mut().for_each(|group| group.pending.retain(|pending| pending.id <= end));
    let count = bookmark.count_after(&stream.entries);
    *next = StreamId::next(end).map(|id| Bookmark { start: id.to_string(), count });
}

fn consumer_in(reply: Decoded) -> Result<Text, BadReply> {
    let [name] = reply.fields(["name"])?;
    name.bytes().map(Text)
}

fn pending_in(reply: Decoded) -> Result<Pending, BadReply> {
    let [id, consumer, idle_ms, deliveries] = reply.tuple()?;
    Ok(Pending {
        id: id.parsed()?,
        consumer: Text(consumer.bytes()?),
        idle_ms: idle_ms.parsed()?,
        deliveries: deliveries.parsed()?,
    })
}
