//! The text that `withLock` stores in its lock, such as
//! `web-1 pid=4711 since=2026-01-31T04:00:00Z id=0f3a…`.

use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};

use crate::protocol::own_keys::is_unique_id;

pub(crate) struct Holder<'a> {
    pub host: &'a str,
    /// In milliseconds since 1970.
    pub since: i64,
}

impl<'a> Holder<'a> {
    pub(crate) fn text_for(host: &str, unique_id: &str) -> String {
        let now = DateTime::<Utc>::from(SystemTime::now());
        let (pid, since) = (std::process::id(), now.to_rfc3339_opts(SecondsFormat::Secs, true));
        format!("{host} pid={pid} since={since} id={unique_id}")
    }

    /// `None` for the lock of another program, or of a release before 0.5.0.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (rest, _) = text.rsplit_once(" id=").filter(|(_, id)| is_unique_id(id))?;
        let (rest, since) = rest.rsplit_once(" since=")?;
        let (host, _) = rest.rsplit_once(" pid=")?;
        Some(Self { host, since: DateTime::parse_from_rfc3339(since).ok()?.timestamp_millis() })
    }
}
