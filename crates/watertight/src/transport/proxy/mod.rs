//! Which upstream proxy, if any, an origin is reached through.

mod agreement;
mod environment;
mod no_proxy;
mod server;

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::PROXY_AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Uri};
use url::Url;

use self::environment::Environment;
pub use self::no_proxy::NoProxy;
pub(super) use self::server::{ProxyServer, tunnel_target};
use crate::error::Result;
use crate::origin::Origin;

/// An HTTP or HTTPS proxy, and the origins to reach through it.
///
/// Pools, limits and stats are still those of each origin, not the proxy's. A proxy's URL may hold
/// credentials, and is taken as `http://` if it has no scheme. SOCKS is not supported.
///
/// ```
/// use watertight::{NoProxy, Proxy};
///
/// let proxy = Proxy::all("http://proxy.internal:3128")?
///     .basic_auth("service", "secret")
///     .no_proxy(NoProxy::from_string("localhost, 10.0.0.0/8"));
/// # Ok::<(), watertight::Error>(())
/// ```
#[derive(Clone)]
pub struct Proxy {
    rule: ProxyRule,
    headers: HeaderMap,
    exceptions: Option<NoProxy>,
}

#[derive(Clone)]
enum ProxyRule {
    Http(ProxyServer),
    Https(ProxyServer),
    All(ProxyServer),
    Custom(Arc<ChooseProxy>),
}

type ChooseProxy = dyn Fn(&Url) -> Option<Result<ProxyServer>> + Send + Sync;

impl Proxy {
    /// A proxy for `http://` origins.
    pub fn http(url: impl AsRef<str>) -> Result<Self> {
        Ok(Self::new(ProxyRule::Http(url.as_ref().parse()?)))
    }

    /// A proxy for `https://` origins.
    pub fn https(url: impl AsRef<str>) -> Result<Self> {
        Ok(Self::new(ProxyRule::Https(url.as_ref().parse()?)))
    }

    /// A proxy for all origins.
    pub fn all(url: impl AsRef<str>) -> Result<Self> {
        Ok(Self::new(ProxyRule::All(url.as_ref().parse()?)))
    }

    /// Asks `choose` for a proxy's URL at each dial. It is given the origin, with no path.
    pub fn custom<F, U>(choose: F) -> Self
    where
        F: Fn(&Url) -> Option<U> + Send + Sync + 'static,
        U: AsRef<str>,
    {
        Self::new(ProxyRule::Custom(Arc::new(move |origin| {
            choose(origin).map(|url| url.as_ref().parse())
        })))
    }

    /// Sends Basic credentials to the proxy, in place of any in its URL.
    pub fn basic_auth(self, username: &str, password: &str) -> Self {
        let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
        let value = HeaderValue::try_from(format!("Basic {encoded}"));
        self.custom_http_auth(value.expect("base64 is visible ASCII"))
    }

    /// Sends `value` to the proxy as `Proxy-Authorization`.
    pub fn custom_http_auth(mut self, mut value: HeaderValue) -> Self {
        value.set_sensitive(true);
        self.headers.insert(PROXY_AUTHORIZATION, value);
        self
    }

    /// Sends `headers` to the proxy, with each CONNECT and each request that it forwards.
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers.extend(headers);
        self
    }

    /// Sets the hosts that this proxy is not used for.
    pub fn no_proxy(mut self, exceptions: Option<NoProxy>) -> Self {
        self.exceptions = exceptions;
        self
    }

    fn new(rule: ProxyRule) -> Self {
        Self {
            rule,
            headers: HeaderMap::new(),
            exceptions: None,
        }
    }

    fn select(&self, origin: &Origin) -> Option<Result<ProxyServer>> {
        if self.exceptions.as_ref().is_some_and(|it| it.covers(origin)) {
            return None;
        }
        let server = match &self.rule {
            ProxyRule::Http(_) if origin.is_https() => return None,
            ProxyRule::Https(_) if !origin.is_https() => return None,
            ProxyRule::Http(server) | ProxyRule::Https(server) | ProxyRule::All(server) => {
                Ok(server.clone())
            }
            ProxyRule::Custom(choose) => choose(&origin.as_str().parse().ok()?)?,
        };
        Some(server.map(|mut server| {
            server.headers.extend(self.headers.clone());
            server
        }))
    }
}

/// Shows the proxy's address, and never its credentials.
impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rule {
            ProxyRule::Http(server) => write!(f, "Proxy::http({:?})", server.origin),
            ProxyRule::Https(server) => write!(f, "Proxy::https({:?})", server.origin),
            ProxyRule::All(server) => write!(f, "Proxy::all({:?})", server.origin),
            ProxyRule::Custom(_) => f.write_str("Proxy::custom(..)"),
        }
    }
}

/// All the proxies of one client.
pub(super) enum Proxies {
    Listed(Vec<Proxy>),
    Environment(Box<Environment>),
}

impl Proxies {
    pub(super) fn new(listed: Option<Vec<Proxy>>) -> Self {
        match listed {
            Some(proxies) => Self::Listed(proxies),
            None => Self::Environment(Box::new(Environment::read())),
        }
    }

    pub(super) fn select(&self, origin: &Origin) -> Result<Option<ProxyServer>> {
        match self {
            Self::Listed(proxies) => proxies.iter().find_map(|proxy| proxy.select(origin)),
            Self::Environment(environment) => environment.select(origin),
        }
        .transpose()
    }
}

/// `origin` as a `Uri` for the matcher. A host name that is valid only in a URL becomes one that no
/// exception lists, so that it cannot slip past the proxy.
fn matchable(origin: &Origin) -> Uri {
    origin.as_str().parse().unwrap_or_else(|_| {
        Uri::from_static(if origin.is_https() {
            "https://-"
        } else {
            "http://-"
        })
    })
}

#[cfg(test)]
mod tests;
