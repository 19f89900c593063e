//! What the clients of one JavaScript thread share: its environment and its connections.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::ffi::CStr;
use std::hash::{BuildHasher, RandomState};
use std::mem::take;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::fetch::FetchTransport;
use super::js_channel::JsChannel;
use super::local_tasks::LocalTasks;
use super::mailbox::Mailbox;
use super::runtime;
use super::scope::{Kept, Scope};
use crate::client::{CONNECTIONS, Credentials, Databases, Link};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::MAX_COMMANDS;
use crate::transport::{NativeTransport, ProxySettings, Trust};

/// The second pair is Vercel's.
const VARIABLES: [[&CStr; 2]; 2] = [
    [c"UPSTASH_REDIS_REST_URL", c"UPSTASH_REDIS_REST_TOKEN"],
    [c"KV_REST_API_URL", c"KV_REST_API_TOKEN"],
];
/// The number of recently used credentials for which the server's abilities are remembered.
const REMEMBERED_CREDENTIALS: usize = 16;

/// The process's id is random: it derives from the seed that the system gives `RandomState`.
static DATABASES: LazyLock<Databases> =
    LazyLock::new(|| Databases::new(RandomState::new().hash_one(0)));

type Joinable = Mutex<Vec<BoxFuture<'static, ()>>>;

pub struct Thread {
    pub mailbox: Arc<Mailbox>,
    /// Cancelled when this worker is terminated.
    pub ended: CancellationToken,
    /// `NODE_DEBUG` names this package.
    pub wants_debug: bool,
    native: OnceCell<Arc<NativeTransport>>,
    latest_credentials: RefCell<VecDeque<([String; 2], Credentials)>>,
    /// Calls that may be joined start together, once JavaScript is back in its event loop.
    joinable: Arc<Joinable>,
    local_tasks: Arc<LocalTasks>,
}

/// Where and when a call's task starts.
#[derive(Clone, Copy)]
pub enum Start {
    AtOnce,
    /// With the other calls of this tick, which may then share a request.
    WithOthers,
    OnThisThread,
}

impl Thread {
    pub fn new(mailbox: Arc<Mailbox>, wants_debug: bool) -> Self {
        Self {
            mailbox,
            wants_debug,
            ended: CancellationToken::new(),
            native: OnceCell::new(),
            latest_credentials: RefCell::default(),
            joinable: Arc::default(),
            local_tasks: Arc::default(),
        }
    }

    /// Validates a URL and a token, unless that pair was used recently.
    pub fn credentials(&self, pair: [String; 2], names: [&str; 2]) -> Result<Credentials> {
        let mut latest = self.latest_credentials.borrow_mut();
        let known =
            latest.iter().position(|(known, _)| *known == pair).and_then(|at| latest.remove(at));
        let credentials = match known {
            Some((_, credentials)) => credentials,
            None => Credentials::new(&DATABASES, &pair[0], &pair[1], names)?,
        };
        latest.truncate(REMEMBERED_CREDENTIALS - 1);
        latest.push_front((pair, credentials.clone()));
        Ok(credentials)
    }

    /// The URL and the token always come from the same pair of variables. `stand_in` replaces the
    /// token for a call that brings its own token.
    pub fn credentials_from_environment(
        &self,
        scope: &Scope,
        stand_in: Option<&str>,
    ) -> Result<Credentials> {
        for names in VARIABLES {
            let [url, token] = [scope.variable(names[0])?, scope.variable(names[1])?];
            if url.is_some() || token.is_some() {
                let pair =
                    [url, stand_in.map(String::from).or(token)].map(Option::unwrap_or_default);
                return self.credentials(pair, names.map(|name| name.to_str().unwrap_or_default()));
            }
        }
        Err(ErrorKind::MissingCredentials.into())
    }

    /// With a `carrier`, the link sends through a program's own stack.
    pub fn fetch_link(&self, channel: &Arc<JsChannel>, carrier: Option<Kept>) -> Link {
        let transport =
            Arc::new(FetchTransport { channel: channel.clone(), carrier: carrier.map(Arc::new) });
        Link { id: Arc::as_ptr(&self.mailbox).addr(), timer: Some(transport.clone()), transport }
    }

