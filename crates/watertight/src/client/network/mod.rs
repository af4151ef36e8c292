//! The builder's settings for how to connect. This file has those that say where a dial goes.

mod http1;
#[cfg(feature = "http2")]
mod http2;
mod tcp;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;

use tower::{Layer, Service};

use super::ClientBuilder;
use crate::error::BoxError;
use crate::transport::dns::Resolve;
use crate::transport::{DialLayers, DialRequest, DialService, DialSuccess, Proxy};

impl ClientBuilder {
    /// Adds a proxy. The first that matches is used, and the environment's no longer are. A
    /// request still counts against its own origin's limits, and not the proxy's.
    pub fn proxy(mut self, proxy: Proxy) -> Self {
        self.options.proxies.get_or_insert_default().push(proxy);
        self
    }

    /// Forgets the proxies added so far, and ignores the environment's.
    pub fn no_proxy(mut self) -> Self {
        self.options.proxies = Some(Vec::new());
        self
    }

    /// Uses `address` for `host`, without a lookup. A port in the URL wins over the address's.
    pub fn resolve(self, host: &str, address: SocketAddr) -> Self {
        self.resolve_to_addrs(host, &[address])
    }

    /// As [`resolve`](Self::resolve), with several addresses.
    pub fn resolve_to_addrs(mut self, host: &str, addresses: &[SocketAddr]) -> Self {
        let host = host.to_ascii_lowercase();
        self.options.overrides.insert(host, addresses.to_vec());
        self
    }

    /// Replaces the system's resolver.
    pub fn dns_resolver(mut self, resolver: impl Resolve + 'static) -> Self {
        self.options.resolver = Some(Arc::new(resolver));
        self
    }

    /// Makes every connection to this Unix socket, with no lookup and no proxy. An `https://` URL
    /// still has TLS, and each origin its own pool. An origin with `public_only` is refused.
    #[cfg(unix)]
    pub fn unix_socket(mut self, path: impl crate::UnixSocketProvider) -> Self {
        self.options.unix_socket = Some(path.as_ref().to_owned());
        self
    }

    /// Puts a tower layer around each dial, outside those added before and within `connect_timeout`.
    /// All origins share it, so a limit that it sets lets one origin hold up the dials of others.
    pub fn connector_layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<DialService>,
        L::Service: Service<DialRequest, Response = DialSuccess, Error = BoxError>,
        L::Service: Clone + Send + Sync + 'static,
        <L::Service as Service<DialRequest>>::Future: Send + 'static,
    {
        self.options.layers = Some(DialLayers::new(layer, self.options.layers.take()));
        self
    }

    /// Changes nothing, because no second resolver is built in. Give one to
    /// [`dns_resolver`](Self::dns_resolver).
    pub fn hickory_dns(self, _enabled: bool) -> Self {
        self
    }

    /// Changes nothing, because no second resolver is built in.
    pub fn no_hickory_dns(self) -> Self {
        self
    }

    /// Changes nothing, because a connection's bytes hold secrets, and no log of this crate does.
    pub fn connection_verbose(self, _enabled: bool) -> Self {
        self
    }
}
