//! Which origin a request is for.

use std::net::IpAddr;
use std::sync::Arc;

use http::header::HOST;
use http::uri::{Authority, PathAndQuery};
use http::{HeaderValue, Request, Uri};

use super::{Cause, Door, Problem, Rules, Session, Upstream};
use crate::admin::{is_loopback, names_loopback};

pub(super) struct Route<'r> {
    pub(super) upstream: Arc<Upstream>,
    pub(super) path: PathAndQuery,
    /// What the origin's paths start with in the caller's URLs, if the caller used a base URL.
    pub(super) prefix: Option<&'r str>,
}

impl<'a> Session<'a> {
    pub(super) fn route<'r>(&self, rules: &'r Rules, uri: &Uri) -> Result<Route<'r>, Problem> {
        let path = uri.path_and_query().ok_or(Cause::BadTarget)?;
        let https = match uri.scheme_str() {
            None => {
                return through(&self.door, rules, path).ok_or_else(|| Cause::UnknownName.into());
            }
            Some("http") => false,
            Some("https") => true,
            Some(_) => return Err(Cause::BadTarget.into()),
        };
        let upstream = self.upstream(https, uri)?;

        // A caller that has both a proxy and a base URL asks the proxy for the base URL.
        if let Some(door) = self.own_door(&upstream) {
            let route = through(door, rules, path).ok_or(Cause::Loop)?;
            self.check_door(&route.upstream)?;
            return Ok(route);
        }
        self.check_door(&upstream)?;
        if !rules.allow(&upstream.origin) {
            return Err(Problem::at(Cause::NotConfigured, &upstream.origin));
        }
        Ok(Route {
            upstream,
            path: path.clone(),
            prefix: None,
        })
    }

    /// An origin's own port, or a tunnel, leads to that origin alone.
    fn check_door(&self, upstream: &Upstream) -> Result<(), Problem> {
        match self.door.upstream() {
            Some(own) if own.origin != upstream.origin => {
                Err(Problem::at(Cause::WrongDoor, &upstream.origin))
            }
            _ => Ok(()),
        }
    }

    /// Whether the request is for one of our loopback ports under a name that is not loopback's, as
    /// it is from a web page that has pointed its own name at 127.0.0.1.
    pub(super) fn is_rebound<B>(&self, request: &Request<B>) -> bool {
        let host = request.headers().get(HOST).map(HeaderValue::as_bytes);
        let host = host.filter(|host| !host.starts_with(b"127.0.0.1:"));
        let Some(host) = host.and_then(|host| Authority::try_from(host).ok()) else {
            return false;
        };
        let port = host.port_u16().unwrap_or(80);
        let mut doors = self.shared.doors.iter();
        request.uri().authority().is_none()
            && doors.any(|(at, _)| at.port() == port && is_loopback(at.ip()))
            && !names_loopback(request)
    }

    pub(super) fn upstream(&self, https: bool, uri: &Uri) -> Result<Arc<Upstream>, Cause> {
        let authority = uri.authority().ok_or(Cause::BadTarget)?;
        let upstream = self.shared.upstreams.find(https, authority.as_str());
        upstream.ok_or(Cause::BadTarget)
    }

    /// The sidecar's own door that `upstream` plainly names. `Via` catches the other loops.
    pub(super) fn own_door(&self, upstream: &Upstream) -> Option<&'a Door> {
        let names = |bound: IpAddr| {
            let host = upstream.host_name().trim_matches(['[', ']']);
            match host.parse::<IpAddr>().map(|ip| ip.to_canonical()) {
                Ok(ip) if bound.is_unspecified() => ip.is_loopback() || ip.is_unspecified(),
                Ok(ip) => ip == bound || ip.is_unspecified() && bound.is_loopback(),
                Err(_) => host == "localhost" && (bound.is_loopback() || bound.is_unspecified()),
            }
        };
        let mut doors = self.shared.doors.iter();
        let own = doors.find(|(at, _)| at.port() == upstream.origin.port() && names(at.ip()));
        own.map(|(_, door)| door)
    }
}

/// Where `path` leads at `door`.
fn through<'r>(door: &Door, rules: &'r Rules, path: &PathAndQuery) -> Option<Route<'r>> {
    if let Some(upstream) = door.upstream() {
        return Some(Route {
            upstream: upstream.clone(),
            path: path.clone(),
            prefix: matches!(door, Door::Origin(_)).then_some(""),
        });
    }
    let target = path.as_str().strip_prefix('/')?;
    let (name, rest) = target.split_at(target.find(['/', '?']).unwrap_or(target.len()));
    let named = rules.named(name)?;
    let path = if rest.starts_with('/') {
        rest.try_into()
    } else {
        format!("/{rest}").try_into()
    };
    Some(Route {
        upstream: named.upstream.clone(),
        path: path.ok()?,
        prefix: named.prefix.as_deref(),
    })
}
