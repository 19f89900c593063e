//! The methods that go through a database's keys. `lib/iterators.js` makes iterators of them.

use std::sync::Arc;

use futures_util::FutureExt;
use napi_derive::napi;

use crate::client::Context;
use crate::error::{Error, Result};
use crate::helpers::dump::{self, DumpError};
use crate::helpers::scan::{self, FIRST_AND_LAST_CURSOR, Filter, is_cursor};
use crate::node::input::argument::Arg;
use crate::node::input::options::refuse_unset;
use crate::node::invocation::{Invocation, JsCall, task};
use crate::node::output::{Failure, Output};

#[napi]
pub fn scan_page(call: JsCall) {
    call.run(|invocation| {
        let [later_cursor, filter, options] =
            invocation.arguments(["cursor", "filter", "options"])?;
        let (context, first_cursor, filter) = read_filter(invocation, &filter, &options)?;
        let cursor = later_cursor.text().unwrap_or(first_cursor);
        let page = scan::scan_page(&context, cursor.clone(), filter);
        task(page.map(|page| {
            Ok(page.map_or_else(|error| failure_at(cursor, error), |page| Output::of(&page)))
        }))
    });
}

/// `deliver` is given a list of rows, and resolves to whether it wants more.
#[napi]
pub fn dump(call: JsCall) {
    call.run(|invocation| {
        let [deliver, filter, options] = invocation.arguments(["deliver", "filter", "options"])?;
        let (context, cursor, filter) = read_filter(invocation, &filter, &options)?;
        let (caller, deliver) =
            (invocation.caller.clone(), Arc::new(invocation.scope.keep(*deliver)?));
        let dumped = dump::dump(&context, cursor, filter, move |rows| {
            let (deliver, rows) = (deliver.clone(), Output::of(&rows));
            caller.call_back(deliver, |scope| rows.make(scope), |more| Ok(more.is_truthy()))
        });
        task(dumped.map(|outcome| match outcome {
            Ok(()) => Ok(Output::undefined()),
            Err(DumpError { error, cursor }) => Ok(failure_at(cursor, error)),
        }))
    });
}

/// A call's options may come with the filter, or after it.
fn read_filter<'a>(
    invocation: &Invocation<'a>,
    filter: &Arg<'a>,
    options: &Arg<'a>,
) -> Result<(Context, String, Filter)> {
    for name in ["match", "type"] {
        refuse_unset(filter, name)?;
    }
    let with_filter = invocation.options(filter, &["match", "type", "count", "cursor"])?;
    let options = with_filter.and(&invocation.client.thread, options, &[], Err)?;
    let filter = Filter {
        pattern: options.get("match", Arg::string)?,
        kind: options.get("type", Arg::string)?,
        count: options.get("count", Arg::size)?,
    };
    let cursor = options.get("cursor", |cursor| {
        let word = cursor.word().map(|word| word.as_str().trim().to_owned());
        word.ok().filter(|it| is_cursor(it)).ok_or_else(|| cursor.must_be("a failed scan's cursor"))
    })?;
    Ok((invocation.context(&options)?, cursor.unwrap_or(FIRST_AND_LAST_CURSOR.into()), filter))
}

fn failure_at(cursor: String, error: Error) -> Output {
    Output::failure(Failure { error, fields: vec![("cursor", Output::of(&cursor))], by_key: None })
}
