//! The checks of what `dump`, `restore` and `verify` need.

use super::trial::{Finding, Trial, expect};
use crate::client::now_ms;
use crate::helpers::backup::{Content, Expectations, Restore, Row, verify};
use crate::helpers::bulk::feed::Exhausted;
use crate::helpers::bulk::paging::{Collection, Member};
use crate::helpers::bulk::scan::{FIRST_AND_LAST_CURSOR, Filter, Selection, scan_page};
use crate::helpers::common::batch::BatchOptions;
use crate::limits::KIB;
use crate::protocol::guard::RECORD_LIFE;

/// In hex this is more than one request of `restore` holds, so the script does its heaviest work.
const LONG_VALUE_BYTES: usize = 300 * KIB;

/// Asks for one short page, since a whole scan of a large database is expensive.
pub(super) async fn scan(trial: &Trial) -> Finding {
    let selection = Selection { patterns: vec![trial.key("*")], excluded: Vec::new() };
    let filter = Filter { selection, kind: None, count: Some(10) };
    scan_page(&trial.setup, FIRST_AND_LAST_CURSOR.into(), filter).await?;
    Ok(String::new())
}

/// `verify` reads the key back with the code of `dump`.
pub(super) async fn restore(trial: &Trial) -> Finding {
    let expires_at = Some(now_ms() as u64 + RECORD_LIFE.as_millis() as u64);
    let row = || {
        let value = (0..=u8::MAX).cycle().take(LONG_VALUE_BYTES).collect();
        let field = Member::Field { name: vec![u8::MAX], value, expires_at: None };
        let content = Content::Members(Collection::Hash, vec![field]);
        Row { key: trial.key("restored"), content, expires_at, piece: None }
    };
    let setup = trial.by_default();
    let restore = Restore::new(&setup, false, BatchOptions::default(), None);
    restore.offer(Some(row()));
    restore.feed.end(Ok(()));
    restore.feed.run(Exhausted).await.1?;

    let mut expectations = Expectations::default();
    expectations.add(row());
    let differences = verify(&setup, expectations.take()).await?;
    trial.send(&trial.setup, "DEL @restored").await?;
    expect("the restored key", differences.first().map_or("is equal", |it| it.problem), "is equal")
}
