//! A request head that hyper has refused: mending it where a server would have taken it, and
//! otherwise saying what is wrong with it.

use percent_encoding::percent_encode_byte;

use super::{OwnRefusal, Problem};
use crate::sidecar::connection::{LARGEST_HEAD, MOST_FIELDS};

/// The first byte of a TLS handshake.
const TLS_HANDSHAKE: u8 = 22;

/// The methods of the requests that are mended.
const METHODS: &str = "GET POST PUT PATCH DELETE HEAD OPTIONS QUERY TRACE PURGE \
                       PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH";

/// The most fields that hyper takes unless it is told otherwise.
const HYPERS_MOST_FIELDS: usize = 100;

pub(in crate::sidecar) struct RefusedHead {
    /// All that the caller has sent, from the start of the refused head if `has_its_start`.
    bytes: Vec<u8>,
    /// Without this, hyper may have taken the head, and `bytes` may be its body. A body must never
    /// be read again as a request.
    has_its_start: bool,
}

impl RefusedHead {
    /// `copy` is the caller's copy of the head, and `unread` is what hyper has left.
    pub(in crate::sidecar) fn new(copy: &[u8], unread: &[u8]) -> Self {
        let taken = match parse(copy) {
            // hyper has taken a head that is well formed, and any line ends that follow it.
            Ok(httparse::Status::Complete(length)) if copy.len() < LARGEST_HEAD => {
                let line_ends = copy[length..].iter().take_while(|it| b"\r\n".contains(it));
                &copy[..length + line_ends.count()]
            }
            _ => &[],
        };
        let bytes = [taken, unread].concat();
        Self {
            has_its_start: !copy.is_empty() && bytes.starts_with(copy),
            bytes,
        }
    }

    /// Whether the head has more fields than hyper takes at first. hyper then leaves it unread.
    pub(in crate::sidecar) fn has_many_fields(&self) -> bool {
        let mut room = [httparse::EMPTY_HEADER; HYPERS_MOST_FIELDS];
        let parsed = httparse::Request::new(&mut room).parse(&self.bytes);
        self.has_its_start && parsed == Err(httparse::Error::TooManyHeaders)
    }

    /// The same, with the bytes of the target that `http::Uri` cannot hold percent-encoded, if there
    /// are any. curl and Python's `http.client` send them as they are.
    pub(in crate::sidecar) fn with_encoded_target(&self) -> Option<Vec<u8>> {
        self.has_its_start.then_some(())?;
        let mut words = self.bytes.splitn(3, |byte| *byte == b' ');
        let (method, target, rest) = (words.next()?, words.next()?, words.next()?);
        // The copy of a pipelined head can lack its first bytes, and then starts with none of these.
        METHODS
            .split(' ')
            .find(|known| known.as_bytes() == method)?;

        let is_utf8 = str::from_utf8(target).is_ok();
        let (mut encoded, mut in_query) = (Vec::new(), false);
        for &byte in target {
            in_query |= byte == b'?';
            let is_refused = match byte {
                b'<' | b'>' => true,
                b'"' => in_query,
                b'`' => !in_query,
                _ => !byte.is_ascii() && !is_utf8,
            };
            match is_refused {
                true => encoded.extend(percent_encode_byte(byte).bytes()),
                false => encoded.push(byte),
            }
        }
        (encoded != target).then(|| [method, &encoded, rest].join(&b' '))
    }

    /// The answer that says why the head was refused with `error`.
    pub(in crate::sidecar) fn answer(&self, error: &hyper::Error) -> Problem {
        use httparse::Error::{HeaderName, HeaderValue, NewLine, Token, Version};
        if error.is_parse_too_large() {
            return Problem::from(OwnRefusal::LARGE_HEAD);
        }
        let cause = match parse(&self.bytes) {
            _ if self.bytes.first() == Some(&TLS_HANDSHAKE) => {
                "it is TLS; call the sidecar as http://"
            }
            Err(Token | Version | NewLine) => {
                "its first line must be a method, a target with no space or control character, \
                 and HTTP/1.1 or HTTP/1.0"
            }
            Err(HeaderName) => {
                "a field is folded, has no colon, or has a bad character in its name"
            }
            Err(HeaderValue) => "a field's value has a control character",
            _ => &error.to_string(),
        };
        Problem::from(OwnRefusal::BAD_HEAD).with_advice(cause)
    }
}

fn parse(bytes: &[u8]) -> httparse::Result<usize> {
    httparse::Request::new(&mut vec![httparse::EMPTY_HEADER; MOST_FIELDS]).parse(bytes)
}
