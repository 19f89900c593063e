//! How each kind of feed sends a group of its commands.

use std::mem::take;

use crate::client::{Call, Operation, Order};
use crate::helpers::batch::keep_last_for_each_key;
use crate::protocol::{Command, Effect, Route};

#[derive(Clone, Copy)]
pub enum Plan {
    /// Commands that each replace one key. Messages have this name.
    Replace(&'static str),
    Delete,
    Pipe {
        declared_effect: Option<Effect>,
    },
}

pub struct Item {
    pub position: usize,
    pub command: Command,
}

/// The items that travel together.
pub struct Load<Work> {
    pub work: Work,
    pub positions: Vec<usize>,
    /// How many earlier items it makes needless.
    pub superseded: usize,
    pub weight: u32,
    /// It starts after all earlier loads, and ends before any later one.
    pub runs_alone: bool,
    pub has_bytes: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// In an `MSET`, which is billed as one command.
    Merged,
    Listed,
    Alone,
}

impl Plan {
    pub(super) fn loads(self, group: Vec<Item>, call: &Call) -> Vec<Load<Operation>> {
        match self {
            Self::Replace(name) => replacements(group, call, name),
            Self::Delete => vec![Load::new(group, |deletions| Operation {
                order: Order::Strict,
                ..Operation::merged("DEL", deletions)
            })],
            Self::Pipe { declared_effect } => {
                // Such as `FLUSHDB`, which the order of keys cannot hold in its place.
                let names_no_key = |Item { command, .. }: &Item| {
                    command.effect != Effect::Read && command.keys.is_empty()
                };
                let runs_alone = group.iter().any(names_no_key);
                let load = Load::new(group, |commands| Operation {
                    key_label: Some(|key| ["pipe: a command on ", key].concat()),
                    order: Order::Strict,
                    declared_effect,
                    ..Operation::list(Route::Pipeline, commands, "pipe")
                });
                vec![Load { runs_alone, ..load }]
            }
        }
    }
}

fn replacements(mut group: Vec<Item>, call: &Call, name: &str) -> Vec<Load<Operation>> {
    let may_merge = !call.lacks_mset();
    let way_of = |Item { command, .. }: &Item| match command.word_count {
        _ if command.is_binary() || command.name != "SET" => Way::Alone,
        3 if may_merge => Way::Merged,
        _ => Way::Listed,
    };
    let count = group.len();
    // Loads that go different ways could not keep the order of a repeated key.
    if group.iter().any(|item| way_of(item) != way_of(&group[0])) {
        keep_last_for_each_key(&mut group, |item| &item.command);
    }
    let mut superseded = count - group.len();
    let (mut merged, mut listed, mut loads) = (Vec::new(), Vec::new(), Vec::new());
    let ordered = |operation| Operation {
        key_label: Some(|key| ["Redis SET ", key].concat()),
        order: Order::Strict,
        label: name.into(),
        ..operation
    };
    for item in group {
        match way_of(&item) {
            Way::Merged => merged.push(item),
            Way::Listed => listed.push(item),
            Way::Alone => loads.push(Load::new(vec![item], |mut commands| {
                let label = format!("Redis {} {}", commands[0].name, commands[0].keys[0]);
                Operation { label, order: Order::Strict, ..Operation::command(commands.remove(0)) }
            })),
        }
    }
    // One alone gains nothing from an `MSET`.
    if merged.len() == 1 {
        listed.append(&mut merged);
        listed.sort_by_key(|item| item.position);
    }
    if !merged.is_empty() {
        loads.push(Load::new(merged, |sets| ordered(Operation::merged("MSET", sets))));
    }
    if !listed.is_empty() {
        loads.push(Load::new(listed, |sets| ordered(Operation::list(Route::Pipeline, sets, name))));
    }
    loads.sort_by_key(|load| load.positions[0]);
    loads.iter_mut().for_each(|load| load.superseded = take(&mut superseded));
    loads
}

impl Load<Operation> {
    fn new(items: Vec<Item>, operation: impl FnOnce(Vec<Command>) -> Operation) -> Self {
        let (positions, commands): (_, Vec<_>) =
            items.into_iter().map(|item| (item.position, item.command)).unzip();
        let has_bytes = commands[0].is_binary();
        let work = operation(commands);
        Self { weight: work.weight(), work, positions, superseded: 0, runs_alone: false, has_bytes }
    }

    pub fn map<Work>(self, prepare: impl FnOnce(Operation) -> Work) -> Load<Work> {
        let Self { work, positions, superseded, weight, runs_alone, has_bytes } = self;
        Load { work: prepare(work), positions, superseded, weight, runs_alone, has_bytes }
    }
}
