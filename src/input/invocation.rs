//! What a helper is handed when JavaScript calls it, and how it makes a `Call` of that.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Arg, Options, Session};
use crate::call::Call;
use crate::error::Result;
use crate::node::{Caller, Scope};
use crate::retry::{Policy, Retrier};

const URL_VARIABLE: &str = "UPSTASH_REDIS_REST_URL";
const TOKEN_VARIABLE: &str = "UPSTASH_REDIS_REST_TOKEN";

pub struct Invocation<'a> {
    pub scope: &'a Scope<'a>,
    pub session: &'a Session,
    pub caller: Caller,
}

impl<'a> Invocation<'a> {
    pub fn new(scope: &'a Scope<'a>, session: &'a Session, caller: Caller) -> Self {
        Self { scope, session, caller }
    }

    pub fn arguments<const N: usize>(&self, names: [&'static str; N]) -> Result<[Arg<'a>; N]> {
        Arg::list(self.scope, names)
    }

    /// For a helper that follows `configure` alone.
    pub fn no_options(&self) -> Options<'a> {
        Options::none(self.session.tuning())
    }

    /// Refuses an unknown option: a misspelt `neverShorten` must not shorten a TTL.
    pub fn options(&self, options: &Arg<'a>, own_names: &[&str]) -> Result<Options<'a>> {
        self.no_options().read(options, own_names, Err)
    }

    /// Only warns of an unknown option, for the objects that existing seeders already pass.
    pub fn established_options(
        &self,
        options: &Arg<'a>,
        own_names: &[&str],
    ) -> Result<Options<'a>> {
        self.no_options().read(options, own_names, |unknown| {
            self.caller.warn(format_args!("  WARNING: ignoring {unknown}"));
            Ok(())
        })
    }

    /// `contract` is the helper's retry contract, which `options` may override.
    pub fn call(&self, contract: Policy, options: &Options) -> Result<Arc<Call>> {
        let credentials = match &options.tuning.credentials {
            Some(credentials) => credentials.clone(),
            None => {
                let url = self.scope.variable(URL_VARIABLE)?.unwrap_or_default();
                let token = self.scope.variable(TOKEN_VARIABLE)?.unwrap_or_default();
                self.session.credentials([url, token], [URL_VARIABLE, TOKEN_VARIABLE])?
            }
        };
        let cancelled = options.get("signal", |signal| self.scope.watch(signal.value))?;
        let cancelled = cancelled.unwrap_or_else(|| self.session.cancellation());
        Ok(Call::new(self.retrier_until(options.tuning.over(contract), cancelled)?, credentials))
    }

    /// A retry loop that no option of `configure` changes.
    pub fn retrier(&self, policy: Policy) -> Result<Retrier> {
        self.retrier_until(policy, self.session.cancellation())
    }

    fn retrier_until(&self, policy: Policy, cancelled: CancellationToken) -> Result<Retrier> {
        let policy = Policy { sleep_cap: self.sleep_cap()?, ..policy };
        let transport = self.session.transport(self.scope, &self.caller)?;
        Ok(Retrier::new(policy, transport, Arc::new(self.caller.clone()), cancelled))
    }

    /// Only Node's test runner may shorten sleeps, so a stray variable cannot harm production.
    fn sleep_cap(&self) -> Result<Option<Duration>> {
        if self.scope.variable("NODE_TEST_CONTEXT")?.is_none() {
            return Ok(None);
        }
        let millis = self.scope.variable("WM_SEED_RETRY_DELAY_MS")?;
        let millis = millis.and_then(|millis| millis.trim().parse::<f64>().ok());
        Ok(millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok()))
    }
}
