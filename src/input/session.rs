//! What lasts between the calls of one JavaScript thread: its settings and its connections.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Arg;
use super::tuning::{Tuning, if_defined, unknown_option};
use crate::database::Credentials;
use crate::error::Result;
use crate::node::{Caller, FetchTransport, Scope, Type};
use crate::transport::{NativeTransport, Transport};

#[derive(Default)]
pub struct Session {
    settings: RefCell<Settings>,
    native: OnceCell<Arc<NativeTransport>>,
    latest_credentials: RefCell<Option<([String; 2], Credentials)>>,
    ended: CancellationToken,
}

#[derive(Clone, Default)]
struct Settings {
    tuning: Tuning,
    uses_fetch: bool,
    is_silent: bool,
}

impl Session {
    /// Merges `options` into the settings, or changes nothing if one of them is bad.
    pub fn configure(&self, options: &Arg) -> Result<()> {
        let mut settings = self.settings.borrow().clone();
        let mut logger = None;
        for (name, value) in options.record()?.entries()? {
            let option = Arg::new(name.text().unwrap_or_default(), value);
            match &*option.name {
                "transport" => settings.uses_fetch = if_defined(&option, is_fetch)? == Some(true),
                "logger" => {
                    settings.is_silent = if_defined(&option, is_silent)? == Some(true);
                    logger = Some(value);
                }
                name if Tuning::NAMES.contains(&name) => settings.tuning.set(&option, options)?,
                name => return Err(unknown_option(name, &["transport", "logger"])),
            }
        }
        if let Some(logger) = logger {
            options.scope.invoke("useLogger", (logger,))?;
        }
        self.settings.replace(settings);
        Ok(())
    }

    pub fn wants_logs(&self) -> bool {
        !self.settings.borrow().is_silent
    }

    pub(super) fn tuning(&self) -> Tuning {
        self.settings.borrow().tuning.clone()
    }

    /// Checks a URL and a token, unless they are the same as the last time.
    pub fn credentials(&self, pair: [String; 2], names: [&str; 2]) -> Result<Credentials> {
        let mut latest = self.latest_credentials.borrow_mut();
        if let Some((_, known)) = latest.as_ref().filter(|(known, _)| *known == pair) {
            return Ok(known.clone());
        }
        let credentials = Credentials::new(&pair[0], &pair[1], names)?;
        *latest = Some((pair, credentials.clone()));
        Ok(credentials)
    }

    /// A new token, which is also cancelled if this worker is terminated.
    pub fn cancellation(&self) -> CancellationToken {
        self.ended.child_token()
    }

    pub(super) fn transport(&self, scope: &Scope, caller: &Caller) -> Result<Arc<dyn Transport>> {
        if self.settings.borrow().uses_fetch {
            return Ok(Arc::new(FetchTransport(caller.clone())));
        }
        if let Some(native) = self.native.get() {
            return Ok(native.clone());
        }
        let native =
            NativeTransport::new(scope.variable("NODE_EXTRA_CA_CERTS")?.as_deref(), caller)?;
        Ok(self.native.get_or_init(|| Arc::new(native)).clone())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

fn is_fetch(transport: &Arg) -> Result<bool> {
    match transport.text().as_deref() {
        Some("native") => Ok(false),
        Some("fetch") => Ok(true),
        _ => Err(transport.must_be("'native' or 'fetch'")),
    }
}

fn is_silent(logger: &Arg) -> Result<bool> {
    if logger.boolean() == Some(false) {
        return Ok(true);
    }
    for method in ["log", "warn", "error"] {
        if logger.field(method)?.kind() != Type::Function {
            return Err(logger.must_be("false, or an object with log, warn and error methods"));
        }
    }
    Ok(false)
}
