//! `writeExtraKey`: stores one value, and tries three times before it throws.

use crate::client::Setup;
use crate::error::Result;
use crate::helpers::values::set::{Write, store};
use crate::observer::Level;
use crate::retry::Policy;

pub(super) const EXTRA_KEY_CONTRACT: Policy = Policy::with_timeout_secs(10);

pub(crate) fn write_extra_key(
    setup: &Setup,
    write: Write,
) -> impl Future<Output = Result<()>> + use<> {
    let (call, label) = (setup.call(EXTRA_KEY_CONTRACT), extra_key_label(&write.key));
    let stored = store(&call, write.into_command(), label.clone());
    async move {
        stored.await?;
        call.observer().log(Level::Log, format_args!("{label}: written"));
        Ok(())
    }
}

pub(crate) fn extra_key_label(key: &str) -> String {
    ["Extra key ", key].concat()
}
