//! One page of `SCAN`.

use super::STANDARD;
use crate::client::{Context, Execution, Operation};
use crate::error::{BadReply, Error, Result};
use crate::protocol::guard::RECORD_PREFIX;
use crate::protocol::{Command, Word};

/// Redis's own default of 10 would spend a round trip on every few keys.
const DEFAULT_COUNT: usize = 1000;
const FIRST_AND_LAST_CURSOR: &str = "0";

pub struct Filter {
    pub pattern: Option<String>,
    pub kind: Option<String>,
    pub count: Option<usize>,
}

#[derive(serde::Serialize)]
pub struct Page {
    pub keys: Vec<String>,
    /// `None` after the last page.
    pub cursor: Option<String>,
}

pub fn scan_page(
    context: &Context,
    cursor: Option<String>,
    filter: Filter,
) -> impl Future<Output = Result<Page>> + use<> {
    let cursor = cursor.unwrap_or_else(|| FIRST_AND_LAST_CURSOR.into());
    let count = filter.count.unwrap_or(DEFAULT_COUNT);
    // The records of `exactlyOnce` are no data, and deleting them would end its promise.
    let wants_records = filter.pattern.as_ref().is_some_and(|it| it.starts_with(RECORD_PREFIX));
    let mut words: Vec<Word> = vec!["SCAN".into(), cursor.into(), "COUNT".into(), count.into()];
    for (flag, value) in [("MATCH", filter.pattern), ("TYPE", filter.kind)] {
        words.extend(value.into_iter().flat_map(|value| [flag.into(), value.into()]));
    }
    let execution =
        Execution::new(&context.call(STANDARD), Operation::command(Command::new(&words)));
    async move {
        let (value, attempts) = execution.value().await?;
        let (cursor, mut keys): (String, Vec<String>) = serde_json::from_str(&value.json())
            .map_err(|_| Error::reply("Redis SCAN", BadReply::Unexpected).after(attempts))?;
        keys.retain(|key| wants_records || !key.starts_with(RECORD_PREFIX));
        Ok(Page { keys, cursor: Some(cursor).filter(|cursor| cursor != FIRST_AND_LAST_CURSOR) })
    }
}
