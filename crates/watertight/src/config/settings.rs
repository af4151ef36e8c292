//! A checked configuration with every default filled in: what the rest of the crate reads.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use crate::origin::Origin;

/// No duration is longer than this, so adding one to an `Instant` cannot overflow.
pub(crate) const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// The settings of a whole client. The reservations fit in `total_connections`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    pub(crate) total_connections: usize,
    /// For origins without a section.
    pub(crate) defaults: Arc<Settings>,
    pub(crate) origins: BTreeMap<Origin, Arc<Settings>>,
}

impl Plan {
    pub(crate) fn settings(&self, origin: &str) -> &Arc<Settings> {
        self.origins.get(origin).unwrap_or(&self.defaults)
    }

    /// `total_connections` minus the reservations.
    pub(crate) fn spare(&self) -> usize {
        let reserved: usize = self.origins.values().map(|origin| origin.reserved).sum();
        self.total_connections.saturating_sub(reserved)
    }
}

/// The settings of one origin.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) name: Option<String>,
    /// `connections` if the origin's own section sets it, and otherwise zero.
    pub(crate) reserved: usize,
    /// At least one.
    pub(crate) connections: usize,
    pub(crate) borrow: usize,
    /// At least one.
    pub(crate) in_flight: usize,
    pub(crate) queue: usize,
    pub(crate) queue_timeout: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) read_timeout: Option<Duration>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) connection_max_age: Option<Duration>,
    pub(crate) public_only: bool,
    pub(crate) max_body: Option<u64>,
    pub(crate) connect_rate: Option<Pace>,
    pub(crate) rate: Option<Pace>,
    pub(crate) retry: Option<RetrySettings>,
    pub(crate) breaker: Option<BreakerSettings>,
    /// `None` leaves the choice to the client's builder.
    pub(crate) protocol: Option<Protocol>,
    pub(crate) tls: TlsFiles,
}

impl Settings {
    /// The most sockets that the origin may have.
    pub(crate) fn ceiling(&self) -> usize {
        self.connections.saturating_add(self.borrow)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: None,
            reserved: 0,
            connections: 64,
            borrow: 0,
            in_flight: 1_000,
            queue: 10_000,
            queue_timeout: Duration::from_secs(60),
            connect_timeout: Duration::from_secs(10),
            read_timeout: Some(Duration::from_secs(300)),
            timeout: None,
            idle_timeout: Some(Duration::from_secs(60)),
            connection_max_age: Some(Duration::from_secs(600)),
            public_only: false,
            max_body: None,
            connect_rate: None,
            rate: None,
            retry: None,
            breaker: None,
            protocol: None,
            tls: TlsFiles::default(),
        }
    }
}

/// One event per `interval`, and `burst` (at least one) at once after a lull.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pace {
    pub(crate) interval: Duration,
    pub(crate) burst: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RetrySettings {
    /// The first included.
    pub(crate) attempts: u32,
    /// The wait before the first retry, before jitter. It doubles with each retry.
    pub(crate) backoff: Duration,
    pub(crate) max_backoff: Duration,
    /// A longer `Retry-After` returns the answer at once.
    pub(crate) max_retry_after: Duration,
    /// Retries allowed, as a share of recent requests.
    pub(crate) budget: f64,
    /// Retries allowed on top of the share.
    pub(crate) budget_floor: u32,
    pub(crate) statuses: Vec<StatusCode>,
    pub(crate) any_method_on: Vec<StatusCode>,
    pub(crate) trust_idempotency_key: bool,
}

impl Default for RetrySettings {
    fn default() -> Self {
        Self {
            attempts: 3,
            backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(10),
            max_retry_after: Duration::from_secs(30),
            budget: 0.2,
            budget_floor: 10,
            statuses: vec![
                StatusCode::TOO_MANY_REQUESTS,
                StatusCode::BAD_GATEWAY,
                StatusCode::SERVICE_UNAVAILABLE,
                StatusCode::GATEWAY_TIMEOUT,
            ],
            any_method_on: Vec::new(),
            trust_idempotency_key: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BreakerSettings {
    /// Failures in a row that open it.
    pub(crate) failures: Option<u32>,
    /// The share of failures within `window` that opens it, once there are `min_requests` results.
    pub(crate) failure_rate: Option<f64>,
    pub(crate) window: Duration,
    pub(crate) min_requests: u32,
    /// How long requests may wait on a silent origin before it opens.
    pub(crate) stall: Option<Duration>,
    pub(crate) cool_down: Duration,
}

impl Default for BreakerSettings {
    fn default() -> Self {
        Self {
            failures: Some(5),
            failure_rate: None,
            window: Duration::from_secs(10),
            min_requests: 20,
            stall: Some(Duration::from_secs(30)),
            cool_down: Duration::from_secs(5),
        }
    }
}

/// Which version of HTTP an origin's connections speak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// HTTP/2 where TLS negotiates it, and otherwise HTTP/1.1.
    #[default]
    Auto,
    /// HTTP/1.1 only.
    Http1,
    /// HTTP/2 only, by prior knowledge where there is no TLS.
    Http2,
}

/// PEM files. `cert_file` and `key_file` are both set or both unset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct TlsFiles {
    /// Roots to trust beside the system's.
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) cert_file: Option<PathBuf>,
    pub(crate) key_file: Option<PathBuf>,
}
