//! Reads one key in pieces that all belong to the same state of the key.
//!
//! The pieces come from a short-lived copy. If the server cannot make a copy, the key is read
//! twice, and the last piece is returned only if both reads agree.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::digest::Digest;
use super::reader::{Read, Reader, WANTED_REPLY_BYTES, is_refusal};
use super::row::{Content, Piece, Row};
use super::shape::{Page, Shape, end_of_characters};
use crate::error::{BadReply, Result};
use crate::helpers::bulk::paging::{Bookmark, Collection, FIRST_MEMBERS, PAGE_BYTES};
use crate::helpers::common::too_large::halve;
use crate::limits::REPLY_BYTES;
use crate::protocol::guard::{RECORD_LIFE, temporary_key};
use crate::protocol::{Command, Decoded, Route};

const RENEW_AFTER: Duration = Duration::from_secs(30);
/// The limit on reads of one page's details. The reads keep differing only if the key is changing.
const MOST_READS: usize = 8;

pub(super) struct LargeKey<'a> {
    pieces: PieceReader<'a>,
    check: Check,
}

/// How the pieces are known to belong to the same state of the key.
enum Check {
    Copy { renewed_at: Instant },
    SecondReading { first: Digest, second: Digest },
}

/// Reads a key piece by piece, without checking whether the key changes meanwhile.
struct PieceReader<'a> {
    reader: &'a Reader,
    key: String,
    /// The key itself, or its copy.
    source: String,
    shape: Shape,
    expires_at: Option<u64>,
    next: Option<Bookmark>,
    ready: VecDeque<Content>,
    count: usize,
}

impl<'a> LargeKey<'a> {
    /// Returns `None` if the key no longer exists.
    pub(super) async fn open(reader: &'a Reader, key: &str) -> Result<Option<Self>> {
        if has_room_for_a_copy(reader).await? {
            match PieceReader::of_copy(reader, key).await {
                Err(error) if is_refusal(&error) => {}
                pieces => {
                    let check = Check::Copy { renewed_at: Instant::now() };
                    return Ok(pieces?.map(|pieces| Self { pieces, check }));
                }
            }
        }
        let Some(first) = digest_in_place(reader, key).await? else { return Ok(None) };
        let check = Check::SecondReading { first, second: Digest::default() };
        Ok(PieceReader::in_place(reader, key).await?.map(|pieces| Self { pieces, check }))
    }

