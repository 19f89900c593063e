//! What an export is handed when JavaScript calls it, and how its work is started.
//!
//! An async export has two parts. The first part runs inside the JavaScript call: it reads the
//! arguments and calls a helper. It returns the second part, a task for the network thread. An
//! error from either part rejects the promise.

use std::array;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use napi::bindgen_prelude::{External, FromNapiValue, Unknown};
use napi::{Env, sys};

use super::bridge::engine::native_client;
use super::bridge::js_channel::JsChannel;
use super::bridge::runtime;
use super::bridge::scope::Scope;
use super::bridge::thread::{Start, sleep_cap};
use super::bridge::value::Js;
use super::client::Client;
use super::input::argument::Arg;
use super::input::options::{LOCK, Options, SIGNAL, fence_in};
use super::output::{Integers, Output, settle};
use super::values::Values;
use crate::client::{Credentials, Defaults, Link, Owner, Setup};
use crate::error::{Error, Result};
use crate::helpers::common::batch::BatchOptions;
use crate::helpers::common::progress::OnProgress;
use crate::observer::Observer;

pub(super) type Task<T = Output> = BoxFuture<'static, Result<T>>;

pub(super) const BATCH_OPTIONS: [&str; 2] = ["maxBytes", "onProgress"];

/// The one argument of an export: a `Call` of `lib/core/call.js`.
pub struct JsCall<'env> {
    env: Env,
    call: Unknown<'env>,
    client: &'env Client,
}

/// The arguments, the client and the environment of a call, while JavaScript is still inside it.
pub struct Inputs<'a> {
    pub scope: &'a Scope<'a>,
    pub client: &'a Client,
    pub channel: Arc<JsChannel>,
    start: Cell<Start>,
}

impl FromNapiValue for JsCall<'_> {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> napi::Result<Self> {
        // SAFETY: napi passes live handles.
        let (call, env) = (unsafe { Unknown::from_napi_value(env, value)? }, Env::from_raw(env));
        let client = <&External<Client>>::from_unknown(native_client(env, call)?)?;
        Ok(Self { env, call, client })
    }
}

impl JsCall<'_> {
    pub fn scope(&self) -> Scope<'_> {
        Scope { env: self.env, call: self.call, mailbox: &self.client.thread.mailbox }
    }

    pub fn client(&self) -> &Client {
        self.client
    }

    pub fn run_sync(self, export: fn(&Inputs) -> Result<Output>) {
        let scope = self.scope();
        settle(&scope, self.inputs(&scope).and_then(|inputs| unless_it_panics(|| export(&inputs))));
    }

    /// Runs the export's first part synchronously, so that values are captured at the moment of the
    /// call, and calls queue in the order in which they were made.
    pub fn run(self, export: fn(&Inputs) -> Result<Task>) {
        let scope = self.scope();
        let inputs = match self.inputs(&scope) {
            Ok(inputs) => inputs,
            Err(error) => return settle(&scope, Err(error)),
        };
        let channel = inputs.channel.clone();
        channel.hold_process(&scope, true);
        let task = unless_it_panics(|| export(&inputs));
        let task = AssertUnwindSafe(async { task?.await }).catch_unwind();
        let conclude = move |outcome| {
            let own = channel.clone();
            channel.post(move |scope| {
                own.hold_process(scope, false);
                settle(scope, outcome);
                Ok(())
            });
        };
        match runtime::handle() {
            Ok(runtime) => {
                let task = async move { conclude(task.await.unwrap_or_else(|_| Err(panicked()))) };
                let Inputs { start, channel, .. } = &inputs;
                self.client.thread.start(start.get(), channel, Box::pin(task), runtime);
            }
            // With no network thread, a helper that never rejects still has its fallback ready.
            Err(error) => {
                conclude(task.now_or_never().and_then(|ran| ran.ok()).unwrap_or(Err(error)))
            }
        }
    }

    fn inputs<'a>(&'a self, scope: &'a Scope<'a>) -> Result<Inputs<'a>> {
        let channel = JsChannel {
            mailbox: scope.mailbox.clone(),
            id: scope.call_id()?,
            wants_logs: !self.client.config.borrow().is_silent,
            wants_traces: scope.wants_traces()?,
            wants_debug: self.client.thread.wants_debug,
            holds_process: false.into(),
        };
        Ok(Inputs {
            scope,
            client: self.client,
            channel: Arc::new(channel),
            start: Cell::new(Start::AtOnce),
        })
    }
}

impl<'a> Inputs<'a> {
    pub fn arguments<const N: usize>(&self, names: [&'static str; N]) -> Result<[Arg<'a>; N]> {
        let given = self.scope.arguments()?;
        let mut arguments = array::from_fn(|index| Arg::new(names[index], given));
        for (argument, index) in arguments.iter_mut().zip(0..) {
            argument.value = given.item(index)?;
        }
        Ok(arguments)
    }

    pub fn no_options(&self) -> Options<'a> {
        Options::none(self.client.config.borrow().settings.clone())
    }

