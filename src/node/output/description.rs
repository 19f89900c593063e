//! The one place where a failure gets its JavaScript name, cause and tags.

use serde::Serialize;

use crate::error::{Cause, Error, ErrorKind, Thrown};
use crate::node::bridge::scope::Kept;
use crate::protocol::Key;

/// What `lib/core/errors.js` turns into the value to throw.
#[derive(Serialize)]
pub(crate) struct Description<'a> {
    origin: Origin,
    tags: Tags<'a>,
    failures: Option<Vec<(&'a str, Description<'a>)>>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Origin {
    Created { name: &'static str, message: String, cause: Option<Cause>, is_transient: bool },
    Thrown { id: Option<u32>, add_to_cause: Option<String> },
    Aborted,
}

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Tags<'a> {
    non_retryable: Option<bool>,
    may_have_run: Option<bool>,
    http_status: Option<u16>,
    retry_after_ms: Option<u128>,
    redis_error: Option<&'a str>,
    attempts: Option<u32>,
}

impl<'a> Description<'a> {
    pub(crate) fn new(error: &'a Error, by_key: Option<&'a [(Key, Error)]>) -> Self {
        let kind = &*error.kind;
        let mut tags = Tags {
            non_retryable: error.is_final.then_some(true),
            may_have_run: error.may_have_run.then_some(true),
            ..Tags::default()
        };
        let origin = match kind {
            ErrorKind::Aborted => Origin::Aborted,
            ErrorKind::Thrown(thrown) | ErrorKind::Network { thrown: Some(thrown), .. } => {
                Origin::Thrown { id: id_of(thrown), add_to_cause: kind.size_hint() }
            }
            _ => {
                tags.non_retryable = (error.is_final || kind.is_permanent()).then_some(true);
                tags.http_status = kind.status();
                tags.retry_after_ms = kind.retry_after().map(|wait| wait.as_millis());
                tags.redis_error = kind.refusal().map(|refusal| &*refusal.text);
                tags.attempts = Some(error.attempts);
                let (message, is_transient) = (error.to_string(), kind.is_transient());
                Origin::Created { name: name_of(kind), message, cause: kind.cause(), is_transient }
            }
        };
        let describe = |(key, error): &'a (Key, Error)| (&**key, Self::new(error, None));
        Self {
            origin,
            tags,
            failures: by_key.map(|failures| failures.iter().map(describe).collect()),
        }
    }
}

fn id_of(thrown: &Thrown) -> Option<u32> {
    Some(thrown.original.as_ref()?.downcast_ref::<Kept>()?.id)
}

fn name_of(kind: &ErrorKind) -> &'static str {
    match kind {
        ErrorKind::BadInput(_) | ErrorKind::Network { .. } => "TypeError",
        ErrorKind::Timeout => "TimeoutError",
        ErrorKind::StoredNotJson { .. } => "SyntaxError",
        ErrorKind::LockLost { .. } => "LockLostError",
        _ => "Error",
    }
}
