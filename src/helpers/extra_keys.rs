//! `writeExtraKeys`: many `writeExtraKey`s in few requests.

use std::collections::HashSet;
use std::mem::take;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::extra_key::{CONTRACT, Write, label};
use super::progress::Progress;
use super::{Task, task};
use crate::call::Call;
use crate::database::Turn;
use crate::error::{Error, Flaw, Partial, Result};
use crate::input::{Arg, Invocation};
use crate::node::Output;
use crate::observer::Level;
use crate::retry::Repeat;
use crate::upstash::reply::{self, Entry};
use crate::upstash::{DEFAULT_MAX_BYTES, Encoded, Request, split};

/// The keys of a batch differ, so its requests need not wait for each other.
const REQUESTS_AT_ONCE: usize = 4;

struct Batch {
    call: Arc<Call>,
    progress: Progress,
    lanes: Semaphore,
}

struct Unwritten {
    key: String,
    command: Encoded,
    turn: Turn,
    /// Redis's answer to this key in the latest attempt.
    rejection: Option<Error>,
}

#[derive(Default)]
struct Tally {
    written: Vec<String>,
    failures: Vec<(String, Error)>,
}

pub fn write_extra_keys(invocation: &Invocation) -> Result<Task> {
    let [entries, options] = invocation.arguments(["entries", "options"])?;
    let writes = entries.elements()?.map(|entry| read_entry(&entry?)).collect::<Result<_>>()?;
    let writes = last_for_each_key(writes);
    let options = invocation.options(&options, &["maxBytes", "onProgress"])?;
    let max_bytes = options.get("maxBytes", Arg::size)?.unwrap_or(DEFAULT_MAX_BYTES);
    let progress = Progress::new(invocation, &options, writes.len())?;
    if writes.is_empty() {
        return task(async { Ok(Output::undefined()) });
    }
    let call = invocation.call(CONTRACT, &options)?;
    let turns = call.database().turns.take_each(writes.iter().map(|write| &*write.key));

    task(async move {
        let unwritten = writes.into_iter().map(Write::encode).zip(turns);
        let unwritten = unwritten.map(|((key, command), turn)| Unwritten {
            key,
            command,
            turn,
            rejection: None,
        });
        let groups = split(unwritten, max_bytes, |write| write.command.json.len());
        let batch = Batch { call, progress, lanes: Semaphore::new(REQUESTS_AT_ONCE) };
        batch.conclude(join_all(groups.into_iter().map(|group| batch.write(group))).await)
    })
}

fn read_entry(entry: &Arg) -> Result<Write> {
    entry.record()?;
    let meta = entry.member("envelopeMeta")?.if_truthy(Arg::record)?;
    Write::extra_key(&entry.member("key")?, &entry.member("data")?, &entry.member("ttl")?, meta)
}

fn last_for_each_key(mut writes: Vec<Write>) -> Vec<Write> {
    let mut seen = HashSet::new();
    writes.reverse();
    writes.retain(|write| seen.insert(write.key.clone()));
    writes.reverse();
    writes
}

impl Batch {
    async fn write(&self, mut group: Vec<Unwritten>) -> Tally {
        // The lane comes last, so a group that waits for its keys holds up no other.
        let admission = self.call.retrier.bounded(async {
            for write in &mut group {
                write.turn.arrival().await;
            }
            self.lanes.acquire().await
        });
        let lane = admission.await;
        let (unwritten, written) = (Mutex::new(group), Mutex::new(Vec::new()));
        let attempts = async {
            lane.as_ref().map_err(Error::clone)?;
            self.progress.check()?;
            let attempt = |number| self.try_unwritten(number, &unwritten, &written);
            self.call.retrier.run(Repeat::Harmless, attempt).await
        };
        let outcome = attempts.await;

        let mut tally = Tally { written: written.into_inner(), failures: Vec::new() };
        if let Err(error) = outcome {
            tally.failures.extend(unwritten.into_inner().into_iter().map(|write| {
                let own = write.rejection.filter(|_| !error.is_aborted());
                (write.key, own.map_or_else(|| error.clone(), |own| own.after(error.attempts)))
            }));
        }
        self.progress.advance(tally.written.len()).await;
        tally
    }

    /// One attempt. A key that it writes moves to `written`, which ends that key's turn.
    async fn try_unwritten(
        &self,
        attempt: u32,
        unwritten: &Mutex<Vec<Unwritten>>,
        written: &Mutex<Vec<String>>,
    ) -> Result<()> {
        unwritten.lock().iter_mut().for_each(|write| write.rejection = None);
        let request = Request::pipeline(unwritten.lock().iter().map(|write| &write.command));
        let request = request.labelled("Extra keys").hedged_write();
        let entries = self.call.send_once(attempt, request, reply::entries).await?;

        let mut unwritten = unwritten.lock();
        for (write, entry) in take(&mut *unwritten).into_iter().zip(entries) {
            match entry {
                Entry::Result(_) => written.lock().push(write.key),
                Entry::Error(complaint) => {
                    let rejection =
                        Some(Error::reply(label(&write.key), Flaw::Rejected(complaint)));
                    unwritten.push(Unwritten { rejection, ..write });
                }
            }
        }
        unwritten.first().and_then(|write| write.rejection.clone()).map_or(Ok(()), Err)
    }

    fn conclude(&self, tallies: Vec<Tally>) -> Result<Output> {
        let Tally { mut written, mut failures } = Tally::default();
        for tally in tallies {
            written.extend(tally.written);
            failures.extend(tally.failures);
        }
        if !written.is_empty() {
            let count = written.len();
            self.call.observer().log(Level::Log, format_args!("  Extra keys: {count} written"));
        }
        // What the caller brought about comes before what the server did.
        let mut errors = failures.iter().map(|(_, error)| error.clone());
        let aborted = errors.clone().find(Error::is_aborted);
        match aborted.or(self.progress.check().err()).or_else(|| errors.next()) {
            Some(error) => Err(error.with_partial(Partial::Keys { written, failures })),
            None => Ok(Output::undefined()),
        }
    }
}
