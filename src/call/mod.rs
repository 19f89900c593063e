//! One call of a helper: its database, its policy, and the requests it makes under them.

mod exchange;
mod hedge;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::database::{Credentials, Database, Turn};
use crate::error::Result;
use crate::observer::Observer;
use crate::retry::Retrier;
use crate::upstash::reply::Reader;
use crate::upstash::{Effect, Request};
use exchange::Exchange;

pub struct Call {
    pub retrier: Retrier,
    credentials: Credentials,
}

impl Call {
    pub fn new(retrier: Retrier, credentials: Credentials) -> Arc<Self> {
        Arc::new(Self { retrier, credentials })
    }

    pub fn database(&self) -> &Database {
        &self.credentials.database
    }

    pub fn observer(&self) -> &dyn Observer {
        &*self.retrier.observer
    }

    pub async fn wait_for(&self, turn: &mut Turn) -> Result<()> {
        self.retrier.bounded(turn.arrival()).await
    }

    /// Sends `request`, and retries it as far as its effect and the policy allow.
    pub async fn send<T: Send + 'static>(
        self: &Arc<Self>,
        request: Request,
        read: Reader<T>,
    ) -> Result<T> {
        let request = Arc::new(request);
        let attempt = |number| self.send_once(number, request.clone(), read);
        self.retrier.run(request.effect.repeat(), attempt).await
    }

    /// For helpers that run the retry loop around more than one request.
    pub async fn send_once<T: Send + 'static>(
        self: &Arc<Self>,
        attempt: u32,
        request: impl Into<Arc<Request>>,
        read: Reader<T>,
    ) -> Result<T> {
        let exchange = Exchange { call: self.clone(), request: request.into(), attempt, read };
        self.retrier.bounded(self.dispatch(exchange)).await?
    }

    /// The timeout and the hedge delay start only once the request can leave.
    async fn dispatch<T: Send + 'static>(&self, exchange: Exchange<T>) -> Result<T> {
        let (database, request) = (self.database(), &exchange.request);
        if request.effect != Effect::Read {
            database.stragglers.clear_of(&request.names).await;
        }
        let slot = database.slot(request.urgent).await;
        database.hedge_budget.count_request();
        match self.retrier.policy.hedge_after {
            Some(delay) if request.may_be_hedged() => hedge::race(exchange, slot, delay).await,
            _ => exchange.run(slot, false).await,
        }
    }
}
