//! `withLock`: runs a job under a lock that is renewed for as long as the job runs.

use std::future::pending;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::holder::Holder;
use super::inherited::{InheritedLock, InheritedLocks};
use super::lock::{Lock, RELEASE_CONTRACT, Released, warn_of_failed_release};
use super::renewal::keep_renewing;
use crate::client::{Fence, Setup};
use crate::error::Result;
use crate::helpers::STANDARD;
use crate::protocol::Ttl;
use crate::retry::Policy;

pub(crate) const DEFAULT_TTL: Ttl = Ttl::new(60_000);
/// How long a call waits for a step whose failure does not change the call's result.
const BRIEFLY: Duration = Duration::from_secs(1);
/// Both the retry and the hedge fit into `BRIEFLY`.
const HOLDER_CONTRACT: Policy = Policy {
    retries: 1,
    base_delay: Duration::ZERO,
    hedge_after: Some(Duration::from_millis(300)),
    ..STANDARD
};
const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct LockOptions {
    /// In milliseconds.
    pub ttl: Option<Ttl>,
    pub wait: Option<Duration>,
    pub min_hold: Option<Duration>,
    pub max_hold: Option<Duration>,
    pub host: String,
    pub inherited: InheritedLocks,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Ran<T> {
    pub outcome: T,
    /// The lock was lost before the job had ended.
    pub is_lost: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Turn<T> {
    Taken(Ran<T>),
    /// Another run holds the lock. The holder is `None` if it could not be read.
    Refused {
        holder: Option<String>,
    },
}

impl<T> Turn<T> {
    pub(crate) fn ran(self) -> Option<Ran<T>> {
        if let Self::Taken(ran) = self { Some(ran) } else { None }
    }
}

/// A job whose type is erased, so that the binary has the locking code once for each type of result.
type Job<'a, T> = Box<dyn FnOnce(Arc<Fence>) -> BoxFuture<'a, T> + Send + 'a>;

pub(crate) async fn with_lock<T: Send, Work: Future<Output = T> + Send>(
    setup: Setup,
    domain: String,
    options: LockOptions,
    job: impl FnOnce(Arc<Fence>) -> Work + Send,
) -> Result<Turn<T>> {
    let job: Job<T> = Box::new(|fence| job(fence).boxed());
    let (call, key) = (setup.call(STANDARD), Lock::key_of(&domain));
    if let Some(inherited) = options.inherited.held_on(&key, &call).await? {
        let outer = inherited.outer(&key);
        return Box::pin(hold_within(&outer, inherited, &setup, &options, job)).await;
    }
    hold(key, &setup, &options, job).await
}

/// `run` holds `outer` for this process, so the job neither takes nor releases that lock.
async fn hold_within<T: Send>(
    outer: &Lock,
    inherited: &InheritedLock,
    setup: &Setup,
    options: &LockOptions,
    job: Job<'_, T>,
) -> Result<Turn<T>> {
    let call = Setup { logs_retries: false, ..setup.for_upkeep() }.call(RELEASE_CONTRACT);
    let (fence, call) = (&outer.fence(&call), &call);
    let fenced_job = |inner: Arc<Fence>| async move {
        let watch = async {
            inner.lost.run_until_cancelled(inherited.until_lost(outer, call)).await;
            fence.lost.cancel();
            pending().await
        };
        tokio::select! {
            biased;
            outcome = job(fence.clone()) => outcome,
            never = watch => never,
        }
    };
    let mut turn =
        hold(inherited.inner_key(), setup, options, Box::new(|inner| fenced_job(inner).boxed()))
            .await?;
    if let Turn::Taken(Ran { is_lost, .. }) = &mut turn {
        *is_lost |= fence.lost.is_cancelled() || outer.is_ours(call, 1).await.is_ok_and(|it| !it);
    }
    fence.lost.cancel();
    Ok(turn)
}

async fn hold<T: Send>(
    key: String,
    setup: &Setup,
    options: &LockOptions,
    job: Job<'_, T>,
) -> Result<Turn<T>> {
    let mut lock = Lock { key, run_id: "".into() };
    let ttl = options.ttl.unwrap_or(DEFAULT_TTL);
    let upkeep = setup.for_upkeep();
    let lease_start = match wait_for(&mut lock, setup, ttl, options).await {
        Ok(Some(lease_start)) => lease_start,
        Ok(None) => return Ok(Turn::Refused { holder: holder_of(&lock, setup).await }),
        Err(error) => {
            if error.may_have_run {
                let call = Setup { logs_retries: false, ..upkeep }.call(RELEASE_CONTRACT);
                let release =
                    tokio::spawn(async move { lock.release(&call, Duration::ZERO).await });
                // Wait briefly, or a caller that exits would leave the lock for its whole TTL.
                timeout(BRIEFLY, setup.cancelled.run_until_cancelled(release)).await.ok();
            }
            return Err(error);
        }
    };

    let renewal_call = upkeep.call(STANDARD);
    let (fence, renewing) = (lock.fence(&renewal_call), Mutex::new(()));
    let renew_until = options.max_hold.map(|max_hold| lease_start + max_hold);
    let keep = async {
        keep_renewing(&lock, &upkeep, ttl, lease_start, renew_until, &renewing).await;
        fence.lost.cancel();
        pending().await
    };
    let run = async {
        let outcome = job(fence.clone()).await;
        // Without the guard, a renewal in flight could run late and shorten the minimum hold.
        let has_guard = renewal_call.wants_guard() && !renewal_call.lacks_scripts();
        if options.min_hold.is_some() && !has_guard {
            drop(renewing.lock().await);
        }
        outcome
    };
    let outcome = tokio::select! {
        biased;
        outcome = run => outcome,
        never = keep => never,
    };

    let call = upkeep.call(RELEASE_CONTRACT);
    // If renewal has not stopped, most of the TTL is left and no margin is needed.
    let was_renewed = renew_until.is_none_or(|until| Instant::now() < until);
    let margin = if was_renewed { Duration::ZERO } else { call.retrier.policy.timeout };
    let was_seen_lost = fence.lost.is_cancelled();
    let keep_until = lease_start + options.min_hold.unwrap_or_default();
    let released = if Instant::now() < keep_until {
        lock.expire_at(&call, keep_until).await
    } else {
        lock.release(&call, margin).await
    };
    let released = released.inspect_err(|error| warn_of_failed_release(call.observer(), error));
    let is_lost = was_seen_lost || released.is_ok_and(|found| found == Released::Lost);
    if is_lost {
        lock.warn_of_loss(call.observer());
    }
    fence.lost.cancel();
    if call.lacks_scripts() {
        call.warn_once(Fence::WITHOUT_SCRIPTS);
    }
    Ok(Turn::Taken(Ran { outcome, is_lost }))
}

/// The name is only information, so the call never fails or waits long for it.
async fn holder_of(lock: &Lock, setup: &Setup) -> Option<String> {
    let call = Setup { logs_retries: false, ..setup.clone() }.call(HOLDER_CONTRACT);
    timeout(BRIEFLY, call.retry(|attempt| lock.holder(&call, attempt))).await.ok()?.ok()?
}

async fn wait_for(
    lock: &mut Lock,
    setup: &Setup,
    ttl: Ttl,
    options: &LockOptions,
) -> Result<Option<Instant>> {
    let wait_ends_at = Instant::now() + options.wait.unwrap_or_default();
    let (call, mut pause, retried_since) = (setup.call(STANDARD), FIRST_POLL, OnceLock::new());
    loop {
        // The holder says since when, so each poll has a new one unless an earlier poll may yet win.
        if retried_since.get().is_none() {
            lock.run_id = Holder::text_for(&options.host, &call.unique_id()).into();
        }
        let lease_start = lock.acquire(&call, ttl, &retried_since).await?;
        if lease_start.is_some() || Instant::now() >= wait_ends_at {
            return Ok(lease_start);
        }
        // Jitter keeps the waiting runs from polling at the same moment.
        let next_try = Instant::now() + pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        let pausing = call.retrier.bounded(sleep_until(next_try.min(wait_ends_at)));
        pausing.await.map_err(|error| call.failed(error))?;
        pause = SLOWEST_POLL.min(2 * pause);
    }
}
