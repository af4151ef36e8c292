//! Raw TCP to an origin, in one of its slots.

use std::fmt;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::exchange::{Exchange, Opening};
use super::shared::Shared;
use super::waiter::{self, Waiter};
use crate::error::{Error, Result};
use crate::ledger::Need;
use crate::origin::Origin;
use crate::transport::Socket;

/// A TCP connection to an origin, which holds one of its slots until dropped.
///
/// It has no timeouts of its own. Shut it down to be sure that all you wrote is delivered: if
/// neither side has closed, dropping it resets the connection, which frees the port at once.
pub struct Tunnel(Socket);

impl Tunnel {
    pub(super) async fn open(shared: &Arc<Shared>, origin: &Origin) -> Result<Self> {
        let exchange = Exchange::new(waiter::runtime()?, None);
        let mut waiter = shared.update(|state| {
            let origin = state.account(origin, &shared.connector)?;
            let waiter = Waiter::arrive(shared, state, origin, exchange, Need::Exclusive, false);
            Ok::<_, Error>(waiter)
        })?;
        match poll_fn(|cx| waiter.poll(cx)).await.opening {
            Opening::Tunnel(socket) => Ok(Self(socket)),
            other => Err(waiter.explain(other)),
        }
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buf)
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

impl fmt::Debug for Tunnel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tunnel").finish_non_exhaustive()
    }
}
