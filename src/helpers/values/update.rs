//! `update`: stores a new value only if the key still holds the value that was read. The REST API
//! has no `WATCH`, so a script does the comparison.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::bytes::may_be_garbled;
use super::get::Found;
use crate::client::{Call, Driver, Operation, Order, Place, Reading, Setup};
use crate::error::{BadReply, Error, ErrorKind, Result};
use crate::helpers::STANDARD;
use crate::protocol::script::hash_of;
use crate::protocol::{Command, Stored};

/// The script takes the old value's hash, so the request is about as large as that of a `set`.
const SWAP_SCRIPT: &str = "local old = redis.call('GET', KEYS[1]) \
    if (old and redis.sha1hex(old)) ~= (ARGV[2] or false) then return 0 end \
    redis.call('SET', KEYS[1], ARGV[1], 'KEEPTTL') return 1";
const MOST_TRIES: u32 = 64;
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// `change` returns the text to store, and the result of the call.
pub(crate) fn update<T, Change, Changed>(
    setup: &Setup,
    key: String,
    change: Change,
) -> impl Future<Output = Result<T>> + use<T, Change, Changed>
where
    Change: Fn(Found) -> Changed,
    Changed: Future<Output = Result<(String, T)>>,
{
    let call = setup.call(STANDARD);
    let place = call.reserve_update(&key);
    async move {
        call.retrier.bounded(place.wait_for_turn()).await?;
        let (mut refused, mut pause) = (None, FIRST_PAUSE);
        for _ in 0..MOST_TRIES {
            let found = read(&call, &place, &key).await?;
            let old = match &found.stored {
                Stored::Missing => None,
                Stored::Text(text) if may_be_garbled(text) && refused == Some(hash_of(text)) => {
                    let why = format!("update cannot compare the value at {key}: it is not UTF-8");
                    return Err(ErrorKind::Unsupported(why).into());
                }
                Stored::Text(text) => Some(hash_of(text)),
                Stored::Other(_) => return Err(Error::reply(label(&key), BadReply::NotText)),
            };
            let (new, outcome) = call.retrier.bounded(change(found)).await??;
            if swap(&call, &place, &key, old.as_deref(), &new).await? {
                return Ok(outcome);
            }
            call.note_no_effect();
            // Jitter keeps competing updates from retrying at the same moment.
            call.retrier.bounded(sleep(pause.mul_f64(fastrand::f64()))).await?;
            (refused, pause) = (old, LONGEST_PAUSE.min(2 * pause));
        }
        Err(Error::from(ErrorKind::Contended { method: "update", key }).after(MOST_TRIES))
    }
}

fn label(key: &str) -> String {
    ["update of ", key].concat()
}

async fn read(call: &Arc<Call>, place: &Place, key: &str) -> Result<Found> {
    let get = Operation {
        label: label(key),
        reading: Reading::Text,
        order: Order::WhenPipelined,
        ..Operation::command(Command::on_key("GET", key))
    };
    let (value, attempts) = Driver::new(call, get.auxiliary()).in_place(place).value().await?;
    Ok(Found { key: key.into(), stored: value.into_stored(), attempts })
}

async fn swap(
    call: &Arc<Call>,
    place: &Place,
    key: &str,
    old_hash: Option<&str>,
    new: &str,
) -> Result<bool> {
    let mut argv = vec!["EVAL".into(), SWAP_SCRIPT.into(), 1.into(), key.into(), new.into()];
    argv.extend(old_hash.map(Into::into));
    let mut script = Command::new(&argv);
    script.names_all_its_keys = true;
    let swap = Operation {
        label: label(key),
        order: Order::Strict,
        // Without the guard, a retry could not tell its first attempt from another client's write.
        needs_script: true,
        ..Operation::command(script).reading_then_writing()
    };
    match Driver::new(call, swap).in_place(place).value().await {
        Ok((result, _)) => Ok(result.number() == Some(1.0)),
        Err(error) if matches!(*error.kind, ErrorKind::Unsupported(_)) => {
            Err(Error { kind: ErrorKind::needs("update", "allows scripts").into(), ..error })
        }
        // A caller's own retry would apply the change a second time.
        Err(error) => Err(Error { is_final: error.may_have_run, ..error }),
    }
}
