//! The way back to JavaScript from the network thread.
//!
//! Logs, questions and the outcome all pass through one queue, so they arrive in order: a call's
//! logs are written before its promise settles. Everything that is ready is delivered at once, so
//! calls that were answered together make their next calls together.

use std::collections::HashMap;
use std::mem::take;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use napi::Env;
use napi::bindgen_prelude::Unknown;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::raw::{apply, take_exception};
use super::threadsafe_function::ThreadsafeFunction;

/// A task for JavaScript's thread. It receives the `Call` that it was posted for.
type JsTask = Box<dyn FnOnce(Env, Unknown, &Arc<Mailbox>) + Send>;
/// Like a `JsTask`, but it also receives JavaScript's answer.
type Listener = Box<dyn FnOnce(Env, Unknown, &Arc<Mailbox>, Unknown) + Send>;

/// Shared by the calls of one JavaScript thread.
pub struct Mailbox {
    /// Wraps the JavaScript function that finds a `Call` by its id.
    threadsafe_function: Arc<ThreadsafeFunction>,
    javascript_thread: ThreadId,
    /// Each task is paired with the id of its call.
    tasks: Mutex<Vec<(u32, JsTask)>>,
    holders: AtomicU32,
    listeners: Mutex<HashMap<u32, Listener>>,
    tickets: AtomicU32,
}

impl Mailbox {
    pub fn new(threadsafe_function: Arc<ThreadsafeFunction>) -> Arc<Self> {
        Arc::new(Self {
            threadsafe_function,
            javascript_thread: thread::current().id(),
            tasks: Mutex::default(),
            holders: AtomicU32::new(0),
            listeners: Mutex::default(),
            tickets: AtomicU32::new(0),
        })
    }

    /// Gives the ticket under which JavaScript is to answer.
    pub fn listen(&self, listener: Listener) -> u32 {
        let ticket = self.tickets.fetch_add(1, Relaxed);
        self.listeners.lock().insert(ticket, listener);
        ticket
    }

    pub fn take_listener(&self, ticket: u32) -> Option<Listener> {
        self.listeners.lock().remove(&ticket)
    }

    /// The mailbox keeps the event loop alive while at least one call holds the process.
    pub fn count_holder(&self, env: Env, is_added: bool) {
        let others = match is_added {
            true => self.holders.fetch_add(1, Relaxed),
            false => self.holders.fetch_sub(1, Relaxed) - 1,
        };
        if others == 0 {
            self.threadsafe_function.keep_loop_alive(env, is_added);
        }
    }

    /// As `count_holder`, from any thread.
    pub fn post_holder(self: &Arc<Self>, is_added: bool) {
        self.post(0, Box::new(move |env, _, mailbox| mailbox.count_holder(env, is_added)));
    }

    pub fn post(self: &Arc<Self>, id: u32, task: JsTask) {
        let mut tasks = self.tasks.lock();
        tasks.push((id, task));
        if tasks.len() > 1 {
            return;
        }
        drop(tasks);
        let mailbox = self.clone();
        match Handle::try_current() {
            // Waking from a new task lets the other ready tasks post first, and share the wake-up.
            Ok(runtime) if thread::current().id() != self.javascript_thread => {
                runtime.spawn(async move { mailbox.wake_javascript() });
            }
            _ => mailbox.wake_javascript(),
        }
    }

    fn wake_javascript(self: Arc<Self>) {
        let mailbox = self.clone();
        if !self
            .threadsafe_function
            .call(Box::new(move |env, find_call| mailbox.deliver(env, find_call)))
        {
            // The thread is ending. Dropping a task may call `post`, so the lock is released first.
            let undeliverable = take(&mut *self.tasks.lock());
            drop(undeliverable);
        }
    }

    fn deliver(self: &Arc<Self>, env: Env, find_call: Unknown) {
        let tasks = take(&mut *self.tasks.lock());
        for (id, task) in tasks {
            match apply(env, find_call, find_call, (id,)) {
                Ok(call) => drop(catch_unwind(AssertUnwindSafe(|| task(env, call, self)))),
                Err(_) => drop(take_exception(env)),
            }
        }
    }
}
