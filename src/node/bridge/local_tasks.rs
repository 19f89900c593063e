//! Runs tasks on JavaScript's thread. JavaScript sends a program's own request, so on the network
//! thread that request's task would cross between the two threads five times.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::js_channel::JsChannel;

/// The unfinished tasks of one JavaScript thread, by the id of their call. A worker that ends drops
/// its tasks, which abandons their requests.
#[derive(Default)]
pub(super) struct LocalTasks(Mutex<HashMap<u32, BoxFuture<'static, ()>>>);

struct Wakeup {
    tasks: Weak<LocalTasks>,
    channel: Arc<JsChannel>,
    /// The task's timers are still those of the network thread.
    runtime: &'static Handle,
}

impl LocalTasks {
    pub(super) fn start(
        self: &Arc<Self>,
        channel: Arc<JsChannel>,
        task: BoxFuture<'static, ()>,
        runtime: &'static Handle,
    ) {
        self.0.lock().insert(channel.id, task);
        self.poll(Arc::new(Wakeup { tasks: Arc::downgrade(self), channel, runtime }));
    }

    fn poll(&self, wakeup: Arc<Wakeup>) {
        let id = wakeup.channel.id;
        let Some(mut task) = self.0.lock().remove(&id) else { return };
        let _entered = wakeup.runtime.enter();
        if task.poll_unpin(&mut Context::from_waker(&Waker::from(wakeup))).is_pending() {
            self.0.lock().insert(id, task);
        }
    }
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.channel.clone().post(move |_| {
            self.tasks.upgrade().inspect(|tasks| tasks.poll(self.clone()));
            Ok(())
        });
    }
}
