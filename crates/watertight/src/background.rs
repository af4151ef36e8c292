//! The library's own runtime, under the blocking clients and the process's pools.
//!
//! A runtime of one client's would end with it, and take along the connections that others share.

use std::sync::OnceLock;
use std::thread;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::error::{Error, ErrorKind, Result};

/// The most threads that move the connections' bytes.
const MOST_WORKERS: usize = 4;

/// The most threads that read the bodies of requests. It is far more than one origin's default
/// `connections`, so that readers that hang do not hold up other uploads.
const MOST_READERS: usize = 8_192;

/// The runtime, which starts on first use and lasts as long as the process.
pub(crate) fn handle() -> Result<&'static Handle> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    static STARTING: Mutex<()> = Mutex::new(());

    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime.handle());
    }
    let _starting = STARTING.lock();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime.handle());
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let runtime = Builder::new_multi_thread()
        .worker_threads(cores.min(MOST_WORKERS))
        .max_blocking_threads(MOST_READERS)
        .thread_name("watertight")
        .enable_all()
        .build()
        .map_err(|cause| {
            let message = format!("Watertight's own runtime cannot start: {cause}");
            Error::new(ErrorKind::NoCapacity, message).caused_by(cause)
        })?;
    Ok(RUNTIME.get_or_init(|| runtime).handle())
}
