//! An origin's answer, whether its body is still on the wire or has been through other hands.

use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};

use crate::body::Body;
use crate::error::{Error, Result};
use crate::pool::{Reply, ResponseBody, Timing};

pub(super) struct Answer {
    pub(super) head: http::response::Parts,
    pub(super) content: Content,
    pub(super) timing: Timing,
    pub(super) remote_addr: Option<SocketAddr>,
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self {
            head: reply.head,
            content: Content::Wire(reply.body),
            timing: reply.timing,
            remote_addr: Some(reply.remote_addr),
        }
    }
}

pub(super) enum Content {
    /// The usual case, which needs no box.
    Wire(ResponseBody),
    /// Decompressed, kept from before a retry, or made by the caller.
    Other(Body),
}

impl From<Content> for Body {
    fn from(content: Content) -> Self {
        match content {
            Content::Wire(body) => Self::wrap(body),
            Content::Other(body) => body,
        }
    }
}

impl http_body::Body for Content {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        match &mut *self {
            Self::Wire(body) => Pin::new(body).poll_frame(cx),
            Self::Other(body) => Pin::new(body).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Wire(body) => body.is_end_stream(),
            Self::Other(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Wire(body) => body.size_hint(),
            Self::Other(body) => body.size_hint(),
        }
    }
}
