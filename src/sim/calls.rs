//! Every kind of call, on few keys. Each write has a tag of its own among its words, by which the
//! invariants find it in Redis's log.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::history::{Told, Waits};
use super::network::{AGE_STEP, Network};
use super::redis::{Words, words};
use crate::client::{Context, Fence};
use crate::error::{Error, ErrorKind, Result};
use crate::helpers::command::{CommandOptions, run_command};
use crate::helpers::feed::{Demand, Feed, Plan as Sends, Source};
use crate::helpers::locks::{self, Acquired, Lock, LockOptions, with_lock};
use crate::helpers::pipeline::{PipelineOptions, run_pipeline};
use crate::helpers::publish::Publisher;
use crate::helpers::read_many::{KeyList, get_many};
use crate::helpers::write::{self, Write};
use crate::helpers::{BatchOptions, bytes, forward, read, scan, ttl, write_many};
use crate::protocol::script::hash_of;
use crate::protocol::{Command, Entry, Stored, Ttl, Value, Word};

const TTL: Ttl = Ttl::new(9000);
const LOCK_TTL: Ttl = Ttl::new(2 * AGE_STEP.as_millis() as u64);
const COUNT: &str = "return redis.call('INCRBY', KEYS[1], ARGV[1])";
const COUNT_AND_FAIL: &str =
    "redis.call('INCRBY', KEYS[1], ARGV[1]) return redis.error_reply('BUSY the job is running')";

const COUNT_WITH_KEY_LOCKING: &str = "#!lua flags=allow-key-locking\nreturn redis.call('INCRBY', KEYS[1], ARGV[1]) -- ends in a comment";
const BROKEN: &str = "return redis.call('INCRBY', KEYS[1], ARGV[1]) end";

/// What a call said of each of its steps, and its error.
type Outcome = (Vec<Told>, Option<Error>);

/// A call that has been made.
pub struct Plan {
    pub name: &'static str,
    pub steps: Vec<Words>,
    /// Without `autoPipeline`, or `None` if it stays outside the order with that option too.
    pub waits: Option<Waits>,
    pub is_atomic: bool,
    /// Whether a deadline or a signal ends it.
    pub is_bounded: bool,
    pub outcome: BoxFuture<'static, Outcome>,
}

/// What a call needs of the run around it.
pub trait Surroundings: Send + Sync {
    fn network(&self) -> &Network;
    /// Makes a call of any kind. It has reserved its keys when this returns, as in JavaScript.
    fn start_call(self: Arc<Self>, fence: Option<Arc<Fence>>) -> JoinHandle<()>;
}

struct Caller {
    world: Arc<dyn Surroundings>,
    number: usize,
    context: Context,
    random: Rng,
    steps: Vec<Words>,
    /// It has a script that the server may not know or not take. A `MULTI` then runs the rest.
    may_skip_a_step: bool,
}

pub fn start(
    world: Arc<dyn Surroundings>,
    number: usize,
    context: Context,
    mut random: Rng,
) -> Plan {
    let on_data: [fn(Caller) -> Plan; 19] = [
        Caller::command,
        Caller::command,
        Caller::command,
        Caller::command,
        Caller::command,
        Caller::command,
        Caller::pipeline,
        Caller::pipeline,
        Caller::forward,
        Caller::write,
        Caller::write,
        Caller::write_with_meta,
        Caller::write_extra_keys,
        Caller::set_many,
        Caller::delete_many,
        Caller::read,
        Caller::read,
        Caller::get_many,
        Caller::upkeep,
    ];
    let call = match random.u8(..25) {
        0 if context.fence.is_none() => Caller::with_lock,
        1 if context.fence.is_none() => Caller::lock_and_release,
        _ => random.choice(on_data).unwrap(),
    };
    call(Caller { world, number, context, random, steps: Vec::new(), may_skip_a_step: false })
}

/// What another process does meanwhile.
pub fn interference(random: &mut Rng) -> String {
    let (key, tag) = (random.u8(..2), random.u32(..1000));
    match random.u8(..5) {
        0 => format!("SET value{key} other{tag}"),
        1 => format!("RPUSH list{key} other{tag}"),
        2 => format!("INCRBY count{key} {tag}"),
        3 => format!("SET seed-lock:{key} other PX {LOCK_TTL}"),
        _ => format!("DEL seed-lock:{key}"),
    }
}

