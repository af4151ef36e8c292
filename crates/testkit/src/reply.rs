//! The script that a server plays for one request.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, StatusCode};

use crate::gate::Gate;
use crate::log::Request;

/// What a server does about a request: a head, then steps in the order that they were added.
///
/// The script stops as soon as the client closes the connection or resets the stream. Over
/// HTTP/1.1 a body has a `Content-Length` unless it is endless, has trailers, or the reply sets
/// `transfer-encoding: chunked`.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(crate) headers: HeaderMap,
    pub(crate) trailers: HeaderMap,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Head(StatusCode),
    Data(Bytes),
    Endless(Bytes, Duration),
    Pause(Duration),
    Wait(Gate),
    Raw(Bytes),
    Close,
    Reset,
    Mirror,
    Refuse(h2::Reason),
    GoAway(u32),
    Mute,
}

impl Reply {
    /// A 200 with `body`.
    pub fn ok(body: impl Into<Bytes>) -> Self {
        Self::status(200).chunk(body)
    }

    /// A head, and no body unless steps add one.
    pub fn status(status: u16) -> Self {
        Self::default().then(Step::Head(status.try_into().expect("a valid status")))
    }

    /// A 200 with the request's body, or with its path if it has none.
    pub fn echo(request: &Request) -> Self {
        if request.body.is_empty() {
            Self::ok(request.path().to_owned())
        } else {
            Self::ok(request.body.clone())
        }
    }

    /// No answer, for as long as the client cares to wait.
    pub fn never() -> Self {
        Self::default().wait(&Gate::new())
    }

    /// Closes the connection without an answer.
    pub fn close() -> Self {
        Self::default().then_close()
    }

    /// Resets the connection without an answer.
    pub fn reset() -> Self {
        Self::default().then_reset()
    }

    /// HTTP/1.1: writes exactly `bytes`, and goes on to the next request.
    pub fn raw(bytes: impl Into<Bytes>) -> Self {
        Self::default().then_raw(bytes)
    }

    /// HTTP/1.1: switches to `protocol`, then sends back every byte until the client half-closes.
    pub fn upgrade(protocol: &str) -> Self {
        Self::status(101)
            .header("connection", "upgrade")
            .header("upgrade", protocol)
            .then(Step::Mirror)
    }

    /// HTTP/2: resets the stream with `REFUSED_STREAM`.
    pub fn refuse_stream() -> Self {
        Self::default().then(Step::Refuse(h2::Reason::REFUSED_STREAM))
    }

    /// HTTP/2: resets the stream with `HTTP_1_1_REQUIRED`.
    pub fn require_http1() -> Self {
        Self::default().then(Step::Refuse(h2::Reason::HTTP_1_1_REQUIRED))
    }

    /// HTTP/2: sends a GOAWAY that covers streams up to `last_stream`, and never answers this
    /// request. A client's streams are 1, 3, 5 and so on.
    pub fn go_away(last_stream: u32) -> Self {
        Self::default()
            .then(Step::GoAway(last_stream))
            .wait(&Gate::new())
    }

    /// HTTP/2: the connection stays open and never sends another byte, not even for a PING.
    pub fn mute() -> Self {
        Self::default().then(Step::Mute).wait(&Gate::new())
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl AsRef<str>) -> Self {
        append(&mut self.headers, name, value.as_ref());
        self
    }

    /// Adds a trailer.
    pub fn trailer(mut self, name: &str, value: impl AsRef<str>) -> Self {
        append(&mut self.trailers, name, value.as_ref());
        self
    }

    /// Holds the whole reply until `gate` lets it through.
    pub fn after(mut self, gate: &Gate) -> Self {
        self.steps.insert(0, Step::Wait(gate.clone()));
        self
    }

    /// Holds the whole reply for `time`.
    pub fn delay(mut self, time: Duration) -> Self {
        self.steps.insert(0, Step::Pause(time));
        self
    }

    /// Sends a piece of the body.
    pub fn chunk(self, data: impl Into<Bytes>) -> Self {
        self.then(Step::Data(data.into()))
    }

    /// Sends `data` as body `times` times, with `pause` before each.
    pub fn drip(self, data: impl Into<Bytes>, times: usize, pause: Duration) -> Self {
        let data = data.into();
        (0..times).fold(self, |reply, _| reply.pause(pause).chunk(data.clone()))
    }

    /// Sends `data` as body for ever, with `pause` after each.
    pub fn endless(self, data: impl Into<Bytes>, pause: Duration) -> Self {
        self.then(Step::Endless(data.into(), pause))
    }

    /// Waits for `time` before the next step.
    pub fn pause(self, time: Duration) -> Self {
        self.then(Step::Pause(time))
    }

    /// Waits for `gate` before the next step.
    pub fn wait(self, gate: &Gate) -> Self {
        self.then(Step::Wait(gate.clone()))
    }

    /// HTTP/1.1: writes exactly `bytes`, in the same packet as the step before.
    pub fn then_raw(self, bytes: impl Into<Bytes>) -> Self {
        self.then(Step::Raw(bytes.into()))
    }

    /// Closes the connection. Over HTTP/1.1 the response so far is a complete one.
    pub fn then_close(self) -> Self {
        self.then(Step::Close)
    }

    /// Resets the connection, with the body unfinished.
    pub fn then_reset(self) -> Self {
        self.then(Step::Reset)
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}

fn append(fields: &mut HeaderMap, name: &str, value: &str) {
    let name: HeaderName = name.parse().expect("a valid field name");
    fields.append(
        name,
        value.as_bytes().try_into().expect("a valid field value"),
    );
}
