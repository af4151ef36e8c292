//! Which upstream proxy, if any, an origin is reached through.

mod environment;
mod no_proxy;
mod upstream;

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::PROXY_AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Uri};
use url::Url;

use self::environment::Environment;
pub use self::no_proxy::NoProxy;
pub(super) use self::upstream::{Upstream, tunnel_target};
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
    rule: Rule,
    headers: HeaderMap,
    exceptions: Option<NoProxy>,
}

#[derive(Clone)]
enum Rule {
    Http(Upstream),
    Https(Upstream),
    All(Upstream),
    Custom(Arc<Choose>),
}

type Choose = dyn Fn(&Url) -> Option<Result<Upstream>> + Send + Sync;

impl Proxy {
    /// A proxy for `http://` origins.
    pub fn http(url: impl AsRef<str>) -> Result<Self> {
        Ok(Self::new(Rule::Http(url.as_ref().parse()?)))
    }

    /// A proxy for `https://` origins.
    pub fn https(url: impl AsRef<str>) -> Result<Self> {
        Ok(Self::new(Rule::Https(url.as_ref().parse()?)))
    }

    /// A proxy for all origins.
    pub fn all(url: impl AsRef<str>) -> Result<Self> {
        Ok(Self::new(Rule::All(url.as_ref().parse()?)))
    }

    /// Asks `choose` for a proxy's URL at each dial. It is given the origin, with no path.
    pub fn custom<F, U>(choose: F) -> Self
    where
        F: Fn(&Url) -> Option<U> + Send + Sync + 'static,
        U: AsRef<str>,
    {
        Self::new(Rule::Custom(Arc::new(move |origin| {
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

    fn new(rule: Rule) -> Self {
        Self {
            rule,
            headers: HeaderMap::new(),
            exceptions: None,
        }
    }

    fn select(&self, origin: &Origin) -> Option<Result<Upstream>> {
        if self.exceptions.as_ref().is_some_and(|it| it.covers(origin)) {
            return None;
        }
        let upstream = match &self.rule {
            Rule::Http(_) if origin.is_https() => return None,
            Rule::Https(_) if !origin.is_https() => return None,
            Rule::Http(upstream) | Rule::Https(upstream) | Rule::All(upstream) => {
                Ok(upstream.clone())
            }
            Rule::Custom(choose) => choose(&origin.as_str().parse().ok()?)?,
        };
        Some(upstream.map(|mut upstream| {
            upstream.headers.extend(self.headers.clone());
            upstream
        }))
    }
}

/// Shows no credentials.
impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rule {
            Rule::Http(upstream) => write!(f, "Proxy::http({:?})", upstream.origin),
            Rule::Https(upstream) => write!(f, "Proxy::https({:?})", upstream.origin),
            Rule::All(upstream) => write!(f, "Proxy::all({:?})", upstream.origin),
            Rule::Custom(_) => f.write_str("Proxy::custom(..)"),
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

    pub(super) fn select(&self, origin: &Origin) -> Result<Option<Upstream>> {
        match self {
            Self::Listed(proxies) => proxies.iter().find_map(|proxy| proxy.select(origin)),
            Self::Environment(environment) => environment.select(origin),
        }
        .transpose()
    }
}

/// A few host names are valid in a URL and not in a `Uri`. They are matched as a name that no
/// exception lists, so that they cannot slip past the proxy.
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
