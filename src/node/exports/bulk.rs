//! The bulk methods. `lib/core/feed.js` iterates over their input.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::{External, Unknown};
use napi_derive::napi;

use crate::error::{Error, ErrorKind, Result};
use crate::helpers::backup::{Restore, RowFilter};
use crate::helpers::bulk::feed::{Demand, Feed, Plan, Source, Totals};
use crate::node::bridge::js_channel::JsChannel;
use crate::node::bridge::scope::Scope;
use crate::node::bridge::value::{Js, Type};
use crate::node::input::argument::{Arg, Name};
use crate::node::input::items::entry_command;
use crate::node::input::options::Options;
use crate::node::input::rows::{CHOICES, admit_row, choices_in};
use crate::node::js_call::{BATCH_OPTIONS, Inputs, JsCall, Task, task};
use crate::node::output::{DetailedError, Output};
use crate::node::values::Values;
use crate::protocol::{Command, Effect, Prefix};

/// What differs between the bulk methods.
struct Kind {
    name: &'static str,
    options: &'static [&'static str],
    /// `None` for `restore`, which makes its own feed.
    plan: fn(&Options) -> Result<Option<Plan>>,
    offer: fn(&Sink, &Arg) -> Result<Demand>,
    count: fn(&Totals) -> f64,
    count_name: &'static str,
}

/// The end of a feed that JavaScript holds.
pub struct Sink {
    intake: Intake,
    kind: &'static Kind,
    values: Values,
    prefix: Prefix,
    position: Cell<usize>,
    /// Only `restore` has rows.
    rows: RefCell<RowFilter>,
    restore: Option<Restore>,
}

#[derive(Clone)]
struct Intake {
    feed: Arc<Feed>,
    channel: Arc<JsChannel>,
}

/// Resolves to the number of keys written.
#[napi]
pub fn set_many(call: JsCall) {
    static SETS: Kind = Kind {
        name: "entries",
        options: &[],
        plan: |_| Ok(Some(Plan::SetMany)),
        offer: |sink, entry| sink.offer(entry_command(entry, sink.values)?),
        count: |totals| totals.done as f64,
        count_name: "writtenCount",
    };
    call.run(|inputs| {
        // `lists.map(client.setMany)` passes an index too, but also its array.
        let [_, options, mapped] = inputs.arguments(["entries", "options", ""])?;
        if options.kind() == Type::Number && !mapped.is_array() {
            return Err(options.must_be("an object. A ttl goes in each entry"));
        }
        start(inputs, &SETS)
    });
}

/// Resolves to the number of keys that existed.
#[napi]
pub fn delete_many(call: JsCall) {
    static DELETIONS: Kind = Kind {
        name: "keys",
        options: &[],
        plan: |_| Ok(Some(Plan::Delete)),
        offer: |sink, key| sink.offer(Command::on_key("DEL", &key.string()?)),
        count: |totals| totals.sum,
        count_name: "deletedCount",
    };
    call.run(|inputs| start(inputs, &DELETIONS));
}

/// Resolves to the number of commands that ran.
#[napi]
pub fn pipe(call: JsCall) {
    static COMMANDS: Kind = Kind {
        name: "commands",
        options: &["idempotent"],
        plan: |options| {
            let declared_effect = options.get("idempotent", Arg::flag)?.map(Effect::of_option);
            Ok(Some(Plan::Pipe { declared_effect }))
        },
        offer: |sink, command| sink.offer(command.command()?),
        count: |totals| totals.done as f64,
        count_name: "ranCount",
    };
    call.run(|inputs| start(inputs, &COMMANDS));
}

/// Resolves to the number of keys stored.
#[napi]
pub fn restore(call: JsCall) {
    static ROWS: Kind = Kind {
        name: "rows",
        options: &CHOICES,
        plan: |_| Ok(None),
        offer: |sink, row| {
            let restore = sink.restore.as_ref().ok_or_else(|| Error::internal("no restore"))?;
            Ok(restore.offer(admit_row(row, &mut sink.rows.borrow_mut())?))
        },
        count: |totals| totals.done as f64,
        count_name: "writtenCount",
    };
    call.run(|inputs| start(inputs, &ROWS));
}

