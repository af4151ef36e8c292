//! What the sidecar reads back from a configuration. None of it is public API.

use std::net::SocketAddr;

use super::Config;
use crate::error::Result;
use crate::origin::Origin;

/// An origin that has a section. See [`Config::origins`].
#[derive(Clone, Debug)]
pub struct ConfiguredOrigin {
    origin: Origin,
    name: Option<String>,
    listen: Option<SocketAddr>,
}

impl ConfiguredOrigin {
    /// The origin.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Its `name`, which no other origin has in any letter case.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Its own address in the sidecar.
    pub fn listen(&self) -> Option<SocketAddr> {
        self.listen
    }
}

/// Which of the policies that act on single requests an origin has. See [`Config::policies`].
#[derive(Clone, Copy, Debug)]
pub struct Policies {
    rate: bool,
    retry: bool,
    breaker: bool,
}

impl Policies {
    /// Whether `rate` is set.
    pub fn has_rate(self) -> bool {
        self.rate
    }

    /// Whether `retry` is on.
    pub fn has_retry(self) -> bool {
        self.retry
    }

    /// Whether `breaker` is on.
    pub fn has_breaker(self) -> bool {
        self.breaker
    }
}

impl Config {
    /// The origins that have a section, in alphabetical order. Fails if anything in the
    /// configuration is wrong.
    #[doc(hidden)]
    pub fn origins(&self) -> Result<Vec<ConfiguredOrigin>> {
        self.check()?;
        let origins = self.origins.iter().map(|(origin, own)| ConfiguredOrigin {
            origin: origin.clone(),
            name: own.config.name.clone(),
            listen: own.config.listen,
        });
        Ok(origins.collect())
    }

    /// The policies of any origin, from its own section or from the defaults.
    #[doc(hidden)]
    pub fn policies(&self, origin: &Origin) -> Policies {
        let own = self.origins.get(origin).map(|own| own.config.clone());
        let set = own.unwrap_or_default().over(self.defaults.clone());
        Policies {
            rate: set.rate.flatten().is_some(),
            retry: set.retry.flatten().is_some(),
            breaker: set.breaker.flatten().is_some(),
        }
    }
}
