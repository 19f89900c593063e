//! The methods that iterate over a database's keys, or over one key's members. `lib/core/iterators.js`
//! wraps these methods in iterators.

use std::sync::Arc;

use futures_util::FutureExt;
use napi_derive::napi;

use crate::client::Setup;
use crate::error::{Error, Result};
use crate::helpers::backup::{self, DumpError};
use crate::helpers::bulk::entries;
use crate::helpers::bulk::paging::Member;
use crate::helpers::bulk::scan::{self, FIRST_AND_LAST_CURSOR, Filter, is_cursor};
use crate::node::input::argument::Arg;
use crate::node::input::options::refuse_unset;
use crate::node::input::rows::{SELECTION, selection_in};
use crate::node::js_call::{Inputs, JsCall, resolve, task};
use crate::node::output::{DetailedError, Output, to_json};

/// Resolves to some keys, and to the cursor of the next page.
#[napi]
pub fn scan_page(call: JsCall) {
    call.run(|inputs| {
        let [later_cursor, filter, options] = inputs.arguments(["cursor", "filter", "options"])?;
        let (setup, first_cursor, filter) = read_filter(inputs, &filter, &options)?;
        let cursor = later_cursor.text().unwrap_or(first_cursor);
        let page = scan::scan_page(&setup, cursor.clone(), filter);
        task(page.map(|page| {
            Ok(page.map_or_else(|error| failure_at(cursor, error), |page| Output::of(&page)))
        }))
    });
}

/// `deliver` is given a list of rows, and resolves to whether it wants more. The call resolves to the
/// number of locks and records that were left out.
#[napi]
pub fn dump(call: JsCall) {
    call.run(|inputs| {
        let [deliver, filter, options] = inputs.arguments(["deliver", "filter", "options"])?;
        let (setup, cursor, filter) = read_filter(inputs, &filter, &options)?;
        let (channel, deliver) = (inputs.channel.clone(), Arc::new(inputs.scope.keep(*deliver)?));
        let dumped = backup::dump(&setup, cursor, filter, move |rows| {
            let (deliver, rows) = (deliver.clone(), Output::rows(rows));
            channel.call_back(deliver, |scope| rows.make(scope), |more| Ok(more.is_truthy()))
        });
        task(dumped.map(|outcome| match outcome {
            Ok(left_out) => Ok(Output::of(&left_out)),
            Err(DumpError { error, cursor }) => Ok(failure_at(cursor, error)),
        }))
    });
}

/// Resolves to the page's items, and to the next page's position or null.
#[napi]
pub fn entries_page(call: JsCall) {
    call.run(|inputs| {
        let [position, key, options] = inputs.arguments(["position", "key", "options"])?;
        let (key, options) = (key.string()?, inputs.options(&options, &["bytes"])?);
        let position = position.text().and_then(|json| serde_json::from_str(&json).ok());
        let wants_bytes = options.is_on("bytes")?;
        let page = entries::entries_page(&inputs.setup(&options)?, key, position, wants_bytes);
        resolve(page, move |(members, next)| {
            let items = members.into_iter().map(|member| item_of(member, wants_bytes));
            Output::list(vec![
                Output::list(items.collect()),
                Output::of(&next.as_ref().map(to_json)),
            ])
        })
    });
}

fn item_of(member: Member, wants_bytes: bool) -> Output {
    let text_or_bytes = |bytes: Vec<u8>| match wants_bytes {
        true => Output::buffer(bytes),
        false => Output::with(move |scope| scope.value(&*String::from_utf8_lossy(&bytes))),
    };
    Output::list(match member {
        Member::Element(element) => return text_or_bytes(element),
        Member::Field { name, value, .. } => vec![text_or_bytes(name), text_or_bytes(value)],
        Member::Scored { name, score } => {
            vec![text_or_bytes(name), Output::with(move |scope| scope.value(score))]
        }
        Member::Entry { id, fields } => {
            vec![
                Output::of(&id.to_string()),
                Output::list(fields.into_iter().map(text_or_bytes).collect()),
            ]
        }
    })
}

/// A call's options may come with the filter, or after it.
fn read_filter<'a>(
    inputs: &Inputs<'a>,
    filter: &Arg<'a>,
    options: &Arg<'a>,
) -> Result<(Setup, String, Filter)> {
    refuse_unset(filter, "type")?;
    let with_filter =
        inputs.options(filter, &[&SELECTION[..], &["type", "count", "cursor"]].concat())?;
    let options = with_filter.and(&inputs.client.thread, options, &[], Err)?;
    let filter = Filter {
        selection: selection_in(filter, &options)?,
        kind: options.get("type", Arg::string)?,
        count: options.get("count", Arg::size)?,
    };
    let cursor = options.get("cursor", |cursor| {
        let argument =
            cursor.command_argument().map(|argument| argument.as_str().trim().to_owned());
        argument
            .ok()
            .filter(|it| is_cursor(it))
            .ok_or_else(|| cursor.must_be("a failed scan's cursor"))
    })?;
    Ok((inputs.setup(&options)?, cursor.unwrap_or(FIRST_AND_LAST_CURSOR.into()), filter))
}

fn failure_at(cursor: String, error: Error) -> Output {
    Output::failure(DetailedError {
        error,
        fields: vec![("cursor", Output::of(&cursor))],
        by_key: None,
    })
}
