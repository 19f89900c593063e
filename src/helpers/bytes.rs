//! Values that are not text. They go in as a request's raw body, and come back in base64.

use std::sync::atomic::Ordering::Relaxed;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;

use super::STANDARD;
use super::write::store;
use crate::client::{Context, Execution, Operation, Order, Reading};
use crate::error::{BadReply, Error, ErrorKind, RefusalKind, Result};
use crate::protocol::{Command, Request, Route, Stored, Ttl};

/// A stored value could be base64 itself, so a known word shows whether the server encodes.
const PROBE: &str = "bytes?";

pub fn set_bytes(
    context: &Context,
    key: String,
    bytes: Bytes,
    ttl: Option<Ttl>,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let expiry = ttl.map(|ttl| vec!["EX".into(), ttl.amount.to_string()]).unwrap_or_default();
    let set = Command::with_bytes(vec!["SET".into(), key.clone()], bytes, expiry);
    let is_binary = set.is_binary();
    if is_binary && !Request::fits_a_path(&key) {
        return Err(Error::bad_input(
            "setBytes puts its key in a URL, so it cannot be empty, only dots, or over 4,096 bytes there",
        ));
    }
    let stored = store(&context.call(STANDARD), set, ["Redis SET ", &key].concat());
    Ok(async move {
        stored.await.map_err(|error| match error.kind.refusal_kind() {
            // A server that ignores the body finds the value missing.
            Some(RefusalKind::NoSuchEndpoint | RefusalKind::Mistake) if is_binary => {
                let words = error.kind.server_words().unwrap_or_default();
                unsupported(format!(
                    "setBytes needs a server that takes a value as a raw body ({words})"
                ))
                .after(error.attempts)
            }
            _ => error,
        })
    })
}

pub fn get_bytes(
    context: &Context,
    key: String,
) -> impl Future<Output = Result<Option<Vec<u8>>>> + use<> {
    let (call, label) = (context.call(STANDARD), ["Redis GET ", &key].concat());
    let get = Command::on_key("GET", &key);
    let operation = if call.sends_base64().load(Relaxed) {
        Operation { label: label.clone(), reading: Reading::Text, ..Operation::command(get) }
    } else {
        Operation::list(Route::Pipeline, vec![get, Command::on_key("ECHO", PROBE)], &label)
    };
    let execution = Execution::new(
        &call,
        Operation { in_base64: true, order: Order::WhenPipelined, ..operation },
    );
    async move {
        let mut report = execution.report().await;
        let mut results = report.take_results();
        let (value, attempts) = (results.remove(0)?, report.attempts);
        if let Some(probe) = results.pop() {
            let probe = match probe {
                Err(error) if error.kind.refusal_kind() != Some(RefusalKind::Forbidden) => {
                    return Err(error);
                }
                probe => probe,
            };
            if !probe.is_ok_and(|echo| echo.is_text(&BASE64_STANDARD.encode(PROBE))) {
                let needs =
                    "getBytes needs a server that allows ECHO and obeys Upstash-Encoding: base64";
                return Err(unsupported(needs.into()).after(attempts));
            }
            call.sends_base64().store(true, Relaxed);
        }
        let unexpected = || Error::reply(&label, BadReply::Unexpected).after(attempts);
        match value.into_stored() {
            Stored::Missing => Ok(None),
            // Servers leave this one as it is, taking it for the status.
            Stored::Text(text) if text == "OK" => Ok(Some(text.into())),
            Stored::Text(text) => BASE64_STANDARD.decode(text).map(Some).map_err(|_| unexpected()),
            Stored::Other(_) => Err(unexpected()),
        }
    }
}

fn unsupported(what: String) -> Error {
    ErrorKind::Unsupported(what).into()
}
