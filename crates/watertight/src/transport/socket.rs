//! The byte stream that HTTP is spoken over, and how it closes.
//!
//! Whoever sends the first FIN keeps the port in TIME_WAIT, and zero linger does not undo a FIN
//! that has gone. So a socket ignores shutdown and closes with a reset, unless told otherwise.

use std::any::Any;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use sync_wrapper::SyncWrapper;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// A connection: TCP, under any layers of TLS and CONNECT.
pub(crate) struct Socket {
    io: SyncWrapper<Box<dyn Io>>,
    control: Control,
}

/// Reaches a socket while something else owns it.
#[derive(Clone, Default)]
pub(crate) struct Control(Arc<Shared>);

#[derive(Default)]
struct Shared {
    read: AtomicU64,
    written: AtomicU64,
    fin: AtomicBool,
    honours_shutdown: AtomicBool,
}

/// How a socket closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Farewell {
    /// Shutdown sends nothing and drop sends a reset, which frees the port at once. The default.
    Reset,
    /// Shutdown is passed on, and what was written is still delivered after the drop.
    Fin,
}

/// Accounts for a socket. It is dropped only after the descriptor is closed.
pub(crate) type Guard = Arc<dyn Any + Send + Sync>;

pub(super) trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

impl Socket {
    /// `stream` already has zero linger.
    pub(super) fn new(stream: TcpStream, guard: Guard) -> Self {
        let control = Control::default();
        let tcp = Tcp {
            stream,
            linger: Farewell::Reset,
            control: control.clone(),
            _guard: guard,
        };
        Self::layered(tcp, control)
    }

    /// `io` wraps the socket that `control` belongs to.
    pub(super) fn layered(io: impl Io, control: Control) -> Self {
        Self {
            io: SyncWrapper::new(Box::new(io)),
            control,
        }
    }

    pub(crate) fn control(&self) -> Control {
        self.control.clone()
    }

    fn io(self: Pin<&mut Self>) -> Pin<&mut dyn Io> {
        Pin::new(&mut **self.get_mut().io.get_mut())
    }
}

impl Control {
    /// Counted below TLS, so handshakes, session tickets and alerts are included.
    pub(crate) fn bytes_read(&self) -> u64 {
        self.0.read.load(Relaxed)
    }

    /// Bytes that the kernel has accepted.
    pub(crate) fn bytes_written(&self) -> u64 {
        self.0.written.load(Relaxed)
    }

    pub(crate) fn set_farewell(&self, farewell: Farewell) {
        self.0.fin.store(farewell == Farewell::Fin, Relaxed);
    }

    /// From now on a shutdown by either side makes the farewell a FIN, and only dropping the socket
    /// while both sides are open resets it.
    pub(crate) fn honour_shutdown(&self) {
        self.0.honours_shutdown.store(true, Relaxed);
    }

    fn note_shutdown(&self) {
        if self.0.honours_shutdown.load(Relaxed) {
            self.set_farewell(Farewell::Fin);
        }
    }

    fn farewell(&self) -> Farewell {
        if self.0.fin.load(Relaxed) {
            Farewell::Fin
        } else {
            Farewell::Reset
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.io().poll_read(cx, buf)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io().poll_write(cx, buf)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.io().poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.control.note_shutdown();
        match self.control.farewell() {
            Farewell::Reset => Poll::Ready(Ok(())),
            Farewell::Fin => self.io().poll_shutdown(cx),
        }
    }
}

/// The bottom layer. Fields drop in order, so the guard goes after the descriptor.
struct Tcp {
    stream: TcpStream,
    /// The farewell that the kernel is set up for.
    linger: Farewell,
    control: Control,
    _guard: Guard,
}

impl Tcp {
    fn update_linger(&mut self) {
        let farewell = self.control.farewell();
        if farewell == self.linger {
            return;
        }
        self.linger = farewell;
        let linger = (farewell == Farewell::Reset).then_some(Duration::ZERO);
        // This fails only on a connection that is already gone.
        let _ = SockRef::from(&self.stream).set_linger(linger);
    }

    fn wrote(&self, count: usize) -> usize {
        self.control.0.written.fetch_add(count as u64, Relaxed);
        count
    }
}

impl AsyncRead for Tcp {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buf))?;
        let count = buf.filled().len() - before;
        if count == 0 && buf.remaining() > 0 {
            self.control.note_shutdown();
        }
        self.control.0.read.fetch_add(count as u64, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Tcp {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write(cx, buf);
        poll.map_ok(|count| self.wrote(count))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // `send` takes a shorter way through the kernel than `writev`.
        if let [only] = bufs {
            return self.poll_write(cx, only);
        }
        let poll = Pin::new(&mut self.stream).poll_write_vectored(cx, bufs);
        poll.map_ok(|count| self.wrote(count))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // Not left to the drop: a process that exits runs none, and would lose unsent bytes.
        self.update_linger();
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl Drop for Tcp {
    fn drop(&mut self) {
        self.update_linger();
    }
}
