//! Reads the rows of some keys. Text, the usual case, takes one round trip, and the rest one more.

use std::sync::Arc;

use super::row::{Content, Row, STRING};
use crate::client::{Call, Execution, Operation};
use crate::error::{BadReply, Error, ErrorKind, RefusalKind, Result, Wording};
use crate::helpers::batch::Batch;
use crate::helpers::bytes::{bytes_in, confirm_base64, explain_size, may_be_garbled};
use crate::protocol::{Command, Route, Stored, Value};

const NO_SUCH_KEY: i64 = -2;

/// A key that has to be read in base64.
struct Pending {
    key: String,
    expires_at: Option<u64>,
    is_string: bool,
}

/// A key that has gone since the scan has no row.
pub async fn read_rows(batch: Arc<Batch>, keys: Vec<String>) -> Result<Vec<Row>> {
    let on_each = |name| keys.iter().map(|key| Command::on_key(name, key)).collect();
    let (values, expiries) = tokio::join!(
        results_of(batch.prepare(Operation::merged("MGET", on_each("GET")))),
        read_expiries(&batch.call, on_each("PEXPIRETIME")),
    );
    let (mut rows, mut pending) = (Vec::with_capacity(keys.len()), Vec::new());
    for ((key, value), expiry) in keys.into_iter().zip(values).zip(expiries?) {
        let expires_at = u64::try_from(expiry).ok();
        match value.map(Value::into_stored) {
            _ if expiry == NO_SUCH_KEY => {}
            Ok(Stored::Text(text)) if !may_be_garbled(&text) => {
                rows.push(Row {
                    key,
                    kind: STRING.into(),
                    content: Content::of_text(text),
                    expires_at,
                });
            }
            // In base64 it may be smaller than with JSON's escapes.
            Err(error) if !error.kind.is_too_large() => return Err(name_the_key(&key, error)),
            value => {
                let is_string = !matches!(value, Ok(Stored::Missing));
                pending.push(Pending { key, expires_at, is_string });
            }
        }
    }
    if !pending.is_empty() {
        rows.extend(read_in_base64(&batch, pending).await?);
    }
    Ok(rows)
}

async fn results_of(execution: Execution) -> Vec<Result<Value>> {
    execution.report().await.take_results()
}

async fn read_expiries(call: &Arc<Call>, commands: Vec<Command>) -> Result<Vec<i64>> {
    let expiries = Operation::list(Route::Pipeline, commands, "dump");
    let time_in = |result: Result<Value>| match result {
        Ok(time) => time.json().parse().map_err(|_| Error::reply("dump", BadReply::Unexpected)),
        Err(error) if error.kind.refusal_kind() == Some(RefusalKind::Forbidden) => {
            let ability =
                format!("allows PEXPIRETIME ({})", error.kind.server_words().unwrap_or_default());
            Err(ErrorKind::needs("dump", &ability).into())
        }
        Err(error) => Err(error),
    };
    results_of(Execution::new(call, expiries)).await.into_iter().map(time_in).collect()
}

async fn read_in_base64(batch: &Batch, pending: Vec<Pending>) -> Result<Vec<Row>> {
    confirm_base64(&batch.call, &format!("dump of the key {}", pending[0].key)).await?;
    let commands = pending.iter().flat_map(|Pending { key, is_string, .. }| {
        let names: &[_] = if *is_string { &["GET"] } else { &["TYPE", "DUMP"] };
        names.iter().map(|name| Command::on_key(name, key))
    });
    let reads = Operation::list(Route::Pipeline, commands.collect(), "dump");
    let mut results =
        results_of(batch.prepare(Operation { in_base64: true, ..reads })).await.into_iter();
    let mut rows = Vec::new();
    for Pending { key, expires_at, is_string } in pending {
        let mut next = || {
            let result = results.next().unwrap_or_else(|| Err(BadReply::Unexpected.into()));
            let bytes = result.map_err(explain_size).and_then(|value| Ok(bytes_in(value)?));
            bytes.map_err(|error| name_the_key(&key, error))
        };
        let (kind, content) = if is_string {
            (STRING.into(), next()?.map(Content::of_string))
        } else {
            let kind = String::from_utf8_lossy(&next()?.unwrap_or_default()).into_owned();
            (kind, next()?.map(|payload| Content::Dump(payload.into())))
        };
        rows.extend(content.map(|content| Row { key, kind, content, expires_at }));
    }
    Ok(rows)
}

fn name_the_key(key: &str, mut error: Error) -> Error {
    error.label(&format!("dump of the key {key}"), Wording::WithBody);
    error
}
