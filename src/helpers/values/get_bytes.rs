//! `getBytes`. Base64 adds a third, so a value that fitted in one request may need several replies.

use std::sync::Arc;

use super::bytes::{PROBE, bytes_in, confirm_base64, explain_size, require_base64};
use crate::client::{Ability, Call, Driver, Operation, Place, Reading, Setup};
use crate::error::{BadReply, Error, ErrorKind, RefusalKind, Result};
use crate::helpers::STANDARD;
use crate::helpers::common::too_large::{Slice, read_in_slices};
use crate::protocol::{Command, Effect, Route};

const MEASURE_SCRIPT: &str =
    "local value = redis.call('GET', KEYS[1]) return value and { #value, redis.sha1hex(value) }";
const MOST_TRIES: u32 = 8;

struct Reader {
    call: Arc<Call>,
    place: Place,
    key: String,
}

pub(crate) fn get_bytes(
    setup: &Setup,
    key: String,
) -> impl Future<Output = Result<Option<Vec<u8>>>> + use<> {
    let call = setup.call(STANDARD);
    let reader = Reader { place: call.reserve_reads([&*key].into_iter()), call, key };
    async move {
        match reader.whole().await {
            Err(too_large) if too_large.kind.is_too_large() => {
                reader.in_pieces().await.map_err(|error| match error.kind.refusal_kind() {
                    Some(RefusalKind::Forbidden) => explain_size(too_large),
                    _ => error,
                })
            }
            outcome => outcome,
        }
    }
}

impl Reader {
    async fn whole(&self) -> Result<Option<Vec<u8>>> {
        let (call, get) = (&self.call, Command::on_key("GET", &self.key));
        let operation = if call.has_shown(Ability::Base64) {
            Operation { reading: Reading::Text, ..Operation::command(get) }
        } else {
            Operation::list(Route::Pipeline, vec![get, Command::on_key("ECHO", PROBE)], "")
        };
        let mut report = self.prepare(Operation { in_base64: true, ..operation }).report().await;
        let mut results = report.take_results();
        let (value, attempts) = (results.remove(0)?, report.attempts);
        if let Some(echo) = results.pop() {
            require_base64(call, "getBytes", echo).map_err(|error| error.after(attempts))?;
        }
        bytes_in(value).map_err(|problem| self.failure(problem, attempts))
    }

    /// Reads the value in ranges. The hash shows whether the value changed between those reads.
    async fn in_pieces(&self) -> Result<Option<Vec<u8>>> {
        confirm_base64(&self.call, "getBytes").await?;
        for _ in 0..MOST_TRIES {
            let Some((length, hash)) = self.measure().await? else { return Ok(None) };
            let hash = &hash;
            let slice = |start, size| async move {
                Ok(Slice { bytes: self.piece(start, size).await?, length, hash: hash.clone() })
            };
            if let Some(bytes) = read_in_slices(length / 2 + 1, slice).await? {
                return Ok(Some(bytes));
            }
        }
        let changing = ErrorKind::Contended { method: "getBytes", key: self.key.clone() };
        Err(Error::from(changing).after(MOST_TRIES))
    }

    /// The value's length and hash.
    async fn measure(&self) -> Result<Option<(usize, String)>> {
        let script = Command::of_texts(&["EVAL", MEASURE_SCRIPT, "1", &self.key]);
        let read = Operation { declared_effect: Some(Effect::Read), ..Operation::command(script) };
        let (value, attempts) = self.prepare(read.auxiliary()).value().await?;
        serde_json::from_str(&value.json())
            .map_err(|_| self.failure(BadReply::Unexpected, attempts))
    }

    async fn piece(&self, start: usize, length: usize) -> Result<Vec<u8>> {
        let last = start + length - 1;
        let range =
            Command::new(&["GETRANGE".into(), (*self.key).into(), start.into(), last.into()]);
        let read =
            Operation { in_base64: true, reading: Reading::Text, ..Operation::command(range) };
        let (value, attempts) = self.prepare(read).value().await?;
        Ok(bytes_in(value).map_err(|problem| self.failure(problem, attempts))?.unwrap_or_default())
    }

    fn prepare(&self, operation: Operation) -> Driver {
        Driver::new(&self.call, Operation { label: self.label(), ..operation })
            .in_place(&self.place)
    }

    fn failure(&self, problem: BadReply, attempts: u32) -> Error {
        Error::reply(self.label(), problem).after(attempts)
    }

    fn label(&self) -> String {
        ["Redis GET ", &self.key].concat()
    }
}
