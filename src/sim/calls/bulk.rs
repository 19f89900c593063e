//! The helpers for many keys.

use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::json;

use super::caller::{Caller, Plan, command_of, done_if, told, told_of};
use crate::helpers::backup::{Content, Piece, Restore, Row, dump};
use crate::helpers::bulk::entries::entries_page;
use crate::helpers::bulk::feed::{Exhausted, Feed, Plan as Sends};
use crate::helpers::bulk::get_many::{KeyList, get_many};
use crate::helpers::bulk::paging::{Collection, Member};
use crate::helpers::bulk::scan::{FIRST_AND_LAST_CURSOR, Filter, Selection};
use crate::helpers::common::batch::BatchOptions;
use crate::helpers::seeder::write_extra_keys;
use crate::protocol::Command;
use crate::sim::history::{RESTORED, Told, Waits};
use crate::sim::redis::{Words, words};

const DUMP_OF_TEN: &[u8] = b"\x00\xc0\n\t\x00\xbem\x06\x89Z(\x00\n";

impl Caller {
    pub(super) fn write_extra_keys(mut self) -> Plan {
        let keys = &["value0", "value1", "meta", "extra"][self.random.usize(..3)..];
        let sets = keys.iter().map(|key| self.add_write((*key).into()).into_command()).collect();
        let is_atomic = self.random.bool();
        let options = if is_atomic { BatchOptions::default() } else { self.batch_options() };
        let written =
            write_extra_keys::write_extra_keys(&self.setup, sets, is_atomic, options).unwrap();
        let outcome = written.map(move |outcome| match outcome {
            Ok(()) => (vec![Told::Done; keys.len()], None),
            Err(failure) => {
                let is_written = |key: &&str| done_if(failure.written.contains(&(*key).into()));
                (keys.iter().flat_map(is_written).collect(), Some(failure.error))
            }
        });
        Plan {
            is_transaction: is_atomic,
            ..self.plan("writeExtraKeys", Some(Waits::ForWrites), outcome)
        }
    }

    pub(super) fn set_many(mut self) -> Plan {
        let feed = Feed::new(&self.setup.clone(), Sends::SetMany, self.batch_options(), None);
        let has_ttls = self.random.bool();
        // Enough small ones for a timeout to narrow the batch's requests.
        for at in 0..self.random.choice([1, 3, 8]).unwrap() {
            let key = if at < 3 { self.key("value") } else { format!("extra{at}") };
            let mut write = self.add_write(key);
            if at == 7 && self.random.bool() {
                write.value += &".".repeat(29_000);
                self.steps[at][2] = write.value.clone().into();
            }
            if !has_ttls {
                write.ttl = None;
                self.steps[at].truncate(3);
            }
            feed.offer(write.into_command());
        }
        self.plan_feed("setMany", feed)
    }

    pub(super) fn pipe(mut self) -> Plan {
        let plan = Sends::Pipe { declared_effect: None };
        let feed = Feed::new(&self.setup.clone(), plan, self.batch_options(), None);
        for words in self.add_commands() {
            feed.offer(command_of(words));
        }
        self.plan_feed("pipe", feed)
    }

    /// Any key but text is built under another name. `History` shows its renaming as one `SET`.
    pub(super) fn restore(mut self) -> Plan {
        let restore = Restore::new(&self.setup.clone(), false, self.batch_options(), None);
        let row = |key: &str, content, piece| {
            Some(Row { key: key.into(), content, expires_at: None, piece })
        };
        let list = || Content::Members(Collection::List, vec![Member::Element(vec![0xff])]);
        let count = self.random.usize(1..5);
        for (at, name) in ["value0", "value1", "meta", "extra"][..count].iter().enumerate() {
            let (kind, value) = (self.random.u8(..8), self.value());
            if kind >= 4 {
                self.steps.push(words(&format!("SET {name} {value}")));
                restore.offer(row(name, Content::String(value.into()), None));
                continue;
            }
            let key = format!("{RESTORED}{}", self.tag());
            self.steps.push(words(&format!("SET {key} whole")));
            // A list needs a script.
            self.oddities.may_fail |= kind >= 2;
            match kind {
                0 => restore.offer(row(
                    &key,
                    Content::Dump { kind: String::new(), payload: DUMP_OF_TEN.into() },
                    None,
                )),
                1 => restore.offer(row(&key, Content::String(vec![0xff]), None)),
                // Only the last key has two rows, so that each step's index is its position.
                2 if at + 1 == count => {
                    restore.offer(row(&key, list(), Some(Piece { number: 1, is_last: false })));
                    restore.offer(row(&key, list(), Some(Piece { number: 2, is_last: true })))
                }
                _ => restore.offer(row(&key, list(), None)),
            };
        }
        self.plan_feed("restore", restore.feed)
    }

