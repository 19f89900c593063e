//! The checks of which features a server offers.

use std::future::ready;
use tokio::time::Instant;

use super::trial::{Finding, Shortfall, TTL, Trial, expect};
use crate::error::{RefusalKind, Result};
use crate::helpers::STANDARD;
use crate::helpers::jobs::locks::{LockOptions, with_lock};
use crate::helpers::values::bytes::set_bytes;
use crate::helpers::values::get_bytes::get_bytes;
use crate::protocol::{Command, guard};

pub(super) async fn credentials(trial: &Trial) -> Finding {
    expect("SET gave", &*trial.send(&trial.setup, "SET @text Zürich EX TTL").await?, r#""OK""#)
}

pub(super) async fn round_trip(trial: &Trial) -> Finding {
    let mut times = Vec::new();
    for _ in 0..3 {
        let sent = Instant::now();
        expect("GET gave", &*trial.send(&trial.setup, "GET @text").await?, r#""Zürich""#)?;
        times.push(sent.elapsed());
    }
    times.sort();
    Ok(format!("{:.1} ms", times[1].as_secs_f64() * 1000.0))
}

pub(super) async fn pipeline(trial: &Trial, atomic: bool) -> Finding {
    let set = format!("SET @list {atomic} EX TTL");
    let entries = trial.send_all(&trial.setup, &[&set, "GET @list"], atomic).await?;
    expect("it gave", entries.concat(), format!(r#"{{"result":"OK"}}{{"result":"{atomic}"}}"#))
}

/// Writes a value that contains every possible byte.
pub(super) async fn write_bytes(trial: &Trial) -> Finding {
    let bytes = Vec::from_iter(0..=u8::MAX);
    set_bytes(&trial.setup, trial.key("bytes"), bytes.into(), Some(TTL))?.await?;
    expect("its length is", &*trial.send(&trial.setup, "STRLEN @bytes").await?, "256")
}

/// Reads the text key instead if the bytes could not be written.
pub(super) async fn read_bytes(trial: &Trial) -> Finding {
    match get_bytes(&trial.setup, trial.key("bytes")).await? {
        Some(bytes) => expect("they are the same:", bytes.into_iter().eq(0..=u8::MAX), true),
        None => expect(
            "it gave",
            get_bytes(&trial.setup, trial.key("text")).await?,
            Some("Zürich".into()),
        ),
    }
}

pub(super) async fn sync_token(trial: &Trial) -> Finding {
    trial.tap.has_seen_sync_token().then(String::new).ok_or(Shortfall::NotOffered(String::new()))
}

pub(super) async fn script(trial: &Trial, locks_keys: bool) -> Finding {
    let script = guard::shebang(locks_keys) + "return #KEYS";
    let eval = Command::new(&["EVAL".into(), script.into(), 1.into(), trial.key("text").into()]);
    match trial.send_command(&trial.setup, eval).await {
        // Servers share no error message for refusing a script or a flag.
        Err(error)
            if error.kind.is_permanent()
                && error.kind.refusal().is_some_and(|it| it.kind != RefusalKind::Full) =>
        {
            Err(Shortfall::NotOffered(error.to_string()))
        }
        result => expect("it gave", &*result?, "1"),
    }
}

pub(super) async fn lock(trial: &Trial) -> Finding {
    let second_won =
        take_lock(trial, async { Ok(take_lock(trial, ready(Ok(true))).await?.is_some()) }).await?;
    expect("a first run won it:", second_won.is_some(), true)?;
    expect("a second run won it too:", second_won == Some(true), false)?;
    expect("it was released:", take_lock(trial, ready(Ok(true))).await?.is_some(), true)?;
    let lacks_scripts = trial.setup.call(STANDARD).lacks_scripts();
    Ok(if lacks_scripts { "by plain commands".into() } else { String::new() })
}

/// Gives the job's result, or `None` if the lock was held.
async fn take_lock(
    trial: &Trial,
    job: impl Future<Output = Result<bool>> + Send,
) -> Result<Option<bool>> {
    let (setup, options) = (trial.setup.clone(), LockOptions::default());
    with_lock(setup, trial.key("job"), options, |_| job)
        .await?
        .ran()
        .map(|ran| ran.outcome)
        .transpose()
}
