//! A client's settings. The top-level exports are one client, and `createClient` makes others.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::bridge::thread::Thread;
use super::bridge::value::Type;
use super::input::argument::Arg;
use super::input::options::{
    LOCK, NEVER_SHORTEN, STAGING, fence_in, if_defined, refuse_unset, set_shared, unknown_option,
};
use super::values::Values;
use crate::client::{Fence, Meter, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::Prefix;

const VALUES: &str = "values";
const PREFIX: &str = "prefix";

pub struct Client {
    pub thread: Rc<Thread>,
    pub config: RefCell<Config>,
    pub meter: Arc<Meter>,
    pub is_top_level: bool,
}

#[derive(Clone, Default)]
pub struct Config {
    pub settings: Settings,
    pub uses_fetch: bool,
    pub is_silent: bool,
    pub values: Values,
    /// The lock that every write depends on, unless the call names another.
    pub fence: Option<Arc<Fence>>,
}

impl Client {
    pub fn top_level(thread: Thread) -> Self {
        Self { is_top_level: true, ..Self::on(Rc::new(thread)) }
    }

    fn on(thread: Rc<Thread>) -> Self {
        Self { thread, config: RefCell::default(), meter: Arc::default(), is_top_level: false }
    }

    /// Creates another client on the same thread. The new client inherits no settings.
    pub fn sibling(&self, settings: &Arg) -> Result<Self> {
        let client = Self::on(self.thread.clone());
        if !settings.is_nullish() {
            let mut names =
                settings.record()?.entries()?.into_iter().filter_map(|(name, _)| name.text());
            let names_a_database = names.any(|name| name == "url" || name == "token");
            let missing =
                || Error::bad_input("url and token were given, but are undefined or empty");
            refuse_unset(settings, PREFIX)?;
            client.configure(settings, &[VALUES, PREFIX, LOCK]).map_err(|error| {
                match *error.kind {
                    ErrorKind::MissingCredentials => missing(),
                    _ => error,
                }
            })?;
            if names_a_database && client.config.borrow().settings.credentials.is_none() {
                return Err(missing());
            }
        }
        let mut config = client.config.take();
        config.settings.auto_pipeline.get_or_insert(true);
        config.settings.checks_text = true;
        client.config.replace(config);
        Ok(client)
    }

    /// Merges `options` into the settings, or changes nothing if any option is invalid. `own_names`
    /// are the options that this client takes beyond the common options.
    pub fn configure(&self, options: &Arg, own_names: &[&str]) -> Result<()> {
        let mut config = self.config.borrow().clone();
        let mut logger = None;
        for (name, value) in options.record()?.entries()? {
            let name = name.text().unwrap_or_default();
            let option = Arg::new(&name, value);
            match &*name {
                "transport" => config.uses_fetch = if_defined(&option, is_fetch)? == Some(true),
                "logger" => {
                    config.is_silent = if_defined(&option, is_silent)? == Some(true);
                    logger = Some(value);
                }
                STAGING => config.settings.staging = if_defined(&option, Arg::flag)?,
                NEVER_SHORTEN => config.settings.never_shorten = if_defined(&option, Arg::flag)?,
                "renewLocks" => config.settings.renew_locks = if_defined(&option, Arg::flag)?,
                VALUES if own_names.contains(&VALUES) => {
                    config.values = if_defined(&option, Values::named)?.unwrap_or_default();
                }
                PREFIX if own_names.contains(&PREFIX) => {
                    config.settings.prefix = Prefix::new(&option.string()?)?;
                }
                LOCK if own_names.contains(&LOCK) => config.fence = if_defined(&option, fence_in)?,
                name if set_shared(&mut config.settings, &self.thread, name, &option, options)? => {
                }
                name => {
                    let known =
                        [&["transport", "logger", STAGING, NEVER_SHORTEN, "renewLocks"], own_names]
                            .concat();
                    return Err(unknown_option(name, &known));
                }
            }
        }
        if let Some(logger) = logger {
            options.scope.use_logger(logger)?;
        }
        self.config.replace(config);
        Ok(())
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
    for method in [c"log", c"warn", c"error"] {
        if logger.field(method)?.kind() != Type::Function {
            return Err(logger.must_be("false, or an object with log, warn and error methods"));
        }
    }
    Ok(false)
}
