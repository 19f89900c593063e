//! The checks that test the guard, by injecting the faults that it protects against.

use std::sync::Arc;

use super::tap::Fault;
use super::trial::{Finding, Shortfall, Trial, expect};
use crate::client::{Ability, Context, Fence};
use crate::error::ErrorKind;
use crate::helpers::STANDARD;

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

pub async fn repeated(trial: &Trial) -> Finding {
    let (context, lines) = (ready_guard(trial).await?, WRITES.map(|(line, _)| line));
    let entries = trial.tap.play(Fault::Doubled, trial.send_all(&context, &lines, false)).await;
    for (entry, (line, start)) in entries.ok_or_else(not_guarded)??.iter().zip(WRITES) {
        let name = line.split(' ').next().unwrap_or_default();
        let entry: String = entry.split_whitespace().collect();
        expect(
            &format!("{name} gave"),
            if entry.starts_with(start) { start } else { &entry },
            start,
        )?;
    }
    expect("the list's length is", &*trial.send(&trial.context, "LLEN @queue").await?, "1")
}

pub async fn late(trial: &Trial) -> Finding {
    ready_guard(trial).await?;
    let (context, mut impatient) = (trial.by_default(), trial.by_default());
    impatient.settings.retries = Some(0);
    let abandoned = trial.tap.play(Fault::Held, trial.send(&impatient, "SET @late old EX TTL"));
    abandoned.await.ok_or_else(not_guarded)?.ok();
    trial.send(&context, "SET @late new EX TTL").await?;
    trial.tap.land_held().await?;
    expect("the key holds", &*trial.send(&trial.context, "GET @late").await?, r#""new""#)
}

pub async fn fenced(trial: &Trial) -> Finding {
    let context = ready_guard(trial).await?;
    trial.send(&trial.context, "SET @lock ours EX TTL").await?;
    for holder in ["ours", "theirs"] {
        let fence = Fence::new(String::new(), trial.key("lock"), holder.into());
        let context = Context { fence: Some(Arc::new(fence)), ..context.clone() };
        match trial.send(&context, &format!("SET @fenced {holder} EX TTL")).await {
            Err(error) if !matches!(*error.kind, ErrorKind::LockLost { .. }) => {
                return Err(error.into());
            }
            outcome => expect(&format!("{holder} passed:"), outcome.is_ok(), holder == "ours")?,
        };
    }
    expect("the key holds", &*trial.send(&trial.context, "GET @fenced").await?, r#""ours""#)
}

/// Sends a first write, from which the client learns whether and how the server runs the guard.
async fn ready_guard(trial: &Trial) -> Result<Context, Shortfall> {
    let context = trial.guarded();
    trial.send(&context, "SET @ready 1 EX TTL").await?;
    let call = context.call(STANDARD);
    if call.lacks(Ability::Scripts) || call.lacks(Ability::Records) {
        Err(not_guarded())
    } else {
        Ok(context)
    }
}

fn not_guarded() -> Shortfall {
    Shortfall::NotOffered(String::new())
}
