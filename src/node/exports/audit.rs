//! What the command line needs to check the rows of a file, and to compare them with a database.

use std::sync::Arc;

use napi::bindgen_prelude::External;
use napi_derive::napi;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::helpers::backup::{self, Expectations, Expected, RowFilter};
use crate::node::input::argument::Arg;
use crate::node::input::rows::{CHOICES, admit_row, choices_in};
use crate::node::js_call::{JsCall, resolve};
use crate::node::output::Output;

struct Audit {
    sequence: RowFilter,
    /// `None` if the rows are only checked.
    expectations: Option<Expectations>,
}

/// Gives the handle that the other steps take.
#[napi]
pub fn open_audit(call: JsCall) {
    call.run_sync(|inputs| {
        let [compares, given] = inputs.arguments(["compares", "options"])?;
        let sequence = RowFilter::new(choices_in(&given, &inputs.options(&given, &CHOICES)?)?);
        let audit = Audit { sequence, expectations: compares.flag()?.then(Expectations::default) };
        Ok(Output::with(|scope| scope.value(External::new(Arc::new(Mutex::new(audit))))))
    });
}

/// Throws for a bad row. Returns whether enough keys are waiting for `compareRows`.
#[napi]
pub fn audit_row(call: JsCall) {
    call.run_sync(|inputs| {
        let [audit, row] = inputs.arguments(["audit", "row"])?;
        let audit = audit_in(&audit)?;
        let Audit { sequence, expectations } = &mut *audit.lock();
        if let (Some(row), Some(expectations)) = (admit_row(&row, sequence)?, &mut *expectations) {
            expectations.add(row);
        }
        let is_full = expectations.as_ref().is_some_and(Expectations::is_full);
        Ok(Output::with(move |scope| scope.value(is_full)))
    });
}

/// Resolves to the differences in the keys that were added since the last call.
#[napi]
pub fn compare_rows(call: JsCall) {
    call.run(|inputs| {
        let [audit] = inputs.arguments(["audit"])?;
        let setup = inputs.setup(&inputs.no_options())?;
        resolve(backup::verify(&setup, waiting_keys(&audit)?), |found| Output::of(&found))
    });
}

/// Resolves to how many of the keys that were added since the last call are in the database.
#[napi]
pub fn count_existing(call: JsCall) {
    call.run(|inputs| {
        let [audit] = inputs.arguments(["audit"])?;
        let setup = inputs.setup(&inputs.no_options())?;
        resolve(backup::count_existing(setup, waiting_keys(&audit)?), |it| Output::of(&it))
    });
}

/// Throws if a key lacks its last piece. Gives the counts of keys.
#[napi]
pub fn close_audit(call: JsCall) {
    call.run_sync(|inputs| {
        let [audit] = inputs.arguments(["audit"])?;
        Ok(Output::of(&audit_in(&audit)?.lock().sequence.finish()?))
    });
}

fn waiting_keys(audit: &Arg) -> Result<Vec<Expected>> {
    Ok(audit_in(audit)?.lock().expectations.as_mut().map(Expectations::take).unwrap_or_default())
}

fn audit_in(given: &Arg) -> Result<Arc<Mutex<Audit>>> {
    given.external().ok_or_else(|| Error::internal("the audit is missing"))
}
