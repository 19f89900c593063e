//! A REST URL and its token, cleaned of what pasting adds.
//!
//! No message here quotes either of them: a `redis://` URL holds the token as its password.

use std::sync::Arc;

use super::database::Database;
use crate::error::{Error, ErrorKind, Result, cut};
use crate::protocol::Endpoint;

/// A shorter token, such as `token` in a test, is an ordinary word that replies may use.
const SHORTEST_SECRET: usize = 8;
/// No more of a server's words is kept.
const LONGEST_QUOTE: usize = 16_000;
const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone)]
pub struct Credentials {
    pub endpoint: Arc<Endpoint>,
    pub(super) token: Arc<str>,
    pub(super) database: Arc<Database>,
}

impl Credentials {
    /// `names` are those of the URL and the token where the caller gave them, for messages.
    pub fn new(url: &str, token: &str, names: [&str; 2]) -> Result<Self> {
        let (url, token) = (unpaste(url), unpaste(token));
        if url.is_empty() || token.is_empty() {
            return Err(ErrorKind::MissingCredentials.into());
        }
        let [url_name, token_name] = names;
        let endpoint =
            Endpoint::parse(url).map_err(|rule| Error::bad_input(format!("{url_name} {rule}")))?;
        let token = token.strip_prefix("Bearer ").unwrap_or(token);
        if !is_header_text(token) {
            return Err(Error::bad_input(format!(
                "{token_name} cannot be sent as a header: it has a line break or another character \
                 that is not printable ASCII"
            )));
        }
        if token.trim_end_matches([',', ';']).ends_with(['"', '\'']) {
            let rule = "ends in a quote, which pasting may have left";
            return Err(Error::bad_input(format!("{token_name} {rule}")));
        }
        let database = Database::at(endpoint.url.as_str());
        Ok(Self { endpoint: Arc::new(endpoint), token: token.into(), database })
    }

    /// The same database, for a request that brings its own `Authorization` header.
    pub fn as_caller(&self, authorization: &str) -> Self {
        Self { token: authorization.trim_start_matches("Bearer ").into(), ..self.clone() }
    }

    pub(super) fn authorization(&self) -> String {
        ["Bearer ", &self.token].concat()
    }

    /// Makes the server's words safe to show. A gateway may echo the request's headers, and Redis
    /// echoes the arguments of a command that it does not know.
    pub(super) fn redact(&self, text: &str) -> String {
        // Some JSON writers escape the padding.
        let secret = self.token.trim_end_matches('=').as_bytes();
        let text = text.split_once(", with args beginning with").map_or(text, |(start, _)| start);
        if secret.len() < SHORTEST_SECRET {
            return cut(text, LONGEST_QUOTE).to_owned();
        }
        // Blanked before it is cut, or the start of the token could remain.
        let (mut rest, mut redacted) = (text, String::new());
        while let Some(next) = rest.chars().next().filter(|_| redacted.len() < LONGEST_QUOTE) {
            if let Some(after) =
                secret.iter().try_fold(rest, |rest, &byte| strip_any_form(rest, byte))
            {
                redacted.push_str("<token>");
                rest = after;
            } else {
                redacted.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
        redacted
    }
}

/// Strips an ASCII character that is written plainly, percent-encoded or JSON-escaped.
fn strip_any_form(text: &str, byte: u8) -> Option<&str> {
    let in_hex = |prefix| {
        let (digits, rest) = text.strip_prefix(prefix)?.split_at_checked(2)?;
        (u8::from_str_radix(digits, 16) == Ok(byte)).then_some(rest)
    };
    let plainly = || text.trim_start_matches('\\').strip_prefix(char::from(byte));
    in_hex("%")
        .or_else(|| in_hex("\\u00"))
        .or_else(|| text.strip_prefix(char::from(byte)))
        .or_else(plainly)
}

pub(super) fn is_header_text(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

/// Drops outer white space, and the quotes that `docker run --env-file` leaves in a value.
fn unpaste(text: &str) -> &str {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK);
    let unquote = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    unquote('"').or_else(|| unquote('\'')).unwrap_or(text).trim()
}
