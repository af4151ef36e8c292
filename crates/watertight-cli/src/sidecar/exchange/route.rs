//! Which origin a request is for.

use std::net::IpAddr;
use std::sync::Arc;

use http::Uri;
use http::uri::PathAndQuery;

use super::{Cause, Door, Problem, Rules, Session, Upstream};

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
            return through(door, rules, path).ok_or_else(|| Cause::Loop.into());
        }
        if (self.door.upstream()).is_some_and(|own| own.origin != upstream.origin) {
            return Err(Problem::at(Cause::WrongDoor, &upstream.origin));
        }
        if !rules.allow(&upstream.origin) {
            return Err(Problem::at(Cause::NotConfigured, &upstream.origin));
        }
        Ok(Route {
            upstream,
            path: path.clone(),
            prefix: None,
        })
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
