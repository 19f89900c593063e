//! `verify`: compares the keys in the database with the rows of a backup.

use std::collections::HashMap;
use std::mem::take;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::digest::{Digest, EXPIRY_TOLERANCE, is_same_expiry};
use super::large_key::digest_in_place;
use super::reader::Reader;
use super::row::{Content, Row};
use super::shape::Shape;
use super::small_keys::{FIRST_COUNT, Queue};
use crate::client::{Driver, Operation, Pace, Setup, now_ms};
use crate::error::{BadReply, Result};
use crate::helpers::PATIENT;
use crate::helpers::bulk::paging::{Collection, Member};
use crate::limits::{LARGE_BYTES, MIB};
use crate::protocol::guard::{RECORD_LIFE, temporary_key};
use crate::protocol::{Command, DEFAULT_MAX_BYTES, MAX_COMMANDS, split};

/// The keys whose rows have been read but not yet compared with the database.
#[derive(Default)]
pub(crate) struct Expectations {
    keys: Vec<Expected>,
    bytes: usize,
    unfinished: Option<Expected>,
}

#[derive(Default)]
pub(crate) struct Expected {
    key: String,
    shape: Option<Shape>,
    digest: Digest,
    bytes: usize,
    members: usize,
    earliest_field_expiry: Option<u64>,
    /// The `DUMP` payload of a version 1 row, which only a server can decode.
    payload: Option<Vec<u8>>,
}

#[derive(Serialize)]
pub(crate) struct Difference {
    key: String,
    pub problem: &'static str,
}

impl Expectations {
    pub(crate) fn add(&mut self, row: Row) {
        let mut expected = self.unfinished.take().unwrap_or_default();
        expected.digest.add(&row);
        expected.bytes += row.bytes();
        expected.members += row.content.members().len();
        let expiries = row.content.members().iter().filter_map(Member::expires_at);
        expected.earliest_field_expiry = expiries.chain(expected.earliest_field_expiry).min();
        if !row.is_last() {
            return self.unfinished = Some(expected);
        }
        // All the fields of this hash have expired, and so has the key.
        if matches!(row.content, Content::Members(..)) && expected.members == 0 {
            return;
        }
        expected.shape = shape_of(&row);
        if let (Content::Dump { kind, payload }, None) = (row.content, row.piece)
            && (kind.is_empty() || !matches!(Shape::of_type(&kind), Some(Shape::Other(_))))
        {
            expected.payload = Some(payload);
        }
        self.bytes += expected.bytes;
        self.keys.push(Expected { key: row.key, ..expected });
    }

    /// Whether enough keys are waiting to keep several requests busy.
    pub(crate) fn is_full(&self) -> bool {
        self.keys.len() >= 2 * Pace::REQUESTS * MAX_COMMANDS || self.bytes >= 8 * MIB
    }

    pub(crate) fn take(&mut self) -> Vec<Expected> {
        self.bytes = 0;
        take(&mut self.keys)
    }
}

/// The shape that the key has if it is as the row says. A module's type is left to `TYPE`, because
/// `DUMP` would accept a key of any type.
fn shape_of(Row { content, piece, .. }: &Row) -> Option<Shape> {
    match content {
        Content::Members(Collection::Hash, fields)
            if piece.is_none() && fields.len() <= FIRST_COUNT =>
        {
            let names = fields.iter().map(|field| field.name().to_vec());
            Some(Shape::Collection(Collection::Hash, names.collect()))
        }
        _ => Shape::of_type(content.kind()).filter(|shape| !matches!(shape, Shape::Other(_))),
    }
}

/// How many of the keys are in the database.
pub(crate) async fn count_existing(setup: Setup, keys: Vec<Expected>) -> Result<usize> {
    let (call, mut count) = (setup.call(PATIENT), 0);
    for keys in split(keys, LARGE_BYTES, |expected| expected.key.len()) {
        let words = ["EXISTS"].into_iter().chain(keys.iter().map(|expected| &*expected.key));
        let exists = Operation::command(Command::of_texts(&Vec::from_iter(words)));
        let (found, _) = Driver::new(&call, exists).value().await?;
        count += found.number().ok_or(BadReply::Unexpected)? as usize;
    }
    Ok(count)
}

/// Writes nothing, except a temporary key for each version 1 row that holds a `DUMP`.
pub(crate) fn verify(
    setup: &Setup,
    keys: Vec<Expected>,
) -> impl Future<Output = Result<Vec<Difference>>> + use<> {
    let reader = Reader::new(setup, "verify");
    async move {
        let groups = split(keys, DEFAULT_MAX_BYTES, |expected| expected.bytes);
        let compared = groups.into_iter().map(|group| compare(&reader, group)).collect::<Vec<_>>();
        stream::iter(compared).buffered(Pace::REQUESTS).try_concat().await
    }
}

async fn compare(reader: &Reader, mut group: Vec<Expected>) -> Result<Vec<Difference>> {
    let keys = group.iter_mut().map(|expected| (expected.key.clone(), expected.shape.take()));
    let found = digests_of(reader, keys.collect()).await?;
    let mut differences = Vec::new();
    for Expected { key, mut digest, payload, earliest_field_expiry, .. } in group {
        let expires_at = digest.expires_at;
        if let Some(payload) = payload.filter(|_| found.contains_key(&key)) {
            digest = digest_of_payload(reader, payload)
                .await
                .map_err(|error| reader.about(&key, error))?;
        }
        let problem = match found.get(&key) {
            None if expires_at.is_some_and(has_passed) => continue,
            found if found != Some(&digest) && earliest_field_expiry.is_some_and(has_passed) => {
                "differs, perhaps only by a field that expired during the comparison"
            }
            None => "is missing",
            Some(found) if !found.has_the_contents_of(&digest) => "differs",
            Some(found) if !is_same_expiry(found.expires_at, expires_at) => "has another expiry",
            Some(_) => continue,
        };
        differences.push(Difference { key, problem });
    }
    Ok(differences)
}

/// A key may have expired since its row was read.
fn has_passed(time: u64) -> bool {
    now_ms() as u64 + EXPIRY_TOLERANCE >= time
}

async fn digests_of(
    reader: &Reader,
    keys: Vec<(String, Option<Shape>)>,
) -> Result<HashMap<String, Digest>> {
    let (mut queue, mut digests) = (Queue::new(keys, None), HashMap::new());
    while !queue.is_empty() {
        let harvest = queue.harvest(reader).await?;
        for row in harvest.rows {
            let mut digest = Digest::default();
            digest.add(&row);
            digests.insert(row.key, digest);
        }
        for key in harvest.large_keys {
            let digest =
                digest_in_place(reader, &key).await.map_err(|error| reader.about(&key, error))?;
            digests.extend(digest.map(|digest| (key, digest)));
        }
    }
    Ok(digests)
}

async fn digest_of_payload(reader: &Reader, payload: Vec<u8>) -> Result<Digest> {
    let key = temporary_key(&reader.call.unique_id());
    let before = vec!["RESTORE".into(), key.clone(), RECORD_LIFE.as_millis().to_string()];
    reader.write(Command::with_bytes(before, payload.into(), vec!["REPLACE".into()])).await?;
    let digest = digests_of(reader, vec![(key.clone(), None)]).await?.remove(&key);
    reader.write(Command::on_key("UNLINK", &key)).await?;
    Ok(digest.unwrap_or_default())
}
