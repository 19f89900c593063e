//! Binary values. They are sent as a request's raw body, and are read back in base64.

use std::sync::Arc;

use bytes::Bytes;

use super::set::store;
use crate::client::{Ability, Call, Driver, Operation, Setup};
use crate::error::{BadReply, Error, ErrorKind, RefusalKind, Result};
use crate::helpers::STANDARD;
use crate::protocol::{Command, Decoded, Stored, Ttl, Value, decode_base64};

/// A stored value could itself be base64, so echoing a known string shows if the server encodes.
pub(crate) const PROBE: &str = "bytes?";
const RAW_BODY: &str = "takes a value as a raw body";
const BASE64: &str = "allows ECHO and obeys Upstash-Encoding: base64";

pub(crate) fn set_bytes(
    setup: &Setup,
    key: String,
    bytes: Bytes,
    ttl: Option<Ttl>,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let expiry = ttl.map(|ttl| vec!["EX".into(), ttl.amount.to_string()]).unwrap_or_default();
    let set = Command::with_bytes(vec!["SET".into(), key.clone()], bytes, expiry);
    set.check_fits_a_url().map_err(|error| error.about("setBytes"))?;
    let (call, label) = (setup.call(STANDARD), ["Redis SET ", &key].concat());
    let (is_binary, as_text) = (set.is_binary(), set.as_text());
    let stored = store(&call, set, label.clone());
    // The fallback is prepared now, so that it keeps this call's place in the key's order.
    let second_try = as_text.map(|set| store(&call, set, label));
    Ok(async move {
        match (stored.await, second_try) {
            (Err(error), Some(second_try)) if lacks_raw_bodies(&error) => second_try.await,
            (Err(error), _) if is_binary => Err(explain_raw_body("setBytes", error)),
            (outcome, _) => outcome,
        }
    })
}

/// Checks once that the server can reply in base64. `feature` is named in the error if it cannot.
pub(crate) async fn confirm_base64(call: &Arc<Call>, feature: &str) -> Result<()> {
    if call.has_shown(Ability::Base64) {
        return Ok(());
    }
    let echo = Operation { in_base64: true, ..Operation::command(Command::on_key("ECHO", PROBE)) };
    let echo = Driver::new(call, echo.auxiliary()).value().await;
    require_base64(call, feature, echo.map(|(echo, _)| echo))
}

/// Notes whether the server encodes. `answer` was asked for in base64, and is `PROBE` or the name of
/// a type. Neither of those is itself the base64 of a text.
pub(crate) fn note_base64(call: &Call, answer: &Value) -> bool {
    let is_encoded = Decoded::of_value(answer, true).and_then(Decoded::text).is_ok();
    call.note(Ability::Base64, is_encoded);
    is_encoded
}

pub(crate) fn require_base64(call: &Call, feature: &str, echo: Result<Value>) -> Result<()> {
    match echo {
        Ok(echo) if note_base64(call, &echo) => Ok(()),
        Err(error) if error.kind.refusal_kind() != Some(RefusalKind::Forbidden) => Err(error),
        _ => Err(ErrorKind::needs(feature, BASE64).into()),
    }
}

/// Asks the server once whether it takes a raw body.
pub(crate) async fn confirm_raw_bodies(call: &Arc<Call>, feature: &str) -> Result<()> {
    if call.has_shown(Ability::RawBodies) {
        return Ok(());
    }
    let echo = Command::with_bytes(vec!["ECHO".into()], Bytes::from_static(&[0xff]), Vec::new());
    match Driver::new(call, Operation::command(echo).auxiliary()).value().await {
        Ok(_) => call.note(Ability::RawBodies, true),
        Err(error) if error.kind.refusal_kind() == Some(RefusalKind::Forbidden) => {
            return Err(ErrorKind::needs(feature, &format!("allows ECHO and {RAW_BODY}")).into());
        }
        Err(error) => return Err(explain_raw_body(feature, error)),
    }
    Ok(())
}

/// A server that ignores the body reports a missing argument.
fn lacks_raw_bodies(error: &Error) -> bool {
    error
        .kind
        .refusal()
        .is_some_and(|it| it.kind == RefusalKind::NoSuchEndpoint || it.is_about_arity())
}

/// Reports missing support for raw bodies, if that is why a well-formed binary command failed.
pub(crate) fn explain_raw_body(feature: &str, error: Error) -> Error {
    let Some(message) = error.kind.server_message().filter(|_| lacks_raw_bodies(&error)) else {
        return error;
    };
    Error { kind: Box::new(ErrorKind::needs(feature, &format!("{RAW_BODY} ({message})"))), ..error }
}

/// If a base64 read was refused as too large, makes the error mention the encoding.
pub(crate) fn explain_size(mut error: Error) -> Error {
    if let Some(refusal) = error.kind.refusal().filter(|it| it.kind == RefusalKind::TooLarge)
        && let ErrorKind::Reply { label, .. } = &*error.kind
    {
        let problem = BadReply::TooLargeInBase64(refusal.clone());
        *error.kind = ErrorKind::Reply { label: label.clone(), problem };
    }
    error
}

/// In a reply that is not base64, U+FFFD replaces any bytes that are not valid UTF-8.
pub(crate) fn may_be_garbled(text: &str) -> bool {
    text.contains(char::REPLACEMENT_CHARACTER)
}

/// `None` is a missing key.
pub(crate) fn bytes_in(value: Value) -> Result<Option<Vec<u8>>, BadReply> {
    match value.into_stored() {
        Stored::Missing => Ok(None),
        Stored::Text(text) => decode_base64(text).map(Some),
        Stored::Other(_) => Err(BadReply::Unexpected),
    }
}
