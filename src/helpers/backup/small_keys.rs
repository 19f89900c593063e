//! Reads many keys in one transaction, each with its expiry.
//!
//! A key comes with its likely shape, if that is known. If the result shows another shape, the key is
//! read again.

use std::collections::VecDeque;
use std::iter::zip;

use super::reader::{Reader, WANTED_REPLY_BYTES};
use super::row::{Content, Row};
use super::shape::Shape;
use crate::error::{Error, Refusal, Result};
use crate::helpers::bulk::paging::{Bookmark, Collection};
use crate::helpers::common::too_large::halve;
use crate::limits::KIB;
use crate::protocol::{Command, Decoded, Route};

pub(super) const FIRST_COUNT: usize = 256;
const COUNT_GROWTH: usize = 8;
/// A collection that is still incomplete after this many bytes is read in pieces.
const SMALL_BYTES: usize = 256 * KIB;
/// A key whose shape is still changing after this many reads is read in pieces.
const MOST_READS: u8 = 8;

/// Keys that are yet to be read.
pub(super) struct Queue(VecDeque<Wanted>);

#[derive(Default)]
pub(super) struct ReadKeys {
    /// A key that no longer exists has no row.
    pub rows: Vec<Row>,
    pub large_keys: Vec<String>,
    /// The shape that the next hashes are likely to have.
    pub guess: Option<Shape>,
}

struct Wanted {
    key: String,
    shape: Option<Shape>,
    bookmark: Bookmark,
    reads: u8,
}

enum Outcome {
    Gone,
    Whole(Content, Option<u64>),
    /// The key must be read again, with a corrected shape or a larger page.
    Again,
    Large,
}

