//! Reads the response to one request.

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, Method, StatusCode, Version};

use super::chunks::ChunkDecoder;
use super::head::SectionScanner;
use super::length::{self, Length};
use super::{Known, Malformed, ParsedHead, ResponseParts, Strictness, lists};

/// Takes one response from the front of a buffer: any interim heads, the final one, and its body.
/// It never takes a byte past the response's end. After an error it must not be used again.
pub(crate) struct ResponseDecoder {
    pub(crate) strictness: Strictness,
    /// Whether bytes that start with no status line are a body, as in HTTP/0.9.
    pub(crate) accepts_http09: bool,
    is_head_request: bool,
    is_connect_request: bool,
    scanner: SectionScanner,
    length: Length,
    chunks: ChunkDecoder,
    afterwards: Afterwards,
}

/// A part of a response's body.
pub(crate) enum BodyPiece {
    Data(Bytes),
    Trailers(Box<HeaderMap>),
    End,
}

/// What a connection is good for once its response has ended. Of several, the greatest holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Afterwards {
    Reuse,
    /// Nothing, since we were lenient about the length, and more of this response may follow.
    Discard,
    /// Nothing, since the origin closes it.
    Close,
    /// Another protocol.
    Switch,
}

impl ResponseDecoder {
    pub(crate) fn new(method: &Method) -> Self {
        Self {
            strictness: Strictness::default(),
            accepts_http09: false,
            is_head_request: method == Method::HEAD,
            is_connect_request: method == Method::CONNECT,
            scanner: SectionScanner::default(),
            length: Length::Exact(0),
            chunks: ChunkDecoder::default(),
            afterwards: Afterwards::Reuse,
        }
    }

    /// Takes the next head from `input`, or returns `None` if that needs more bytes. Call it again
    /// if the head [is interim](ParsedHead::is_interim).
    pub(crate) fn head(&mut self, input: &mut BytesMut) -> Result<Option<ParsedHead>, Malformed> {
        if self.accepts_http09 && !may_start_a_head(input) {
            let mut head = ParsedHead::parse(Bytes::from_static(b"HTTP/1.0 200 OK\r\n\r\n"))?;
            self.frame(&mut head.parts)?;
            head.parts.version = Version::HTTP_09;
            return Ok(Some(head));
        }
        while let [b'\r' | b'\n', ..] = input[..] {
            input.advance(1);
        }
        if input.is_empty() {
            return Ok(None);
        }
        if !may_start_a_head(input) {
            return Err(Malformed::NotHttp);
        }
        let Some(mut head) = self.take_head(input)? else {
            return Ok(None);
        };
        self.strictness.check(&head)?;
        self.accepts_http09 = false;
        let is_sound = if head.is_interim() {
            !length::announces_body(&head.parts.fields)
        } else {
            self.frame(&mut head.parts)?
        };
        if head.lost_a_line || !is_sound {
            self.limit_to(Afterwards::Discard);
        }
        Ok(Some(head))
    }

    fn take_head(&mut self, input: &mut BytesMut) -> Result<Option<ParsedHead>, Malformed> {
        // Only once, or a head that trickles in would be parsed again for each of its bytes.
        if self.scanner.is_at_start()
            && let Some(head) = ParsedHead::take_usual(input)
        {
            return Ok(Some(head));
        }
        self.scanner.take(input)?.map(ParsedHead::parse).transpose()
    }

    /// Learns from the final head how the response ends. Returns whether that took no leniency.
    fn frame(&mut self, head: &mut ResponseParts) -> Result<bool, Malformed> {
        if !is_persistent(head) {
            self.limit_to(Afterwards::Close);
        }
        let status = head.status;
        if status == StatusCode::SWITCHING_PROTOCOLS
            || self.is_connect_request && status.is_success()
        {
            self.limit_to(Afterwards::Switch);
        } else if status == StatusCode::NO_CONTENT {
            return Ok(length::tidy(&mut head.fields) && !length::announces_body(&head.fields));
        } else if status != StatusCode::NOT_MODIFIED && !self.is_head_request {
            let (length, is_sound) = length::of(head)?;
            self.length = length;
            if self.ends_by_close() {
                self.limit_to(Afterwards::Close);
            }
            return Ok(is_sound);
        }
        Ok(length::tidy(&mut head.fields))
    }

    /// Takes the body's next piece from `input`, or returns `None` if that needs more bytes.
    pub(crate) fn piece(&mut self, input: &mut BytesMut) -> Result<Option<BodyPiece>, Malformed> {
        match &mut self.length {
            Length::Exact(0) => Ok(Some(BodyPiece::End)),
            Length::Exact(remaining) => Ok(take_data(input, remaining)),
            Length::Chunked => self.chunks.piece(input),
            Length::UntilClose => Ok(take_data(input, &mut { u64::MAX })),
        }
    }

    /// Whether the end of the connection is the end of the body, and does not cut it short.
    pub(crate) fn ends_by_close(&self) -> bool {
        self.length == Length::UntilClose
    }

    /// The bytes of the body that are still to come, if known.
    pub(crate) fn remaining(&self) -> Option<u64> {
        match self.length {
            Length::Exact(remaining) => Some(remaining),
            Length::Chunked | Length::UntilClose => None,
        }
    }

    /// Notes that `count` of the [`remaining`](Self::remaining) bytes were read past the decoder.
    pub(crate) fn skip(&mut self, count: usize) {
        if let Length::Exact(remaining) = &mut self.length {
            *remaining = remaining.saturating_sub(count as u64);
        }
    }

    /// What becomes of the connection, given the bytes that are `left_over` after the body's end.
    pub(crate) fn afterwards(&self, left_over: &[u8]) -> Afterwards {
        match self.chunks.was_lenient || !left_over.is_empty() {
            true => self.afterwards.max(Afterwards::Discard),
            false => self.afterwards,
        }
    }

    fn limit_to(&mut self, afterwards: Afterwards) {
        self.afterwards = self.afterwards.max(afterwards);
    }
}

impl ParsedHead {
    /// Whether another head follows this one.
    pub(crate) fn is_interim(&self) -> bool {
        self.parts.status.is_informational() && self.parts.status != StatusCode::SWITCHING_PROTOCOLS
    }
}

fn may_start_a_head(input: &[u8]) -> bool {
    let start = input.len().min("HTTP/".len());
    input[..start].eq_ignore_ascii_case(&b"HTTP/"[..start])
}

fn is_persistent(head: &ResponseParts) -> bool {
    let mut is_persistent = head.version == Version::HTTP_11;
    for options in head.fields.values(Known::Connection) {
        if options == b"keep-alive" {
            is_persistent = true;
        } else if lists(options, "close") {
            return false;
        } else {
            is_persistent |= lists(options, "keep-alive");
        }
    }
    is_persistent
}

/// Takes what there is of the `remaining` bytes.
pub(super) fn take_data(input: &mut BytesMut, remaining: &mut u64) -> Option<BodyPiece> {
    let count = (*remaining).min(input.len() as u64);
    *remaining -= count;
    (count > 0).then(|| BodyPiece::Data(input.split_to(count as usize).freeze()))
}
