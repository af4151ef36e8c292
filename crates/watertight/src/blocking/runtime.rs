//! The runtime under all blocking clients, and how a thread waits for it.
//!
//! A runtime for each client would end with that client, and take with it the connections that
//! other clients share.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use crate::error::{Error, ErrorKind, Result};

/// The most threads that move the connections' bytes.
const MOST_WORKERS: usize = 4;

/// The most threads that read the bodies of requests. It is far more than one origin's default
/// `connections`, so that readers that hang do not hold up other uploads.
const MOST_READERS: usize = 8_192;

pub(super) fn handle() -> Result<&'static Handle> {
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
            let message = format!("the blocking client's runtime cannot start: {cause}");
            Error::new(ErrorKind::NoCapacity, message).caused_by(cause)
        })?;
    Ok(RUNTIME.get_or_init(|| runtime).handle())
}

/// Runs `work` on this thread. If `limit` passes first, the error is what `late` makes of a timeout.
///
/// tokio's own `block_on` would panic on a thread that is running async code.
pub(super) fn wait<T>(
    work: impl Future<Output = Result<T>>,
    limit: Option<Duration>,
    late: impl FnOnce(Error) -> Error,
) -> Result<T> {
    let _context = handle()?.enter();
    let limited = async {
        let Some(limit) = limit else {
            return work.await;
        };
        timeout(limit, work).await.unwrap_or_else(|_| {
            let limit = humantime::format_duration(limit);
            let message = format!("the wait took longer than the client's `timeout` ({limit})");
            Err(late(Error::new(ErrorKind::Timeout, message)))
        })
    };
    // Inside a task, a spent budget would wait for a yield that never comes.
    let mut limited = pin!(unconstrained(limited));
    let waker = Waker::from(Arc::new(Unparker(thread::current())));
    loop {
        match limited.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => return result,
            Poll::Pending => thread::park(),
        }
    }
}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