    /// Refuses an unknown option: a misspelt `neverShorten` must not shorten a TTL.
    pub fn options(&self, options: &Arg<'a>, own_names: &[&'static str]) -> Result<Options<'a>> {
        self.no_options().and(&self.client.thread, options, own_names, Err)
    }

    /// Only warns of an unknown option, because existing seeders already pass these objects.
    pub fn established_options(
        &self,
        options: &Arg<'a>,
        own_names: &[&'static str],
    ) -> Result<Options<'a>> {
        self.no_options().and(&self.client.thread, options, own_names, |unknown| {
            self.observer().warn(format_args!("WARNING: ignoring {unknown}"));
            Ok(())
        })
    }

    /// For a helper that takes only the options common to all helpers.
    pub fn common_setup(&self, options: &Arg<'a>) -> Result<Setup> {
        self.setup(&self.options(options, &[])?)
    }

    pub fn setup(&self, options: &Options) -> Result<Setup> {
        self.setup_for(self.credentials(options, None)?, options)
    }

    pub fn credentials(
        &self,
        options: &Options,
        stand_in_token: Option<&str>,
    ) -> Result<Credentials> {
        let from_environment =
            || self.client.thread.credentials_from_environment(self.scope, stand_in_token);
        options.settings.credentials.clone().map_or_else(from_environment, Ok)
    }

    pub fn setup_for(&self, credentials: Credentials, options: &Options) -> Result<Setup> {
        if options.settings.auto_pipeline == Some(true) {
            self.start.set(Start::WithOthers);
        }
        self.setup_on(self.link()?, credentials, options)
    }

    /// For a request that `carrier` sends. Only the fetch transport waits with `setTimeout`.
    pub fn carried_setup(
        &self,
        carrier: Js,
        credentials: Credentials,
        options: &Options,
    ) -> Result<Setup> {
        runtime::handle()?;
        self.start.set(Start::OnThisThread);
        let mut link =
            self.client.thread.fetch_link(&self.channel, Some(self.scope.keep(carrier)?));
        link.timer.take_if(|_| !self.client.config.borrow().uses_fetch);
        self.setup_on(link, credentials, options)
    }

    fn setup_on(&self, link: Link, credentials: Credentials, options: &Options) -> Result<Setup> {
        let fence = options.get(LOCK, fence_in)?.or(self.client.config.borrow().fence.clone());
        let cancelled = options.get(SIGNAL, |signal| self.scope.watch(signal.value))?;
        let owner = match self.client.is_top_level {
            true if self.scope.is_protected()? => Owner::ProtectedTopLevel,
            true => Owner::TopLevel,
            false => Owner::Client,
        };
        let uses_fetch = self.client.config.borrow().uses_fetch;
        Ok(Setup {
            settings: options.settings.clone(),
            defaults: Defaults::choose(owner, uses_fetch, &credentials.endpoint),
            credentials,
            link,
            observer: self.channel.clone(),
            meter: self.client.meter.clone(),
            cancelled: cancelled.unwrap_or_else(|| self.client.thread.ended.clone()),
            shut_down: self.client.thread.ended.clone(),
            fence,
            sleep_cap: sleep_cap(self.scope)?,
            // Only the top-level helpers log retries, as the original JavaScript helpers do.
            logs_retries: self.client.is_top_level,
            is_inside_update: self.scope.is_inside_update()?,
            may_have_run: Default::default(),
        })
    }

    pub fn link(&self) -> Result<Link> {
        runtime::handle()?;
        let (thread, uses_fetch) = (&self.client.thread, self.client.config.borrow().uses_fetch);
        if uses_fetch {
            Ok(thread.fetch_link(&self.channel, None))
        } else {
            thread.native_link(self.scope, &self.channel)
        }
    }

    pub fn observer(&self) -> &dyn Observer {
        &*self.channel
    }

    pub fn values(&self) -> Values {
        self.client.config.borrow().values
    }

    /// On the fetch transport, `json()` has already rounded large integers.
    pub fn integers(&self) -> Integers {
        if self.client.config.borrow().uses_fetch { Integers::Rounded } else { Integers::Exact }
    }

    pub fn batch_options(&self, options: &Options) -> Result<BatchOptions> {
        let [max_bytes, on_progress] = BATCH_OPTIONS;
        let callback =
            options.get(on_progress, |callback| self.scope.keep(callback.function()?))?;
        let on_progress = callback.map(|callback| -> OnProgress {
            let (channel, callback) = (self.channel.clone(), Arc::new(callback));
            Box::new(move |status| {
                let callback = callback.clone();
                Box::pin(channel.visit(move |scope| {
                    let progress = Output::of(&status).make(scope)?;
                    scope.call_back(scope.kept(&callback)?, progress).map(drop)
                }))
            })
        });
        Ok(BatchOptions { max_bytes: options.get(max_bytes, Arg::size)?, on_progress })
    }

    /// Calls `fallback` if either part of the export fails, or if its output cannot be created.
    pub fn recover(
        &self,
        export: impl FnOnce() -> Result<Task>,
        fallback: impl FnOnce(&dyn Observer, &Error) -> Output + Send + 'static,
    ) -> Result<Task> {
        let (started, channel) = (export(), self.channel.clone());
        task(async move {
            Ok(match async { started?.await }.await {
                Err(error) => fallback(&*channel, &error),
                Ok(output) => output.or_else(channel.wants_logs, fallback),
            })
        })
    }
}

pub(super) fn task<T>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Task<T>> {
    Ok(Box::pin(work))
}

/// A task that awaits `helper`, and converts a successful result with `output`.
pub(super) fn resolve<T>(
    helper: impl Future<Output = Result<T>> + Send + 'static,
    output: impl FnOnce(T) -> Output + Send + 'static,
) -> Result<Task> {
    task(helper.map(|outcome| outcome.map(output)))
}

pub(super) fn ready(output: Output) -> Result<Task> {
    task(async { Ok(output) })
}

fn unless_it_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(panicked()))
}

fn panicked() -> Error {
    Error::internal("a panic, shown on stderr")
}
