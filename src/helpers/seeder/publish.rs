//! `atomicPublish`, once its hooks have run: replaces a canonical key.

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::client::{Call, Driver, Operation, Order, Setup};
use crate::error::{ErrorKind, Result};
use crate::helpers::STANDARD;
use crate::helpers::values::set::Write;
use crate::limits::PUBLISHED_BYTES;
use crate::protocol::{Command, Ttl};

const STAGING_TTL: Ttl = Ttl::new(300);

/// A publisher is created before the hooks run, so that the deadline covers the hooks too.
pub(crate) struct Publisher {
    pub call: Arc<Call>,
    is_staged: bool,
}

impl Publisher {
    pub(crate) fn new(setup: &Setup) -> Self {
        let is_staged = setup.settings.staging.unwrap_or(setup.defaults.staging);
        Self { call: setup.call(STANDARD), is_staged }
    }

    pub(crate) fn publish(self, write: Write) -> Result<impl Future<Output = Result<()>> + use<>> {
        let (Self { call, is_staged }, Write { key, value, ttl }) = (self, write);
        if value.len() > PUBLISHED_BYTES {
            return Err(ErrorKind::PayloadTooLarge { bytes: value.len() }.into());
        }
        let set = Operation::command(Command::set(&key, &value, ttl));
        let set = Mutex::new(Driver::new(&call, Operation { order: Order::Strict, ..set }));
        let staged_value = is_staged.then_some(value);

        Ok(async move {
            let attempt = async |number| {
                let mut set = set.lock().await;
                let Some(value) = &staged_value else {
                    return set.try_once(number).await.map(|_| None);
                };
                let staging_key = format!("{key}:staging:{}", call.unique_id());
                let stage =
                    Operation::command(Command::set(&staging_key, value, Some(STAGING_TTL)));
                Driver::new(&call, stage.auxiliary()).ahead_of(&set).try_once(number).await?;
                set.try_once(number).await.map(|_| Some((number, staging_key)))
            };
            let staged = call.retry(&attempt).await?;
            drop(set);
            if let Some((number, staging_key)) = staged {
                // A failure is ignored: the data is published, and a leftover staging key expires.
                let delete = Operation::command(Command::on_key("DEL", &staging_key));
                Driver::new(&call, delete).try_once(number).await.ok();
            }
            Ok(())
        })
    }
}
