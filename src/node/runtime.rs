//! The one thread that does all network work. It starts with the first call and is never stopped,
//! so a worker that ends cannot take it away from the others.

use std::future::pending;
use std::sync::LazyLock;
use std::thread;

use tokio::runtime::{Builder, Handle};

static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread()
        .enable_all()
        // For DNS look-ups, of which a burst of new connections makes one each.
        .max_blocking_threads(8)
        .build()
        .expect("the network runtime should start");
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name("seed-redis-native".into())
        .spawn(move || runtime.block_on(pending::<()>()))
        .expect("the network thread should start");
    handle
});

pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    RUNTIME.spawn(task);
}
