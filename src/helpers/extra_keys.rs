//! `writeExtraKeys`: many `writeExtraKey`s in few requests.

use std::collections::HashSet;
use std::mem::take;
use std::sync::Arc;

use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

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
        let mut tallies: Vec<_> = stream::iter(groups)
            .enumerate()
            .map(|(at, group)| {
                write_group(&call, group, &progress).map_ok(move |tally| (at, tally))
            })
            .buffer_unordered(REQUESTS_AT_ONCE)
            .try_collect()
            .await?;
        tallies.sort_by_key(|(at, _)| *at);
        conclude(&call, tallies.into_iter().map(|(_, tally)| tally))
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

/// Fails only for what ends the whole batch: the signal, or an exception from `onProgress`.
async fn write_group(
    call: &Arc<Call>,
    group: Vec<Unwritten>,
    progress: &Progress,
) -> Result<Tally> {
    let (mut group, written) = (group, Mutex::new(Vec::new()));
    let turns_arrived = call.retrier.bounded(async {
        for write in &mut group {
            write.turn.arrival().await;
        }
    });
    let mut outcome = turns_arrived.await;
    let unwritten = Mutex::new(group);
    if outcome.is_ok() {
        let attempt = |number| try_unwritten(call, number, &unwritten, &written);
        outcome = call.retrier.run(Repeat::Harmless, attempt).await;
    }

    let mut tally = Tally { written: written.into_inner(), failures: Vec::new() };
    match outcome {
        Err(error) if error.is_aborted() => return Err(error),
        Err(error) => tally.failures.extend(unwritten.into_inner().into_iter().map(|write| {
            (
                write.key,
                write.rejection.map_or_else(|| error.clone(), |own| own.after(error.attempts)),
            )
        })),
        Ok(()) => {}
    }
    progress.advance(tally.written.len()).await?;
    Ok(tally)
}

/// One attempt. A key that it writes moves to `written`, which ends that key's turn.
async fn try_unwritten(
    call: &Arc<Call>,
    attempt: u32,
    unwritten: &Mutex<Vec<Unwritten>>,
    written: &Mutex<Vec<String>>,
) -> Result<()> {
    unwritten.lock().iter_mut().for_each(|write| write.rejection = None);
    let request = Request::pipeline(unwritten.lock().iter().map(|write| &write.command));
    let request = request.labelled("Extra keys").hedged_write();
    let entries = call.send_once(attempt, request, reply::entries).await?;

    let mut unwritten = unwritten.lock();
    for (write, entry) in take(&mut *unwritten).into_iter().zip(entries) {
        match entry {
            Entry::Result(_) => written.lock().push(write.key),
            Entry::Error(complaint) => {
                let rejection = Some(Error::reply(label(&write.key), Flaw::Rejected(complaint)));
                unwritten.push(Unwritten { rejection, ..write });
            }
        }
    }
    unwritten.first().and_then(|write| write.rejection.clone()).map_or(Ok(()), Err)
}

fn conclude(call: &Call, tallies: impl Iterator<Item = Tally>) -> Result<Output> {
    let Tally { mut written, mut failures } = Tally::default();
    for tally in tallies {
        written.extend(tally.written);
        failures.extend(tally.failures);
    }
    if !written.is_empty() {
        call.observer().log(Level::Log, format_args!("  Extra keys: {} written", written.len()));
    }
    match failures.first() {
        Some((_, first)) => Err(first.clone().with_partial(Partial::Keys { written, failures })),
        None => Ok(Output::undefined()),
    }
}
