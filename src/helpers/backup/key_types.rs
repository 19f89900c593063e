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
use crate::helpers::bulk::scan::{Filter, Page, read_page, read_page_of_type};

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

    /// Reads one page, and gives each key's shape. A key that no scan has shown has none, since scans at
    /// one cursor need not agree.
    pub(super) async fn page(
        &mut self,
        call: &Arc<Call>,
        cursor: &str,
        filter: &Filter,
    ) -> Result<(Page, Vec<Option<Shape>>)> {
        let scan = |kinds: &[&'static str]| {
            let scans = kinds.iter().map(|kind| keys_of_type(call, cursor, filter, kind));
            try_join_all(Vec::from_iter(scans))
        };
        // After a long page, the scan for the likely type runs beside the page's own.
        let early = scan(&self.kinds[..self.was_page_long.into()]);
        let (page, mut found) = tokio::try_join!(read_page(call, cursor, filter), early)?;
        for end in [1, self.kinds.len()] {
            let (kinds, known) = (&self.kinds[found.len()..end], found.iter().map(Vec::len));
            if page.keys.len() <= known.sum::<usize>() + kinds.len() {
                break;
            }
            found.extend(scan(kinds).await?);
        }

        let by_kind = || self.kinds.into_iter().zip(&found);
        let types: HashMap<_, _> =
            by_kind().flat_map(|(kind, keys)| keys.iter().map(move |key| (key, kind))).collect();
        let counts: HashMap<_, _> = by_kind().map(|(kind, keys)| (kind, keys.len())).collect();
        let shapes = page.keys.iter().map(|key| Shape::of_type(types.get(key)?)).collect();
        self.was_page_long = page.keys.len() >= LONG_PAGE;
        self.kinds.sort_by_key(|kind| std::cmp::Reverse(counts.get(kind)));
        Ok((page, shapes))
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
