//! The caller's end of a response body.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body::{Frame, SizeHint};

use super::exchange::{Chunks, Exchange, register};
use crate::error::Error;
use crate::ledger::Outcome;

/// Dropping it before the end tells the connection to drain or reset.
pub(crate) struct ResponseBody {
    chunks: Chunks,
    /// Until the end of the body is in `chunks`.
    exchange: Option<Arc<Exchange>>,
    remaining: Option<u64>,
}

impl ResponseBody {
    /// A body that had arrived whole by the time that its caller looked.
    pub(super) fn whole(chunks: Chunks, length: Option<u64>) -> Self {
        Self {
            chunks,
            exchange: None,
            remaining: length,
        }
    }

    pub(super) fn arriving(exchange: Arc<Exchange>, length: Option<u64>) -> Self {
        Self {
            chunks: Chunks::default(),
            exchange: Some(exchange),
            remaining: length,
        }
    }

    /// Takes all that has arrived, which lets the connection read on.
    fn refill(&mut self, cx: &Context<'_>) {
        let Some(exchange) = &self.exchange else {
            return;
        };
        let mut table = exchange.lock();
        self.chunks.append(&mut table.chunks);
        if !self.chunks.has_data() {
            register(&mut table.caller, cx);
        }
        let job = std::mem::take(&mut table.paused).then(|| table.job.clone());
        drop(table);
        job.into_iter().flatten().for_each(Waker::wake);
        if self.chunks.end.is_some() {
            self.exchange = None;
        }
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if !self.chunks.has_data() {
            self.refill(cx);
        }
        if let Some(chunk) = self.chunks.pop() {
            self.remaining = self.remaining.map(|n| n.saturating_sub(chunk.len() as u64));
            return Poll::Ready(Some(Ok(Frame::data(chunk))));
        }
        if self.exchange.is_some() {
            return Poll::Pending;
        }
        if let Some(trailers) = self.chunks.trailers.take() {
            return Poll::Ready(Some(Ok(Frame::trailers(*trailers))));
        }
        // A failure is repeated, so that reading on cannot make a body that was cut short look whole.
        let failure = self.chunks.end.clone().and_then(Result::err);
        Poll::Ready(failure.map(Err))
    }

    fn is_end_stream(&self) -> bool {
        let chunks = &self.chunks;
        matches!(chunks.end, Some(Ok(()))) && !chunks.has_data() && chunks.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.remaining.map(SizeHint::with_exact).unwrap_or_default()
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        if let Some(exchange) = &self.exchange {
            exchange.leave(Outcome::Dropped);
        }
    }
}
