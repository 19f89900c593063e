//! What the checks share: their own keys, and helpers that send commands and compare results.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use super::tap::Tap;
use crate::client::{Defaults, ExactlyOnce, Link, Settings, Setup};
use crate::error::{Error, ErrorKind, RefusalKind, Result, cut};
use crate::helpers::STANDARD;
use crate::helpers::values::command::{CommandOptions, run_command};
use crate::helpers::values::pipeline::{PipelineOptions, run_pipeline};
use crate::protocol::{Argument, Command, Ttl, entry_json};

pub(super) const TTL: Ttl = Ttl::new(60);

/// The outcome of a check. `Ok` holds any detail to show in the row.
pub(super) type Finding = Result<String, Shortfall>;

pub(super) enum Shortfall {
    NotOffered(String),
    Broken(String),
}

pub(super) struct Trial {
    pub setup: Setup,
    pub tap: Arc<Tap>,
    prefix: String,
}

impl Trial {
    pub(super) fn new(setup: Setup) -> Self {
        let tap = Tap::new(&setup);
        // One retry survives a brief failure, and keeps the number of billed commands bounded.
        let settings = Settings {
            retries: Some(1),
            base_delay: Some(Duration::from_millis(200)),
            timeout: Some(Duration::from_secs(5)),
            exactly_once: Some(ExactlyOnce::Off),
            ..Settings::default()
        };
        let link = Link { transport: tap.clone(), ..setup.link };
        let setup = Setup { settings, link, ..setup };
        let prefix = format!("seed-check:{}", setup.call(STANDARD).unique_id());
        Self { setup, tap, prefix }
    }

    pub(super) fn key(&self, name: &str) -> String {
        format!("{}:{name}", self.prefix)
    }

    /// Returns a setup with the default `exactlyOnce` of a client.
    pub(super) fn by_default(&self) -> Setup {
        let mut setup = self.setup.clone();
        setup.settings.exactly_once = Some(Defaults::SAFE.exactly_once);
        setup
    }

    /// Gives the result as JSON.
    pub(super) async fn send(&self, setup: &Setup, line: &str) -> Result<String> {
        self.send_command(setup, self.parse(line)).await
    }

    pub(super) async fn send_command(&self, setup: &Setup, command: Command) -> Result<String> {
        Ok(run_command(setup, command, CommandOptions::default()).await?.json().into())
    }

    /// Gives each entry as JSON.
    pub(super) async fn send_all(
        &self,
        setup: &Setup,
        lines: &[&str],
        atomic: bool,
    ) -> Result<Vec<String>> {
        let commands = lines.iter().map(|line| self.parse(line)).collect();
        let options = PipelineOptions { atomic, keep_errors: true, ..Default::default() };
        let entries = run_pipeline(setup, commands, options).await.map_err(|it| it.error)?;
        Ok(entries.into_iter().map(entry_json).collect())
    }

    /// In `line`, `@name` stands for one of the check's keys, and `TTL` for their time to live.
    fn parse(&self, line: &str) -> Command {
        let argument = |argument| match argument {
            "TTL" => Argument::from(TTL),
            argument => {
                argument.strip_prefix('@').map_or(argument.into(), |name| self.key(name).into())
            }
        };
        Command::new(&line.split(' ').map(argument).collect::<Vec<_>>())
    }
}

pub(super) fn expect<T: Debug + PartialEq>(what: &str, got: T, wanted: T) -> Finding {
    if got == wanted {
        return Ok(String::new());
    }
    let got = format!("{got:?}");
    Err(Shortfall::Broken(format!("{what} {}, not {wanted:?}", cut(&got, 80))))
}

impl From<Error> for Shortfall {
    fn from(error: Error) -> Self {
        let is_refused = matches!(*error.kind, ErrorKind::Unsupported(_))
            || error.kind.status() == Some(404)
            || error.kind.refusal_kind() == Some(RefusalKind::Forbidden);
        if is_refused {
            Self::NotOffered(error.to_string())
        } else {
            Self::Broken(error.with_cause())
        }
    }
}
