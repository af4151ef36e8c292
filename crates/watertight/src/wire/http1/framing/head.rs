//! Finds and parses a response's head, and its trailers.

use std::mem::MaybeUninit;

use bytes::{Bytes, BytesMut};
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, Version};
use httparse::{EMPTY_HEADER, Header, ParserConfig, Status};

use super::{Malformed, Sloppiness, Spelling, repair};

/// The most bytes in a head, and in trailers.
const LARGEST_SECTION: usize = 256 * 1024;

/// The most fields in a head, and in trailers.
const MOST_FIELDS: usize = 5_000;

/// How many fields are parsed without an allocation.
const USUAL_FIELDS: usize = 128;

/// Where the reason phrase starts in a well-formed status line.
const REASON_AT: usize = "HTTP/1.1 200 ".len();

/// The head of a final or an interim response.
pub(crate) struct ParsedHead {
    pub(crate) parts: Parts,
    /// The head's bytes, well-formed. The fields' values are slices of them.
    text: Bytes,
    /// Whether a line that is no field was left out.
    pub(super) lost_a_line: bool,
    pub(super) sloppiness: Sloppiness,
}

impl ParsedHead {
    pub(super) fn parse(text: Bytes) -> Result<Self, Malformed> {
        let mut room = [const { MaybeUninit::uninit() }; USUAL_FIELDS];
        if let Some(parts) = parse_strictly(&text, &mut room) {
            return Ok(Self {
                parts,
                text,
                lost_a_line: false,
                sloppiness: Sloppiness::default(),
            });
        }
        let repaired = repair::head(&text)?;
        let mut room = vec![MaybeUninit::uninit(); within_bound(repaired.fields)?];
        Ok(Self {
            // All else has been repaired, so only a name of over 64 KiB can fail.
            parts: parse_strictly(&repaired.text, &mut room).ok_or(Malformed::TooLarge)?,
            text: repaired.text,
            lost_a_line: repaired.lost_a_line,
            sloppiness: repaired.sloppiness,
        })
    }

    /// The reason phrase, unless it is the status's usual one.
    pub(crate) fn unusual_reason(&self) -> Option<&[u8]> {
        // Not httparse's, which is empty if it has a byte outside ASCII.
        let line = &self.text[..self.status_line_length()];
        let reason = line.get(REASON_AT..).unwrap_or_default().trim_ascii();
        let usual = self.parts.status.canonical_reason();
        (Some(reason) != usual.map(str::as_bytes)).then_some(reason)
    }

    pub(crate) fn spelling(&self) -> Spelling {
        Spelling::of(self.text.slice(self.status_line_length()..))
    }

    fn status_line_length(&self) -> usize {
        memchr::memchr(b'\n', &self.text).map_or(0, |end| end + 1)
    }
}

/// Parses trailers. Also returns whether they were well-formed, with CRLF after every line.
pub(super) fn parse_trailers(text: &[u8]) -> Result<(HeaderMap, bool), Malformed> {
    let repaired = repair::trailers(text)?;
    let mut room = vec![EMPTY_HEADER; within_bound(repaired.fields)?];
    let trailers = match httparse::parse_headers(&repaired.text, &mut room) {
        Ok(Status::Complete((_, fields))) => collect(&repaired.text, fields),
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

fn parse_strictly<'t>(text: &'t Bytes, room: &mut [MaybeUninit<Header<'t>>]) -> Option<Parts> {
    let mut parsed = httparse::Response::new(&mut []);
    let end = ParserConfig::default().parse_response_with_uninit_headers(&mut parsed, text, room);
    if end != Ok(Status::Complete(text.len())) {
        return None;
    }
    let (mut parts, ()) = Response::new(()).into_parts();
    parts.status = StatusCode::from_u16(parsed.code?).ok()?;
    if parsed.version == Some(0) {
        parts.version = Version::HTTP_10;
    }
    parts.headers = collect(text, parsed.headers)?;
    Some(parts)
}

fn collect(text: &Bytes, fields: &[Header<'_>]) -> Option<HeaderMap> {
    let mut map = HeaderMap::try_with_capacity(fields.len()).ok()?;
    for field in fields {
        let name = HeaderName::from_bytes(field.name.as_bytes()).ok()?;
        let value = HeaderValue::from_maybe_shared(text.slice_ref(field.value)).ok()?;
        map.try_append(name, value).ok()?;
    }
    Some(map)
}

/// Finds the empty line that ends a head or trailers, and looks at each byte only once.
#[derive(Default)]
pub(super) struct SectionScanner {
    scanned: usize,
}

impl SectionScanner {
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
