//! A REST URL and its token, cleaned of what pasting adds.
//!
//! No message here quotes either of them: a `redis://` URL holds the token as its password.

use std::sync::Arc;

use super::Database;
use crate::error::{Error, Fault, Result};
use crate::transport::Endpoint;

/// A shorter token, such as `token` in a test, is an ordinary word that replies may use.
const SHORTEST_SECRET: usize = 8;
const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone)]
pub struct Credentials {
    pub endpoint: Arc<Endpoint>,
    token: Arc<str>,
    pub database: Arc<Database>,
}

impl Credentials {
    /// `names` are those of the URL and the token where the caller gave them, for messages.
    pub fn new(url: &str, token: &str, names: [&str; 2]) -> Result<Self> {
        let (url, token) = (unpaste(url), unpaste(token));
        if url.is_empty() || token.is_empty() {
            return Err(Fault::MissingCredentials.into());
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
        let database = Database::at(endpoint.url.as_str());
        Ok(Self { endpoint: Arc::new(endpoint), token: token.into(), database })
    }

    pub fn authorization(&self) -> String {
        ["Bearer ", &self.token].concat()
    }

    /// Makes the server's words safe to show. A gateway may echo the request's headers, and Redis
    /// echoes the arguments of a command that it does not know.
    pub fn redact(&self, text: &str) -> String {
        let text = text.split_once(", with args beginning with").map_or(text, |(start, _)| start);
        // Some JSON writers escape the padding.
        let secret = self.token.trim_end_matches('=');
        if secret.len() < SHORTEST_SECRET {
            return text.to_owned();
        }
        text.replace(secret, "<token>")
    }
}

pub fn is_header_text(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

/// Drops outer white space, and the quotes that `docker run --env-file` leaves in a value.
fn unpaste(text: &str) -> &str {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK);
    let unquote = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    unquote('"').or_else(|| unquote('\'')).unwrap_or(text).trim()
}
