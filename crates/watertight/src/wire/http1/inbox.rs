//! Bytes that have been read from a connection, and the size of the next read.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::{BufMut, BytesMut};
use tokio::io::AsyncReadExt;

use crate::transport::Socket;

const SMALLEST_READ: usize = 8 * 1024;

/// At half this, which is glibc's threshold for mapping and trimming memory, a 1 MB response took
/// a third more CPU.
const LARGEST_READ: usize = 256 * 1024;

/// A read buffer that grows while reads fill it, and shrinks when they do not.
pub(super) struct Inbox {
    pub(super) bytes: BytesMut,
    read_size: usize,
    /// Whether the last read filled under half of `read_size`.
    was_short: bool,
}

impl Inbox {
    pub(super) fn new() -> Self {
        Self {
            bytes: BytesMut::new(),
            read_size: SMALLEST_READ,
            was_short: false,
        }
    }

    /// Reads more.
    pub(super) fn poll_fill(
        &mut self,
        socket: &mut Socket,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        // Responses keep slices of the buffer, so short ones share it until half is used.
        let enough = match self.read_size {
            SMALLEST_READ => SMALLEST_READ / 2,
            size => size,
        };
        if self.room() < enough {
            self.bytes.reserve(self.read_size);
        }
        let room = self.room();
        let count = ready!(poll_read(socket, &mut self.bytes, cx))?;
        let is_short = count < self.read_size / 2;
        if count >= room.min(self.read_size) {
            self.read_size = LARGEST_READ.min(self.read_size * 2);
        } else if is_short && self.was_short {
            self.read_size = SMALLEST_READ.max(self.read_size / 2);
        }
        self.was_short = is_short && !self.was_short;
        Poll::Ready(Ok(()))
    }

    /// Reads into `elsewhere` and not into the inbox, which then needs room only for heads.
    pub(super) fn poll_bypass(
        &mut self,
        socket: &mut Socket,
        elsewhere: &mut impl BufMut,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        self.read_size = SMALLEST_READ;
        poll_read(socket, elsewhere, cx)
    }

    fn room(&self) -> usize {
        self.bytes.capacity() - self.bytes.len()
    }
}

/// Reads at least one byte. The end of the connection is an `UnexpectedEof`, which is also how
/// rustls reports a close without `close_notify`.
fn poll_read(
    socket: &mut Socket,
    buffer: &mut impl BufMut,
    cx: &mut Context<'_>,
) -> Poll<io::Result<usize>> {
    let count = ready!(pin!(socket.read_buf(buffer)).poll(cx))?;
    if count == 0 {
        let message = "the origin closed the connection";
        return Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, message)));
    }
    Poll::Ready(Ok(count))
}
