//! The body of a request, or of a response that is passed on.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::BoxBody;

use crate::error::{BoxError, Error, ErrorKind};

/// A body that is either buffered or streamed.
///
/// A buffered body can be sent again, by a retry or a redirect. A stream is sent once at most.
pub struct Body(Source);

enum Source {
    Buffer(Bytes),
    Stream(BoxBody<Bytes, Error>),
}

impl Body {
    /// Streams any [`http_body::Body`], trailers included.
    pub fn wrap<B>(body: B) -> Self
    where
        B: http_body::Body + Send + Sync + 'static,
        B::Data: Into<Bytes>,
        B::Error: Into<BoxError>,
    {
        let body = body
            .map_frame(|frame| frame.map_data(Into::into))
            .map_err(|cause| match cause.into().downcast::<Error>() {
                Ok(ours) => *ours,
                Err(cause) => Error::new(ErrorKind::Body, "the body failed").caused_by(cause),
            });
        Self(Source::Stream(body.boxed()))
    }

    /// The content, unless this is a stream.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match &self.0 {
            Source::Buffer(bytes) => Some(bytes),
            Source::Stream(_) => None,
        }
    }

    /// A cheap copy, unless this is a stream.
    pub(crate) fn try_clone(&self) -> Option<Self> {
        match &self.0 {
            Source::Buffer(bytes) => Some(bytes.clone().into()),
            Source::Stream(_) => None,
        }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match &mut self.0 {
            Source::Buffer(bytes) if bytes.is_empty() => Poll::Ready(None),
            Source::Buffer(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Source::Stream(stream) => Pin::new(stream).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Source::Buffer(bytes) => bytes.is_empty(),
            Source::Stream(stream) => stream.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Source::Buffer(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Source::Stream(stream) => stream.size_hint(),
        }
    }
}

impl Default for Body {
    fn default() -> Self {
        Bytes::new().into()
    }
}

macro_rules! buffered_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Body {
            fn from(content: $source) -> Self {
                Self(Source::Buffer(content.into()))
            }
        }
    )*};
}

buffered_from!(Bytes, Vec<u8>, String, &'static [u8], &'static str);

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Source::Buffer(bytes) => write!(f, "Body({} bytes)", bytes.len()),
            Source::Stream(_) => f.write_str("Body(stream)"),
        }
    }
}
