//! A REST URL and its token, cleaned of what pasting adds.
//!
//! No message here quotes either of them: a `redis://` URL holds the token as its password.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::database::process::Process;
use super::database::{Database, Lasting};
use super::send::dispatcher::Dispatcher;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::Endpoint;
use crate::transport::is_header_text;

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone)]
pub struct Credentials {
    pub endpoint: Arc<Endpoint>,
    pub(super) token: Arc<str>,
    pub(super) dispatcher: Arc<Dispatcher>,
}

/// The databases of one process, by URL. Once no credentials refer to a database, only its
/// `Lasting` state is kept.
pub struct Databases {
    process: Arc<Process>,
    known: Mutex<BTreeMap<String, Weak<Dispatcher>>>,
    lasting: Mutex<BTreeMap<String, Arc<Lasting>>>,
}

impl Databases {
    /// `process_id` must differ from that of every other process.
    pub fn new(process_id: u64) -> Self {
        Self {
            process: Process::new(process_id),
            known: Mutex::default(),
            lasting: Mutex::default(),
        }
    }

    fn at(&self, url: &str) -> Arc<Dispatcher> {
        let mut known = self.known.lock();
        known.get(url).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lasting = self.lasting.lock().entry(url.to_owned()).or_default().clone();
            let dispatcher = Dispatcher::new(Database::new(self.process.clone(), lasting));
            known.retain(|_, other| other.strong_count() > 0);
            known.insert(url.to_owned(), Arc::downgrade(&dispatcher));
            dispatcher
        })
    }
}

impl Credentials {
    /// `names` are the caller's names for the URL and the token, which error messages use.
    pub fn new(databases: &Databases, url: &str, token: &str, names: [&str; 2]) -> Result<Self> {
        let (url, token) = (unpaste(url), unpaste(token));
        if url.is_empty() || token.is_empty() {
            return Err(ErrorKind::MissingCredentials.into());
        }
        let [url_name, token_name] = names;
        let endpoint =
            Endpoint::parse(url).map_err(|rule| Error::bad_input(format!("{url_name} {rule}")))?;
        let token = token.strip_prefix("Bearer ").unwrap_or(token);
        check_header_text(token, token_name)?;
        if token.trim_end_matches([',', ';']).ends_with(['"', '\'']) {
            let rule = "ends in a quote, which pasting may have left";
            return Err(Error::bad_input(format!("{token_name} {rule}")));
        }
        let dispatcher = databases.at(endpoint.url.as_str());
        Ok(Self { endpoint: Arc::new(endpoint), token: token.into(), dispatcher })
    }

    /// The same database, for a request that brings its own `Authorization` header.
    pub fn as_caller(&self, authorization: &str) -> Self {
        Self { token: authorization.trim_start_matches("Bearer ").into(), ..self.clone() }
    }

    pub fn sync_token(&self) -> Option<String> {
        self.dispatcher.database.lasting.sync_token.get()
    }

    /// Adopts another process's sync token as if our own write had returned it. Ignores an empty
    /// token.
    pub fn adopt_sync_token(&self, token: &str) -> Result<()> {
        let token = unpaste(token);
        check_header_text(token, "The sync token")?;
        self.dispatcher.database.lasting.sync_token.offer(token.into(), Instant::now(), true);
        Ok(())
    }
}

fn check_header_text(text: &str, name: &str) -> Result<()> {
    is_header_text(text).then_some(()).ok_or_else(|| {
        Error::bad_input(format!(
            "{name} cannot be sent as a header: it has a line break or another character that is \
             not printable ASCII"
        ))
    })
}

/// Drops outer white space, and the quotes that `docker run --env-file` leaves in a value.
fn unpaste(text: &str) -> &str {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK);
    let unquote = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    unquote('"').or_else(|| unquote('\'')).unwrap_or(text).trim()
}

#[cfg(test)]
impl Credentials {
    /// What the database still has in a queue.
    pub fn leftovers(&self) -> Vec<&'static str> {
        let Database { key_order, process, .. } = &*self.dispatcher.database;
        let idle = [
            ("a key's ticket", key_order.is_idle()),
            ("an awaited request", process.is_idle()),
            ("a queued part", self.dispatcher.is_idle()),
            ("a running request", Arc::strong_count(&self.dispatcher.database) == 1),
        ];
        idle.into_iter().filter(|(_, is_idle)| !is_idle).map(|(name, _)| name).collect()
    }
}

#[test]
fn a_database_is_shared_by_url_and_then_forgotten() {
    let databases = Databases::new(0);
    let (first, second) = (databases.at("a"), databases.at("a"));
    assert!(Arc::ptr_eq(&first, &second));
    drop((first, second));
    databases.at("b");
    assert!(!databases.known.lock().contains_key("a"));
}
