//! Finds and parses a response's head, and its trailers.

use std::mem::MaybeUninit;

use bytes::{Bytes, BytesMut};
use http::response::Parts;
use http::{Extensions, HeaderMap, Response, StatusCode, Version};
use httparse::{EMPTY_HEADER, Header, ParserConfig, Status};

use super::fields::{Outline, USUAL_BYTES, map_of};
use super::{Fields, Malformed, Sloppiness, Spelling, repair};

/// The most bytes in a head, and in trailers.
const LARGEST_SECTION: usize = 256 * 1024;

/// The most fields in a head, and in trailers.
const MOST_FIELDS: usize = 5_000;

/// How many fields are parsed without an allocation.
const USUAL_FIELDS: usize = 128;

/// Where the reason phrase starts in a well-formed status line.
const REASON_AT: usize = "HTTP/1.1 200 ".len();

/// What [`http::response::Parts`] holds, but with fields whose map may be yet to make. It travels
/// in a box, which costs less than copying it at every step.
pub(crate) struct ResponseParts {
    pub(crate) status: StatusCode,
    pub(crate) version: Version,
    pub(crate) fields: Fields,
    pub(crate) extensions: Extensions,
}

/// The head of a final or an interim response.
pub(crate) struct ParsedHead {
    pub(crate) parts: Box<ResponseParts>,
    /// Whether a line that is no field was left out.
    pub(super) lost_a_line: bool,
    pub(super) sloppiness: Sloppiness,
}

impl ResponseParts {
    pub(crate) fn from_http(parts: Parts) -> Box<Self> {
        Box::new(Self {
            status: parts.status,
            version: parts.version,
            fields: parts.headers.into(),
            extensions: parts.extensions,
        })
    }

    pub(crate) fn with_body<B>(self, body: B) -> Response<B> {
        let mut response = Response::new(body);
        *response.status_mut() = self.status;
        *response.version_mut() = self.version;
        *response.headers_mut() = self.fields.into_map();
        *response.extensions_mut() = self.extensions;
        response
    }
}

impl ParsedHead {
    /// Takes the head at the front of `input` if it is all there, well-formed and of a usual size,
    /// as nearly all are. Its fields are left as text.
    pub(super) fn take_usual(input: &mut BytesMut) -> Option<Self> {
        let mut room = [const { MaybeUninit::uninit() }; USUAL_FIELDS];
        let window = &input[..input.len().min(USUAL_BYTES)];
        let (line, fields, length) = parse_strictly(window, &mut room)?;
        let outline = Outline::of(window, fields)?;
        let text = input.split_to(length).freeze();
        Some(Self::new(line, Fields::outlined(text, outline)))
    }

    /// Parses a head of any size, which ends where `text` does, and repairs it if need be.
    pub(super) fn parse(text: Bytes) -> Result<Self, Malformed> {
        let mut room = [const { MaybeUninit::uninit() }; USUAL_FIELDS];
        if let Some(head) = Self::well_formed(&text, &mut room) {
            return Ok(head);
        }
        let repaired = repair::head(&text)?;
        let mut room = vec![MaybeUninit::uninit(); within_bound(repaired.fields)?];
        Ok(Self {
            lost_a_line: repaired.lost_a_line,
            sloppiness: repaired.sloppiness,
            // All else has been repaired, so only a map that cannot grow fails.
            ..Self::well_formed(&repaired.text, &mut room).ok_or(Malformed::TooLarge)?
        })
    }

    /// The reason phrase, unless it is the status's usual one.
    pub(crate) fn unusual_reason(&self) -> Option<&[u8]> {
        // Not httparse's, which is empty if it has a byte outside ASCII.
        let line = &self.parts.fields.text[..self.status_line_length()];
        let reason = line.get(REASON_AT..).unwrap_or_default().trim_ascii();
        let usual = self.parts.status.canonical_reason();
        (Some(reason) != usual.map(str::as_bytes)).then_some(reason)
    }

    pub(crate) fn spelling(&self) -> Spelling {
        Spelling::of(self.parts.fields.text.slice(self.status_line_length()..))
    }

    fn well_formed<'t>(text: &'t Bytes, room: &mut [MaybeUninit<Header<'t>>]) -> Option<Self> {
        let (line, fields, length) = parse_strictly(text, room)?;
        let map = map_of(text, fields).filter(|_| length == text.len())?;
        Some(Self::new(line, Fields::mapped(text.clone(), map)))
    }

    #[inline]
    fn new((version, status): StatusLine, fields: Fields) -> Self {
        Self {
            parts: Box::new(ResponseParts {
                status,
                version,
                fields,
                extensions: Extensions::new(),
            }),
            lost_a_line: false,
            sloppiness: Sloppiness::default(),
        }
    }

    fn status_line_length(&self) -> usize {
        memchr::memchr(b'\n', &self.parts.fields.text).map_or(0, |end| end + 1)
    }
}

/// Parses trailers. Also returns whether they were well-formed, with CRLF after every line.
pub(super) fn parse_trailers(text: &[u8]) -> Result<(HeaderMap, bool), Malformed> {
    let repaired = repair::trailers(text)?;
    let mut room = vec![EMPTY_HEADER; within_bound(repaired.fields)?];
    let trailers = match httparse::parse_headers(&repaired.text, &mut room) {
        Ok(Status::Complete((_, fields))) => map_of(&repaired.text, fields),
        _ => None,
    };
    Ok((trailers.ok_or(Malformed::TooLarge)?, repaired.text == text))
}

fn within_bound(fields: usize) -> Result<usize, Malformed> {
    match fields {
        ..=MOST_FIELDS => Ok(fields),
        _ => Err(Malformed::TooManyFields),
    }
}

type StatusLine = (Version, StatusCode);

/// The status line, the fields and the length of a well-formed head at the front of `text`.
fn parse_strictly<'t, 'r>(
    text: &'t [u8],
    room: &'r mut [MaybeUninit<Header<'t>>],
) -> Option<(StatusLine, &'r [Header<'t>], usize)> {
    let mut parsed = httparse::Response::new(&mut []);
    let end = ParserConfig::default().parse_response_with_uninit_headers(&mut parsed, text, room);
    let Ok(Status::Complete(length)) = end else {
        return None;
    };
    let version = match parsed.version {
        Some(0) => Version::HTTP_10,
        _ => Version::HTTP_11,
    };
    let status = StatusCode::from_u16(parsed.code?).ok()?;
    Some(((version, status), parsed.headers, length))
}

/// Finds the empty line that ends a head or trailers, and looks at each byte only once.
#[derive(Default)]
pub(super) struct SectionScanner {
    scanned: usize,
}

impl SectionScanner {
    /// Whether it has yet to look at the section that comes next.
    pub(super) fn is_at_start(&self) -> bool {
        self.scanned == 0
    }

    /// Takes the section from the front of `input`, once all of it is there.
    pub(super) fn take(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>, Malformed> {
        let window = &input[..input.len().min(LARGEST_SECTION)];
        let end = memchr::memchr_iter(b'\n', &window[self.scanned..])
            .map(|at| self.scanned + at)
            .find(|&at| {
                matches!(
                    window[..at],
                    [] | [b'\r'] | [.., b'\n'] | [.., b'\n', b'\r']
                )
            });
        self.scanned = if end.is_some() { 0 } else { window.len() };
        match end {
            Some(end) => Ok(Some(input.split_to(end + 1).freeze())),
            None if self.scanned == LARGEST_SECTION => Err(Malformed::TooLarge),
            None => Ok(None),
        }
    }
}
