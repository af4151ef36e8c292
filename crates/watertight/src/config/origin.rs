//! The keys of one origin's section, or of `[defaults]`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::{BreakerConfig, Protocol, Rate, RetryConfig};

/// The limits of one origin, or the defaults of all. Each setter is a key of the TOML file.
///
/// A key that an origin leaves unset comes from [`Config::defaults`](crate::Config::defaults), and
/// failing that has the default given here. `None` switches an optional key off, even if the
/// defaults set it.
///
/// ```
/// use std::time::Duration;
/// use watertight::{OriginConfig, Rate, RetryConfig};
///
/// let payments = OriginConfig::new()
///     .connections(8)
///     .rate(Rate::per_second(100))
///     .retry(RetryConfig::new().attempts(3))
///     .timeout(Duration::from_secs(20));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OriginConfig {
    // `None` is unset, and `Some(None)` is switched off.
    pub(super) name: Option<String>,
    pub(super) listen: Option<SocketAddr>,
    pub(super) connections: Option<usize>,
    pub(super) borrow: Option<usize>,
    pub(super) in_flight: Option<usize>,
    pub(super) queue: Option<usize>,
    pub(super) queue_timeout: Option<Duration>,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) read_timeout: Option<Option<Duration>>,
    pub(super) timeout: Option<Option<Duration>>,
    pub(super) idle_timeout: Option<Option<Duration>>,
    pub(super) connection_max_age: Option<Option<Duration>>,
    pub(super) public_only: Option<bool>,
    pub(super) max_body: Option<Option<u64>>,
    pub(super) connect_rate: Option<Option<Rate>>,
    pub(super) rate: Option<Option<Rate>>,
    pub(super) burst: Option<u32>,
    pub(super) retry: Option<Option<RetryConfig>>,
    pub(super) breaker: Option<Option<BreakerConfig>>,
    pub(super) protocol: Option<Protocol>,
    pub(super) tls: TlsConfig,
}

#[derive(Clone, Debug, Default)]
pub(super) struct TlsConfig {
    pub(super) ca_file: Option<Option<PathBuf>>,
    pub(super) cert_file: Option<Option<PathBuf>>,
    pub(super) key_file: Option<Option<PathBuf>>,
}

