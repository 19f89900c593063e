//! A digest for comparing two reads of a key, however each read was split into pieces.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use sha1_smol::Sha1;

use super::row::{Content, Row, Stream};
use crate::helpers::bulk::paging::{Collection, Member, PAGE_BYTES};

/// Upstash gives an expiry back up to 35 ms early or 22 ms late, so two readings of one expiry
/// differ. Expiries that are closer than this many milliseconds count as the same.
pub(super) const EXPIRY_TOLERANCE: u64 = 500;

#[derive(Default)]
pub(super) struct Digest {
    kind: String,
    pub expires_at: Option<u64>,
    in_order: Box<Sha1>,
    /// A sum of hashes, for members that have no order.
    in_any_order: u64,
    /// Hashes of the data that every piece of a stream repeats: the last id, groups and consumers.
    repeated: BTreeSet<u64>,
    /// By the hash of the field's name. A hash of the times would allow no tolerance.
    field_expiries: BTreeMap<u64, u64>,
}

impl Digest {
    pub(super) fn add(&mut self, row: &Row) {
        (self.kind, self.expires_at) = (row.content.kind().into(), row.expires_at);
        match &row.content {
            Content::Json(text) if row.is_first() && row.is_last() && text.len() <= PAGE_BYTES => {
                self.add_document(text)
            }
            Content::Members(Collection::List, members) => self.add_in_order(members),
            Content::Members(_, members) => {
                for member in members {
                    self.add_to_sum(hash_of(member));
                    let expiry = member.expires_at().map(|time| (hash(member.name()), time));
                    self.field_expiries.extend(expiry);
                }
            }
            Content::Stream(stream) => self.add_stream(stream),
            content => self.in_order.update(content.blob().unwrap_or_default()),
        }
    }

    /// Sorts each object's members, because servers order them differently. A document large enough
    /// to be split into pieces is compared as text instead.
    fn add_document(&mut self, text: &[u8]) {
        let sorted = serde_json::from_slice(text).map(|mut document: serde_json::Value| {
            document.sort_all_objects();
            document.to_string()
        });
        self.in_order.update(sorted.as_ref().map_or(text, String::as_bytes));
    }

    /// A pending entry's idle time is left out, because idle time keeps growing.
    fn add_stream(&mut self, Stream { entries, last_id, groups }: &Stream) {
        self.add_in_order(entries);
        self.repeated.insert(hash(last_id));
        for group in groups {
            self.repeated.insert(hash((&group.name, group.last_delivered_id)));
            self.repeated
                .extend(group.consumers.iter().map(|consumer| hash((&group.name, consumer))));
            for pending in &group.pending {
                self.add_to_sum(hash((
                    &group.name,
                    pending.id,
                    &pending.consumer,
                    pending.deliveries,
                )));
            }
        }
    }

    fn add_in_order(&mut self, members: &[Member]) {
        members.iter().for_each(|member| self.in_order.update(&hash_of(member).to_le_bytes()));
    }

    fn add_to_sum(&mut self, hash: u64) {
        self.in_any_order = self.in_any_order.wrapping_add(hash);
    }

    pub(super) fn has_the_contents_of(&self, other: &Self) -> bool {
        (&self.kind, self.in_any_order, &self.repeated)
            == (&other.kind, other.in_any_order, &other.repeated)
            && self.in_order.digest() == other.in_order.digest()
            && self.field_expiries.len() == other.field_expiries.len()
            && self.field_expiries.iter().all(|(field, &time)| {
                is_same_expiry(Some(time), other.field_expiries.get(field).copied())
            })
    }
}

impl PartialEq for Digest {
    fn eq(&self, other: &Self) -> bool {
        is_same_expiry(self.expires_at, other.expires_at) && self.has_the_contents_of(other)
    }
}

pub(super) fn is_same_expiry(one: Option<u64>, other: Option<u64>) -> bool {
    one.zip(other).map_or(one == other, |(one, other)| one.abs_diff(other) < EXPIRY_TOLERANCE)
}

fn hash_of(member: &Member) -> u64 {
    match member {
        Member::Element(element) => hash(element),
        Member::Field { name, value, .. } => hash((name, value)),
        // Adding zero turns -0 into 0, as JSON does.
        Member::Scored { name, score } => hash((name, (score + 0.0).to_bits())),
        Member::Entry { id, fields } => hash((id, fields)),
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
