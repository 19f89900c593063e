//! Sends a slow request a second time, and takes the first success.
//!
//! A read's slower copy is dropped. A write's could land after whatever comes next and undo it, so
//! it runs to its end, and its keys are held until then.

use std::cmp::max_by_key;
use std::time::Duration;

use futures_util::future::select;
use tokio::time::sleep;

use super::exchange::Exchange;
use crate::database::Slot;
use crate::error::{Error, Result};
use crate::upstash::Effect;

pub async fn race<T: Send + 'static>(
    exchange: Exchange<T>,
    slot: Slot,
    delay: Duration,
) -> Result<T> {
    let database = exchange.call.database();
    let mut first = Box::pin(exchange.copy().run(slot, false));
    let second_slot = async {
        sleep(delay).await;
        let slot = database.slot(false).await;
        database.hedge_budget.try_spend().then_some(slot)
    };
    let slot = tokio::select! {
        biased;
        verdict = &mut first => return verdict,
        Some(slot) = second_slot => slot,
    };
    let second = Box::pin(exchange.copy().run(slot, true));

    match select(first, second).await.factor_first() {
        (Ok(value), slower) => {
            if exchange.request.effect != Effect::Read {
                let straggler = database.stragglers.hold(exchange.request.names.clone());
                tokio::spawn(async move {
                    slower.await.ok();
                    drop(straggler);
                });
            }
            Ok(value)
        }
        (Err(earlier), slower) => slower.await.map_err(|later| max_by_key(earlier, later, gravity)),
    }
}

/// When both copies fail, a refusal or a request to slow down must not be lost.
fn gravity(error: &Error) -> (bool, Option<Duration>) {
    (error.fault.is_permanent(), error.fault.retry_after())
}
