//! One page of `SCAN`.

use std::sync::Arc;

use crate::client::{Call, Driver, Operation, Setup};
use crate::error::{BadReply, Error, Result};
use crate::helpers::STANDARD;
use crate::helpers::common::too_large::halve;
use crate::helpers::values::bytes::may_be_garbled;
use crate::protocol::own_keys::{is_own_key, names_own_keys};
use crate::protocol::{Argument, Command, decode_base64, glob};

/// Redis's own default of 10 would spend a round trip on every few keys.
const DEFAULT_COUNT: usize = 1000;
pub(crate) const FIRST_AND_LAST_CURSOR: &str = "0";

pub(crate) struct Filter {
    pub selection: Selection,
    pub kind: Option<String>,
    pub count: Option<usize>,
}

/// Selects the keys that match any of `patterns`, or all keys if there are no patterns. Keys that
/// match `excluded` are left out.
#[derive(Default)]
pub(crate) struct Selection {
    pub patterns: Vec<String>,
    pub excluded: Vec<String>,
}

#[derive(Default, serde::Serialize)]
pub(crate) struct Page {
    pub keys: Vec<String>,
    /// `None` after the last page.
    pub cursor: Option<String>,
    /// Keys that are not UTF-8, with their bytes escaped.
    #[serde(skip)]
    pub left_out: Vec<String>,
    /// How many of the guard's keys were left out.
    #[serde(skip)]
    pub own_keys: usize,
}

pub(crate) fn scan_page(
    setup: &Setup,
    cursor: String,
    filter: Filter,
) -> impl Future<Output = Result<Page>> + use<> {
    let call = setup.call(STANDARD);
    async move {
        let page = read_page(&call, &cursor, &filter).await?;
        for key in &page.left_out {
            call.warn_once(&format!("scan leaves out the key {key}, which is not UTF-8"));
        }
        Ok(page)
    }
}

/// Key names are requested in base64, since a text reply would garble names that are not UTF-8.
pub(crate) async fn read_page(call: &Arc<Call>, cursor: &str, filter: &Filter) -> Result<Page> {
    read_page_of_type(call, cursor, filter, filter.kind.as_deref()).await
}

/// `kind` replaces that of the filter.
pub(crate) async fn read_page_of_type(
    call: &Arc<Call>,
    cursor: &str,
    filter: &Filter,
    kind: Option<&str>,
) -> Result<Page> {
    let mut count = filter.count.unwrap_or(DEFAULT_COUNT);
    let (cursor, keys) = loop {
        match request(call, cursor, &filter.selection, kind, count).await {
            Err(error) if halve(&mut count, &error) => {}
            reply => break reply?,
        }
    };
    let selection = &filter.selection;
    // The guard's records are not user data, and deleting them would break `exactlyOnce`.
    let wants_records = selection.patterns.iter().any(|pattern| names_own_keys(pattern));
    let mut page =
        Page { cursor: Some(cursor).filter(|it| it != FIRST_AND_LAST_CURSOR), ..Page::default() };
    for key in keys.iter().filter_map(|key| call.prefix().taken_off(key)) {
        let is_selected = match selection.for_the_server() {
            Some(_) => !selection.excludes(key),
            None => selection.admits(key),
        };
        match str::from_utf8(key) {
            _ if !is_selected => {}
            Ok(key) if is_own_key(key) && !wants_records => page.own_keys += 1,
            Ok(key) => page.keys.push(key.into()),
            Err(_) => page.left_out.push(key.escape_ascii().to_string()),
        }
    }
    Ok(page)
}

async fn request(
    call: &Arc<Call>,
    cursor: &str,
    selection: &Selection,
    kind: Option<&str>,
    count: usize,
) -> Result<(String, Vec<Vec<u8>>)> {
    let mut argv: Vec<Argument> = vec!["SCAN".into(), cursor.into(), "COUNT".into(), count.into()];
    let pattern = call.prefix().before_pattern(selection.for_the_server());
    for (flag, value) in [("MATCH", pattern.as_deref()), ("TYPE", kind)] {
        argv.extend(value.into_iter().flat_map(|value| [flag.into(), value.into()]));
    }
    let scan = Operation {
        in_base64: true,
        has_prefix: true,
        shows_own_keys: true,
        ..Operation::command(Command::new(&argv))
    };
    let (value, attempts) = Driver::new(call, scan).value().await?;
    let unexpected = || Error::reply("Redis SCAN", BadReply::Unexpected).after(attempts);
    let (cursor, keys): (String, Vec<String>) =
        serde_json::from_str(&value.json()).map_err(|_| unexpected())?;
    // A cursor in base64 is never all digits, so a numeric cursor means an unencoded reply.
    if is_cursor(&cursor) {
        if let Some(key) = keys.iter().find(|key| may_be_garbled(key)) {
            call.warn_once(&format!("the key {key} may not be UTF-8, and so be misnamed"));
        }
        return Ok((cursor, keys.into_iter().map(Vec::from).collect()));
    }
    let cursor = decode_base64(cursor).ok().and_then(|cursor| String::from_utf8(cursor).ok());
    let keys = keys.into_iter().map(decode_base64).collect::<Result<_, _>>().ok();
    cursor.zip(keys).ok_or_else(unexpected)
}

pub(crate) fn is_cursor(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Selection {
    pub(crate) fn admits(&self, key: &[u8]) -> bool {
        (self.patterns.is_empty() || matches_any(&self.patterns, key)) && !self.excludes(key)
    }

    /// Whether a pattern asks for keys with `text` in their names.
    pub(crate) fn names(&self, text: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.contains(text))
    }

    fn excludes(&self, key: &[u8]) -> bool {
        matches_any(&self.excluded, key)
    }

    /// `SCAN` takes only one pattern, so several patterns are matched in the client instead.
    fn for_the_server(&self) -> Option<&str> {
        if let [pattern] = &self.patterns[..] { Some(pattern) } else { None }
    }
}

fn matches_any(patterns: &[String], key: &[u8]) -> bool {
    patterns.iter().any(|pattern| glob::matches(pattern.as_bytes(), key))
}