/// Returns true to ask for the next item, false to stop, or null to wait for `resumeFeed`.
#[napi(catch_unwind)]
pub fn offer_item(env: Env, call: Unknown, sink: &External<Sink>, item: Unknown) -> Option<bool> {
    let Intake { feed, channel } = &sink.intake;
    let scope = Scope { env, call, mailbox: &channel.mailbox };
    let (list, position) =
        (Name::Plain(sink.kind.name), sink.position.replace(sink.position.get() + 1));
    let item = Arg { name: Name::Element(&list, position), value: Js::new(&scope, item) };
    let (demand, continues) = match (sink.kind.offer)(sink, &item) {
        Ok(demand) => (demand, demand != Demand::Stop),
        Err(error) => (Demand::Stop, feed.end(Err(error))),
    };
    if continues {
        channel.hold_process(&scope, true);
    }
    (demand != Demand::Wait).then_some(demand == Demand::More)
}

/// The source has ended, or has thrown.
#[napi(catch_unwind)]
pub fn end_feed(call: JsCall, sink: &External<Sink>, failed: bool, thrown: Unknown) {
    let scope = call.scope();
    let outcome =
        if failed { Err(scope.thrown(thrown)) } else { sink.rows.borrow().finish().map(drop) };
    if sink.intake.feed.end(outcome) {
        sink.intake.channel.hold_process(&scope, true);
    }
}

fn start(inputs: &Inputs, kind: &'static Kind) -> Result<Task> {
    let [items, given] = inputs.arguments([kind.name, "options"])?;
    items.check_awaited()?;
    // A string is iterable too, but its characters are not the keys that were meant.
    if items.kind() != Type::Object || !inputs.scope.is_iterable(*items)? {
        return Err(items.must_be("an iterable or an async iterable"));
    }
    let options = inputs.options(&given, &[&BATCH_OPTIONS, kind.options].concat())?;
    let rows = RowFilter::new(choices_in(&given, &options)?).into();
    let (setup, total) = (inputs.setup(&options)?, items.length().map(|total| total as usize));
    if setup.cancelled.is_cancelled() {
        return Err(ErrorKind::Aborted.into());
    }
    let batch = inputs.batch_options(&options)?;
    let (feed, restore) = match (kind.plan)(&options)? {
        Some(plan) => (Feed::new(&setup, plan, batch, total), None),
        None => {
            let restore = Restore::new(&setup, options.is_on("keepExisting")?, batch, total);
            (restore.feed.clone(), Some(restore))
        }
    };
    let intake = Intake { feed: feed.clone(), channel: inputs.channel.clone() };
    let sink = Sink {
        intake: intake.clone(),
        kind,
        values: inputs.values(),
        prefix: options.settings.prefix,
        position: 0.into(),
        rows,
        restore,
    };
    inputs.scope.feed(*items, External::new(sink))?;
    task(async move {
        let (totals, outcome) = feed.run(intake).await;
        let count = Output::of(&(kind.count)(&totals));
        let Err(error) = outcome else { return Ok(count) };
        let fields = vec![
            (kind.count_name, count),
            ("readCount", Output::of(&totals.read)),
            ("resumeAt", Output::of(&totals.resume_at())),
        ];
        Ok(Output::failure(DetailedError { error, fields, by_key: None }))
    })
}

impl Sink {
    fn offer(&self, command: Command) -> Result<Demand> {
        self.prefix.check(&command).map(|()| self.intake.feed.offer(command))
    }
}

impl Source for Intake {
    fn resume(&self, demand: Demand) {
        self.channel.post(move |scope| scope.resume_feed(demand == Demand::More));
    }

    fn note_idle(&self) {
        let Self { feed, channel } = self.clone();
        self.channel.post(move |scope| {
            if feed.is_idle() {
                channel.hold_process(scope, false);
            }
            Ok(())
        });
    }
}
