//! From the keys that a section sets to the settings in force.

use super::limits::{MOST, at_least_one, not_zero, not_zero_or, off_or_not_zero};
use super::mistake::{Checked, Mistake};
use super::origin::TlsConfig;
use super::{
    BreakerConfig, LONGEST, OriginConfig, Pace, Protocol, Rate, RetryConfig, Settings, TlsFiles,
};

const LONGEST_NAME: usize = 64;

/// The settings of origins that have no section.
pub(super) fn defaults(defaults: &OriginConfig) -> Checked<Settings> {
    let one_origin = "belongs to one origin; move it to that origin's section";
    if defaults.name.is_some() {
        return Err(Mistake::at("name", one_origin));
    }
    if defaults.listen.is_some() {
        return Err(Mistake::at("listen", one_origin));
    }
    resolve(defaults.clone())
}

/// The settings of an origin whose section is `own`.
pub(super) fn origin(own: &OriginConfig, defaults: &OriginConfig) -> Checked<Settings> {
    let mut settings = resolve(own.clone().over(defaults.clone()))?;
    if own.burst.is_some() && settings.rate.is_none() {
        let message = "does nothing without `rate`; set `rate` or remove it";
        return Err(Mistake::at("burst", message));
    }
    if own.connections.is_some() {
        settings.reserved = settings.connections;
    }
    Ok(settings)
}

fn resolve(set: OriginConfig) -> Checked<Settings> {
    let default = Settings::default();
    let connections = set.connections.unwrap_or(default.connections).min(MOST);
    let borrow = set.borrow.unwrap_or(default.borrow).min(MOST);
    let in_flight = match (set.in_flight, set.connections) {
        (Some(in_flight), _) => in_flight.min(MOST),
        (None, Some(_)) => connections + borrow,
        (None, None) => default.in_flight.max(connections + borrow),
    };
    let burst = at_least_one("burst", set.burst.unwrap_or(1))?;
    let idle_timeout = set.idle_timeout.unwrap_or(default.idle_timeout);
    let retry = set.retry.flatten().map(RetryConfig::resolve);
    let breaker = set.breaker.flatten().map(BreakerConfig::resolve);

    Ok(Settings {
        name: set.name.map(name).transpose()?,
        reserved: 0,
        connections: at_least_one("connections", connections)?,
        borrow,
        in_flight: at_least_one("in_flight", in_flight)?,
        queue: set.queue.unwrap_or(default.queue).min(MOST),
        queue_timeout: not_zero_or(
            "queue_timeout",
            set.queue_timeout.unwrap_or(default.queue_timeout),
            "to fail at once, set `queue` to 0",
        )?,
        connect_timeout: not_zero(
            "connect_timeout",
            set.connect_timeout.unwrap_or(default.connect_timeout),
        )?,
        read_timeout: off_or_not_zero(
            "read_timeout",
            set.read_timeout.unwrap_or(default.read_timeout),
        )?,
        timeout: off_or_not_zero("timeout", set.timeout.unwrap_or(default.timeout))?,
        idle_timeout: idle_timeout.map(|limit| limit.min(LONGEST)),
        connection_max_age: off_or_not_zero(
            "connection_max_age",
            set.connection_max_age.unwrap_or(default.connection_max_age),
        )?,
        public_only: set.public_only.unwrap_or(default.public_only),
        max_body: set.max_body.unwrap_or(default.max_body),
        connect_rate: pace("connect_rate", set.connect_rate.flatten(), 1)?,
        rate: pace("rate", set.rate.flatten(), burst)?,
        retry: retry.transpose().map_err(|m| m.under("retry"))?,
        breaker: breaker.transpose().map_err(|m| m.under("breaker"))?,
        protocol: protocol(set.protocol)?,
        tls: tls(set.tls).map_err(|m| m.under("tls"))?,
    })
}

/// A name is a segment of the sidecar's URLs, so it must need no escaping and not be `..`.
fn name(name: String) -> Checked<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(allowed)
    {
        return Ok(name);
    }
    Err(Mistake::at(
        "name",
        format_args!(
            "is used in URLs; use up to {LONGEST_NAME} ASCII letters, digits, `-`, `_` and `.`, \
             starting with a letter or a digit"
        ),
    ))
}

fn pace(key: &str, rate: Option<Rate>, burst: u32) -> Checked<Option<Pace>> {
    rate.map(|rate| rate.pace(burst).map_err(|m| m.under(key)))
        .transpose()
}

fn protocol(protocol: Option<Protocol>) -> Checked<Option<Protocol>> {
    if protocol == Some(Protocol::Http2) && !cfg!(feature = "http2") {
        let message = "this build has no HTTP/2; enable the cargo feature `http2`";
        return Err(Mistake::at("protocol", message));
    }
    Ok(protocol)
}

fn tls(set: TlsConfig) -> Checked<TlsFiles> {
    let files = TlsFiles {
        ca_file: set.ca_file.flatten(),
        cert_file: set.cert_file.flatten(),
        key_file: set.key_file.flatten(),
    };
    match (&files.cert_file, &files.key_file) {
        (Some(_), None) => Err(Mistake::at("cert_file", "needs `key_file` beside it")),
        (None, Some(_)) => Err(Mistake::at("key_file", "needs `cert_file` beside it")),
        _ => Ok(files),
    }
}
