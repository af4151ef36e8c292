//! Decompresses a body as it is read, a bounded piece at a time.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use async_compression::tokio::bufread;
use bytes::{Buf, Bytes, BytesMut};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, StatusCode};
use http_body::{Body as _, Frame};
use tokio::io::{AsyncBufRead, AsyncRead, ReadBuf};
use tokio_util::io::poll_read_buf;

use super::Codings;
use crate::body::Body;
use crate::client::content::{Answer, Content};
use crate::error::{Error, ErrorKind, Result};

const PIECE: usize = 16 * 1024;

pub(super) fn apply(codings: Codings, mut answer: Answer) -> Answer {
    let head = &mut answer.head;
    let mut names = head.headers.get_all(CONTENT_ENCODING).iter();
    let (Some(name), None) = (names.next(), names.next()) else {
        return answer;
    };
    if head.status == StatusCode::PARTIAL_CONTENT {
        return answer;
    }
    let start: fn(Source) -> Box<dyn Codec> = match &*name.as_bytes().to_ascii_lowercase() {
        #[cfg(feature = "gzip")]
        b"gzip" | b"x-gzip" if codings.gzip => |source| bufread::GzipDecoder::new(source).boxed(),
        #[cfg(feature = "deflate")]
        b"deflate" if codings.deflate => |source| bufread::ZlibDecoder::new(source).boxed(),
        #[cfg(feature = "brotli")]
        b"br" if codings.brotli => |source| bufread::BrotliDecoder::new(source).boxed(),
        #[cfg(feature = "zstd")]
        b"zstd" if codings.zstd => |source| {
            // HTTP limits the window to 8 MiB; the library would let an origin ask for 128.
            let window = async_compression::zstd::DParameter::window_log_max(23);
            bufread::ZstdDecoder::with_params(source, &[window]).boxed()
        },
        _ => return answer,
    };
    head.headers.remove(CONTENT_ENCODING);
    head.headers.remove(CONTENT_LENGTH);
    let decoder = Decoder {
        codec: start(Source::new(answer.content)),
        output: BytesMut::new(),
        started: false,
    };
    answer.content = Content::Other(Body::wrap(decoder));
    answer
}

struct Decoder {
    codec: Box<dyn Codec>,
    output: BytesMut,
    started: bool,
}

impl Decoder {
    /// The next piece, which is empty at the end.
    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        // No bytes at all are an empty body, as after a 304, and not a truncated stream.
        self.started =
            self.started || !ready!(Pin::new(self.codec.source()).poll_fill_buf(cx))?.is_empty();
        if self.started {
            if self.output.capacity() < PIECE / 4 {
                self.output.reserve(PIECE);
            }
            ready!(poll_read_buf(
                Pin::new(&mut self.codec),
                cx,
                &mut self.output
            ))?;
        }
        Poll::Ready(Ok(self.output.split().freeze()))
    }
}

impl http_body::Body for Decoder {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        // A few bytes can expand to gigabytes with no I/O in between to let other tasks run.
        let turn = ready!(tokio::task::coop::poll_proceed(cx));
        let piece = ready!(self.poll_piece(cx));
        turn.made_progress();
        Poll::Ready(match piece {
            Ok(piece) if piece.is_empty() => {
                let trailers = self.codec.source().trailers.take();
                trailers.map(|trailers| Ok(Frame::trailers(trailers)))
            }
            Ok(piece) => Some(Ok(Frame::data(piece))),
            Err(cause) => {
                // The slot goes back now, and the body ends here rather than fail for ever.
                *self.codec.source() = Source::new(Content::Other(Body::default()));
                self.started = false;
                Some(Err(cause.downcast().unwrap_or_else(|cause| {
                    let message = "the response could not be decompressed";
                    Error::new(ErrorKind::Decode, message).caused_by(cause)
                })))
            }
        })
    }
}

trait Codec: AsyncRead + Send + Unpin {
    fn source(&mut self) -> &mut Source;

    /// Reads on after the end of one compressed stream: another may follow, and the connection is
    /// free only once the body has been read to its end.
    fn boxed(self) -> Box<dyn Codec>
    where
        Self: Sized;
}

macro_rules! codecs {
    ($($feature:literal $decoder:ident),*) => {$(
        #[cfg(feature = $feature)]
        impl Codec for bufread::$decoder<Source> {
            fn source(&mut self) -> &mut Source {
                self.get_mut()
            }

            fn boxed(mut self) -> Box<dyn Codec> {
                self.multiple_members(true);
                Box::new(self)
            }
        }
    )*};
}

codecs!("gzip" GzipDecoder, "deflate" ZlibDecoder, "brotli" BrotliDecoder, "zstd" ZstdDecoder);

/// The compressed body as a reader, with its trailers put aside.
struct Source {
    content: Content,
    chunk: Bytes,
    trailers: Option<HeaderMap>,
    ended: bool,
}

impl Source {
    fn new(content: Content) -> Self {
        Self {
            content,
            chunk: Bytes::new(),
            trailers: None,
            ended: false,
        }
    }
}

impl AsyncBufRead for Source {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        while this.chunk.is_empty() && !this.ended {
            match ready!(Pin::new(&mut this.content).poll_frame(cx)) {
                Some(frame) => match frame.map_err(io::Error::other)?.into_data() {
                    Ok(data) => this.chunk = data,
                    Err(frame) => this.trailers = frame.into_trailers().ok(),
                },
                None => this.ended = true,
            }
        }
        Poll::Ready(Ok(&this.chunk))
    }

    fn consume(mut self: Pin<&mut Self>, count: usize) {
        self.chunk.advance(count);
    }
}

impl AsyncRead for Source {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let count = ready!(self.as_mut().poll_fill_buf(cx))?.len();
        buffer.put_slice(&self.chunk.split_to(count.min(buffer.remaining())));
        Poll::Ready(Ok(()))
    }
}
