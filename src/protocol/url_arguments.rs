//! Puts a command's arguments in a URL, and rejects arguments that a URL cannot carry.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::{Error, Result};

/// What `encodeURIComponent` escapes.
const URI_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'!')
    .remove(b'~')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')');
/// Common servers refuse a request line of about 8 KB.
const LONGEST_PATH: usize = 4096;

pub(super) fn path_of<'a>(argv: impl IntoIterator<Item = &'a str>) -> String {
    let segment = |argument| ["/"].into_iter().chain(utf8_percent_encode(argument, URI_COMPONENT));
    argv.into_iter().flat_map(segment).collect()
}

/// The arguments alternate as the query's names and values.
pub(super) fn query_of(argv: &[String]) -> String {
    let mut query = String::new();
    for (index, argument) in argv.iter().enumerate() {
        query.push(if index == 0 { '?' } else { ['&', '='][index % 2] });
        query.extend(utf8_percent_encode(argument, URI_COMPONENT));
    }
    query
}

pub(super) fn fits_a_path(argument: &str) -> bool {
    // URL parsers resolve dots even when they are escaped.
    let length = utf8_percent_encode(argument, URI_COMPONENT).map(str::len).sum::<usize>();
    !matches!(argument, "" | "." | "..") && length <= LONGEST_PATH
}

/// Servers disagree on what an empty argument means, and read `_token` in a query as the token.
pub(super) fn is_ambiguous(argument: &str) -> bool {
    matches!(argument, "" | "_token")
}

/// Checks that the arguments around a raw body fit a URL. The arguments in `after` must fit a path
/// too, because the guard repeats every key in the path.
pub(super) fn check_binary(before: &[String], after: &[String]) -> Result<()> {
    let misfit = before.iter().chain(after).position(|argument| !fits_a_path(argument));
    let misfit =
        misfit.or_else(|| Some(before.len() + after.iter().position(|it| is_ambiguous(it))?));
    let Some(index) = misfit else { return Ok(()) };
    Err(Error::bad_input(format!(
        "bytes put the other arguments and the key in a URL, so argument {} cannot be empty, only dots, \
         _token, or over 4,096 bytes there",
        index + usize::from(index >= before.len())
    )))
}
