//! Whether two clients' proxies are the same, credentials and exceptions included.

use std::mem::discriminant;

use super::{NoProxy, Proxy, ProxyRule, ProxyServer};

impl Proxy {
    pub(in crate::transport) fn agrees(&self, other: &Self) -> bool {
        let Self {
            rule,
            headers,
            socks_credentials,
            exceptions,
        } = self;
        let Some((ours, theirs)) = rule.server().zip(other.rule.server()) else {
            return false;
        };
        discriminant(rule) == discriminant(&other.rule)
            && ours == theirs
            && *headers == other.headers
            && *socks_credentials == other.socks_credentials
            && exceptions.as_ref().map(NoProxy::list)
                == other.exceptions.as_ref().map(NoProxy::list)
    }
}

impl ProxyRule {
    /// The proxy, unless a callback chooses it.
    fn server(&self) -> Option<&ProxyServer> {
        match self {
            Self::Http(server) | Self::Https(server) | Self::All(server) => Some(server),
            Self::Custom(_) => None,
        }
    }
}