impl Caller {
    fn plan(
        self,
        name: &'static str,
        waits: Option<Waits>,
        outcome: impl Future<Output = Outcome> + Send + 'static,
    ) -> Plan {
        let (steps, outcome) = (self.steps, Box::pin(outcome));
        Plan { name, steps, waits, is_atomic: false, is_bounded: true, outcome }
    }

    /// For a call that succeeds or fails as a whole.
    fn plan_writes<T>(
        self,
        name: &'static str,
        outcome: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Plan {
        let done = vec![Told::Done; self.steps.len()];
        self.plan(name, Some(Waits::ForWrites), outcome.map(|outcome| told(outcome.map(|_| done))))
    }

    fn tag(&self) -> usize {
        1_000_000 + 100 * self.number + self.steps.len()
    }

    fn key(&mut self, kind: &str) -> String {
        format!("{kind}{}", self.random.u8(..2))
    }

    /// Some are large enough for a few to pass the server's limit.
    fn value(&mut self) -> String {
        let padding = if self.random.u8(..4) == 0 { 4000 } else { 0 };
        format!("{}{}", self.tag(), ".".repeat(padding))
    }

    fn batch_options(&mut self) -> BatchOptions {
        BatchOptions { max_bytes: self.random.bool().then_some(100), on_progress: None }
    }

    fn add_write(&mut self, key: String) -> Write {
        let value = self.value();
        self.steps.push(words(&format!("SET {key} {value} EX {TTL}")));
        Write { key, value, ttl: Some(TTL) }
    }

    fn add_any_write(&mut self) -> Write {
        let key = self.key("value");
        self.add_write(key)
    }

    /// Gives the words to send, which for a script are not those of its step.
    fn add_any_command(&mut self) -> Vec<String> {
        let (tag, value) = (self.tag(), self.value());
        let [text, list, count] = ["value", "list", "count"].map(|kind| self.key(kind));
        let line = match self.random.u8(..12) {
            0 | 1 => format!("SET {text} {value}"),
            2 => format!("GETRANGE {text} 0 {tag}"),
            3 | 4 => format!("RPUSH {list} {value}"),
            5 => format!("RPOPLPUSH {list} taken{tag}"),
            6 => format!("LRANGE {list} 0 {tag}"),
            7 => format!("UNLINK {list} none{tag}"),
            8 => format!("GETRANGE {count} 0 {tag}"),
            _ => format!("INCRBY {count} {tag}"),
        };
        self.steps.push(words(&line));
        if line.starts_with("INCRBY") && self.random.u8(..3) == 0 {
            let script = self
                .random
                .choice([COUNT, COUNT, COUNT_AND_FAIL, COUNT_WITH_KEY_LOCKING, BROKEN])
                .unwrap();
            let (hash, tag) = (hash_of(script), tag.to_string());
            let [name, script] =
                if self.random.u8(..3) == 0 { ["EVALSHA", &hash] } else { ["EVAL", script] };
            self.may_skip_a_step |=
                name == "EVALSHA" || [BROKEN, COUNT_WITH_KEY_LOCKING].contains(&script);
            return [name, script, "1", &count, &tag].map(String::from).into();
        }
        line.split(' ').map(String::from).collect()
    }

    fn add_commands(&mut self) -> Vec<Vec<String>> {
        (0..self.random.usize(1..6)).map(|_| self.add_any_command()).collect()
    }

    fn command(mut self) -> Plan {
        let command = command_of(self.add_any_command());
        let value = run_command(&self.context, command, CommandOptions::default());
        let outcome = value.map(|value| told(value.map(|value| vec![result_of(&value)])));
        self.plan("command", Some(Waits::Never), outcome)
    }

    fn pipeline(mut self) -> Plan {
        let commands = self.add_commands().into_iter().map(command_of).collect();
        let (is_atomic, keep_errors) = (self.random.u8(..3) == 0, self.random.bool());
        let (command, batch) = (CommandOptions::default(), self.batch_options());
        let options = PipelineOptions { command, batch, atomic: is_atomic, keep_errors };
        let entry = |entry: &Entry| entry.as_ref().map_or(Told::Nothing, result_of);
        let outcome =
            run_pipeline(&self.context, commands, options).map(move |outcome| match outcome {
                Ok(entries) => (entries.iter().map(entry).collect(), None),
                Err(failure) => (failure.results.iter().map(entry).collect(), Some(failure.error)),
            });
        let name = if is_atomic { "transaction" } else { "pipeline" };
        let is_atomic = is_atomic && !self.may_skip_a_step;
        Plan { is_atomic, ..self.plan(name, Some(Waits::Never), outcome) }
    }

    fn forward(mut self) -> Plan {
        let path = self.random.choice(["", "/pipeline", "/multi-exec"]).unwrap();
        let body = if path.is_empty() {
            json!(self.add_any_command())
        } else {
            json!(self.add_commands())
        };
        let fails_by_itself = [COUNT_AND_FAIL, &hash_of(COUNT_AND_FAIL)]
            .iter()
            .any(|it| body.to_string().contains(it));
        let fetch = forward::Fetch {
            url: [&self.context.credentials.endpoint.text, path].concat(),
            method: "POST".into(),
            headers: vec![("authorization".into(), "Bearer token".into())],
            body: Some(body.to_string().into()),
            has_signal: false,
        };
        let is_harmless = self
            .steps
            .iter()
            .all(|step| !matches!(&step[0][..], b"INCRBY" | b"RPUSH" | b"RPOPLPUSH"));
        let outcome = forward::forward(self.context.clone(), fetch).unwrap().map(move |response| {
            let response = match response {
                Ok(response) => response.unwrap(),
                Err(error) => return told(Err(error)),
            };
            let body: Json = serde_json::from_str(&response.body.unwrap()).unwrap_or_default();
            // A 4xx invites the caller to send the request again.
            if response.status.is_some_and(|status| (400..500).contains(&status)) {
                let error = Error::from(ErrorKind::Unsupported(format!("a 4xx: {body}")));
                return told(Err(Error { may_have_run: is_harmless || fails_by_itself, ..error }));
            }
            let entries = body.as_array().cloned().unwrap_or_else(|| vec![body]);
            let result =
                |entry: &Json| entry.get("result").cloned().map_or(Told::Nothing, Told::Result);
            (entries.iter().map(result).collect(), None)
        });
        let is_atomic = path == "/multi-exec" && !self.may_skip_a_step;
        Plan { is_atomic, ..self.plan("wrapFetch", None, outcome) }
    }

    fn write(mut self) -> Plan {
        let (write, context) = (self.add_any_write(), self.context.clone());
        match self.random.u8(..6) {
            0 => self.plan_writes("set", write::set(&context, write)),
            1 => self.plan_writes("writeExtraKey", write::write_extra_key(&context, write)),
            2 => self.plan_writes(
                "writeFreshnessMetadata",
                write::write_freshness_metadata(&context, write),
            ),
            3 => {
                self.plan_writes("atomicPublish", Publisher::new(&context).publish(write).unwrap())
            }
            4 => {
                self.steps[0][2].push(0xff);
                let value = self.steps[0][2].clone().into();
                let stored = bytes::set_bytes(&context, write.key, value, write.ttl);
                self.plan_writes("setBytes", stored.unwrap())
            }
            _ => {
                let outcome =
                    write::write_seed_meta(&context, write).map(|ok| told(ok.map(done_if)));
                self.plan("writeSeedMeta", Some(Waits::ForWrites), outcome)
            }
        }
    }

    fn write_with_meta(mut self) -> Plan {
        let (data, meta) = (self.add_any_write(), self.add_write("meta".into()));
        let written = write::write_extra_key_with_meta(&self.context, data, meta);
        let outcome = written.map(|ok| told(ok.map(|ok| [done_if(true), done_if(ok)].concat())));
        self.plan("writeExtraKeyWithMeta", Some(Waits::ForWrites), outcome)
    }

    fn write_extra_keys(mut self) -> Plan {
        let keys = &["value0", "value1", "meta", "extra"][self.random.usize(..3)..];
        let sets = keys.iter().map(|key| self.add_write((*key).into()).into_command()).collect();
        let is_atomic = self.random.bool();
        let options = if is_atomic { BatchOptions::default() } else { self.batch_options() };
        let written =
            write_many::write_extra_keys(&self.context, sets, is_atomic, options).unwrap();
        let outcome = written.map(move |outcome| match outcome {
            Ok(()) => (vec![Told::Done; keys.len()], None),
            Err(failure) => {
                let is_written = |key: &&str| done_if(failure.written.contains(&(*key).into()));
                (keys.iter().flat_map(is_written).collect(), Some(failure.error))
            }
        });
        Plan { is_atomic, ..self.plan("writeExtraKeys", Some(Waits::ForWrites), outcome) }
    }

    fn set_many(mut self) -> Plan {
        let feed =
            Feed::new(&self.context.clone(), Sends::Replace("setMany"), self.batch_options(), None);
        // Enough small ones for a timeout to narrow the batch's requests.
        for at in 0..self.random.choice([1, 3, 8]).unwrap() {
            let key = if at < 3 { self.key("value") } else { format!("extra{at}") };
            let mut write = self.add_write(key);
            if at == 7 && self.random.bool() {
                write.value += &".".repeat(17_000);
                self.steps[at][2] = write.value.clone().into();
            }
            feed.offer(Some(write.into_command()));
        }
        feed.end(Ok(()));
        self.plan("setMany", Some(Waits::ForWrites), async move {
            let (totals, outcome) = feed.run(Unheeded).await;
            (vec![Told::Done; totals.resume_at()], outcome.err())
        })
    }

    fn delete_many(mut self) -> Plan {
        let feed = Feed::new(&self.context, Sends::Delete, BatchOptions::default(), None);
        let padding = ".".repeat(self.random.choice([0, 0, 2500, 6000]).unwrap());
        for _ in 0..3 {
            let key = format!("doomed{}{padding}", self.tag());
            self.world.network().run_elsewhere(&format!("SET {key} 1"));
            self.steps.push(words(&format!("DEL {key}")));
            feed.offer(Some(Command::on_key("DEL", &key)));
        }
        feed.end(Ok(()));
        self.plan("deleteMany", Some(Waits::ForWrites), async move {
            let (totals, outcome) = feed.run(Unheeded).await;
            let result = |at| Told::Result(json!(u8::from(at < totals.sum as usize)));
            let is_whole = totals.sum == 0.0 || totals.sum == 3.0;
            let told =
                (0..totals.resume_at()).map(|at| if is_whole { result(at) } else { Told::Done });
            (told.collect(), outcome.err())
        })
    }

    fn read(mut self) -> Plan {
        let (key, context) = (self.key("value"), self.context.clone());
        self.steps.push(words(&format!("GET {key}")));
        let found = |found: Result<read::Found>| told(found.map(|found| vec![stored(found)]));
        let (name, outcome) = match self.random.u8(..5) {
            0 => ("get", read::get(&context, key).map(found).boxed()),
            1 => ("readSeedSnapshot", read::read_snapshot(&context, key).map(found).boxed()),
            2 => {
                ("readCanonicalEnvelopeMeta", read::read_envelope(&context, key).map(found).boxed())
            }
            3 => {
                let value = read::read_canonical_value(&context, key);
                let outcome =
                    value.map(|it| told(it.map(|it| it.into_iter().map(stored).collect())));
                ("readCanonicalValue", outcome.boxed())
            }
            _ => {
                let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
                let result = move |bytes: Option<_>| vec![Told::Result(json!(bytes.map(text)))];
                (
                    "getBytes",
                    bytes::get_bytes(&context, key).map(move |it| told(it.map(result))).boxed(),
                )
            }
        };
        self.plan(name, Some(Waits::Never), outcome)
    }

    fn get_many(mut self) -> Plan {
        let keys = ["value0", "value1", "meta", "extra"].map(String::from);
        self.steps.extend(keys.iter().map(|key| words(&format!("GET {key}"))));
        let values = Arc::new(Mutex::new(Vec::new()));
        let filled = values.clone();
        let mut list = KeyList::default();
        keys.iter().for_each(|key| list.push(key));
        let read = get_many(&self.context, list, move |_, found| {
            filled.lock().extend(found.into_iter().map(|(_, value)| told_of(value)));
            async { Ok(()) }
        });
        let outcome = read.map(move |outcome| told(outcome.map(|()| values.lock().clone())));
        self.plan("getMany", Some(Waits::Never), outcome)
    }

    fn upkeep(mut self) -> Plan {
        if self.random.u8(..4) == 0 {
            let filter = scan::Filter { pattern: Some("value*".into()), kind: None, count: None };
            let page = scan::scan_page(&self.context, None, filter);
            return self.plan("scan", None, page.map(|page| told(page.map(|_| Vec::new()))));
        }
        let (key, never_shorten) = (self.key("value"), self.random.bool());
        let seconds = Ttl::new(self.tag() as u64 * AGE_STEP.as_secs());
        let flag = if never_shorten { " GT" } else { "" };
        self.steps.push(words(&format!("EXPIRE {key} {seconds}{flag}")));
        let report = ttl::extend_ttl(&self.context, vec![key], seconds, never_shorten);
        let outcome = report.map(|report| (done_if(report.all_extended), None));
        self.plan("extendExistingTtl", None, outcome)
    }

    fn lock_and_release(mut self) -> Plan {
        let (domain, run, context) = (self.key(""), self.tag().to_string(), self.context.clone());
        let (is_safe, mut random) = (self.random.bool(), self.random.fork());
        let outcome = async move {
            let lock = || Lock::new(&domain, run.clone().into());
            let locked = if is_safe {
                locks::acquire_lock_safely(&context, lock(), LOCK_TTL, domain.clone()).await?
            } else {
                Acquired::Locked(locks::acquire_lock(context.clone(), lock(), LOCK_TTL).await?)
            };
            if locked == Acquired::Locked(true) {
                sleep(Duration::from_millis(random.u64(..12_000))).await;
                locks::release_lock(&context, lock()).await?;
            }
            Ok(Vec::new())
        };
        Plan { is_bounded: false, ..self.plan("acquireLock", None, outcome.map(told)) }
    }

    fn with_lock(mut self) -> Plan {
        let (world, number, context) = (self.world.clone(), self.number, self.context.clone());
        // A lock of its own, which another process holds for a moment, or one that calls share.
        let is_own = self.random.bool();
        let domain = if is_own { self.tag().to_string() } else { self.key("") };
        let key = format!("seed-lock:{domain}");
        let wait = Duration::from_millis(self.random.choice([0, 3000, 8000]).unwrap());
        let options =
            LockOptions { ttl: Some(LOCK_TTL), wait: Some(wait), ..LockOptions::default() };
        let mut random = self.random.fork();
        if is_own {
            let (network, key, held_for) =
                (world.network().clone(), key.clone(), random.u64(..2500));
            network.run_elsewhere(&format!("SET {key} other"));
            tokio::spawn(async move {
                sleep(Duration::from_millis(held_for)).await;
                network.run_elsewhere(&format!("DEL {key}"));
            });
        }
        let outcome = async move {
            let job = async |fence: Arc<_>| {
                for _ in 0..2 {
                    join_all([(); 2].map(|()| world.clone().start_call(Some(Arc::clone(&fence)))))
                        .await;
                    sleep(Duration::from_millis(random.u64(..9000))).await;
                }
            };
            let ran = with_lock(context, domain, options, job).await?;
            if ran.is_none() && is_own {
                world.network().record(|history, _| history.calls[number].lock_refused = Some(key));
            }
            Ok(Vec::new())
        };
        Plan { is_bounded: false, ..self.plan("withLock", None, outcome.map(told)) }
    }
}

struct Unheeded;

impl Source for Unheeded {
    fn resume(&self, _: Demand) {}
    fn note_idle(&self) {}
}

fn command_of(words: Vec<String>) -> Command {
    Command::new(&words.into_iter().map(Word::from).collect::<Vec<_>>())
}

fn told(outcome: Result<Vec<Told>>) -> Outcome {
    outcome.map_or_else(|error| (Vec::new(), Some(error)), |told| (told, None))
}

fn done_if(is_done: bool) -> Vec<Told> {
    vec![if is_done { Told::Done } else { Told::Nothing }]
}

fn result_of(value: &Value) -> Told {
    Told::Result(serde_json::from_str(&value.json()).unwrap())
}

fn stored(found: read::Found) -> Told {
    told_of(found.stored)
}

fn told_of(stored: Stored) -> Told {
    Told::Result(if let Stored::Text(text) = stored { json!(text) } else { Json::Null })
}
