//! The binary's allocator. It is mimalloc, which gives a burst's memory back to the system.

use std::time::Duration;

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// Runs `spawn` with huge pages allowed. The feature `no_thp` turns them off for this process, where
/// they would double a burst's memory, and a child would inherit that.
pub(crate) fn with_huge_pages<T>(spawn: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    let child = spawn();
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    child
}

/// Returns freed memory to the system, for ever. By itself mimalloc does so only while it is busy.
pub(crate) async fn return_memory() {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        mimalloc::collect(false);
    }
}
