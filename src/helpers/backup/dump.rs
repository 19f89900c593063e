//! `dump`: scans the keys, and reads a few groups of keys ahead of the consumer of the rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::key_types::KeyTypes;
use super::large_key::LargeKey;
use super::left_out::LeftOut;
use super::reader::Reader;
use super::row::Row;
use super::shape::Shape;
use super::small_keys::{Queue, ReadKeys};
use crate::client::{Pace, Setup};
use crate::error::{Error, Result};
use crate::helpers::bulk::scan::Filter;
use crate::protocol::{DEFAULT_MAX_BYTES, MAX_COMMANDS, split};

/// `SCAN` pages are fetched one at a time, so each page should keep several reads busy.
const PAGE_KEYS: usize = Pace::REQUESTS * MAX_COMMANDS;
const GROUP_BYTES: usize = DEFAULT_MAX_BYTES / 2;
/// The first group is small because the values' size is unknown. This number is also the largest
/// factor by which a group may grow.
const FIRST_GROUP_KEYS: usize = 16;

pub(crate) struct DumpError {
    pub error: Error,
    /// All rows before this cursor have been delivered.
    pub cursor: String,
}

/// The cursor of the group's page, and a task that gives the first rows and the unread keys.
type Group = (String, AbortOnDropHandle<Result<(ReadKeys, Queue)>>);

/// The key count and the likely shape of a hash for the next group, estimated from the latest group.
#[derive(Clone)]
struct NextGroup {
    keys: usize,
    shape: Option<Shape>,
}

struct Delivery<Deliver> {
    reader: Arc<Reader>,
    deliver: Deliver,
    left_out: LeftOut,
    left_out_count: Arc<AtomicUsize>,
}

/// Ends early once `deliver` returns false. A page with no matching key is delivered as an empty
/// list. Returns the number of locks and records that were left out.
pub(crate) fn dump<Deliver, Delivered>(
    setup: &Setup,
    mut cursor: String,
    filter: Filter,
    deliver: Deliver,
) -> impl Future<Output = Result<usize, DumpError>> + use<Deliver, Delivered>
where
    Deliver: Fn(Vec<Row>) -> Delivered,
    Delivered: Future<Output = Result<bool>>,
{
    let reader = Arc::new(Reader::new(setup, "dump"));
    let (left_out, count) =
        (LeftOut::unless_named_in(&filter.selection), Arc::<AtomicUsize>::default());
    let delivery =
        Delivery { reader: reader.clone(), deliver, left_out, left_out_count: count.clone() };
    let filter = Filter { count: filter.count.or(Some(PAGE_KEYS)), ..filter };
    async move {
        // The reads run as tasks, so they continue while earlier rows wait for a slow consumer.
        let (sender, mut groups) = mpsc::channel(Pace::REQUESTS);
        let _scanning = spawn(start_reads(reader, cursor.clone(), filter, sender, count.clone()));
        while let Some(group) = groups.recv().await {
            let read;
            (cursor, read) = group;
            let delivered = async { delivery.group(read.await.map_err(Error::internal)??).await };
            match delivered.await {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => return Err(DumpError { error, cursor }),
            }
        }
        Ok(count.load(Relaxed))
    }
}

/// Each method returns whether more rows are wanted.
impl<Deliver, Delivered> Delivery<Deliver>
where
    Deliver: Fn(Vec<Row>) -> Delivered,
    Delivered: Future<Output = Result<bool>>,
{
    async fn group(&self, (mut harvest, mut queue): (ReadKeys, Queue)) -> Result<bool> {
        loop {
            let left_out = harvest.rows.extract_if(.., |row| self.left_out.has(row)).count();
            self.left_out_count.fetch_add(left_out, Relaxed);
            let mut lists = split(harvest.rows, 2 * GROUP_BYTES, Row::bytes);
            lists.resize_with(lists.len().max(1), Vec::new);
            for list in lists {
                if !self.rows(list).await? {
                    return Ok(false);
                }
            }
            for key in harvest.large_keys {
                if !self.large_key(&key).await? {
                    return Ok(false);
                }
            }
            if queue.is_empty() {
                return Ok(true);
            }
            harvest = queue.harvest(&self.reader).await?;
        }
    }

    async fn large_key(&self, key: &str) -> Result<bool> {
        let named = |error| self.reader.about(key, error);
        let Some(mut pieces) = LargeKey::open(&self.reader, key).await.map_err(named)? else {
            return Ok(true);
        };
        while let Some(row) = pieces.next().await.map_err(named)? {
            if !self.rows(vec![row]).await? {
                pieces.abandon().await;
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn rows(&self, rows: Vec<Row>) -> Result<bool> {
        self.reader.call.retrier.bounded((self.deliver)(rows)).await?
    }
}

fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(work))
}

/// Spawns a read for each group of keys, until the scan ends or fails, or the receiver is dropped.
/// The scan stays one page ahead of the reads.
async fn start_reads(
    reader: Arc<Reader>,
    mut cursor: String,
    filter: Filter,
    groups: mpsc::Sender<Group>,
    left_out_count: Arc<AtomicUsize>,
) -> Option<()> {
    let next_group = Arc::new(Mutex::new(NextGroup { keys: FIRST_GROUP_KEYS, shape: None }));
    let ready = |cursor: &str, outcome| groups.send((cursor.into(), spawn(async { outcome })));
    let mut types = KeyTypes::new();
    let mut scanned = types.page(&reader.call, &cursor, &filter).await;
    loop {
        let checked = scanned.and_then(|(page, shapes)| match page.left_out.first() {
            Some(key) => Err(reader.unreadable(key, "its name is not UTF-8")),
            None => Ok((page, shapes)),
        });
        let (page, shapes) = match checked {
            Ok(checked) => checked,
            Err(error) => return ready(&cursor, Err(error)).await.ok(),
        };
        left_out_count.fetch_add(page.own_keys, Relaxed);
        let mut keys = page.keys.into_iter().zip(shapes);
        let start_groups = async {
            if keys.len() == 0 {
                ready(&cursor, Ok((ReadKeys::default(), Queue::new([], None)))).await.ok()?;
            }
            while keys.len() > 0 {
                let place = groups.reserve().await.ok()?;
                let NextGroup { keys: count, shape } = next_group.lock().clone();
                let mut queue = Queue::new(keys.by_ref().take(count), shape);
                let (reader, next_group) = (reader.clone(), next_group.clone());
                let read = async move {
                    let harvest = queue.harvest(&reader).await?;
                    *next_group.lock() = NextGroup::after(&harvest);
                    Ok((harvest, queue))
                };
                place.send((cursor.clone(), spawn(read)));
            }
            Some(())
        };
        let Some(next) = page.cursor else { return start_groups.await };
        let started;
        (started, scanned) = tokio::join!(start_groups, types.page(&reader.call, &next, &filter));
        started?;
        cursor = next;
    }
}

impl NextGroup {
    /// Estimates how many keys of the size just read would fill a group.
    fn after(ReadKeys { rows, guess, .. }: &ReadKeys) -> Self {
        let bytes: usize = rows.iter().map(Row::bytes).sum();
        let most = (FIRST_GROUP_KEYS * rows.len()).clamp(1, MAX_COMMANDS);
        Self {
            keys: (GROUP_BYTES * rows.len() / bytes.max(1)).clamp(1, most),
            shape: guess.clone(),
        }
    }
}
