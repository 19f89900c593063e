//! The helpers for many keys.

use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::json;

use super::caller::{Caller, Plan, done_if, told, told_of};
use crate::helpers::feed::{Demand, Feed, Plan as Sends, Source};
use crate::helpers::read_many::{KeyList, get_many};
use crate::helpers::{BatchOptions, write_many};
use crate::protocol::Command;
use crate::sim::history::{Told, Waits};
use crate::sim::redis::words;

impl Caller {
    pub(super) fn write_extra_keys(mut self) -> Plan {
        let keys = &["value0", "value1", "meta", "extra"][self.random.usize(..3)..];
        let sets = keys.iter().map(|key| self.add_write((*key).into()).into_command()).collect();
        let is_atomic = self.random.bool();
        let options = if is_atomic { BatchOptions::default() } else { self.batch_options() };
        let written =
            write_many::write_extra_keys(&self.context, sets, is_atomic, options).unwrap();
        let outcome = written.map(move |outcome| match outcome {
            Ok(()) => (vec![Told::Done; keys.len()], None),
            Err(failure) => {
                let is_written = |key: &&str| done_if(failure.written.contains(&(*key).into()));
                (keys.iter().flat_map(is_written).collect(), Some(failure.error))
            }
        });
        Plan { is_atomic, ..self.plan("writeExtraKeys", Some(Waits::ForWrites), outcome) }
    }

    pub(super) fn set_many(mut self) -> Plan {
        let feed =
            Feed::new(&self.context.clone(), Sends::Replace("setMany"), self.batch_options(), None);
        // Enough small ones for a timeout to narrow the batch's requests.
        for at in 0..self.random.choice([1, 3, 8]).unwrap() {
            let key = if at < 3 { self.key("value") } else { format!("extra{at}") };
            let mut write = self.add_write(key);
            if at == 7 && self.random.bool() {
                write.value += &".".repeat(17_000);
                self.steps[at][2] = write.value.clone().into();
            }
            feed.offer(Some(write.into_command()));
        }
        feed.end(Ok(()));
        self.plan("setMany", Some(Waits::ForWrites), async move {
            let (totals, outcome) = feed.run(Unheeded).await;
            (vec![Told::Done; totals.resume_at()], outcome.err())
        })
    }

    pub(super) fn delete_many(mut self) -> Plan {
        let feed = Feed::new(&self.context, Sends::Delete, BatchOptions::default(), None);
        let padding = ".".repeat(self.random.choice([0, 0, 2500, 6000]).unwrap());
        for _ in 0..3 {
            let key = format!("doomed{}{padding}", self.tag());
            self.world.network().run_elsewhere(&format!("SET {key} 1"));
            self.steps.push(words(&format!("DEL {key}")));
            feed.offer(Some(Command::on_key("DEL", &key)));
        }
        feed.end(Ok(()));
        self.plan("deleteMany", Some(Waits::ForWrites), async move {
            let (totals, outcome) = feed.run(Unheeded).await;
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
        let read = get_many(&self.context, list, move |_, found| {
            filled.lock().extend(found.into_iter().map(|(_, value)| told_of(value)));
            async { Ok(()) }
        });
        let outcome = read.map(move |outcome| told(outcome.map(|()| values.lock().clone())));
        self.plan("getMany", Some(Waits::Never), outcome)
    }
}

struct Unheeded;

impl Source for Unheeded {
    fn resume(&self, _: Demand) {}
    fn note_idle(&self) {}
}