    /// A feed gives no results, so of a read it tells nothing.
    fn plan_feed(self, name: &'static str, feed: Arc<Feed>) -> Plan {
        feed.end(Ok(()));
        let is_write = |step: &Words| done_if(!step[0].ends_with(b"RANGE"));
        let mut told: Vec<_> = self.steps.iter().flat_map(is_write).collect();
        self.plan(name, Some(Waits::ForWrites), async move {
            let (totals, outcome) = feed.run(Exhausted).await;
            told.truncate(totals.resume_at());
            (told, outcome.err())
        })
    }

    /// Of one key, since no seed fixes the order in which Redis scans.
    pub(super) fn dump(mut self) -> Plan {
        let key = self.key("value");
        self.steps.push(words(&format!("GET {key}")));
        let filter = Filter {
            selection: Selection { patterns: vec![key], excluded: Vec::new() },
            kind: None,
            count: None,
        };
        let values = Arc::new(Mutex::new(Vec::new()));
        let filled = values.clone();
        let dumped = dump(&self.setup, FIRST_AND_LAST_CURSOR.into(), filter, move |rows| {
            filled.lock().extend(rows.into_iter().map(|row| match row.content {
                Content::String(bytes) => Told::Result(json!(String::from_utf8_lossy(&bytes))),
                _ => Told::Nothing,
            }));
            async { Ok(true) }
        });
        let outcome =
            dumped.map(move |outcome| (values.lock().clone(), outcome.err().map(|it| it.error)));
        self.plan("dump", None, outcome)
    }

    /// The first page of a list.
    pub(super) fn entries(mut self) -> Plan {
        let key = self.key("list");
        self.steps.push(words(&format!("LRANGE {key} 0 15")));
        let outcome = entries_page(&self.setup, key, None, false).map(|page| {
            told(page.map(|(members, next)| {
                let text = |member: &Member| match member {
                    Member::Element(bytes) => String::from_utf8_lossy(bytes).into_owned(),
                    other => panic!("{other:?} is in a list"),
                };
                // A missing key is never asked for a page, and a halved page shows only part of a list.
                let is_that_page =
                    if next.is_some() { members.len() == 16 } else { !members.is_empty() };
                let texts = json!(members.iter().map(text).collect::<Vec<_>>());
                vec![if is_that_page { Told::Result(texts) } else { Told::Nothing }]
            }))
        });
        self.plan("entries", Some(Waits::Never), outcome)
    }

    pub(super) fn delete_many(mut self) -> Plan {
        let feed = Feed::new(&self.setup, Sends::Delete, BatchOptions::default(), None);
        let padding = ".".repeat(self.random.choice([0, 0, 4500, 12_000]).unwrap());
        for _ in 0..3 {
            let key = format!("doomed{}{padding}", self.tag());
            self.world.network().run_elsewhere(&format!("SET {key} 1"));
            self.steps.push(words(&format!("DEL {key}")));
            feed.offer(Command::on_key("DEL", &key));
        }
        feed.end(Ok(()));
        self.plan("deleteMany", Some(Waits::ForWrites), async move {
            let (totals, outcome) = feed.run(Exhausted).await;
            let result = |at| Told::Result(json!(u8::from(at < totals.sum as usize)));
            let is_whole = totals.sum == 0.0 || totals.sum == 3.0;
            let told =
                (0..totals.resume_at()).map(|at| if is_whole { result(at) } else { Told::Done });
            (told.collect(), outcome.err())
        })
    }

    pub(super) fn get_many(mut self) -> Plan {
        let keys = ["value0", "value1", "meta", "extra"].map(String::from);
        self.steps.extend(keys.iter().map(|key| words(&format!("GET {key}"))));
        let values = Arc::new(Mutex::new(Vec::new()));
        let filled = values.clone();
        let mut list = KeyList::default();
        keys.iter().for_each(|key| list.push(key));
        let read = get_many(&self.setup, list, move |_, found| {
            filled.lock().extend(found.into_iter().map(|(_, value)| told_of(value)));
            async { Ok(()) }
        });
        let outcome = read.map(move |outcome| told(outcome.map(|()| values.lock().clone())));
        self.plan("getMany", Some(Waits::Never), outcome)
    }
}
