//! Waiting for events. A wait that fails says what it waited for, and on which line.

use std::fmt::Debug;
use std::panic::Location;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

/// How long a wait lasts before it fails its test. Only a failing test pays it.
pub const PATIENCE: Duration = Duration::from_secs(30);

const POLL: Duration = Duration::from_millis(3);

/// Awaits `future`, and panics if that takes longer than [`PATIENCE`].
#[track_caller]
pub fn within<F: IntoFuture>(what: &str, future: F) -> impl Future<Output = F::Output> {
    let caller = Location::caller();
    async move {
        timeout(PATIENCE, future)
            .await
            .unwrap_or_else(|_| panic!("{caller}: gave up waiting for {what}"))
    }
}

/// Waits until `condition` holds, and panics after [`PATIENCE`].
#[track_caller]
pub fn until(what: &str, condition: impl FnMut() -> bool) -> impl Future<Output = ()> {
    until_eq(what, true, condition)
}

/// Waits until `read` returns `expected`, and panics with its last value after [`PATIENCE`].
#[track_caller]
pub fn until_eq<T: PartialEq + Debug>(
    what: &str,
    expected: T,
    mut read: impl FnMut() -> T,
) -> impl Future<Output = ()> {
    let caller = Location::caller();
    async move {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let seen = read();
            if seen == expected {
                return;
            }
            assert!(
                Instant::now() < deadline,
                "{caller}: gave up waiting for {what}: expected {expected:?}, last saw {seen:?}"
            );
            sleep(POLL).await;
        }
    }
}
