//! What one configuration says about who may call, and where to.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::bail;
use foldhash::HashMap;
use watertight::{Config, Origin, Policies, SidecarConfig};

use super::token::{self, Token};
use super::upstream::{Upstream, Upstreams};

/// A reload replaces these whole. A request keeps those that it started under.
pub(super) struct Rules {
    config: Config,
    pub(super) token: Option<Token>,
    configured: HashMap<Origin, Configured>,
    /// By name in lower case.
    named: HashMap<String, Configured>,
}

#[derive(Clone)]
pub(super) struct Configured {
    pub(super) upstream: Arc<Upstream>,
    /// `/name`, if it has one.
    pub(super) prefix: Option<String>,
}

/// The way that a request came in.
#[derive(Clone)]
pub(super) enum Door {
    /// The address that leads to any origin.
    Main,
    /// An origin's own port.
    Origin(Arc<Upstream>),
    /// A CONNECT that is served request by request.
    Tunnel(Arc<Upstream>),
}

impl Door {
    pub(super) fn upstream(&self) -> Option<&Arc<Upstream>> {
        match self {
            Self::Main => None,
            Self::Origin(upstream) | Self::Tunnel(upstream) => Some(upstream),
        }
    }
}

impl Rules {
    /// Fails if `config` would make an open proxy of any of `addresses`.
    pub(super) fn new(
        config: Config,
        mut addresses: impl Iterator<Item = SocketAddr>,
        upstreams: &Upstreams,
    ) -> anyhow::Result<Self> {
        let token = token::in_force(&config)?;
        if token.is_none()
            && !config.sidecar().configured_origins_only()
            && let Some(address) = addresses.find(|at| !at.ip().to_canonical().is_loopback())
        {
            bail!(
                "{address} is not a loopback address, so anyone who can reach it could use the \
                 sidecar; in [sidecar], set `token` or `configured_origins_only = true`"
            );
        }

        let (mut configured, mut named) = (HashMap::default(), HashMap::default());
        for section in config.origins()? {
            let entry = Configured {
                upstream: upstreams.of(section.origin())?,
                prefix: section.name().map(|name| format!("/{name}")),
            };
            if let Some(name) = section.name() {
                named.insert(name.to_ascii_lowercase(), entry.clone());
            }
            configured.insert(section.origin().clone(), entry);
        }
        Ok(Self {
            config,
            token: token.map(Token::new),
            configured,
            named,
        })
    }

    pub(super) fn settings(&self) -> &SidecarConfig {
        self.config.sidecar()
    }

    pub(super) fn policies(&self, origin: &Origin) -> Policies {
        self.config.policies(origin)
    }

    pub(super) fn named(&self, name: &str) -> Option<&Configured> {
        let in_another_case = || self.named.get(&name.to_ascii_lowercase());
        self.named.get(name).or_else(in_another_case)
    }

    pub(super) fn configured(&self, origin: &Origin) -> Option<&Configured> {
        self.configured.get(origin)
    }

    pub(super) fn allow(&self, origin: &Origin) -> bool {
        !self.settings().configured_origins_only() || self.configured.contains_key(origin)
    }
}