    /// Deletes the copy when the consumer stops early. If the deletion fails, the copy expires.
    pub(super) async fn abandon(self) {
        if let Check::Copy { .. } = self.check {
            self.pieces.reader.write(Command::on_key("UNLINK", &self.pieces.source)).await.ok();
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Row>> {
        let Some(row) = self.pieces.next().await? else { return Ok(None) };
        let PieceReader { reader, key, source, .. } = &self.pieces;
        match &mut self.check {
            Check::SecondReading { first, second } => {
                second.add(&row);
                if row.is_last() && first != second {
                    return Err(reader.changed(key));
                }
            }
            Check::Copy { renewed_at } if row.is_last() || renewed_at.elapsed() > RENEW_AFTER => {
                let command =
                    if row.is_last() { Command::on_key("UNLINK", source) } else { renewal(source) };
                let commands = vec![Command::on_key("PEXPIRETIME", source), command];
                *renewed_at = Instant::now();
                if reader
                    .decoded(Route::Pipeline, commands, REPLY_BYTES)
                    .await?
                    .remove(0)?
                    .is_missing()
                {
                    return Err(reader
                        .unreadable(key, "its copy expired or was deleted before it was read"));
                }
            }
            Check::Copy { .. } => {}
        }
        Ok(Some(row))
    }
}

/// `None` if the key is missing.
pub(super) async fn digest_in_place(reader: &Reader, key: &str) -> Result<Option<Digest>> {
    let Some(mut pieces) = PieceReader::in_place(reader, key).await? else { return Ok(None) };
    let mut digest = Digest::default();
    while let Some(row) = pieces.next().await? {
        digest.add(&row);
    }
    Ok(Some(digest))
}

/// A copy must never make the server evict keys or refuse writes. No key is larger than the used
/// memory, so a copy fits if at most half of the memory is used.
async fn has_room_for_a_copy(reader: &Reader) -> Result<bool> {
    let info = match reader.info().await {
        Err(error) if is_refusal(&error) => return Ok(false),
        info => info?,
    };
    let field = |name| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    // Upstash has its own names for these sizes, and gives 0 as `used_memory`.
    let [used, limit] = [["total_data_size", "used_memory"], ["max_data_size", "maxmemory"]]
        .map(|names| names.into_iter().find_map(field)?.parse::<u64>().ok());
    let has_room =
        limit.is_none_or(|limit| limit == 0 || used.is_some_and(|used| 2 * used <= limit));
    Ok(has_room && field("role") != Some("slave"))
}

fn renewal(copy: &str) -> Command {
    Command::of_texts(&["EXPIRE", copy, &RECORD_LIFE.as_secs().to_string()])
}

impl<'a> PieceReader<'a> {
    async fn of_copy(reader: &'a Reader, key: &str) -> Result<Option<Self>> {
        let copy = temporary_key(&reader.call.unique_id());
        let mut commands = Self::questions(key);
        commands.extend([Command::of_texts(&["COPY", key, &copy, "REPLACE"]), renewal(&copy)]);
        let answers = reader.decoded(Route::Transaction, commands, REPLY_BYTES).await?;
        let Some(pieces) = Self::new(reader, key, copy, answers)? else { return Ok(None) };
        // Redis deletes a hash when its last field expires. A placeholder field, named after the
        // copy, keeps the copy alive.
        if pieces.shape.is_hash() && reader.has_field_expiries(key).await? {
            let copy = &pieces.source;
            let commands = vec![Command::of_texts(&["HSET", copy, copy, ""]), renewal(copy)];
            reader.decoded(Route::Transaction, commands, REPLY_BYTES).await?.remove(0)?;
        }
        Ok(Some(pieces))
    }

    async fn in_place(reader: &'a Reader, key: &str) -> Result<Option<Self>> {
        Self::new(reader, key, key.into(), reader.at_once(Self::questions(key)).await?)
    }

    fn questions(key: &str) -> Vec<Command> {
        ["TYPE", "PEXPIRETIME"].map(|name| Command::on_key(name, key)).into()
    }

    fn new(
        reader: &'a Reader,
        key: &str,
        source: String,
        answers: Vec<Result<Decoded>>,
    ) -> Result<Option<Self>> {
        let mut answers = answers.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
        let (kind, expiry) = answers.next().zip(answers.next()).ok_or(BadReply::Unexpected)?;
        let Some(shape) = Shape::of_type(&kind.text()?) else { return Ok(None) };
        let count = if shape == Shape::String { PAGE_BYTES } else { FIRST_MEMBERS };
        let (next, expires_at) = (Some(Bookmark::first(count)), expiry.time()?);
        let (key, ready) = (key.into(), VecDeque::new());
        Ok(Some(Self { reader, key, source, shape, expires_at, next, ready, count: 0 }))
    }

    async fn next(&mut self) -> Result<Option<Row>> {
        if let Some(bookmark) = self.next.take() {
            let Page { content, next } = self.page(bookmark).await?;
            self.next = next;
            match content.blob().filter(|blob| blob.len() > PAGE_BYTES) {
                Some(blob) => {
                    self.ready.extend(cut(blob).map(|piece| self.shape.blob(piece.into())))
                }
                None => self.ready.push_back(content),
            }
        }
        let Some(content) = self.ready.pop_front() else { return Ok(None) };
        self.count += 1;
        let piece =
            Piece { number: self.count, is_last: self.next.is_none() && self.ready.is_empty() };
        Ok(Some(Row {
            key: self.key.clone(),
            content,
            expires_at: self.expires_at,
            piece: Some(piece),
        }))
    }

    async fn page(&mut self, mut bookmark: Bookmark) -> Result<Page> {
        let Self { reader, key, source, .. } = &*self;
        let reply = loop {
            let read = self.shape.page_read(&bookmark);
            let has_pages = matches!(self.shape, Shape::String | Shape::Collection(..));
            if !has_pages || bookmark.count == 1 {
                break reader.of_any_size(source, &read).await?;
            }
            match reader.alone(read.command(source), WANTED_REPLY_BYTES).await {
                Err(error) if halve(&mut bookmark.count, &error) => {}
                reply => break reply?,
            }
        };
        let mut page = self.shape.page_in(reply, &bookmark)?;
        if let (Content::Members(Collection::Hash, fields), true) =
            (&mut page.content, source != key)
        {
            fields.retain(|field| field.name() != source.as_bytes());
        }
        let mut shape = self.shape.clone();
        let has_expiries = shape.is_hash() && reader.has_field_expiries(key).await?;
        for _ in 0..MOST_READS {
            let details = self.details(&shape.detail_reads(&bookmark)).await?;
            match shape.add_details(&mut page, details, &bookmark, has_expiries)? {
                Some(better) => shape = better,
                None => return Ok(page),
            }
        }
        Err(reader.changed(key))
    }

    async fn details(&self, reads: &[Read]) -> Result<Vec<Result<Decoded>>> {
        let commands: Vec<_> = reads.iter().map(|read| read.command(&self.source)).collect();
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        match self.reader.decoded(Route::Pipeline, commands, REPLY_BYTES).await {
            Err(error) if error.kind.is_too_large() => {
                let mut details = Vec::new();
                for read in reads {
                    details.push(self.reader.of_any_size(&self.source, read).await);
                }
                Ok(details)
            }
            details => details,
        }
    }
}

fn cut(mut blob: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = if blob.len() > PAGE_BYTES {
            end_of_characters(&blob[..PAGE_BYTES])
        } else {
            blob.len()
        };
        blob.split_off(..end).filter(|piece| !piece.is_empty())
    })
}
