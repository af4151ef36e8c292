//! HTTP/1.1 messages to and from bytes (RFC 9112), with no I/O.
//!
//! The rule is to be lenient where curl is, and strict where a message's length is in doubt. A
//! connection is not used again after any leniency about length. `docs/transport.md` lists both.
//!
//! These files use nothing else of this crate, so that the fuzz target can include them.

mod chunks;
mod decoder;
mod encoder;
mod fields;
mod head;
mod length;
mod malformed;
mod outbox;
mod repair;
mod spelling;
mod strictness;
#[cfg(any(test, fuzzing))]
pub(crate) mod tests;

use http::HeaderValue;

pub(crate) use self::decoder::{Afterwards, BodyPiece, ResponseDecoder};
pub(crate) use self::encoder::{RequestEncoder, RequestHead};
pub(crate) use self::fields::{Fields, Known};
pub(crate) use self::head::{ParsedHead, ResponseParts};
pub(crate) use self::malformed::Malformed;
pub(crate) use self::outbox::Outbox;
pub use self::spelling::Spelling;
pub(crate) use self::strictness::{Sloppiness, Strictness};

/// The items of a comma-separated value, trimmed. Empty ones are included.
fn items(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

/// Whether the value of an `Expect` field asks the origin for a 100 before the body is sent.
pub(crate) fn expects_continue(value: &HeaderValue) -> bool {
    lists(value.as_bytes(), "100-continue")
}

fn lists(value: &[u8], item: &str) -> bool {
    items(value).any(|it| it.eq_ignore_ascii_case(item.as_bytes()))
}

/// A number that is all digits. `str::parse` would take a sign too.
fn number(digits: &[u8], radix: u32) -> Option<u64> {
    let push = |number: u64, &digit: &u8| {
        let digit = char::from(digit).to_digit(radix)?;
        number.checked_mul(radix.into())?.checked_add(digit.into())
    };
    digits.first().and(digits.iter().try_fold(0, push))
}
