//! Whether a connection that one client made is as good as another's own.
//!
//! Each comparison here takes its type apart field by field, so that an option that is added does
//! not compile until it is compared. A callback of the user's agrees with nothing.

use std::env;
use std::ffi::OsString;

use super::ConnectorOptions;

/// The variables that choose proxies and root certificates.
const VARIABLES: [&str; 11] = [
    "ALL_PROXY",
    "all_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
    "REQUEST_METHOD",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// What a connector takes from its process when it is made, and a program may change.
#[derive(PartialEq)]
pub(crate) struct Surroundings {
    variables: [Option<OsString>; VARIABLES.len()],
    #[cfg(feature = "rustls-no-provider")]
    has_crypto_provider: bool,
}

impl Surroundings {
    pub(crate) fn now() -> Self {
        Self {
            variables: VARIABLES.map(env::var_os),
            #[cfg(feature = "rustls-no-provider")]
            has_crypto_provider: rustls::crypto::CryptoProvider::get_default().is_some(),
        }
    }
}

impl ConnectorOptions {
    pub(crate) fn agree(&self, other: &Self) -> bool {
        let Self {
            resolver,
            overrides,
            local_address,
            interface,
            tcp_nodelay,
            tcp_keepalive,
            tcp_keepalive_interval,
            tcp_keepalive_retries,
            tcp_user_timeout,
            proxies,
            unix_socket,
            layers,
            // A CONNECT is for no one client, so it carries the `User-Agent` of the first.
            user_agent: _,
            http,
            protocol,
            tls,
        } = self;
        let same_proxies = match (proxies, &other.proxies) {
            (Some(ours), Some(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.agrees(b))
            }
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        same_proxies
            && resolver.is_none()
            && other.resolver.is_none()
            && layers.is_none()
            && other.layers.is_none()
            && *unix_socket == other.unix_socket
            && *overrides == other.overrides
            && *local_address == other.local_address
            && *interface == other.interface
            && *tcp_nodelay == other.tcp_nodelay
            && *tcp_keepalive == other.tcp_keepalive
            && *tcp_keepalive_interval == other.tcp_keepalive_interval
            && *tcp_keepalive_retries == other.tcp_keepalive_retries
            && *tcp_user_timeout == other.tcp_user_timeout
            && *http == other.http
            && *protocol == other.protocol
            && tls.agree(&other.tls)
    }
}
