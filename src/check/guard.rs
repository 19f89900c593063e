//! The checks that test the guard, by injecting the faults that it protects against.

use std::sync::Arc;

use super::tap::Fault;
use super::trial::{Finding, Shortfall, Trial, expect};
use crate::client::{Ability, Fence, Setup};
use crate::error::ErrorKind;
use crate::helpers::STANDARD;
use crate::helpers::values::update::update;

/// The guard runs a command of this length in two pieces.
const LONG_COMMAND_ITEMS: usize = 5000;

/// Commands that cover each kind of result, each with the expected start of its reply entry.
const WRITES: [(&str, &str); 13] = [
    ("SET @count 0 EX TTL NX", r#"{"result":"OK"}"#),
    ("INCR @count", r#"{"result":1}"#),
    ("INCRBY @count 9007199254740994", r#"{"result":9007199254740995}"#),
    ("DECRBY @count 9007199254740997", r#"{"result":-2}"#),
    ("INCRBYFLOAT @count 0.5", r#"{"result":"-1.5"}"#),
    ("RPUSH @queue Київ  last", r#"{"result":3}"#),
    ("EXPIRE @queue TTL", r#"{"result":1}"#),
    ("LPOP @queue 2", r#"{"result":["Київ",""]}"#),
    ("LPOP @none", r#"{"result":null}"#),
    ("LRANGE @none 0 -1", r#"{"result":[]}"#),
    ("INCR @queue", r#"{"error":"WRONGTYPE"#),
    ("EVAL return{1,{ARGV[1],false},{}} 0 two", r#"{"result":[1,["two",null],[]]}"#),
    ("TYPE @queue", r#"{"result":"list"}"#),
];

pub(super) async fn repeated(trial: &Trial) -> Finding {
    // From a first write the client learns whether and how the server runs the guard.
    trial.send(&trial.by_default(), "SET @ready 1 EX TTL").await?;
    let (setup, lines) = (guarded(trial)?, WRITES.map(|(line, _)| line));
    let entries = trial.tap.play(Fault::Doubled, trial.send_all(&setup, &lines, false)).await;
    for (entry, (line, start)) in entries.ok_or_else(not_guarded)??.iter().zip(WRITES) {
        let name = line.split(' ').next().unwrap_or_default();
        let entry: String = entry.split_whitespace().collect();
        expect(
            &format!("{name} gave"),
            if entry.starts_with(start) { start } else { &entry },
            start,
        )?;
    }
    expect("the list's length is", &*trial.send(&trial.setup, "LLEN @queue").await?, "1")
}

pub(super) async fn late(trial: &Trial) -> Finding {
    guarded(trial)?;
    let (setup, mut impatient) = (trial.by_default(), trial.by_default());
    impatient.settings.retries = Some(0);
    let abandoned = trial.tap.play(Fault::Held, trial.send(&impatient, "SET @late old EX TTL"));
    abandoned.await.ok_or_else(not_guarded)?.ok();
    trial.send(&setup, "SET @late new EX TTL").await?;
    trial.tap.land_held().await?;
    expect("the key holds", &*trial.send(&trial.setup, "GET @late").await?, r#""new""#)
}

pub(super) async fn fenced(trial: &Trial) -> Finding {
    trial.send(&trial.setup, "SET @lock ours EX TTL").await?;
    for holder in ["ours", "theirs"] {
        let setup = with_lock_of(trial, holder)?;
        match trial.send(&setup, &format!("SET @fenced {holder} EX TTL")).await {
            Err(error) if !matches!(*error.kind, ErrorKind::LockLost { .. }) => {
                return Err(error.into());
            }
            outcome => expect(&format!("{holder} passed:"), outcome.is_ok(), holder == "ours")?,
        };
    }
    expect("the key holds", &*trial.send(&trial.setup, "GET @fenced").await?, r#""ours""#)
}

pub(super) async fn updates(trial: &Trial) -> Finding {
    trial.send(&trial.setup, "SET @updated old EX TTL").await?;
    let change = async |_| Ok(("new".to_owned(), ()));
    update(&guarded(trial)?, trial.key("updated"), change).await?;
    expect("the key holds", &*trial.send(&trial.setup, "GET @updated").await?, r#""new""#)
}

/// With the lock that `fenced` has stored, the transaction is either guarded or refused.
pub(super) async fn mixed_transaction(trial: &Trial) -> Finding {
    let lines = ["HINCRBY @totals sum 2", "LTRIM @none 1 -1", "EXPIRE @totals TTL"];
    let setup = with_lock_of(trial, "ours")?;
    let entries = trial.send_all(&setup, &lines, true).await?;
    expect("it gave", &*entries.concat(), r#"{"result":2}{"result":"OK"}{"result":1}"#)
}

/// The guard passes a command's arguments on Lua's stack, whose size Upstash does not publish.
pub(super) async fn long_command(trial: &Trial) -> Finding {
    let push = format!("RPUSH @long{}", " x".repeat(LONG_COMMAND_ITEMS));
    let entries = trial.send_all(&guarded(trial)?, &[&push, "EXPIRE @long TTL"], false).await?;
    expect("RPUSH gave", &entries[0], &format!(r#"{{"result":{LONG_COMMAND_ITEMS}}}"#))
}

fn with_lock_of(trial: &Trial, holder: &str) -> Result<Setup, Shortfall> {
    let fence = Fence::new(String::new(), trial.key("lock"), holder.into());
    Ok(Setup { fence: Some(Arc::new(fence)), ..guarded(trial)? })
}

/// Fails if an earlier check has shown that the server does not run the guard.
fn guarded(trial: &Trial) -> Result<Setup, Shortfall> {
    let setup = trial.by_default();
    let call = setup.call(STANDARD);
    if call.lacks(Ability::Scripts) || call.lacks(Ability::Records) {
        Err(not_guarded())
    } else {
        Ok(setup)
    }
}

fn not_guarded() -> Shortfall {
    Shortfall::NotOffered(String::new())
}
