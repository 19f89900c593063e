//! Sends a slow request again, and takes the first success.
//!
//! The slower copy of a read or of a guarded write is dropped. That of another write could land
//! after whatever comes next and undo it, so it runs to its end, and its keys are held until then.

use std::cmp::max_by_key;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::database::Slot;
use super::exchange::Exchange;
use super::outcome::Verdicts;
use crate::error::{Error, Result, status};

/// A hedge that fails while the first copy still hangs is replaced.
const MOST_HEDGES: u32 = 3;
/// A large request is first given the time that it would take on such a link.
const SLOW_LINK_BYTES_A_SECOND: f64 = 250_000.0;

/// A forwarded request's own timeout is minutes, and its caller's next signal only seconds.
const FORWARDED_HOLD: Duration = Duration::from_secs(2);

pub async fn race(exchange: &Arc<Exchange>, slot: Slot, delay: Duration) -> Result<Verdicts> {
    let mut copies = FuturesUnordered::from_iter([exchange.clone().send_copy(slot, false)]);
    let (mut hedges, mut failure) = (0, None::<Error>);
    let verdicts = loop {
        let wants_hedge = copies.len() == 1
            && hedges < MOST_HEDGES
            && failure.as_ref().is_none_or(invites_a_copy);
        tokio::select! {
            biased;
            Some(verdicts) = copies.next() => match verdicts {
                Ok(verdicts) => break verdicts,
                Err(later) => {
                    let graver = failure.take().into_iter().fold(later, graver_of);
                    if copies.is_empty() {
                        return Err(graver);
                    }
                    failure = Some(graver);
                }
            },
            Some(slot) = slot_for_hedge(exchange, delay), if wants_hedge => {
                hedges += 1;
                copies.push(exchange.clone().send_copy(slot, true));
            }
        }
    };
    exchange.is_won.store(true, Relaxed);
    if exchange.is_write() && exchange.flight.is_none() && !copies.is_empty() {
        let writes = exchange.members.iter().filter(|member| member.piece.is_write());
        let keys = writes.flat_map(|member| member.piece.keys()).cloned().collect();
        let held = exchange.call().database().pending_hedges.hold(keys);
        let longest =
            exchange.lead().operation.forwarded.as_ref().map_or(Duration::MAX, |_| FORWARDED_HOLD);
        tokio::spawn(async move {
            timeout(longest, copies.count()).await.ok();
            drop(held);
        });
    }
    Ok(verdicts)
}

async fn slot_for_hedge(exchange: &Exchange, delay: Duration) -> Option<Slot> {
    let upload_millis = exchange.request.bytes() as f64 / SLOW_LINK_BYTES_A_SECOND * 1000.0;
    sleep(delay + Duration::from_millis(upload_millis as u64)).await;
    while let Some(active) = exchange.download.as_ref().and_then(|download| download.last_active())
        && active + delay > Instant::now()
    {
        sleep_until(active + delay).await;
    }
    let database = exchange.call().database();
    let slot = database.admit(exchange.lead().operation.priority).await;
    database.hedge_budget.try_spend().then_some(slot)
}

fn invites_a_copy(failure: &Error) -> bool {
    let is_throttled = failure.kind.status() == Some(status::TOO_MANY_REQUESTS);
    !(is_throttled || failure.is_timeout() || failure.kind.is_permanent())
}

/// When both copies fail, a refusal or a request to slow down must not be lost.
fn graver_of(later: Error, earlier: Error) -> Error {
    let may_have_run = earlier.may_have_run || later.may_have_run;
    let gravity = |error: &Error| (error.kind.is_permanent(), error.kind.retry_after());
    Error { may_have_run, ..max_by_key(earlier, later, gravity) }
}
