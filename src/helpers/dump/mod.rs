//! `dump`: scans, and reads a few groups of keys ahead of whoever takes their rows.

mod group;
mod row;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use self::group::read_rows;
pub use self::row::{Content, Row, STRING};
use super::STANDARD;
use super::batch::{Batch, BatchOptions};
use super::scan::{Filter, read_page};
use crate::client::{Context, Pace};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{DEFAULT_MAX_BYTES, MAX_COMMANDS, split};

/// Pages come one after another, so each should keep several reads busy.
const PAGE_KEYS: usize = Pace::REQUESTS * MAX_COMMANDS;
const GROUP_BYTES: usize = DEFAULT_MAX_BYTES / 2;
/// Nothing is known of the values' size at first. Groups also grow by at most this factor.
const FIRST_GROUP_KEYS: usize = 16;

pub struct DumpError {
    pub error: Error,
    /// All rows before it have been delivered.
    pub cursor: String,
}

/// The cursor of its page, and its rows.
type Group = (String, AbortOnDropHandle<Result<Vec<Row>>>);

/// Ends early once `deliver` gives false. Where no key matches, it is given an empty list.
pub fn dump<Deliver, Delivered>(
    context: &Context,
    mut cursor: String,
    filter: Filter,
    deliver: Deliver,
) -> impl Future<Output = Result<(), DumpError>> + use<Deliver, Delivered>
where
    Deliver: Fn(Vec<Row>) -> Delivered,
    Delivered: Future<Output = Result<bool>>,
{
    let batch = Arc::new(Batch::new(context.call(STANDARD), BatchOptions::default(), None));
    let filter = Filter { count: filter.count.or(Some(PAGE_KEYS)), ..filter };
    async move {
        // As tasks, the requests go on while the rows before them wait for a slow reader.
        let (sender, mut groups) = mpsc::channel(Pace::REQUESTS);
        let _scanning = spawn(start_reads(batch.clone(), cursor.clone(), filter, sender));
        let mut deliver_all = async || {
            while let Some(group) = groups.recv().await {
                let rows;
                (cursor, rows) = group;
                let rows = rows.await.map_err(Error::internal)??;
                let mut lists = split(rows, 2 * GROUP_BYTES, Row::bytes);
                lists.resize_with(lists.len().max(1), Vec::new);
                for list in lists {
                    if !batch.call.retrier.bounded(deliver(list)).await?? {
                        return Ok(());
                    }
                }
            }
            Ok(())
        };
        deliver_all().await.map_err(|error| DumpError { error, cursor })
    }
}

fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(work))
}

/// Gives `None` if it had to stop.
async fn start_reads(
    batch: Arc<Batch>,
    mut cursor: String,
    filter: Filter,
    groups: mpsc::Sender<Group>,
) -> Option<()> {
    let group_keys = Arc::new(AtomicUsize::new(FIRST_GROUP_KEYS));
    let ready = |cursor: &str, outcome| groups.send((cursor.into(), spawn(async { outcome })));
    loop {
        let page = read_page(&batch.call, &cursor, &filter).await.and_then(|page| {
            let Some(key) = page.left_out.first() else { return Ok(page) };
            let why = format!("dump cannot read the key {key}, whose name is not UTF-8");
            Err(ErrorKind::Unsupported(why).into())
        });
        let (mut keys, next) = match page {
            Ok(page) => (page.keys.into_iter(), page.cursor),
            Err(error) => return ready(&cursor, Err(error)).await.ok(),
        };
        if keys.len() == 0 {
            ready(&cursor, Ok(Vec::new())).await.ok()?;
        }
        while keys.len() > 0 {
            let place = groups.reserve().await.ok()?;
            let own: Vec<_> = keys.by_ref().take(group_keys.load(Relaxed)).collect();
            let (batch, group_keys) = (batch.clone(), group_keys.clone());
            let read = async move {
                let rows = read_rows(batch, own).await?;
                group_keys.store(keys_for_a_group(&rows), Relaxed);
                Ok(rows)
            };
            place.send((cursor.clone(), spawn(read)));
        }
        cursor = next?;
    }
}

/// How many keys like these fill a group.
fn keys_for_a_group(rows: &[Row]) -> usize {
    let bytes: usize = rows.iter().map(Row::bytes).sum();
    let most = (FIRST_GROUP_KEYS * rows.len()).clamp(1, MAX_COMMANDS);
    (GROUP_BYTES * rows.len() / bytes.max(1)).clamp(1, most)
}
