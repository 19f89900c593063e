//! The lock that keeps two runs of one seeder apart. Its value is the id of the run that holds it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::command::CONTRACT;
use super::{Task, recover, task};
use crate::call::Call;
use crate::error::Result;
use crate::input::{Arg, Invocation};
use crate::node::Output;
use crate::observer::Level;
use crate::retry::{Policy, Repeat};
use crate::upstash::reply::{self, Stored};
use crate::upstash::{Command, Request, Ttl, Word};

const RELEASE_CONTRACT: Policy =
    Policy { deadline: Some(Duration::from_secs(15)), ..Policy::with_timeout_secs(5) };
const RELEASE_SCRIPT: &str =
    "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end return redis.call('DEL', KEYS[1])";

struct Lock {
    domain: String,
    run_id: Word,
}

pub fn acquire_lock(invocation: &Invocation) -> Result<Task> {
    let [domain, run_id, ttl, options] =
        invocation.arguments(["domain", "runId", "ttlMs", "options"])?;
    let (lock, ttl) = (Lock::read(&domain, &run_id)?, ttl.ttl()?);
    let mut options = invocation.options(&options, &[])?;
    options.tuning.retries = Some(0);
    let call = invocation.call(CONTRACT, &options)?;

    task(async move { Ok(Output::of(&lock.acquire(&call, ttl).await?)) })
}

pub fn acquire_lock_safely(invocation: &Invocation) -> Result<Task> {
    let [domain, run_id, ttl, options] =
        invocation.arguments(["domain", "runId", "ttlMs", "options"])?;
    let (lock, ttl) = (Lock::read(&domain, &run_id)?, ttl.ttl()?);
    let mut options =
        invocation.established_options(&options, &["label", "maxRetries", "delayMs"])?;
    let label = options.get("label", Arg::string)?.filter(|label| !label.is_empty());
    let retries = options.get("maxRetries", |count| count.numeric()?.count())?;
    let delay = options.get("delayMs", |delay| delay.numeric()?.delay())?;
    options.tuning.retries = retries.or(options.tuning.retries);
    options.tuning.base_delay = delay.or(options.tuning.base_delay);
    let call = invocation.call(CONTRACT, &options)?;

    task(async move {
        let outcome = match lock.acquire(&call, ttl).await {
            Ok(locked) => json!({ "locked": locked, "skipped": false, "reason": null }),
            Err(error) if error.fault.is_transient() => {
                let label = label.unwrap_or(lock.domain);
                call.observer().log(
                    Level::Warn,
                    format_args!(
                        "  SKIPPED: Redis unavailable during lock acquisition for {label}"
                    ),
                );
                json!({ "locked": false, "skipped": true, "reason": "redis_unavailable" })
            }
            Err(error) => return Err(error),
        };
        Ok(Output::of(&outcome))
    })
}

pub fn release_lock(invocation: &Invocation) -> Result<Task> {
    let caller = invocation.caller.clone();
    Ok(recover(release(invocation), move |error| {
        caller
            .warn(format_args!("  WARNING: lock release failed, so it is left to expire: {error}"));
        Output::undefined()
    }))
}

fn release(invocation: &Invocation) -> Result<Task> {
    let [domain, run_id, options] = invocation.arguments(["domain", "runId", "options"])?;
    let lock = Lock::read(&domain, &run_id)?;
    let call = invocation.call(RELEASE_CONTRACT, &invocation.options(&options, &[])?)?;

    task(async move {
        let one_key = Word::Literal("1".into());
        let request =
            request(["EVAL".into(), RELEASE_SCRIPT.into(), one_key, lock.key(), lock.run_id]);
        call.send(request.declared_idempotent(Some(true)), reply::success).await?;
        Ok(Output::undefined())
    })
}

impl Lock {
    fn read(domain: &Arg, run_id: &Arg) -> Result<Self> {
        Ok(Self { domain: domain.string()?, run_id: run_id.word()? })
    }

    fn key(&self) -> Word {
        Word::Text(format!("seed-lock:{}", self.domain))
    }

    async fn acquire(&self, call: &Arc<Call>, ttl: Ttl) -> Result<bool> {
        call.retrier.run(Repeat::Harmless, |attempt| self.try_acquire(call, ttl, attempt)).await
    }

    async fn try_acquire(&self, call: &Arc<Call>, ttl: Ttl, attempt: u32) -> Result<bool> {
        let run_id = self.run_id.clone();
        let set = request(["SET".into(), self.key(), run_id, "NX".into(), "PX".into(), ttl.into()]);
        let won = call.send_once(attempt, set, reply::stored).await? == Stored::Text("OK".into());
        if won || attempt == 1 {
            return Ok(won);
        }
        // An earlier attempt may have won the lock and lost only its reply.
        let holder =
            call.send_once(attempt, request(["GET".into(), self.key()]), reply::stored).await?;
        Ok(holder == Stored::Text(self.run_id.as_str().into()))
    }
}

fn request<const N: usize>(words: [Word; N]) -> Request {
    Request::command(Command::new(words).encode()).urgent()
}
