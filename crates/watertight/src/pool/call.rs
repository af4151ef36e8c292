//! What goes into the pool. It comes back out with the answer, so that a retry or a redirect
//! needs no copy made in advance.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method, Uri};
use tokio::time::Instant;
use url::Url;

use crate::body::Body;
use crate::origin::Origin;

/// One attempt at one origin.
pub(crate) struct Call {
    pub(crate) method: Method,
    pub(crate) target: Target,
    /// The pool adds `Host` if it is missing.
    pub(crate) headers: HeaderMap,
    /// Added on the wire where `headers` lacks the name, which spares most requests a map.
    pub(crate) fallback_headers: Option<Arc<HeaderMap>>,
    /// `None` once a stream has been spent: the call cannot be sent again.
    pub(crate) body: Option<Body>,
    /// Whether sending it twice is safe, by its method or by the caller's word.
    pub(crate) idempotent: bool,
    /// Retries do not earn retry budget.
    pub(crate) is_retry: bool,
    pub(crate) deadline: Deadline,
}

pub(crate) enum Target {
    /// An `http` or `https` URL without credentials.
    Url(Url),
    /// Its path and query go out byte for byte.
    Uri(Origin, Uri),
}

/// When the whole call must be over.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Deadline {
    /// The origin's `timeout`. The pool turns this into one of the others on arrival.
    Configured,
    At(Instant),
    Never,
}

/// Where an attempt spent its time before it was sent.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    pub(crate) queue_wait: Duration,
    /// How long the connection took to dial; `None` if it was reused.
    pub(crate) connect_time: Option<Duration>,
}