impl OriginConfig {
    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Labels the origin in the stats, and is its path prefix in the sidecar. Up to 64 ASCII
    /// letters, digits, `-`, `_` and `.`, starting with a letter or a digit.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Gives the origin a port of its own in the sidecar. A [`Client`](crate::Client) ignores it.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.listen = Some(address);
        self
    }

    /// Caps the origin's sockets. Set for one origin, it also reserves them, so that the origin
    /// never waits for another. The default is 64, not reserved.
    pub fn connections(mut self, sockets: usize) -> Self {
        self.connections = Some(sockets);
        self
    }

    /// Allows this many sockets beyond `connections`: from the spare, or else as loans of other
    /// origins' idle slots. The default is 0.
    ///
    /// A loan can be recalled, so the origin may see a GET, HEAD or OPTIONS twice.
    pub fn borrow(mut self, sockets: usize) -> Self {
        self.borrow = Some(sockets);
        self
    }

    /// Caps the requests that run at once, which under HTTP/2 can outnumber the sockets. The
    /// default is `connections + borrow`, or 1,000 if `connections` is set nowhere.
    pub fn in_flight(mut self, requests: usize) -> Self {
        self.in_flight = Some(requests);
        self
    }

    /// Caps the requests that wait for a slot. With 0, a request that finds no slot fails at once.
    /// The default is 10,000.
    pub fn queue(mut self, requests: usize) -> Self {
        self.queue = Some(requests);
        self
    }

    /// Limits the wait for a slot. The default is 60 seconds.
    pub fn queue_timeout(mut self, limit: Duration) -> Self {
        self.queue_timeout = Some(limit);
        self
    }

    /// Limits a dial: DNS, TCP and TLS together. The default is 10 seconds.
    pub fn connect_timeout(mut self, limit: Duration) -> Self {
        self.connect_timeout = Some(limit);
        self
    }

    /// Limits how long the origin may stay silent during a request. The default is 300 seconds.
    pub fn read_timeout(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.read_timeout = Some(limit.into());
        self
    }

    /// Limits the whole call: queue, retries, redirects and body. The default is no limit.
    pub fn timeout(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.timeout = Some(limit.into());
        self
    }

    /// Closes a connection that has been unused for this long, or sooner if the origin's
    /// `Keep-Alive` header asks for it. The default is 60 seconds.
    pub fn idle_timeout(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.idle_timeout = Some(limit.into());
        self
    }

    /// Gives a connection no new request after this age, so that changes in DNS are seen. The
    /// default is 10 minutes.
    pub fn connection_max_age(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.connection_max_age = Some(limit.into());
        self
    }

    /// Refuses to dial loopback, private and link-local addresses. It is for URLs that others
    /// supply, and is off by default.
    pub fn public_only(mut self, enabled: bool) -> Self {
        self.public_only = Some(enabled);
        self
    }

    /// Caps a response body that is read whole, in bytes after decompression. The default is no
    /// limit.
    pub fn max_body(mut self, bytes: impl Into<Option<u64>>) -> Self {
        self.max_body = Some(bytes.into());
        self
    }

    /// Paces new connections. The default is no limit.
    pub fn connect_rate(mut self, rate: impl Into<Option<Rate>>) -> Self {
        self.connect_rate = Some(rate.into());
        self
    }

    /// Paces requests, retries and redirects included. The default is no limit.
    pub fn rate(mut self, rate: impl Into<Option<Rate>>) -> Self {
        self.rate = Some(rate.into());
        self
    }

    /// Lets this many requests go at once under `rate`, after a lull. The default is 1.
    pub fn burst(mut self, requests: u32) -> Self {
        self.burst = Some(requests);
        self
    }

    /// Tries failed requests again, where that is safe. It is off by default.
    pub fn retry(mut self, retry: impl Into<Option<RetryConfig>>) -> Self {
        self.retry = Some(retry.into());
        self
    }

    /// Fails requests at once while the origin is down or stalled. It is off by default.
    pub fn breaker(mut self, breaker: impl Into<Option<BreakerConfig>>) -> Self {
        self.breaker = Some(breaker.into());
        self
    }

    /// Chooses the version of HTTP. The default is [`Protocol::Auto`].
    pub fn protocol(mut self, protocol: Protocol) -> Self {
        self.protocol = Some(protocol);
        self
    }

    /// Trusts the certificates in this PEM file, beside the system's roots.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.tls.ca_file = Some(Some(path.into()));
        self
    }

    /// Presents a client certificate: a chain and its private key, each in a PEM file.
    pub fn identity_files(mut self, cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.tls.cert_file = Some(Some(cert.into()));
        self.tls.key_file = Some(Some(key.into()));
        self
    }

    /// These keys, and `base`'s where these are unset.
    pub(super) fn over(self, base: Self) -> Self {
        Self {
            name: self.name.or(base.name),
            listen: self.listen.or(base.listen),
            connections: self.connections.or(base.connections),
            borrow: self.borrow.or(base.borrow),
            in_flight: self.in_flight.or(base.in_flight),
            queue: self.queue.or(base.queue),
            queue_timeout: self.queue_timeout.or(base.queue_timeout),
            connect_timeout: self.connect_timeout.or(base.connect_timeout),
            read_timeout: self.read_timeout.or(base.read_timeout),
            timeout: self.timeout.or(base.timeout),
            idle_timeout: self.idle_timeout.or(base.idle_timeout),
            connection_max_age: self.connection_max_age.or(base.connection_max_age),
            public_only: self.public_only.or(base.public_only),
            max_body: self.max_body.or(base.max_body),
            connect_rate: self.connect_rate.or(base.connect_rate),
            rate: self.rate.or(base.rate),
            burst: self.burst.or(base.burst),
            retry: table_over(self.retry, base.retry, RetryConfig::over),
            breaker: table_over(self.breaker, base.breaker, BreakerConfig::over),
            protocol: self.protocol.or(base.protocol),
            tls: TlsConfig {
                ca_file: self.tls.ca_file.or(base.tls.ca_file),
                cert_file: self.tls.cert_file.or(base.tls.cert_file),
                key_file: self.tls.key_file.or(base.tls.key_file),
            },
        }
    }
}

/// Merges a table that can be switched off, key by key if both sides have it on.
fn table_over<T>(
    table: Option<Option<T>>,
    base: Option<Option<T>>,
    over: fn(T, T) -> T,
) -> Option<Option<T>> {
    match (table, base) {
        (Some(Some(table)), Some(Some(base))) => Some(Some(over(table, base))),
        (table, base) => table.or(base),
    }
}
