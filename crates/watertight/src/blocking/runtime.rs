//! How a thread waits for the library's own runtime.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use crate::background;
use crate::error::{Error, ErrorKind, Result};

/// Runs `work` on this thread. If `limit` passes first, the error is what `late` makes of a timeout.
///
/// tokio's own `block_on` would panic on a thread that is running async code.
pub(super) fn wait<T>(
    work: impl Future<Output = Result<T>>,
    limit: Option<Duration>,
    late: impl FnOnce(Error) -> Error,
) -> Result<T> {
    let _context = background::handle()?.enter();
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
    background::block(|| {
        loop {
            match limited.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(result) => return result,
                Poll::Pending => thread::park(),
            }
        }
    })
}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
