//! The helpers that write, read or extend single keys.

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::json;
use tokio::time::sleep;

use super::caller::{Caller, Plan, done_if, stored, told};
use crate::error::Result;
use crate::helpers::bulk::scan;
use crate::helpers::seeder::extend_existing_ttl;
use crate::helpers::seeder::meta;
use crate::helpers::seeder::publish::Publisher;
use crate::helpers::seeder::read;
use crate::helpers::seeder::write_extra_key::write_extra_key;
use crate::helpers::values::bytes;
use crate::helpers::values::get::{self, Found};
use crate::helpers::values::get_bytes;
use crate::helpers::values::set;
use crate::helpers::values::update;
use crate::protocol::Ttl;
use crate::sim::history::{Told, Waits};
use crate::sim::network::AGE_STEP;
use crate::sim::redis::words;

impl Caller {
    pub(super) fn write(mut self) -> Plan {
        let (write, setup) = (self.add_any_write(), self.setup.clone());
        match self.random.u8(..6) {
            0 => self.plan_writes("set", set::set(&setup, write)),
            1 => self.plan_writes("writeExtraKey", write_extra_key(&setup, write)),
            2 => self.plan_writes(
                "writeFreshnessMetadata",
                meta::write_freshness_metadata(&setup, write),
            ),
            3 => self.plan_writes("atomicPublish", Publisher::new(&setup).publish(write).unwrap()),
            4 => {
                self.steps[0][2].push(0xff);
                let value = self.steps[0][2].clone().into();
                let stored = bytes::set_bytes(&setup, write.key, value, write.ttl);
                self.plan_writes("setBytes", stored.unwrap())
            }
            _ => {
                let outcome = meta::write_seed_meta(&setup, write).map(|ok| told(ok.map(done_if)));
                self.plan("writeSeedMeta", Some(Waits::ForWrites), outcome)
            }
        }
    }

    pub(super) fn set(mut self, key: &str) -> Plan {
        let (write, setup) = (self.add_write(key.into()), self.setup.clone());
        self.plan_writes("set", set::set(&setup, write))
    }

    pub(super) fn write_with_meta(mut self) -> Plan {
        let (data, meta) = (self.add_any_write(), self.add_write("meta".into()));
        let written = meta::write_extra_key_with_meta(&self.setup, data, meta);
        let outcome = written.map(|ok| told(ok.map(|ok| [done_if(true), done_if(ok)].concat())));
        self.plan("writeExtraKeyWithMeta", Some(Waits::ForWrites), outcome)
    }

    pub(super) fn update(mut self) -> Plan {
        let (key, value) = (self.key("value"), self.value());
        self.steps.push(words(&format!("SET {key} {value} KEEPTTL")));
        let thinking = Duration::from_millis(self.random.u64(..300));
        let (network, number) = (self.world.network().clone(), self.number);
        // It refuses a value that is not text.
        self.oddities.may_fail = true;
        let change = move |found| {
            let Told::Result(old) = stored(found) else { unreachable!() };
            network.record(|history, _| history.calls[number].old_value = Some(old));
            let value = value.clone();
            sleep(thinking).map(|()| Ok((value, done_if(true))))
        };
        let outcome = update::update(&self.setup, key, change).map(told);
        Plan { is_always_guarded: true, ..self.plan("update", Some(Waits::ForWrites), outcome) }
    }

    pub(super) fn read(mut self) -> Plan {
        let (key, setup) = (self.key("value"), self.setup.clone());
        self.steps.push(words(&format!("GET {key}")));
        let found = |found: Result<Found>| told(found.map(|found| vec![stored(found)]));
        let (name, outcome) = match self.random.u8(..5) {
            0 => ("get", get::get(&setup, key).map(found).boxed()),
            1 => ("readSeedSnapshot", read::read_snapshot(&setup, key).map(found).boxed()),
            2 => ("readCanonicalEnvelopeMeta", read::read_envelope(&setup, key).map(found).boxed()),
            3 => {
                let value = read::read_canonical_value(&setup, key);
                let outcome =
                    value.map(|it| told(it.map(|it| it.into_iter().map(stored).collect())));
                ("readCanonicalValue", outcome.boxed())
            }
            _ => {
                let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
                let result = move |bytes: Option<_>| vec![Told::Result(json!(bytes.map(text)))];
                (
                    "getBytes",
                    get_bytes::get_bytes(&setup, key).map(move |it| told(it.map(result))).boxed(),
                )
            }
        };
        self.plan(name, Some(Waits::Never), outcome)
    }

    pub(super) fn upkeep(mut self) -> Plan {
        if self.random.u8(..4) == 0 {
            let selection =
                scan::Selection { patterns: vec!["value*".into()], excluded: Vec::new() };
            let filter = scan::Filter { selection, kind: None, count: None };
            let page = scan::scan_page(&self.setup, scan::FIRST_AND_LAST_CURSOR.into(), filter);
            return self.plan("scan", None, page.map(|page| told(page.map(|_| Vec::new()))));
        }
        let key = self.key("value");
        let never_shorten = self.setup.settings.never_shorten != Some(false);
        let seconds = Ttl::new(self.tag() as u64 * AGE_STEP.as_secs());
        let flag = if never_shorten { " GT" } else { "" };
        self.steps.push(words(&format!("EXPIRE {key} {seconds}{flag}")));
        let report = extend_existing_ttl::extend_ttl(&self.setup, vec![key], seconds);
        let outcome = report.map(|report| (done_if(report.all_extended), None));
        self.plan("extendExistingTtl", None, outcome)
    }
}
