//! From an origin to a byte stream: DNS, TCP, upstream proxies and TLS.
//!
//! A dial spawns nothing that holds a socket, so dropping its future closes the socket at once.

mod agreement;
mod deadline;
mod destination;
mod dial;
pub mod dns;
mod http_options;
mod layers;
mod proxy;
mod public;
mod race;
mod shortage;
mod socket;
mod tcp;
pub mod tls;
#[cfg(unix)]
mod unix;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue};

pub(crate) use self::agreement::Surroundings;
pub(crate) use self::destination::Destination;
pub(crate) use self::dial::DialPermit;
#[cfg(feature = "http2")]
pub(crate) use self::http_options::Http2Options;
pub(crate) use self::http_options::{Http1Options, HttpOptions};
pub(crate) use self::layers::{DialLayers, DialRequest, DialService, DialSuccess};
pub use self::proxy::{NoProxy, Proxy};
pub(crate) use self::socket::{CloseMode, Control, Socket, SocketPermit};
pub(crate) use self::tls::{TlsConfigs, TlsOptions};
#[cfg(unix)]
pub use self::unix::UnixSocketProvider;

use self::deadline::DialDeadline;
use self::dial::Dialler;
use self::dns::{Resolve, Resolver};
use self::proxy::Proxies;
use self::tcp::TcpOptions;
use self::tls::TlsInfo;
use crate::config::{Plan, Protocol, Settings};
use crate::error::{ErrorKind, Result};
use crate::origin::Origin;

/// Makes the connections of one client.
pub(crate) struct Connector {
    resolver: Resolver,
    tcp: TcpOptions,
    proxies: Proxies,
    #[cfg_attr(not(unix), expect(dead_code))]
    unix_socket: Option<PathBuf>,
    layers: Option<DialLayers>,
    user_agent: Option<HeaderValue>,
    http: HttpOptions,
    protocol: Protocol,
    tls: TlsOptions,
}

/// What the client's builder says about connections.
#[derive(Clone)]
pub(crate) struct ConnectorOptions {
    pub(crate) resolver: Option<Arc<dyn Resolve>>,
    /// Addresses to use without a lookup, by host name in any letter case.
    pub(crate) overrides: HashMap<String, Vec<SocketAddr>>,
    pub(crate) local_address: Option<IpAddr>,
    pub(crate) interface: Option<String>,
    pub(crate) tcp_nodelay: bool,
    pub(crate) tcp_keepalive: Option<Duration>,
    pub(crate) tcp_keepalive_interval: Option<Duration>,
    pub(crate) tcp_keepalive_retries: Option<u32>,
    pub(crate) tcp_user_timeout: Option<Duration>,
    /// The proxies, of which the first that matches is used. `None` follows the environment.
    pub(crate) proxies: Option<Vec<Proxy>>,
    /// Where every dial goes, in place of any address or proxy.
    pub(crate) unix_socket: Option<PathBuf>,
    pub(crate) layers: Option<DialLayers>,
    /// The client's `User-Agent`, which a CONNECT carries.
    pub(crate) user_agent: Option<HeaderValue>,
    pub(crate) http: HttpOptions,
    /// The protocol of origins whose settings name none.
    pub(crate) protocol: Protocol,
    pub(crate) tls: TlsOptions,
}

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DialMode {
    /// Requests, in whichever protocol the origin's settings allow.
    Negotiate,
    /// Requests in HTTP/1.1, whatever the origin's settings say.
    Http1Only,
    /// The caller's own bytes: no TLS to the origin.
    Opaque,
}

/// A connection that is ready for its first byte of HTTP.
pub(crate) struct Dialled {
    pub(crate) socket: Socket,
    pub(crate) http2: bool,
    /// The socket's peer: the proxy if there is one, else the origin. A Unix socket has none.
    pub(crate) remote_addr: Option<SocketAddr>,
    /// Set if a proxy forwards the requests: they go in absolute form, with these extra headers.
    pub(crate) forward_proxy: Option<HeaderMap>,
    pub(crate) options: HttpOptions,
    /// The handshake with the origin, if there was one and responses are to report it.
    pub(crate) tls_info: Option<TlsInfo>,
}

impl Connector {
    pub(crate) fn new(options: ConnectorOptions) -> Result<Self> {
        options.tls.check()?;
        options.http.http2.check()?;
        tcp::check_interface(options.interface.as_deref())?;
        Ok(Self {
            tcp: TcpOptions::new(&options),
            resolver: Resolver::new(options.resolver, options.overrides),
            proxies: Proxies::new(options.proxies),
            unix_socket: options.unix_socket,
            layers: options.layers,
            user_agent: options.user_agent,
            http: options.http,
            protocol: options.protocol,
            tls: options.tls,
        })
    }

    /// Reads the plan's TLS files, so that a bad one fails now and not at some later dial.
    pub(crate) fn prepare(&self, plan: &Plan) -> Result<TlsConfigs> {
        TlsConfigs::load(&self.tls, plan)
    }

    /// Gathers what dials to `origin` need. Safe under a lock: does no I/O and runs no user code.
    pub(crate) fn destination(
        &self,
        origin: Origin,
        settings: Arc<Settings>,
        tls: &TlsConfigs,
    ) -> Destination {
        Destination::new(origin, settings, self.protocol, tls)
    }

    /// Connects within `connect_timeout`. Each socket is closed before its permit is dropped.
    pub(crate) async fn dial(
        &self,
        destination: &Destination,
        mode: DialMode,
        permit: Arc<dyn DialPermit>,
    ) -> Result<Dialled> {
        let dialler = Dialler {
            connector: self,
            destination,
            mode,
            permit: &permit,
            deadline: DialDeadline::after(destination.settings.connect_timeout),
        };
        let deadline = dialler.deadline;
        let dialled = match &self.layers {
            None => dialler.dial().await,
            Some(layers) => Box::pin(layers.around(dialler.dial(), deadline)).await,
        };
        dialled.map_err(|error| {
            if error.kind() != ErrorKind::NoCapacity {
                self.resolver.expire(&destination.origin);
            }
            error.at(&destination.origin).in_dial()
        })
    }
}

impl Default for ConnectorOptions {
    fn default() -> Self {
        Self {
            resolver: None,
            overrides: HashMap::new(),
            local_address: None,
            interface: None,
            tcp_nodelay: true,
            tcp_keepalive: Some(Duration::from_secs(15)),
            tcp_keepalive_interval: Some(Duration::from_secs(15)),
            tcp_keepalive_retries: Some(3),
            tcp_user_timeout: Some(Duration::from_secs(30)),
            proxies: None,
            unix_socket: None,
            layers: None,
            user_agent: None,
            http: HttpOptions::default(),
            protocol: Protocol::Auto,
            tls: TlsOptions::default(),
        }
    }
}