impl Queue {
    /// `guess` has the field names that a hash is likely to have.
    pub(super) fn new(
        keys: impl IntoIterator<Item = (String, Option<Shape>)>,
        guess: Option<Shape>,
    ) -> Self {
        let wanted = |(key, shape): (_, Option<Shape>)| {
            let shape =
                guess.clone().filter(|_| shape.as_ref().is_some_and(Shape::is_hash)).or(shape);
            Wanted { key, shape, bookmark: Bookmark::first(FIRST_COUNT), reads: 0 }
        };
        Self(keys.into_iter().map(wanted).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Reads the queued keys, and stops early once the rows reach `WANTED_REPLY_BYTES`.
    pub(super) async fn harvest(&mut self, reader: &Reader) -> Result<ReadKeys> {
        let (mut harvest, mut bytes, mut most_keys) = (ReadKeys::default(), 0, usize::MAX);
        let mut last_hash = None;
        while !self.is_empty() && bytes < WANTED_REPLY_BYTES {
            most_keys = most_keys.min(self.0.len());
            let mut keys: Vec<_> = self.0.drain(..most_keys).collect();
            let outcomes = match read(reader, &mut keys).await {
                Err(error) if halve(&mut most_keys, &error) => {
                    keys.into_iter().rev().for_each(|wanted| self.0.push_front(wanted));
                    continue;
                }
                Err(error) if error.kind.is_too_large() => vec![Outcome::Large],
                outcomes => outcomes?,
            };
            most_keys *= 2;
            for (wanted, outcome) in zip(keys, outcomes) {
                match outcome {
                    Outcome::Gone => {}
                    Outcome::Again if wanted.reads < MOST_READS => self.0.push_back(wanted),
                    Outcome::Again | Outcome::Large => harvest.large_keys.push(wanted.key),
                    Outcome::Whole(content, expires_at) => {
                        bytes += content.bytes();
                        harvest.rows.push(Row {
                            key: wanted.key,
                            content,
                            expires_at,
                            piece: None,
                        });
                        // Field names are guessed only if two hashes in a row had the same names.
                        if let Some(hash) = wanted.shape.filter(Shape::is_hash) {
                            harvest.guess =
                                last_hash.replace(hash.clone()).filter(|it| *it == hash);
                        }
                    }
                }
            }
        }
        Ok(harvest)
    }
}

/// Removes the keys that `TYPE` reports as missing, and returns an outcome for each other key.
async fn read(reader: &Reader, keys: &mut Vec<Wanted>) -> Result<Vec<Outcome>> {
    learn_shapes(reader, keys).await?;
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    // Field names serve only to ask for expiries, which would fail on a server that has none.
    for Wanted { key, shape, .. } in keys.iter_mut() {
        if let Some(Shape::Collection(Collection::Hash, names)) = shape
            && !names.is_empty()
            && !reader.has_field_expiries(key).await?
        {
            names.clear();
        }
    }
    let (mut commands, mut counts, mut mget) = (Vec::new(), Vec::new(), vec!["MGET"]);
    for Wanted { key, shape, bookmark, .. } in keys.iter() {
        let before = commands.len();
        commands.push(Command::on_key("PEXPIRETIME", key));
        match shape {
            Some(Shape::String) | None => mget.push(key),
            Some(shape) => {
                commands.push(shape.page_read(bookmark).command(key));
                commands.extend(shape.detail_reads(bookmark).iter().map(|read| read.command(key)));
            }
        }
        counts.push(commands.len() - before);
    }
    let has_strings = mget.len() > 1;
    commands.extend(has_strings.then(|| Command::of_texts(&mget)));

    let mut results = reader.at_once(commands).await?;
    let strings = results.pop_if(|_| has_strings).transpose()?.map(Decoded::items).transpose()?;
    let (mut results, mut strings) = (results.into_iter(), strings.into_iter().flatten());
    let mut outcomes = Vec::with_capacity(keys.len());
    for (wanted, count) in zip(keys, counts) {
        let mut own: Vec<_> = results.by_ref().take(count).collect();
        if count == 1 {
            own.extend(strings.next().map(Ok));
        }
        let outcome = wanted.take(own, reader).await;
        outcomes.push(outcome.map_err(|error| reader.about(&wanted.key, error))?);
    }
    Ok(outcomes)
}

async fn learn_shapes(reader: &Reader, keys: &mut Vec<Wanted>) -> Result<()> {
    let unknown: Vec<_> = keys.iter_mut().filter(|wanted| wanted.shape.is_none()).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    let questions = unknown.iter().map(|wanted| Command::on_key("TYPE", &wanted.key)).collect();
    let answers = reader.decoded(Route::Pipeline, questions, WANTED_REPLY_BYTES).await?;
    for (wanted, answer) in zip(unknown, answers) {
        let name = answer.and_then(|name| Ok(name.text()?));
        wanted.shape = Shape::of_type(&name.map_err(|error| reader.about(&wanted.key, error))?);
    }
    keys.retain(|wanted| wanted.shape.is_some());
    Ok(())
}

impl Wanted {
    /// `results` are the expiry, the page and the details.
    async fn take(
        &mut self,
        mut results: Vec<Result<Decoded>>,
        reader: &Reader,
    ) -> Result<Outcome> {
        self.reads += 1;
        let details = results.split_off(results.len().min(2));
        let [expiry, page] =
            results.try_into().map_err(|_| Error::internal("a result is missing"))?;
        let (expiry, Some(shape)) = (expiry?, self.shape.take()) else { return Ok(Outcome::Again) };
        if expiry.is_missing() {
            return Ok(Outcome::Gone);
        }
        let mut page = match page {
            // Servers and modules have several ways to say that a key is of another type.
            Err(error)
                if self.reads == 1
                    || error.kind.refusal().is_some_and(Refusal::is_about_the_type) =>
            {
                return Ok(Outcome::Again);
            }
            Ok(reply) if reply.is_null() => return Ok(Outcome::Again),
            Ok(reply) if shape == Shape::String => {
                self.shape = Some(shape);
                return Ok(Outcome::Whole(Content::String(reply.bytes()?), expiry.time()?));
            }
            reply => shape.page_in(reply?, &self.bookmark)?,
        };
        let has_expiries = shape.is_hash() && reader.has_field_expiries(&self.key).await?;
        let better = shape.add_details(&mut page, details, &self.bookmark, has_expiries)?;
        let is_whole = better.is_none();
        self.shape = better.or(Some(shape));
        Ok(match page.next {
            None if is_whole => Outcome::Whole(page.content, expiry.time()?),
            None => Outcome::Again,
            Some(_) if page.content.bytes() > SMALL_BYTES => Outcome::Large,
            // The server returned far fewer members than requested, so a larger count would not
            // help.
            Some(_) if 2 * page.content.members().len() < self.bookmark.count => Outcome::Large,
            Some(_) => {
                self.bookmark.count *= COUNT_GROWTH;
                Outcome::Again
            }
        })
    }
}
