//! How each kind of feed sends a group of its items.

use std::mem::take;

use foldhash::HashSet;
use futures_util::future::BoxFuture;

use crate::client::{Ability, Call, Operation, Order, Pace};
use crate::error::Result;
use crate::helpers::common::batch::{Batch, keep_last_for_each_key};
use crate::protocol::{Command, Effect, Route};

pub(crate) enum Plan {
    SetMany,
    Restore { keeps_existing: bool, send_steps: Box<SendSteps> },
    Delete,
    Pipe { declared_effect: Option<Effect> },
}

/// Sends the oldest so many steps, and gives for each whether it stored its key.
type SendSteps = dyn Fn(usize, &Batch) -> BoxFuture<'static, Vec<Result<bool>>> + Send + Sync;

/// Some of the work for one piece of a key.
pub(crate) enum Work {
    Set(Command),
    /// Work that the plan holds and sends itself.
    Step {
        key: String,
        bytes: usize,
    },
}

/// One item of the source may become several `Item`s, which all have the same position.
pub(super) struct Item<T> {
    pub position: usize,
    pub work: T,
}

/// The items offered since the last group was closed. Only `restore` has steps.
#[derive(Default)]
pub(super) struct Group {
    pub commands: Vec<Item<Command>>,
    pub steps: Vec<Item<()>>,
    pub keys_of_steps: HashSet<String>,
}

/// The items that are sent together.
pub(super) struct Load<T> {
    pub work: T,
    pub positions: Vec<usize>,
    /// How many items were dropped because a later item writes the same key.
    pub superseded: usize,
    pub weight: u32,
    /// Whether this load must start after all earlier loads end, and end before later loads start.
    pub runs_alone: bool,
}

impl Group {
    pub(super) fn is_empty(&self) -> bool {
        self.commands.is_empty() && self.steps.is_empty()
    }
}

impl Plan {
    pub(super) fn loads(&self, group: Vec<Item<Command>>, call: &Call) -> Vec<Load<Operation>> {
        match *self {
            _ if group.is_empty() => Vec::new(),
            Self::SetMany => replacements(group, call, "setMany"),
            Self::Restore { .. } => replacements(group, call, "restore"),
            Self::Delete => vec![Load::of_commands(group, |deletions| Operation {
                order: Order::Strict,
                ..Operation::merged("DEL", deletions)
            })],
            Self::Pipe { declared_effect } => {
                // Ordering by key cannot order a write that names no key, such as `FLUSHDB`.
                let names_no_key = |Item { work, .. }: &Item<Command>| {
                    work.effect != Effect::Read && work.keys.is_empty()
                };
                let runs_alone = group.iter().any(names_no_key);
                let load = Load::of_commands(group, |commands| Operation {
                    key_label: Some(|key| ["pipe: a command on ", key].concat()),
                    order: Order::Strict,
                    declared_effect,
                    ..Operation::list(Route::Pipeline, commands, "pipe")
                });
                vec![Load { runs_alone, ..load }]
            }
        }
    }

    pub(super) fn keeps_existing(&self) -> bool {
        matches!(self, Self::Restore { keeps_existing: true, .. })
    }
}

/// Builds the loads for a group of `SET`s. The `SET`s with no flags are merged into an `MSET`,
/// which is billed as one command.
fn replacements(mut group: Vec<Item<Command>>, call: &Call, name: &str) -> Vec<Load<Operation>> {
    let may_merge = !call.lacks(Ability::Mset);
    let merges = |item: &Item<Command>| may_merge && item.work.argc == 3;
    let count = group.len();
    // Order is lost between the `MSET` and the pipeline, so only each key's last write is kept.
    if group.iter().any(|item| merges(item) != merges(&group[0])) {
        keep_last_for_each_key(&mut group, |item| &item.work);
    }
    let mut superseded = count - group.len();
    let (mut merged, mut listed): (Vec<_>, Vec<_>) = group.into_iter().partition(merges);
    let ordered = |operation| Operation {
        key_label: Some(|key| ["Redis SET ", key].concat()),
        order: Order::Strict,
        label: name.into(),
        ..operation
    };
    // A single `SET` gains nothing from an `MSET`.
    if merged.len() == 1 {
        listed.append(&mut merged);
        listed.sort_by_key(|item| item.position);
    }
    let mut loads = Vec::new();
    if !merged.is_empty() {
        loads.push(Load::of_commands(merged, |sets| ordered(Operation::merged("MSET", sets))));
    }
    if !listed.is_empty() {
        loads.push(Load::of_commands(listed, |sets| {
            ordered(Operation::list(Route::Pipeline, sets, name))
        }));
    }
    loads.sort_by_key(|load| load.positions[0]);
    loads.iter_mut().for_each(|load| load.superseded = take(&mut superseded));
    loads
}

impl Load<Operation> {
    fn of_commands(
        items: Vec<Item<Command>>,
        operation: impl FnOnce(Vec<Command>) -> Operation,
    ) -> Self {
        let load = Load::new(items).map(operation);
        Self { weight: load.work.weight(), ..load }
    }
}

impl<T> Load<Vec<T>> {
    pub(super) fn new(items: Vec<Item<T>>) -> Self {
        let (positions, work) = items.into_iter().map(|item| (item.position, item.work)).unzip();
        Self { work, positions, superseded: 0, weight: Pace::FULL, runs_alone: false }
    }
}

impl<T> Load<T> {
    pub(super) fn map<Next>(self, prepare: impl FnOnce(T) -> Next) -> Load<Next> {
        let Self { work, positions, superseded, weight, runs_alone } = self;
        Load { work: prepare(work), positions, superseded, weight, runs_alone }
    }
}
