//! Keeps a lock from expiring while its run goes on.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::lock::{Lock, RELEASE_CONTRACT};
use crate::client::Setup;
use crate::helpers::STANDARD;
use crate::protocol::Ttl;

/// Renewal stops after this time, because the run may have hung or forgotten to release its lock.
const MAX_HOLD: Duration = Duration::from_secs(60 * 60);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Renewal continues after the call that took the lock has returned, until `Renewals::end`.
pub(super) fn renew_in_background(lock: Lock, setup: &Setup, ttl: Ttl, lease_start: Instant) {
    let setup = setup.for_upkeep();
    let (call, stop) = (setup.call(STANDARD), setup.shut_down.child_token());
    call.renewals().begin(lock.key_and_holder(), stop.clone());
    tokio::spawn(async move {
        let (until, in_flight) = (Some(lease_start + MAX_HOLD), Mutex::new(()));
        let renewing = keep_renewing(&lock, &setup, ttl, lease_start, until, &in_flight);
        let is_lost = stop.run_until_cancelled(renewing).await.is_some();
        if is_lost && call.renewals().end(lock.key_and_holder()) {
            lock.warn_of_loss(call.observer());
        }
    });
}

/// Returns when the lock is no longer ours, or has expired without a renewal. `in_flight` is held
/// while a renewal awaits its reply.
pub(super) async fn keep_renewing(
    lock: &Lock,
    setup: &Setup,
    ttl: Ttl,
    mut lease_start: Instant,
    renew_until: Option<Instant>,
    in_flight: &Mutex<()>,
) {
    let lease = Duration::from_millis(ttl.amount);
    let mut setup = Setup { logs_retries: false, ..setup.clone() };
    // The timeout lets two attempts fit in the rest of a lease, unless taking the lock was slower.
    let usual = RELEASE_CONTRACT.timeout.max(setup.settings.timeout.unwrap_or_default());
    setup.settings.timeout = Some(usual.min((lease / 3).max(2 * lease_start.elapsed())));
    let call = setup.call(STANDARD);
    let mut next_renewal = lease_start + lease / 4;
    loop {
        let lease_end = lease_start + lease;
        if next_renewal >= renew_until.unwrap_or(lease_end).min(lease_end) {
            return sleep_until(lease_end).await;
        }
        sleep_until(next_renewal).await;
        let sent = Instant::now();
        let renewal = async {
            let _in_flight = in_flight.lock().await;
            lock.renew(&call, ttl, 1).await
        };
        match timeout_at(lease_end, renewal).await {
            Ok(Ok(true)) => (lease_start, next_renewal) = (sent, sent + lease / 4),
            Ok(Ok(false)) | Err(_) => return,
            Ok(Err(_)) => {
                sleep(LONGEST_PAUSE.min(lease / 20)).await;
                next_renewal = Instant::now();
            }
        }
    }
}
