//! Counting a client's sockets from the other end.

use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use tokio::net::TcpStream;

/// The sockets of one server, or of several that share it through
/// [`Builder::count_in`](crate::Builder::count_in).
///
/// A server's task hears of a close later than the client makes it, possibly after the client's
/// next dial. So these counts ask the kernel which sockets are still connected, and a client that
/// keeps to a cap is never seen above it.
#[derive(Clone, Debug, Default)]
pub struct Sockets(Arc<Mutex<Counts>>);

#[derive(Debug, Default)]
struct Counts {
    accepted: Vec<Instant>,
    maybe_open: Vec<Weak<TcpStream>>,
    peak: usize,
}

impl Sockets {
    /// No sockets yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many were ever accepted.
    pub fn accepted(&self) -> usize {
        self.0.lock().accepted.len()
    }

    /// When each was accepted.
    pub fn accepted_at(&self) -> Vec<Instant> {
        self.0.lock().accepted.clone()
    }

    /// How many neither side has closed or half-closed.
    pub fn open(&self) -> usize {
        self.0.lock().sweep()
    }

    /// The most that were open at once.
    pub fn peak(&self) -> usize {
        self.0.lock().peak
    }

    /// Starts the peak again from the number open now.
    pub fn reset_peak(&self) {
        let mut counts = self.0.lock();
        counts.peak = counts.sweep();
    }

    pub(crate) fn add(&self, stream: &Arc<TcpStream>) {
        let mut counts = self.0.lock();
        counts.accepted.push(Instant::now());
        counts.maybe_open.push(Arc::downgrade(stream));
        counts.maybe_open.retain(|stream| stream.strong_count() > 0);
        if counts.maybe_open.len() > counts.peak {
            counts.peak = counts.sweep().max(counts.peak);
        }
    }
}

impl Counts {
    fn sweep(&mut self) -> usize {
        self.maybe_open
            .retain(|stream| stream.upgrade().is_some_and(|stream| is_connected(&stream)));
        self.maybe_open.len()
    }
}

/// A reset or a FIN shows here even while bytes before it are unread.
fn is_connected(stream: &TcpStream) -> bool {
    #[cfg(target_os = "linux")]
    let events = PollFlags::IN | PollFlags::RDHUP;
    #[cfg(not(target_os = "linux"))]
    let events = PollFlags::IN;
    let mut polled = [PollFd::new(stream, events)];
    retry_on_intr(|| poll(&mut polled, Some(&Timespec::default())))
        .expect("a socket can be polled");
    (polled[0].revents() - PollFlags::IN).is_empty()
}
