//! One page of `SCAN`.

use std::sync::Arc;

use super::STANDARD;
use super::bytes::may_be_garbled;
use crate::client::{Call, Context, Execution, Operation};
use crate::error::{BadReply, Error, Result};
use crate::protocol::guard::{RECORD_PREFIX, is_own_key};
use crate::protocol::{Command, Word, decode_base64};

/// Redis's own default of 10 would spend a round trip on every few keys.
const DEFAULT_COUNT: usize = 1000;
pub const FIRST_AND_LAST_CURSOR: &str = "0";

pub struct Filter {
    pub pattern: Option<String>,
    pub kind: Option<String>,
    pub count: Option<usize>,
}

#[derive(Default, serde::Serialize)]
pub struct Page {
    pub keys: Vec<String>,
    /// `None` after the last page.
    pub cursor: Option<String>,
    /// Keys that are not UTF-8, with their bytes escaped.
    #[serde(skip)]
    pub(super) left_out: Vec<String>,
}

pub fn scan_page(
    context: &Context,
    cursor: String,
    filter: Filter,
) -> impl Future<Output = Result<Page>> + use<> {
    let call = context.call(STANDARD);
    async move {
        let page = read_page(&call, &cursor, &filter).await?;
        for key in &page.left_out {
            call.warn_once(&format!("scan leaves out the key {key}, which is not UTF-8"));
        }
        Ok(page)
    }
}

pub(super) async fn read_page(call: &Arc<Call>, cursor: &str, filter: &Filter) -> Result<Page> {
    let mut page = Page::of(request(call, cursor, filter, false).await?);
    if let Some(key) = page.keys.iter().find(|key| may_be_garbled(key)) {
        match Page::decoded(request(call, cursor, filter, true).await?) {
            Some(exact) => page = exact,
            None => call.warn_once(&format!("the key {key} may not be UTF-8, and so be misnamed")),
        }
    }
    let own_key = |key: &String| call.prefix().taken_off(key).map(String::from);
    page.keys = page.keys.iter().filter_map(own_key).collect();
    // The records of `exactlyOnce` are no data, and deleting them would end its promise.
    let wants_records = filter.pattern.as_ref().is_some_and(|it| it.contains(RECORD_PREFIX));
    page.keys.retain(|key| wants_records || !is_own_key(key));
    Ok(page)
}

async fn request(
    call: &Arc<Call>,
    cursor: &str,
    filter: &Filter,
    in_base64: bool,
) -> Result<(String, Vec<String>)> {
    let count = filter.count.unwrap_or(DEFAULT_COUNT);
    let mut words: Vec<Word> = vec!["SCAN".into(), cursor.into(), "COUNT".into(), count.into()];
    let pattern = call.prefix().before_pattern(filter.pattern.as_deref());
    for (flag, value) in [("MATCH", &pattern), ("TYPE", &filter.kind)] {
        words.extend(value.iter().flat_map(|value| [flag.into(), (**value).into()]));
    }
    let scan =
        Operation { in_base64, has_prefix: true, ..Operation::command(Command::new(&words)) };
    let (value, attempts) = Execution::new(call, scan).value().await?;
    serde_json::from_str(&value.json())
        .map_err(|_| Error::reply("Redis SCAN", BadReply::Unexpected).after(attempts))
}

pub fn is_cursor(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Page {
    fn of((cursor, keys): (String, Vec<String>)) -> Self {
        let cursor = Some(cursor).filter(|cursor| cursor != FIRST_AND_LAST_CURSOR);
        Self { keys, cursor, left_out: Vec::new() }
    }

    /// `None` if the server has not encoded its reply, as the cursor shows.
    fn decoded((cursor, keys): (String, Vec<String>)) -> Option<Self> {
        let cursor =
            String::from_utf8(decode_base64(cursor).ok()?).ok().filter(|it| is_cursor(it))?;
        let mut page = Self::of((cursor, Vec::new()));
        for key in keys {
            match String::from_utf8(decode_base64(key).ok()?) {
                Ok(key) => page.keys.push(key),
                Err(error) => page.left_out.push(error.as_bytes().escape_ascii().to_string()),
            }
        }
        Some(page)
    }
}
