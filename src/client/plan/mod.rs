//! What to send next, and what follows from an event. Nothing here awaits or reads a clock.

pub(super) mod decide;
pub(super) mod event;
pub(super) mod join;
pub(super) mod ledger;
pub(super) mod obstacle;
pub(super) mod part;
#[cfg(test)]
mod tests;
