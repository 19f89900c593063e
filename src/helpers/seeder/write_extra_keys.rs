//! `writeExtraKeys`: many `writeExtraKey`s in few requests.

use super::write_extra_key::{EXTRA_KEY_CONTRACT, extra_key_label};
use crate::client::{Driver, Operation, Order, Quirks, Setup};
use crate::error::Error;
use crate::helpers::common::batch::{Batch, BatchOptions, keep_last_for_each_key};
use crate::observer::Level;
use crate::protocol::{Command, Key, Route, Tally};

#[derive(Debug)]
pub(crate) struct ExtraKeysError {
    pub error: Error,
    pub written: Vec<Key>,
    pub failures: Vec<(Key, Error)>,
}

/// `sets` are plain `SET`s.
pub(crate) fn write_extra_keys(
    setup: &Setup,
    mut sets: Vec<Command>,
    atomic: bool,
    options: BatchOptions,
) -> Result<impl Future<Output = Result<(), ExtraKeysError>> + use<>, Error> {
    keep_last_for_each_key(&mut sets, |set| set);
    if let Some(max_bytes) = options.max_bytes.filter(|_| atomic) {
        check_size(&sets, max_bytes)?;
    }
    let keys: Vec<_> = sets.iter().map(|set| set.keys[0].clone()).collect();
    let batch = Batch::new(setup.call(EXTRA_KEY_CONTRACT), options, Some(keys.len()));
    let operation = |route, sets| Operation {
        key_label: Some(extra_key_label),
        order: Order::Strict,
        quirks: Quirks::ExtraKeys,
        ..Operation::list(route, sets, "Extra keys")
    };
    let drivers = if atomic {
        vec![Driver::new(&batch.call, operation(Route::Transaction, sets))]
    } else {
        batch.prepare_all(sets, |group| operation(Route::Pipeline, group))
    };

    Ok(async move {
        let (mut written, mut failures) = (Vec::new(), Vec::new());
        for (key, result) in keys.into_iter().zip(batch.run_all(drivers).await) {
            match result {
                Ok(_) => written.push(key),
                Err(error) => failures.push((key, error)),
            }
        }
        if let count @ 1.. = written.len() {
            batch.call.observer().log(Level::Log, format_args!("Extra keys: {count} written"));
        }
        // An abort or an exception from `onProgress` takes precedence over a server error.
        let errors = || failures.iter().map(|(_, error)| error);
        let aborted = errors().find(|error| error.is_aborted()).cloned();
        match aborted.or(batch.pace.check().err()).or_else(|| errors().next().cloned()) {
            Some(error) => {
                Err(ExtraKeysError { error: batch.call.failed(error), written, failures })
            }
            None => Ok(()),
        }
    })
}

fn check_size(sets: &[Command], max_bytes: usize) -> Result<(), Error> {
    let mut tally = Tally::default();
    sets.iter().for_each(|set| tally.add(1, set.bytes()));
    match tally.bytes() + "[".len() {
        bytes if bytes > max_bytes => Err(Error::bad_input(format!(
            "Extra keys: an atomic batch is one request, and its {bytes} bytes are over maxBytes"
        ))),
        _ => Ok(()),
    }
}
