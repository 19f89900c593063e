//! `get`, and the one `GET` with which other helpers read a value.

use crate::client::{Driver, Operation, Order, Reading, Setup};
use crate::error::{Error, ErrorKind, Result};
use crate::helpers::STANDARD;
use crate::protocol::{Command, Stored};
use crate::retry::Policy;

/// What a read found, and the attempts that it took.
#[derive(Debug)]
pub struct Found {
    pub key: String,
    pub stored: Stored,
    pub attempts: u32,
}

pub(crate) fn get(setup: &Setup, key: String) -> impl Future<Output = Result<Found>> + use<> {
    let get = Operation::command(Command::on_key("GET", &key));
    let label = ["Redis GET ", &key].concat();
    find(
        setup,
        STANDARD,
        Operation { label, reading: Reading::Text, checks_text: true, ..get },
        key,
    )
}

pub(crate) fn find(
    setup: &Setup,
    contract: Policy,
    get: Operation,
    key: String,
) -> impl Future<Output = Result<Found>> + use<> {
    let driver =
        Driver::new(&setup.call(contract), Operation { order: Order::WhenPipelined, ..get });
    async move {
        let (value, attempts) = driver.value().await?;
        Ok(Found { key, stored: value.into_stored(), attempts })
    }
}

impl Found {
    pub fn not_json(self) -> Error {
        Error::from(ErrorKind::StoredNotJson { key: self.key }).after(self.attempts)
    }
}
