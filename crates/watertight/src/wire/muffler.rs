//! A waker that ignores the wake-ups which its own task causes on purpose.
//!
//! Handing hyper a request, or taking a chunk from it, wakes the connection's task. That is the task
//! doing it, which polls the connection next anyway, so the wake-up would only buy it an idle round.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

thread_local! {
    /// Per thread, so that a wake-up from elsewhere always gets through.
    static MUTED: Cell<bool> = const { Cell::new(false) };
}

/// The task's waker, and the one that stands in for it.
#[derive(Default)]
pub(super) struct Muffler(Option<(Waker, Waker)>);

impl Muffler {
    /// A context that wakes the same task as `cx`, except from within [`muted`].
    pub(super) fn context(&mut self, cx: &Context<'_>) -> Context<'_> {
        self.0.take_if(|(task, _)| !task.will_wake(cx.waker()));
        let (_, relay) = self.0.get_or_insert_with(|| {
            let task = cx.waker().clone();
            (task.clone(), Arc::new(Relay(task)).into())
        });
        Context::from_waker(relay)
    }
}

/// `action` must touch one connection alone, and run no code of the user's.
pub(super) fn muted<T>(action: impl FnOnce() -> T) -> T {
    MUTED.set(true);
    let result = action();
    MUTED.set(false);
    result
}

struct Relay(Waker);

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !MUTED.get() {
            self.0.wake_by_ref();
        }
    }
}
