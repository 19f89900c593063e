//! Takes, renews and releases a lock. The lock's value is the id of the run that holds it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::client::{Ability, Call, Driver, Fence, Operation, Priority};
use crate::error::{Error, RefusalKind, Result};
use crate::observer::Observer;
use crate::protocol::script::{RELEASE_LOCK, RENEW_LOCK};
use crate::protocol::{Argument, Command, Effect, Route, Stored, Ttl, Value};
use crate::retry::Policy;

pub(crate) const LOCK_PREFIX: &str = "seed-lock:";
/// The release has short limits, since it is a run's last step and `SIGKILL` may be seconds away.
pub(super) const RELEASE_CONTRACT: Policy = Policy {
    deadline: Some(Duration::from_secs(15)),
    longest_hint: Duration::from_secs(3),
    ..Policy::with_timeout_secs(5)
};
/// A reply that arrives within this time causes no immediate renewal, however short the TTL.
const SLOW_REPLY: Duration = Duration::from_millis(250);

pub(crate) struct Lock {
    pub(super) key: String,
    pub(super) run_id: Argument<'static>,
}

/// What a release found.
#[derive(PartialEq)]
pub(super) enum Released {
    /// The lock was ours, or an attempt whose reply was lost may have deleted it.
    Ours,
    Lost,
}

/// A change that only the lock's holder may make.
#[derive(Clone, Copy)]
pub(super) enum LockChange {
    Renew(Ttl),
    Release,
}

pub(crate) fn warn_of_failed_release(observer: &dyn Observer, error: &Error) {
    observer.warn(format_args!("WARNING: lock release failed, so it is left to expire: {error}"));
}

impl Lock {
    pub(crate) fn new(domain: &str, run_id: Argument<'static>) -> Self {
        Self { key: Self::key_of(domain), run_id }
    }

    pub(crate) fn key_of(domain: &str) -> String {
        [LOCK_PREFIX, domain].concat()
    }

    pub(super) fn key_and_holder(&self) -> [&str; 2] {
        [&self.key, self.run_id.as_str()]
    }

    pub(super) fn warn_of_loss(&self, observer: &dyn Observer) {
        observer.warn(format_args!("WARNING: the lock {} was lost while its job ran", self.key));
    }

    pub(super) fn fence(&self, call: &Call) -> Arc<Fence> {
        Arc::new(Fence::new(
            call.url().into(),
            call.prefix().before(&self.key),
            self.run_id.as_str().into(),
        ))
    }

    /// Returns the earliest time at which the TTL can have started, or `None` if another run holds
    /// the lock. The polls of one wait share `retried_since`, because a `SET` that an earlier poll
    /// abandoned may still run.
    pub(super) async fn acquire(
        &self,
        call: &Arc<Call>,
        ttl: Ttl,
        retried_since: &OnceLock<Instant>,
    ) -> Result<Option<Instant>> {
        let argv = [
            "SET".into(),
            (*self.key).into(),
            self.run_id.clone(),
            "NX".into(),
            "PX".into(),
            ttl.into(),
        ];
        let (set, started) = (Mutex::new(prepare(call, Command::new(&argv))), Instant::now());
        let attempt = async |number| {
            let (sent, earliest) = (Instant::now(), *retried_since.get().unwrap_or(&started));
            let mut set = set.lock().await;
            let answer = set.try_once(number).await;
            if number > 1 || set.has_lost_a_reply() {
                retried_since.get_or_init(|| started);
            }
            let won_now = answer?.is_text("OK");
            if !won_now && retried_since.get().is_none() {
                call.note_no_effect();
                return Ok(None);
            }
            // An earlier attempt may have won the lock and lost only its reply.
            if !won_now && !self.is_ours(call, number).await? {
                return Ok(None);
            }
            let since = match won_now {
                // The guard may have replayed the `OK` of an earlier attempt.
                true if call.wants_guard() => started,
                true => sent,
                false => earliest,
            };
            let tenth = Duration::from_millis(ttl.amount / 10);
            if since.elapsed() <= if won_now { tenth.max(SLOW_REPLY) } else { tenth } {
                return Ok(Some(since));
            }
            let renewed_at = Instant::now();
            match self.renew(call, ttl, number).await {
                // A failed renewal does not undo the win while over half the TTL is left.
                Err(error) if won_now && since.elapsed() < 5 * tenth && !error.is_aborted() => {
                    Ok(Some(since))
                }
                is_renewed => Ok(is_renewed?.then_some(renewed_at)),
            }
        };
        call.retry(&attempt).await
    }

    /// One attempt. False means that the lock is not ours.
    pub(super) async fn renew(&self, call: &Arc<Call>, ttl: Ttl, attempt: u32) -> Result<bool> {
        let change = LockChange::Renew(ttl);
        let mut script = Driver::new(call, self.script(change));
        if let Some(renewed) = change_by_script(call, &mut script, attempt).await? {
            return Ok(renewed);
        }
        Ok(self.is_ours(call, attempt).await?
            && is_one(prepare(call, self.command(change)).try_once(attempt).await?))
    }

