//! Makes large bodies take turns with their callers, on a runtime with one thread.
//!
//! Such a runtime runs tasks in the order that they were woken, so every connection would fill a
//! buffer before the first caller could free one. In turns, each gets the memory that was just
//! freed, which is mapped and in the cache. No turn is held: a transfer only goes to the back of the
//! runtime's queue, so it depends on no other task. Callers in the future of `block_on` are not in
//! that queue, and gain nothing.

use std::cell::Cell;
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::Instant;

/// How long after its head a body gives way to others, since a busy runtime's queue can be long.
/// At a fifth of this, 64 bodies of 1 MB ran out of it, and took over half as much CPU again.
const PATIENCE: Duration = Duration::from_millis(50);

/// How often a body gives way. All that wait do so for each that ends, which adds up among thousands.
const MOST_YIELDS: u8 = 100;

thread_local! {
    /// How many bodies this thread has read whole.
    static BODIES_READ: Cell<u64> = const { Cell::new(0) };
}

/// The wait of a body that may be read whole.
pub(super) struct Turn {
    /// [`BODIES_READ`] when the transfer last ran.
    bodies_read: u64,
    until: Instant,
    yields_left: u8,
}

impl Turn {
    /// A wait that takes at most a quarter of the time left to any of the request's `time_limits`.
    /// A runtime with workers needs none, since it runs a task that has just been woken next.
    pub(super) fn new(time_limits: impl IntoIterator<Item = Instant>) -> Option<Self> {
        let (flavor, now) = (Handle::try_current().ok()?.runtime_flavor(), Instant::now());
        let spare = |limit: Instant| limit.saturating_duration_since(now) / 4;
        let wait = (time_limits.into_iter().map(spare)).fold(PATIENCE, Duration::min);
        (flavor == RuntimeFlavor::CurrentThread).then(|| Self {
            bodies_read: BODIES_READ.get(),
            until: now + wait,
            yields_left: MOST_YIELDS,
        })
    }

    /// Whether the transfer may go on. If not, another body has ended since it last ran, and it
    /// should yield to the caller of that one.
    pub(super) fn has_come(&mut self) -> bool {
        let before = std::mem::replace(&mut self.bodies_read, BODIES_READ.get());
        if before == self.bodies_read || self.yields_left == 0 || Instant::now() >= self.until {
            return true;
        }
        self.yields_left -= 1;
        false
    }
}

/// Notes that a body has been read whole, and that its caller is about to be woken.
pub(super) fn body_was_read() {
    BODIES_READ.set(BODIES_READ.get().wrapping_add(1));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_body_yields_once_for_each_run_of_others_that_ended() {
        let mut turn = Turn::new(None).unwrap();
        body_was_read();
        body_was_read();
        assert!(!turn.has_come());
        body_was_read();
        assert!(!turn.has_come());
        assert!(turn.has_come());
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_yields_no_more_once_its_patience_or_a_quarter_of_its_time_is_up() {
        for (limit, wait) in [(PATIENCE * 8, PATIENCE), (PATIENCE * 2, PATIENCE / 2)] {
            let mut turn = Turn::new([Instant::now() + limit]).unwrap();
            tokio::time::advance(wait - Duration::from_millis(1)).await;
            body_was_read();
            assert!(!turn.has_come());
            tokio::time::advance(Duration::from_millis(1)).await;
            body_was_read();
            assert!(turn.has_come());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_yields_only_so_often() {
        let mut turn = Turn::new(None).unwrap();
        let yields = (0..1_000).position(|_| {
            body_was_read();
            turn.has_come()
        });
        assert_eq!(yields, Some(MOST_YIELDS.into()));
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_runtime_with_workers_takes_no_turns() {
        assert!(Turn::new(None).is_none());
    }
}
