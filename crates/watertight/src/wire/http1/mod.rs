//! HTTP/1.1: a connection that carries one request at a time.
//!
//! [`framing`] turns messages into bytes and back. The other files move those bytes over a socket.

mod framing;
mod inbox;
mod stream;
mod upgrade;
mod upload;

use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use hyper::upgrade::OnUpgrade;

pub use self::framing::Spelling;
#[cfg(feature = "http2")]
pub(super) use self::framing::expects_continue;
use self::framing::{
    Afterwards, Fields, Outbox, RequestEncoder, ResponseDecoder, Sloppiness, Strictness,
};
pub(crate) use self::framing::{Known, RequestHead, ResponseParts};
use self::inbox::Inbox;
pub(crate) use self::stream::Http1Stream;
use crate::body::Body;
use crate::error::{Error, ErrorKind};
use crate::transport::{Control, Http1Options, Socket};

pub(crate) struct Http1Connection {
    socket: Socket,
    control: Control,
    inbox: Inbox,
    outbox: Outbox,
    /// What the connection is good for. It is `Discard` from a request's start until both the
    /// request and its response have ended, so one that is abandoned leaves nothing to reuse.
    state: Afterwards,
    /// Whether no request has been sent yet.
    is_new: bool,
    /// The latest `Keep-Alive` hint.
    keep_alive: Option<Duration>,
    /// Whether a request on it may switch protocols.
    upgradable: bool,
    options: Http1Options,
}

/// A request whose head is in the outbox, but for the fields that depend on its body.
pub(crate) struct StartedRequest {
    encoder: RequestEncoder,
    decoder: ResponseDecoder,
    /// Whether the connection had ended before the request came.
    is_too_late: bool,
    wants_spelling: bool,
}

impl Http1Connection {
    pub(crate) fn new(socket: Socket, upgradable: bool, options: Http1Options) -> Self {
        Self {
            control: socket.control(),
            socket,
            inbox: Inbox::new(),
            outbox: Outbox::default(),
            state: Afterwards::Reuse,
            is_new: true,
            keep_alive: None,
            upgradable,
            options,
        }
    }

    /// Begins a request, with no I/O. Give the result to [`Http1Connection::send`].
    pub(crate) fn start<'a>(
        &mut self,
        mut head: RequestHead<'a, impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)>>,
    ) -> StartedRequest {
        let options = &self.options;
        head.title_case |= options.title_case;
        let mut decoder = ResponseDecoder::new(head.method);
        decoder.strictness = Strictness {
            refuses: Sloppiness {
                folds: options.refuses_folds,
                spaces: options.refuses_spaces,
                invalid_lines: options.refuses_invalid_lines,
            },
            most_fields: options.most_fields,
        };
        // On a used connection, such bytes would be the rest of the response before.
        decoder.accepts_http09 = options.accepts_http09 && self.is_new;
        StartedRequest {
            is_too_late: std::mem::replace(&mut self.state, Afterwards::Discard)
                != Afterwards::Reuse,
            wants_spelling: head.spelling.is_some(),
            decoder,
            encoder: RequestEncoder::start(head, &mut self.outbox),
        }
    }

    pub(crate) fn send(&mut self, request: StartedRequest, body: Body) -> Http1Stream<'_> {
        Http1Stream::new(self, request, body)
    }

    /// Ready once an idle connection is over, which it is if the origin closes it or sends a byte.
    pub(crate) fn poll_ended(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.is_ready() {
            let _ = ready!(self.inbox.poll_fill(&mut self.socket, cx));
            self.state = Afterwards::Discard;
        }
        Poll::Ready(())
    }

    /// Whether the connection can take another request.
    pub(crate) fn is_ready(&self) -> bool {
        self.state == Afterwards::Reuse
    }

    /// Whether the latest request and its response are complete, and the origin is to close.
    pub(crate) fn is_closing(&self) -> bool {
        self.state == Afterwards::Close
    }

    /// Whether the origin has agreed to leave HTTP.
    pub(crate) fn is_upgraded(&self) -> bool {
        self.upgradable && self.state == Afterwards::Switch
    }

    /// How long the origin will keep the connection when idle, if it said.
    pub(crate) fn keep_alive(&self) -> Option<Duration> {
        self.keep_alive
    }

    pub(crate) fn control(&self) -> &Control {
        &self.control
    }

    pub(crate) fn into_socket(self) -> Socket {
        self.socket
    }

    /// The socket of an upgraded connection, as the extension for its response.
    pub(crate) async fn into_upgrade(self) -> Result<OnUpgrade, Error> {
        self.control.honour_shutdown();
        let upgrade = upgrade::hand_over(self.socket, &self.inbox.bytes).await;
        upgrade.map_err(|it| Error::new(ErrorKind::Upgrade, "the upgrade failed").caused_by(it))
    }
}

/// The `timeout` of a `Keep-Alive` header.
fn keep_alive(fields: &Fields) -> Option<Duration> {
    let parameters = str::from_utf8(fields.values(Known::KeepAlive).next()?).ok()?;
    parameters.split([',', ';']).find_map(|parameter| {
        let (name, seconds) = parameter.split_once('=')?;
        name.trim().eq_ignore_ascii_case("timeout").then_some(())?;
        let seconds = seconds.trim().trim_matches('"');
        seconds.parse().ok().map(Duration::from_secs)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keep_alive_hint_is_read_however_it_is_spelled() {
        let cases = [
            ("timeout=5", Some(5)),
            ("max=100, Timeout = 2", Some(2)),
            ("timeout=\"7\";max=3", Some(7)),
            ("timeout=4, by=é", Some(4)),
            ("max=100", None),
            ("timeout=-1", None),
            ("timeout=999999999999999999999999", None),
        ];
        for (value, seconds) in cases {
            let mut headers = http::HeaderMap::new();
            headers.insert("keep-alive", value.as_bytes().try_into().unwrap());
            assert_eq!(
                keep_alive(&headers.into()),
                seconds.map(Duration::from_secs),
                "{value}"
            );
        }
    }
}
