//! Selects the rows of a backup that `restore` and `verify` use. Also checks that each key's pieces
//! are adjacent and in order, since a key with a missing piece must never be stored.

use serde::Serialize;

use super::row::{Content, Row};
use crate::error::{Error, Result};
use crate::helpers::bulk::paging::Member;
use crate::helpers::bulk::scan::Selection;

#[derive(Default)]
pub(crate) struct Choices {
    pub selection: Selection,
    pub drops_expiries: bool,
}

#[derive(Default)]
pub(crate) struct RowFilter {
    choices: Choices,
    unfinished: Option<Unfinished>,
    counts: Counts,
}

/// How many keys were selected, how many of them had expired, and how many were not selected.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Counts {
    pub keys: usize,
    pub expired: usize,
    pub unselected: usize,
}

/// A key whose last piece is yet to come.
struct Unfinished {
    key: String,
    kind: String,
    pieces: usize,
    counts: bool,
}

impl RowFilter {
    pub(crate) fn new(choices: Choices) -> Self {
        Self { choices, ..Self::default() }
    }

    /// Returns `None` for a row that is not selected, or has expired by `now`.
    pub(crate) fn admit(&mut self, mut row: Row, now: u64) -> Result<Option<Row>> {
        if self.choices.drops_expiries {
            row.expires_at = None;
        }
        let number = row.piece.map_or(1, |piece| piece.number);
        let counts = match self.unfinished.take() {
            None if row.is_first() => self.count(&row, now),
            None => return Err(missing_piece(&row.key, 1)),
            Some(it)
                if (&*it.key, &*it.kind, it.pieces + 1)
                    == (&row.key, row.content.kind(), number) =>
            {
                it.counts
            }
            Some(it) => return Err(missing_piece(&it.key, it.pieces + 1)),
        };
        if !row.is_last() {
            let (key, kind) = (row.key.clone(), row.content.kind().into());
            self.unfinished = Some(Unfinished { key, kind, pieces: number, counts });
        }
        if let Content::Members(_, members) = &mut row.content {
            members.retain_mut(|member| self.keeps(member, now));
        }
        let has_lost_all_fields = row.piece.is_none()
            && matches!(&row.content, Content::Members(_, members) if members.is_empty());
        self.counts.expired += usize::from(counts && has_lost_all_fields);
        Ok((counts && !has_lost_all_fields).then_some(row))
    }

    pub(crate) fn finish(&self) -> Result<Counts> {
        match &self.unfinished {
            Some(Unfinished { key, pieces, .. }) => Err(missing_piece(key, pieces + 1)),
            None => Ok(self.counts),
        }
    }

    /// Counts the key and returns whether to use it. The first piece decides for the whole key.
    fn count(&mut self, row: &Row, now: u64) -> bool {
        let is_selected = self.choices.selection.admits(row.key.as_bytes());
        let has_expired = row.expires_at.is_some_and(|time| time <= now);
        self.counts.keys += usize::from(is_selected);
        self.counts.unselected += usize::from(!is_selected);
        self.counts.expired += usize::from(is_selected && has_expired);
        is_selected && !has_expired
    }

    fn keeps(&self, member: &mut Member, now: u64) -> bool {
        let Member::Field { expires_at, .. } = member else { return true };
        expires_at.take_if(|_| self.choices.drops_expiries);
        expires_at.is_none_or(|time| time > now)
    }
}

fn missing_piece(key: &str, number: usize) -> Error {
    Error::bad_input(format!("piece {number} of the key {key} is missing, or out of order"))
}
