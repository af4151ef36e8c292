//! An HTTP client with one connection pool per origin.

mod body;
mod config;
mod error;
mod ledger;
mod origin;
mod pool;
pub mod stats;
mod transport;
mod wire;

pub use http::{Method, StatusCode, Version, header};
pub use url::Url;

pub use body::Body;
pub use config::{
    BreakerConfig, Config, ConfiguredOrigin, OriginConfig, Policies, Protocol, Rate, RetryConfig,
    SidecarConfig,
};
pub use error::{Error, ErrorKind, Result};
pub use origin::Origin;
pub use pool::Tunnel;
pub use stats::Stats;
pub use transport::tls::{Certificate, Identity};
pub use transport::{NoProxy, Proxy, dns, tls};
