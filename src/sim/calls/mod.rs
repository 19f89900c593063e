//! Every kind of call, on few keys. Each write has a tag of its own among its words, by which the
//! invariants find it in Redis's log.

mod bulk;
mod caller;
mod commands;
mod locks;
mod values;

use std::sync::Arc;

use fastrand::Rng;

use self::caller::{Caller, LOCK_TTL};
pub(super) use self::caller::{Plan, Surroundings};
use crate::client::Setup;

pub(super) fn start(
    world: Arc<dyn Surroundings>,
    number: usize,
    setup: Setup,
    mut random: Rng,
    key_to_set: Option<&str>,
) -> Plan {
    let on_data: [fn(Caller) -> Plan; 26] = [
        Caller::command,
        Caller::command,
        Caller::command,
        Caller::command,
        Caller::command,
        Caller::command,
        Caller::pipeline,
        Caller::pipeline,
        Caller::forward,
        Caller::write,
        Caller::write,
        Caller::write_with_meta,
        Caller::write_extra_keys,
        Caller::set_many,
        Caller::delete_many,
        Caller::read,
        Caller::read,
        Caller::get_many,
        Caller::upkeep,
        Caller::command_with_bytes,
        Caller::update,
        Caller::pipe,
        Caller::entries,
        Caller::dump,
        Caller::restore,
        Caller::store_run,
    ];
    let call = match random.u8(..25) {
        0 if setup.fence.is_none() => Caller::with_lock,
        1 if setup.fence.is_none() => Caller::lock_and_release,
        _ => random.choice(on_data).unwrap(),
    };
    let caller =
        Caller { world, number, setup, random, steps: Vec::new(), oddities: Default::default() };
    match key_to_set {
        Some(key) => caller.set(key),
        None => call(caller),
    }
}

/// What another process does meanwhile.
pub(super) fn interference(random: &mut Rng) -> String {
    let (key, tag) = (random.u8(..2), random.u32(..1000));
    match random.u8(..5) {
        0 => format!("SET value{key} other{tag}"),
        1 => format!("RPUSH list{key} other{tag}"),
        2 => format!("INCRBY count{key} {tag}"),
        3 => format!("SET seed-lock:{key} other PX {LOCK_TTL}"),
        _ => format!("DEL seed-lock:{key}"),
    }
}
