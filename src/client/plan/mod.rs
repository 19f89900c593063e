//! What to send next, and what follows from an event. Nothing here awaits, locks or reads a clock.

pub mod decide;
pub mod event;
pub mod join;
pub mod ledger;
pub mod obstacle;
pub mod part;
#[cfg(test)]
mod tests;
