//! The flow-control windows of one connection.

use crate::transport::Http2Options;

const STREAM_WINDOW: u32 = 2 * 1024 * 1024;

/// Half of this is kept clear of unread responses. The largest window would be simpler, but nginx
/// then wakes us more often, which costs a twentieth more CPU.
const CONNECTION_WINDOW: u32 = 16 * 1024 * 1024;

const LARGEST_WINDOW: u32 = i32::MAX as u32;

/// The most streams on any connection: as many as its window can cover by default.
pub(super) const MAX_STREAMS: usize = (LARGEST_WINDOW / STREAM_WINDOW) as usize;

#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub(super) stream: u32,
    /// The connection's window while no response waits for its reader.
    least: u32,
}

impl Windows {
    pub(super) fn new(options: &Http2Options) -> Self {
        let chosen = |size: Option<u32>| size.filter(|_| !options.keeps_default_windows);
        Self {
            stream: chosen(options.stream_window).unwrap_or(STREAM_WINDOW),
            least: chosen(options.connection_window).unwrap_or(CONNECTION_WINDOW),
        }
    }

    /// As many streams as the connection's window can cover.
    pub(super) fn most_streams(self) -> usize {
        MAX_STREAMS.min((LARGEST_WINDOW / self.stream) as usize)
    }

    /// The connection's window while `unread` streams are paused. Streams pause for a moment all
    /// the time, so with the default sizes the first few do not change it.
    pub(super) fn connection(self, unread: usize) -> u32 {
        let held = unread.min(self.most_streams()) as u32 * self.stream;
        (self.least.div_ceil(2) + held).clamp(self.least, LARGEST_WINDOW)
    }
}