    /// Releases the lock at `time`, by setting its TTL.
    pub(super) async fn expire_at(&self, call: &Arc<Call>, time: Instant) -> Result<Released> {
        let attempt = async |number| {
            let left = time.saturating_duration_since(Instant::now());
            let is_ours = self.renew(call, Ttl::new(left.as_millis() as u64 + 1), number).await?;
            // An attempt whose reply was lost may have set the TTL, and the lock has since expired.
            Ok(if is_ours || Instant::now() >= time { Released::Ours } else { Released::Lost })
        };
        call.retry(&attempt).await
    }

    /// Without a script, a lock with less than `margin` left is not deleted: it could expire and be
    /// taken by another run before the `DEL` arrives. For the same reason the `DEL` is not retried.
    pub(super) async fn release(&self, call: &Arc<Call>, margin: Duration) -> Result<Released> {
        let script = Mutex::new(Driver::new(call, self.script(LockChange::Release)));
        let by_script =
            async |number| change_by_script(call, &mut *script.lock().await, number).await;
        let was_ours = call.retry(&by_script).await?;
        let may_be_released = script.into_inner().has_lost_a_reply();
        let found =
            |is_ours| if is_ours || may_be_released { Released::Ours } else { Released::Lost };
        if let Some(was_ours) = was_ours {
            return Ok(found(was_ours));
        }
        let looks = ["GET", "TTL"].map(|name| Command::on_key(name, &self.key));
        let look = Operation::list(Route::Pipeline, looks.into(), "Lock check");
        let mut report =
            Driver::new(call, Operation { priority: Priority::CleanUp, ..look }).report().await;
        let mut results = report.take_results();
        let (holder, seconds_left) = (results.remove(0)?, results.remove(0)?.number());
        let lasts = seconds_left.is_some_and(|left| left == -1.0 || left >= margin.as_secs_f64());
        let is_ours = holder.is_text(self.run_id.as_str());
        if is_ours && lasts {
            prepare(call, self.command(LockChange::Release)).try_once(1).await?;
        }
        Ok(found(is_ours))
    }

    pub(super) async fn is_ours(&self, call: &Arc<Call>, attempt: u32) -> Result<bool> {
        Ok(self.holder(call, attempt).await?.is_some_and(|it| it == self.run_id.as_str()))
    }

    /// One attempt. `None` means that nobody holds the lock.
    pub(super) async fn holder(&self, call: &Arc<Call>, attempt: u32) -> Result<Option<String>> {
        let mut get = prepare(call, Command::on_key("GET", &self.key));
        Ok(match get.try_once(attempt).await?.into_stored() {
            Stored::Text(holder) => Some(holder),
            _ => None,
        })
    }

    fn command(&self, change: LockChange) -> Command {
        match change {
            LockChange::Renew(ttl) => {
                Command::new(&["PEXPIRE".into(), (*self.key).into(), ttl.into()])
            }
            LockChange::Release => Command::on_key("DEL", &self.key),
        }
    }

    fn script(&self, change: LockChange) -> Operation {
        let (script, ttl) = match change {
            LockChange::Renew(ttl) => (RENEW_LOCK, Some(ttl)),
            LockChange::Release => (RELEASE_LOCK, None),
        };
        let mut argv =
            vec!["EVAL".into(), script.into(), 1.into(), (*self.key).into(), self.run_id.clone()];
        argv.extend(ttl.map(Argument::from));
        let mut script = Command::new(&argv);
        script.names_all_its_keys = true;
        // A repeated release finds no lock, which `release` allows for.
        Operation { declared_effect: Some(Effect::Repeatable), ..step(script) }
            .reading_then_writing()
    }
}

/// Whether the lock was ours, or `None` if the server refuses scripts.
async fn change_by_script(call: &Call, script: &mut Driver, attempt: u32) -> Result<Option<bool>> {
    if call.lacks_scripts() {
        return Ok(None);
    }
    match script.try_once(attempt).await {
        Ok(value) => Ok(Some(is_one(value))),
        Err(error) if error.kind.refusal_kind() == Some(RefusalKind::Forbidden) => {
            call.note(Ability::LockScripts, false);
            Ok(None)
        }
        Err(error) if error.kind.refusal_kind() == Some(RefusalKind::Full) => Ok(None),
        Err(error) => Err(error),
    }
}

fn prepare(call: &Arc<Call>, command: Command) -> Driver {
    Driver::new(call, step(command))
}

/// Each step here is written so that a repeat does no harm.
fn step(command: Command) -> Operation {
    Operation {
        declared_effect: Some(Effect::Idempotent),
        priority: Priority::CleanUp,
        ..Operation::command(command)
    }
}

fn is_one(value: Value) -> bool {
    value.number() == Some(1.0)
}
