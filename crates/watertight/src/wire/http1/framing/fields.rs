//! A response's fields, which stay the text that they came in until somebody asks for their map.
//!
//! The map costs several times as much as parsing the head, and many callers never look at it.

use std::mem::MaybeUninit;
use std::sync::OnceLock;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use httparse::{Header, ParserConfig};

/// The most fields that are left as text. So many are parsed without an allocation.
pub(super) const USUAL_FIELDS: usize = 128;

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
    places: Places,
    map: OnceLock<HeaderMap>,
}

/// Where the value of each [`Known`] field is.
pub(super) struct Places([Place; NAMES.len()]);

#[derive(Clone, Copy)]
enum Place {
    Absent,
    /// The field stands once in the text, and its value has this start and length.
    InText(u16, u16),
    /// Only the map can tell: the field is repeated, or the map was made at once or edited.
    InMap,
}

impl Fields {
    /// The fields of a well-formed head, within [`USUAL_FIELDS`] and [`USUAL_BYTES`].
    pub(super) fn left_as(text: Bytes, places: Places) -> Self {
        let map = OnceLock::new();
        Self { text, places, map }
    }

    /// The fields of a head whose map has been made.
    pub(super) fn mapped(text: Bytes, map: HeaderMap) -> Self {
        let (places, map) = (Places::IN_MAP, map.into());
        Self { text, places, map }
    }

    #[inline]
    pub(crate) fn has(&self, name: Known) -> bool {
        self.values(name).next().is_some()
    }

    /// The value of each field that has this name, in order.
    #[inline]
    pub(crate) fn values(&self, name: Known) -> impl Iterator<Item = &[u8]> {
        let (mut in_text, mut in_map) = match self.places.0[name as usize] {
            Place::Absent => (None, None),
            Place::InText(start, length) => {
                (Some(&self.text[start.into()..][..length.into()]), None)
            }
            Place::InMap => (None, Some(self.map().get_all(NAMES[name as usize]).iter())),
        };
        std::iter::from_fn(move || match &mut in_map {
            Some(values) => values.next().map(HeaderValue::as_bytes),
            None => in_text.take(),
        })
    }

    pub(crate) fn map(&self) -> &HeaderMap {
        self.map.get_or_init(|| parse_again(&self.text))
    }

    pub(crate) fn map_mut(&mut self) -> &mut HeaderMap {
        self.places = Places::IN_MAP;
        self.map();
        self.map.get_mut().expect("the map has just been made")
    }

    pub(crate) fn into_map(self) -> HeaderMap {
        (self.map.into_inner()).unwrap_or_else(|| parse_again(&self.text))
    }
}

impl From<HeaderMap> for Fields {
    fn from(map: HeaderMap) -> Self {
        Self::mapped(Bytes::new(), map)
    }
}

impl Places {
    const IN_MAP: Self = Self([Place::InMap; NAMES.len()]);

    /// Finds the known ones among `fields`, which were parsed from `text`.
    pub(super) fn of(text: &[u8], fields: &[Header<'_>]) -> Self {
        let mut places = [Place::Absent; NAMES.len()];
        for Header { name, value } in fields {
            let Some(known) = NAMES.iter().position(|it| it.eq_ignore_ascii_case(name)) else {
                continue;
            };
            let start = value.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
            places[known] = match (places[known], start.try_into(), value.len().try_into()) {
                (Place::Absent, Ok(start), Ok(length)) => Place::InText(start, length),
                _ => Place::InMap,
            };
        }
        Self(places)
    }
}

/// The map of `fields`, which were parsed from `text`. There is none if a name has 64 KiB or more.
pub(super) fn collect(text: &Bytes, fields: &[Header<'_>]) -> Option<HeaderMap> {
    let mut map = HeaderMap::try_with_capacity(fields.len()).ok()?;
    for field in fields {
        let name = HeaderName::from_bytes(field.name.as_bytes()).ok()?;
        let value = HeaderValue::from_maybe_shared(text.slice_ref(field.value)).ok()?;
        map.try_append(name, value).ok()?;
    }
    Some(map)
}

/// The map of a head that was left as text. Nothing here can fail: httparse has accepted the text
/// before, and `http` allows every byte in a name or a value that httparse does.
fn parse_again(text: &Bytes) -> HeaderMap {
    let mut room = [const { MaybeUninit::uninit() }; USUAL_FIELDS];
    let mut head = httparse::Response::new(&mut []);
    let _ = ParserConfig::default().parse_response_with_uninit_headers(&mut head, text, &mut room);
    collect(text, head.headers).unwrap_or_default()
}
