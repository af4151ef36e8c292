//! A response's body, on its way to the caller.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Response;
use http::header::CONTENT_LENGTH;
use hyper::body::{Body as _, Frame, SizeHint};
use watertight::{Body, Error};

use super::AccessRecord;
use crate::sidecar::callers::RequestGuard;

/// A response's body as hyper writes it. Dropping it ends the request and writes its log line.
pub(in crate::sidecar) struct RelayedBody {
    body: Body,
    failure: Option<Error>,
    is_chunked: bool,
    /// Whether the trailers have been left for the socket to write, as the last chunk.
    has_left_trailers: bool,
    record: Option<Box<AccessRecord>>,
    request: RequestGuard,
}

impl RelayedBody {
    /// `takes_chunks` is whether the caller speaks HTTP/1.1.
    pub(super) fn wrap(
        response: Response<Body>,
        takes_chunks: bool,
        request: RequestGuard,
        record: Option<Box<AccessRecord>>,
    ) -> Response<Self> {
        let is_chunked = takes_chunks
            && !response.headers().contains_key(CONTENT_LENGTH)
            && response.body().size_hint().exact().is_none();
        response.map(|body| Self {
            body,
            failure: None,
            is_chunked,
            has_left_trailers: false,
            record,
            request,
        })
    }

    fn mark_whole(&mut self) {
        if let Some(record) = &mut self.record {
            record.is_whole = true;
        }
    }
}

impl Drop for RelayedBody {
    fn drop(&mut self) {
        // hyper does not poll for the end of a body once it has written the stated length.
        if self.record.is_some()
            && (self.body.is_end_stream() || self.body.size_hint().upper() == Some(0))
        {
            self.mark_whole();
        }
    }
}

impl hyper::body::Body for RelayedBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if let Some(failure) = self.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        if self.has_left_trailers {
            return match self.request.caller().last_chunk.is_due() {
                true => Poll::Pending,
                false => Poll::Ready(None),
            };
        }
        match ready!(Pin::new(&mut self.body).poll_frame(cx)) {
            Some(Err(failure)) => {
                if let Some(record) = &mut self.record {
                    record.error = Some(failure.kind().as_str());
                }
                // On an error hyper drops what it has buffered, which can include the head. One
                // pause makes it write that first.
                self.failure = Some(failure);
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Some(Ok(frame)) if self.is_chunked && frame.is_trailers() => {
                let trailers = frame.into_trailers().unwrap_or_default();
                self.request.caller().last_chunk.set(&trailers);
                self.has_left_trailers = true;
                self.mark_whole();
                // hyper does not always flush after a body has paused.
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            next => {
                if let (Some(record), Some(Ok(frame))) = (&mut self.record, &next) {
                    record.bytes += frame.data_ref().map_or(0, Bytes::len);
                }
                if next
                    .as_ref()
                    .is_none_or(|it| it.as_ref().is_ok_and(Frame::is_trailers))
                {
                    self.mark_whole();
                }
                Poll::Ready(next)
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.failure.is_none() && !self.has_left_trailers && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
