//! Which of the safe defaults hold on this database.

use super::tap::Fault;
use super::trial::{Finding, Shortfall, TTL, Trial, expect};
use crate::client::Setup;
use crate::helpers::seeder::extend_existing_ttl::extend_ttl;
use crate::protocol::Ttl;

/// The guard runs a transaction only if it can tell that `MULTI` would accept the commands.
pub(super) async fn transaction(trial: &Trial) -> Finding {
    let (setup, lines) = (trial.by_default(), ["INCR @sum", "EXPIRE @sum TTL"]);
    let not_offered = || Shortfall::NotOffered(String::new());
    trial.send_all(&setup, &lines, true).await.map_err(|_| not_offered())?;
    if !trial.tap.was_latest_guarded() {
        return Err(not_offered());
    }
    let doubled = trial.tap.play(Fault::Doubled, trial.send_all(&setup, &lines, true)).await;
    expect("INCR gave", &*doubled.ok_or_else(not_offered)??[0], r#"{"result":2}"#)
}

pub(super) async fn never_shortens(trial: &Trial) -> Finding {
    trial.send(&trial.setup, "SET @lasting 1 EX TTL").await?;
    let mut setup: Setup = trial.by_default();
    setup.settings.never_shorten = Some(true);
    for seconds in [2 * TTL.amount, 1] {
        let extension = extend_ttl(&setup, vec![trial.key("lasting")], Ttl::new(seconds)).await;
        expect("the key counts as extended:", extension.all_extended, true)?;
    }
    // The command is in lower case because `parse` replaces `TTL` with a number.
    let seconds_left = trial.send(&trial.setup, "ttl @lasting").await?.parse().unwrap_or(0);
    expect("the longer TTL stands:", seconds_left > TTL.amount, true)
}
