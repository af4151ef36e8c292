//! A response's fields, which stay the text that they came in until somebody asks for their map.
//!
//! The map costs several times as much as parsing the head, and many callers never look at it.

use std::sync::OnceLock;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use httparse::Header;
use smallvec::SmallVec;

/// The most bytes in a head whose fields are left as text. No name in it is too long for a map.
pub(super) const USUAL_BYTES: usize = u16::MAX as usize;

/// A field that the client itself looks for in every response, and so can find without the map.
#[derive(Clone, Copy)]
#[allow(dead_code)] // Some are looked for only with a Cargo feature.
pub(crate) enum Known {
    Connection,
    ContentEncoding,
    ContentLength,
    ContentType,
    KeepAlive,
    SetCookie,
    TransferEncoding,
}

/// The name of each [`Known`] field, in the order of the variants.
const NAMES: [&str; 7] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "keep-alive",
    "set-cookie",
    "transfer-encoding",
];

/// The fields of a response's head.
pub(crate) struct Fields {
    /// The whole head, well-formed, if it came over HTTP/1.1. The map's values are slices of it.
    pub(super) text: Bytes,
    outline: Outline,
    map: OnceLock<HeaderMap>,
}

/// Where a head's fields stand in its text.
pub(super) struct Outline {
    /// The name and the value of each field, unless the map was made at once.
    fields: SmallVec<[(Span, Span); 16]>,
    /// Where the value of each [`Known`] field is.
    known: [Place; NAMES.len()],
}

#[derive(Clone, Copy)]
enum Place {
    Absent,
    InText(Span),
    /// Only the map can tell: the field is repeated, or the map was made at once or edited.
    InMap,
}

/// A stretch of a head's text.
#[derive(Clone, Copy)]
struct Span {
    start: u16,
    length: u16,
}

impl Fields {
    /// The fields of a well-formed head, left as its text.
    pub(super) fn outlined(text: Bytes, outline: Outline) -> Self {
        let map = OnceLock::new();
        Self { text, outline, map }
    }

    /// The fields of a head whose map has been made.
    pub(super) fn mapped(text: Bytes, map: HeaderMap) -> Self {
        let outline = Outline {
            fields: SmallVec::new(),
            known: [Place::InMap; NAMES.len()],
        };
        let map = map.into();
        Self { text, outline, map }
    }

    #[inline]
    pub(crate) fn has(&self, name: Known) -> bool {
        self.values(name).next().is_some()
    }

    /// The value of each field that has this name, in order.
    #[inline]
    pub(crate) fn values(&self, name: Known) -> impl Iterator<Item = &[u8]> {
        let (mut in_text, mut in_map) = match self.outline.known[name as usize] {
            Place::Absent => (None, None),
            Place::InText(span) => (Some(span.within(&self.text)), None),
            Place::InMap => (None, Some(self.map().get_all(NAMES[name as usize]).iter())),
        };
        std::iter::from_fn(move || match &mut in_map {
            Some(values) => values.next().map(HeaderValue::as_bytes),
            None => in_text.take(),
        })
    }

    pub(crate) fn map(&self) -> &HeaderMap {
        self.map.get_or_init(|| self.outline.to_map(&self.text))
    }

    pub(crate) fn map_mut(&mut self) -> &mut HeaderMap {
        self.outline.known.fill(Place::InMap);
        self.map();
        self.map.get_mut().expect("the map has just been made")
    }

    pub(crate) fn into_map(self) -> HeaderMap {
        (self.map.into_inner()).unwrap_or_else(|| self.outline.to_map(&self.text))
    }
}

impl From<HeaderMap> for Fields {
    fn from(map: HeaderMap) -> Self {
        Self::mapped(Bytes::new(), map)
    }
}

impl Outline {
    /// The outline of `fields`, which were parsed from `text`, if they lie in its [`USUAL_BYTES`].
    #[inline]
    pub(super) fn of(text: &[u8], fields: &[Header<'_>]) -> Option<Self> {
        let mut this = Self {
            fields: SmallVec::with_capacity(fields.len()),
            known: [Place::Absent; NAMES.len()],
        };
        for Header { name, value } in fields {
            let value = Span::of(value, text)?;
            this.fields.push((Span::of(name.as_bytes(), text)?, value));
            if let Some(index) = NAMES.iter().position(|it| it.eq_ignore_ascii_case(name)) {
                this.known[index] = match this.known[index] {
                    Place::Absent => Place::InText(value),
                    _ => Place::InMap,
                };
            }
        }
        Some(this)
    }

    /// This cannot fail, since `http` allows every byte in a name or a value that httparse does.
    fn to_map(&self, text: &Bytes) -> HeaderMap {
        let fields = self.fields.iter();
        let fields = fields.map(|(name, value)| (name.within(text), value.within(text)));
        collect(text, fields).unwrap_or_default()
    }
}

impl Span {
    /// Where `part`, which is a slice of `text`, stands in it.
    fn of(part: &[u8], text: &[u8]) -> Option<Self> {
        let start = part.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        Some(Self {
            start: start.try_into().ok()?,
            length: part.len().try_into().ok()?,
        })
    }

    fn within(self, text: &[u8]) -> &[u8] {
        &text[self.start.into()..][..self.length.into()]
    }
}

/// The map of `fields`, which were parsed from `text`. There is none if a name has 64 KiB or more.
pub(super) fn map_of(text: &Bytes, fields: &[Header<'_>]) -> Option<HeaderMap> {
    collect(text, fields.iter().map(|it| (it.name.as_bytes(), it.value)))
}

fn collect<'t>(
    text: &'t Bytes,
    fields: impl ExactSizeIterator<Item = (&'t [u8], &'t [u8])>,
) -> Option<HeaderMap> {
    let mut map = HeaderMap::try_with_capacity(fields.len()).ok()?;
    for (name, value) in fields {
        let name = HeaderName::from_bytes(name).ok()?;
        let value = HeaderValue::from_maybe_shared(text.slice_ref(value)).ok()?;
        map.try_append(name, value).ok()?;
    }
    Some(map)
}
