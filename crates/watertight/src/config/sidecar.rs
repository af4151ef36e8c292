//! The `[sidecar]` table.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use toml::Value;

use super::LONGEST;
use super::limits::{MOST, not_zero};
use super::mistake::{Checked, Mistake};
use super::table::{FromToml, Table};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// The `[sidecar]` table of a file: the settings of `watertight serve`.
#[derive(Clone, Debug, Default)]
pub struct SidecarConfig {
    listen: Option<SocketAddr>,
    admin: Option<SocketAddr>,
    token: Option<Token>,
    configured_origins_only: bool,
    threads: Option<usize>,
    max_callers: Option<usize>,
    body_buffer: Option<usize>,
    head_timeout: Option<Duration>,
    idle_timeout: Option<Duration>,
    tunnel_idle_timeout: Option<Duration>,
    drain_timeout: Option<Duration>,
    access_log: Option<LogFormat>,
}

/// How the sidecar writes its access log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogFormat {
    /// Fields between spaces.
    Text,
    /// One JSON object to a line.
    Json,
}

impl SidecarConfig {
    /// Where the sidecar takes traffic. The default is `127.0.0.1:7480`.
    pub fn listen(&self) -> SocketAddr {
        self.listen.unwrap_or(SocketAddr::new(LOOPBACK, 7480))
    }

    /// Where it serves its admin pages. The default is `127.0.0.1:7481`.
    pub fn admin(&self) -> SocketAddr {
        self.admin.unwrap_or(SocketAddr::new(LOOPBACK, 7481))
    }

    /// The secret that callers must send in `Proxy-Authorization`.
    pub fn token(&self) -> Option<&str> {
        self.token.as_ref().map(|token| token.0.as_str())
    }

    /// Whether origins without a section are refused.
    pub fn configured_origins_only(&self) -> bool {
        self.configured_origins_only
    }

    /// How many threads carry traffic. The default is one.
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or(1)
    }

    /// The most connections from callers, if that is to be less than the open-file limit allows.
    pub fn max_callers(&self) -> Option<usize> {
        self.max_callers
    }

    /// The largest request body that is kept whole, in bytes. The default is 16 KiB.
    pub fn body_buffer(&self) -> usize {
        self.body_buffer.unwrap_or(16 * 1024)
    }

    /// How long a caller may take to send a request's head. The default is 10 seconds.
    pub fn head_timeout(&self) -> Duration {
        self.head_timeout.unwrap_or(Duration::from_secs(10))
    }

    /// How long a caller may send no request, or read none of its response. The default is 5
    /// minutes.
    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout.unwrap_or(Duration::from_secs(300))
    }

    /// How long a tunnel or a WebSocket may be silent both ways. The default is 5 minutes.
    pub fn tunnel_idle_timeout(&self) -> Duration {
        self.tunnel_idle_timeout.unwrap_or(Duration::from_secs(300))
    }

    /// How long accepted requests have to finish at shutdown. The default is 25 seconds.
    pub fn drain_timeout(&self) -> Duration {
        let default = Duration::from_secs(25);
        self.drain_timeout.unwrap_or(default).min(LONGEST)
    }

    /// The format of the access log, if there is to be one.
    pub fn access_log(&self) -> Option<LogFormat> {
        self.access_log
    }

    /// The addresses that the file sets, by key.
    pub(super) fn addresses(&self) -> impl Iterator<Item = (&'static str, SocketAddr)> {
        [("listen", self.listen), ("admin", self.admin)]
            .into_iter()
            .filter_map(|(key, address)| Some((key, address?)))
    }
}

impl FromToml for SidecarConfig {
    fn from_toml(value: Value) -> Checked<Self> {
        Table::read(value, |table| {
            Ok(Self {
                listen: table.take("listen")?,
                admin: table.take("admin")?,
                token: table.take("token")?.flatten(),
                configured_origins_only: table.take("configured_origins_only")?.unwrap_or(false),
                threads: count(table, "threads", 1..=256)?,
                max_callers: count(table, "max_callers", 16..=MOST)?,
                body_buffer: count(table, "body_buffer", 0..=MOST)?,
                head_timeout: timeout(table, "head_timeout")?,
                idle_timeout: timeout(table, "idle_timeout")?,
                tunnel_idle_timeout: timeout(table, "tunnel_idle_timeout")?,
                drain_timeout: table.take("drain_timeout")?,
                access_log: table.take("access_log")?.flatten(),
            })
        })
    }
}

fn count(
    table: &mut Table,
    key: &'static str,
    range: RangeInclusive<usize>,
) -> Checked<Option<usize>> {
    match table.take(key)? {
        Some(count) if !range.contains(&count) => Err(Mistake::at(
            key,
            format_args!("must be from {} to {}", range.start(), range.end()),
        )),
        count => Ok(count),
    }
}

fn timeout(table: &mut Table, key: &'static str) -> Checked<Option<Duration>> {
    let duration = table.take(key)?;
    duration.map(|duration| not_zero(key, duration)).transpose()
}

impl FromToml for LogFormat {
    fn from_toml(value: Value) -> Checked<Self> {
        match value.as_str().map(str::to_lowercase).as_deref() {
            Some("text") => Ok(Self::Text),
            Some("json") => Ok(Self::Json),
            _ => Err(Mistake::new(r#"expected "text", "json" or false"#)),
        }
    }
}

#[derive(Clone)]
struct Token(String);

impl FromToml for Token {
    fn from_toml(value: Value) -> Checked<Self> {
        let token = String::from_toml(value)?;
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let fix = "expected ASCII letters, digits or punctuation, and no spaces";
            return Err(Mistake::new(fix));
        }
        Ok(Self(token))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
