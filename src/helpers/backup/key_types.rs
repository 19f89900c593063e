//! Learns the types of a page's keys by repeating its `SCAN` with `TYPE`. That costs one billed
//! command for each type, where the command `TYPE` costs one for each key.

use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::try_join_all;

use super::reader::is_refusal;
use super::row::STRING;
use super::shape::Shape;
use crate::client::Call;
use crate::error::Result;
use crate::helpers::bulk::scan::{Filter, read_page_of_type};

const LONG_PAGE: usize = 100;

pub(super) struct KeyTypes {
    /// The most common type on the latest page comes first.
    kinds: [&'static str; 6],
    was_page_long: bool,
}

impl KeyTypes {
    pub(super) fn new() -> Self {
        Self { kinds: [STRING, "hash", "list", "set", "zset", "stream"], was_page_long: false }
    }

    /// After a long page, the scan for the likely type runs beside the page's own, to save a round trip.
    pub(super) async fn scan_early(
        &self,
        call: &Arc<Call>,
        cursor: &str,
        filter: &Filter,
    ) -> Result<Option<Vec<String>>> {
        match self.was_page_long {
            true => keys_of_type(call, cursor, filter, self.kinds[0]).await.map(Some),
            false => Ok(None),
        }
    }

    /// A key that no scan has shown gets no shape. Scans at one cursor need not agree.
    pub(super) async fn learn(
        &mut self,
        call: &Arc<Call>,
        cursor: &str,
        filter: &Filter,
        keys: Vec<String>,
        early: Option<Vec<String>>,
    ) -> Result<Vec<(String, Option<Shape>)>> {
        let (mut types, mut counts) = (HashMap::default(), HashMap::default());
        let rounds_done = usize::from(early.is_some());
        if let Some(found) = early {
            counts.insert(self.kinds[0], found.len());
            types.extend(found.into_iter().map(|key| (key, self.kinds[0])));
        }
        for kinds in [&self.kinds[..1], &self.kinds[1..]].into_iter().skip(rounds_done) {
            if keys.iter().filter(|key| !types.contains_key(*key)).count() <= kinds.len() {
                break;
            }
            let scans: Vec<_> =
                kinds.iter().map(|kind| keys_of_type(call, cursor, filter, kind)).collect();
            for (&kind, found) in kinds.iter().zip(try_join_all(scans).await?) {
                counts.insert(kind, found.len());
                types.extend(found.into_iter().map(|key| (key, kind)));
            }
        }
        self.was_page_long = keys.len() >= LONG_PAGE;
        self.kinds.sort_by_key(|kind| std::cmp::Reverse(counts.get(kind)));
        let with_shape = |key: String| {
            let shape = types.get(&key).and_then(|kind| Shape::of_type(kind));
            (key, shape)
        };
        Ok(keys.into_iter().map(with_shape).collect())
    }
}

async fn keys_of_type(
    call: &Arc<Call>,
    cursor: &str,
    filter: &Filter,
    kind: &str,
) -> Result<Vec<String>> {
    match read_page_of_type(call, cursor, filter, Some(kind)).await {
        Err(error) if is_refusal(&error) => Ok(Vec::new()),
        page => Ok(page?.keys),
    }
}
