//! The `[sidecar]` table.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use toml::Value;

use super::LONGEST;
use super::mistake::Checked;
use super::table::{FromToml, Table};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// The `[sidecar]` table of a file: the settings of `watertight serve`.
#[derive(Clone, Debug, Default)]
pub struct SidecarConfig {
    listen: Option<SocketAddr>,
    admin: Option<SocketAddr>,
    drain_timeout: Option<Duration>,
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

    /// How long accepted requests have to finish at shutdown. The default is 25 seconds.
    pub fn drain_timeout(&self) -> Duration {
        let default = Duration::from_secs(25);
        self.drain_timeout.unwrap_or(default).min(LONGEST)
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
                drain_timeout: table.take("drain_timeout")?,
            })
        })
    }
}