    pub fn native_link(&self, scope: &Scope, channel: &JsChannel) -> Result<Link> {
        let transport = match self.native.get() {
            Some(native) => native.clone(),
            None => {
                let native = Arc::new(native_transport(scope, channel)?);
                self.native.get_or_init(|| native).clone()
            }
        };
        Ok(Link { id: Arc::as_ptr(&transport).addr(), transport, timer: None })
    }

    pub fn start(
        &self,
        start: Start,
        channel: &Arc<JsChannel>,
        task: BoxFuture<'static, ()>,
        runtime: &'static Handle,
    ) {
        match start {
            Start::AtOnce => drop(runtime.spawn(task)),
            Start::WithOthers => self.start_with_others(channel, task),
            Start::OnThisThread => self.local_tasks.start(channel.clone(), task, runtime),
        }
    }

    /// The mailbox signals the end of the tick, since fake timers replace `process.nextTick`.
    fn start_with_others(&self, channel: &JsChannel, task: BoxFuture<'static, ()>) {
        let joinable = self.joinable.clone();
        joinable.lock().push(task);
        let waiting = joinable.lock().len();
        match waiting {
            1 => channel.post(move |_| start_together(&joinable)),
            MAX_COMMANDS => drop(start_together(&joinable)),
            _ => {}
        }
    }
}

/// The tasks are spawned from the network thread, so that no task runs before all are queued.
fn start_together(joinable: &Joinable) -> Result<()> {
    let tasks = take(&mut *joinable.lock());
    runtime::handle()?.spawn(async { tasks.into_iter().for_each(|task| drop(tokio::spawn(task))) });
    Ok(())
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

/// Only Node's test runner may shorten sleeps, so a stray variable cannot harm production.
pub(crate) fn sleep_cap(scope: &Scope) -> Result<Option<Duration>> {
    if scope.variable(c"NODE_TEST_CONTEXT")?.is_none() {
        return Ok(None);
    }
    let millis = scope.variable(c"WM_SEED_RETRY_DELAY_MS")?;
    let millis = millis.and_then(|millis| millis.trim().parse::<f64>().ok());
    Ok(millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok()))
}

/// Honours the same flags and variables as Node's own `fetch`.
fn native_transport(scope: &Scope, channel: &JsChannel) -> Result<NativeTransport> {
    let node_options = scope.variable(c"NODE_OPTIONS")?.unwrap_or_default();
    let flags = node_options.split_whitespace().map(|flag| flag.trim_matches('"').to_owned());
    let flags: Vec<_> =
        flags.chain(scope.exec_argv()?).map(|flag| flag.replace('_', "-")).collect();
    // The last flag wins, and the variable counts only if no flag is given.
    let switch = |name: &str| {
        let (on, off) = (format!("--{name}"), format!("--no-{name}"));
        flags.iter().rfind(|flag| **flag == on || **flag == off).map(|flag| *flag == on)
    };
    let is_one = |name| Ok::<_, Error>(scope.variable(name)?.as_deref() == Some("1"));
    let either = |lower, upper| Ok::<_, Error>(scope.variable(lower)?.or(scope.variable(upper)?));

    let trust = Trust {
        extra_roots: scope.variable(c"NODE_EXTRA_CA_CERTS")?,
        uses_system_roots: switch("use-system-ca").unwrap_or(is_one(c"NODE_USE_SYSTEM_CA")?)
            || switch("use-openssl-ca") == Some(true),
    };
    let mut proxies = ProxySettings::default();
    if switch("use-env-proxy").unwrap_or(is_one(c"NODE_USE_ENV_PROXY")?) {
        proxies = ProxySettings {
            http: either(c"http_proxy", c"HTTP_PROXY")?,
            https: either(c"https_proxy", c"HTTPS_PROXY")?,
            no_proxy: either(c"no_proxy", c"NO_PROXY")?,
        };
    }
    NativeTransport::new(&trust, proxies, CONNECTIONS, channel)
}
