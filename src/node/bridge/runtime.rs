//! The one thread that does all network work. It starts with the first call and is never stopped,
//! so a worker that ends cannot take it away from the others.

use std::io;
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::time::sleep;

use crate::error::{ErrorKind, Result};

/// tokio wakes its own thread with a system call whenever a new timer is the next to fire. A
/// heartbeat that is due before a request's timeout avoids that system call.
const HEARTBEAT: Duration = Duration::from_secs(4);

static RUNTIME: OnceLock<Handle> = OnceLock::new();

/// If the thread cannot be started, the next call tries again.
pub(crate) fn handle() -> Result<&'static Handle> {
    static STARTING: Mutex<()> = Mutex::new(());
    if let Some(handle) = RUNTIME.get() {
        return Ok(handle);
    }
    let _only_one = STARTING.lock();
    let handle = RUNTIME.get().cloned().map_or_else(start, Ok);
    let handle = handle.map_err(|error| ErrorKind::NoThread(error.to_string()))?;
    Ok(RUNTIME.get_or_init(|| handle))
}

fn start() -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name("seed-redis".into()).spawn(move || {
        runtime.block_on(async {
            loop {
                sleep(HEARTBEAT).await;
            }
        })
    })?;
    Ok(handle)
}
