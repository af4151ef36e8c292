//! Ends the wait for a `100 Continue` that does not come (RFC 9110, section 10.1.1).

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use crate::wire::WireStream;

/// How long a body waits for the origin's word, as with curl.
const PATIENCE: Duration = Duration::from_secs(1);

/// The timer of a request whose body is held by `Expect: 100-continue`. Others have none.
pub(super) struct ContinueTimer(Option<Pin<Box<Sleep>>>);

impl ContinueTimer {
    pub(super) fn new(stream: &impl WireStream, read_timeout: Option<Duration>) -> Self {
        Self(stream.holds_body().then(|| {
            // An origin that ignores `Expect` is silent meanwhile, which must not fail the request.
            let half = read_timeout.map_or(PATIENCE, |limit| limit / 2);
            Box::pin(sleep(half.min(PATIENCE)))
        }))
    }

    /// Lets the body go once the time is up. Call it before the stream is driven.
    pub(super) fn poll(&mut self, stream: &mut impl WireStream, cx: &mut Context<'_>) {
        if let Some(timer) = &mut self.0
            && (!stream.holds_body() || timer.as_mut().poll(cx).is_ready())
        {
            self.0 = None;
            stream.release_body();
        }
    }
}
