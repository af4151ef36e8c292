//! Builds a client: its limits, and what it does to each call. How it connects is in `network`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, ACCEPT_ENCODING, HOST, USER_AGENT};
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;

use super::layers::CallSettings;
use super::request::{check_count, invalid_header, replace_headers};
use super::{Client, ClientInner, redirect};
use crate::config::{Config, OriginConfig};
use crate::error::{Error, Result};
use crate::pool::{FleetOptions, Pool};
use crate::transport::ConnectorOptions;

/// A client under construction. Mistakes are reported by [`build`](Self::build).
///
/// Limits and timeouts set here are laid over the [`config`](Self::config), in whatever order the
/// calls come. The timeouts are defaults: an origin's own section overrides them.
#[must_use]
pub struct ClientBuilder {
    base: Config,
    changes: Vec<Box<dyn FnOnce(Config) -> Config + Send + Sync>>,
    keeps_idle: bool,
    headers: HeaderMap,
    mistake: Option<Error>,
    settings: CallSettings,
    pub(super) options: ConnectorOptions,
    fleet: FleetOptions,
}

impl ClientBuilder {
    /// The defaults, as [`Client::new`] has them.
    pub fn new() -> Self {
        Self {
            base: Config::new(),
            changes: Vec::new(),
            keeps_idle: true,
            headers: HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("*/*"))]),
            mistake: None,
            settings: CallSettings {
                referer: true,
                ..CallSettings::default()
            },
            options: ConnectorOptions::default(),
            fleet: FleetOptions::default(),
        }
    }

    /// Checks the settings and makes the client. It needs no runtime, and opens no socket but to a
    /// fleet's store, in the background.
    pub fn build(mut self) -> Result<Client> {
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        let mut config =
            (self.changes.into_iter()).fold(self.base, |config, change| change(config));
        if !self.keeps_idle {
            config = config.defaults(OriginConfig::new().idle_timeout(Duration::ZERO));
        }
        check_count(&self.headers)?;
        if let Some(codings) = self.settings.codings.accepted() {
            self.headers.entry(ACCEPT_ENCODING).or_insert(codings);
        }
        self.settings.host = self.headers.remove(HOST);
        self.settings.headers = Arc::new(self.headers);
        Ok(Client(Arc::new(ClientInner {
            pool: Pool::new(config.plan()?, self.options, self.fleet)?,
            settings: self.settings,
            config: Mutex::new(config),
            known_origins: Default::default(),
        })))
    }

    /// Hands each line that is logged about the fleet to `listener` as well.
    #[doc(hidden)]
    pub fn fleet_listener(mut self, listener: fn(&str)) -> Self {
        self.fleet.listener = Some(listener);
        self
    }

    /// Keeps the client from calling its fleet's store. It is for one that only checks its settings.
    #[doc(hidden)]
    pub fn stay_out_of_fleet(mut self) -> Self {
        self.fleet.stays_out = true;
        self
    }

    /// Starts from `config`, such as one read from a file.
    pub fn config(mut self, config: Config) -> Self {
        self.base = config;
        self
    }

    /// Gives an origin settings of its own. See [`Config::origin`].
    pub fn origin(self, origin: impl AsRef<str>, settings: OriginConfig) -> Self {
        let origin = origin.as_ref().to_owned();
        self.change(move |config| config.origin(origin, settings))
    }

    /// Sets what origins get unless they say otherwise. See [`Config::defaults`].
    pub fn defaults(self, settings: OriginConfig) -> Self {
        self.change(move |config| config.defaults(settings))
    }

    /// Caps the sockets of all origins together. See [`Config::total_connections`].
    pub fn total_connections(self, sockets: usize) -> Self {
        self.change(move |config| config.total_connections(sockets))
    }

    /// Limits each whole call: queue, retries, redirects and body. There is no limit by default.
    pub fn timeout(self, limit: Duration) -> Self {
        self.defaults(OriginConfig::new().timeout(limit))
    }

    /// Limits how long an origin may be silent. The default is 300 seconds.
    pub fn read_timeout(self, limit: Duration) -> Self {
        self.defaults(OriginConfig::new().read_timeout(limit))
    }

    /// Limits DNS, TCP and TLS together. The default is 10 seconds.
    pub fn connect_timeout(self, limit: Duration) -> Self {
        self.defaults(OriginConfig::new().connect_timeout(limit))
    }

    /// Closes a connection that goes unused for this long. The default is 60 seconds.
    pub fn pool_idle_timeout<D: Into<Option<Duration>>>(self, limit: D) -> Self {
        self.defaults(OriginConfig::new().idle_timeout(limit))
    }

    /// With zero, keeps no idle connection. Any other number changes nothing, because
    /// [`connections`](OriginConfig::connections) already caps idle and busy ones together.
    pub fn pool_max_idle_per_host(mut self, most: usize) -> Self {
        self.keeps_idle = most > 0;
        self
    }

    /// Limits what `bytes`, `text` and `json` will buffer, counted after decompression. There is
    /// no limit by default.
    pub fn max_body(self, bytes: impl Into<Option<u64>>) -> Self {
        self.defaults(OriginConfig::new().max_body(bytes))
    }

    /// Sets `User-Agent`, which is otherwise not sent.
    pub fn user_agent<V>(mut self, value: V) -> Self
    where
        V: TryInto<HeaderValue>,
        V::Error: Into<http::Error>,
    {
        match value.try_into() {
            Ok(value) => self.default_headers(HeaderMap::from_iter([(USER_AGENT, value)])),
            Err(cause) => {
                self.mistake.get_or_insert(invalid_header(cause));
                self
            }
        }
    }

    /// Adds headers to every request that has none of that name, at every origin.
    pub fn default_headers(mut self, headers: HeaderMap) -> Self {
        if let Err(mistake) = replace_headers(&mut self.headers, headers) {
            self.mistake.get_or_insert(mistake);
        }
        self.options.user_agent = self.headers.get(USER_AGENT).cloned();
        self
    }

    /// Chooses which redirects to follow. The default follows ten.
    pub fn redirect(mut self, policy: redirect::Policy) -> Self {
        self.settings.redirect = policy;
        self
    }

    /// Whether to send `Referer` after a redirect, which is the default. Another origin is told
    /// the origin only.
    pub fn referer(mut self, enabled: bool) -> Self {
        self.settings.referer = enabled;
        self
    }

    /// Refuses `http://` URLs, in redirects too.
    pub fn https_only(mut self, enabled: bool) -> Self {
        self.settings.https_only = enabled;
        self
    }

    /// Keeps cookies in a new [`Jar`](crate::cookie::Jar) and sends them back. Off by default.
    #[cfg(feature = "cookies")]
    pub fn cookie_store(mut self, enabled: bool) -> Self {
        self.settings.cookies = enabled.then(|| Arc::new(super::cookie::Jar::default()) as _);
        self
    }

    /// Keeps cookies in `store` and sends them back.
    #[cfg(feature = "cookies")]
    pub fn cookie_provider<C>(mut self, store: Arc<C>) -> Self
    where
        C: super::cookie::CookieStore + 'static,
    {
        self.settings.cookies = Some(store);
        self
    }

    fn change(mut self, change: impl FnOnce(Config) -> Config + Send + Sync + 'static) -> Self {
        self.changes.push(Box::new(change));
        self
    }
}

macro_rules! coding_switches {
    ($($feature:literal: $on:ident, $off:ident;)*) => {
        impl ClientBuilder {$(
            #[doc = concat!("Whether to ask for ", $feature, " and undo it. The default is yes.")]
            #[cfg(feature = $feature)]
            pub fn $on(mut self, enabled: bool) -> Self {
                self.settings.codings.$on = enabled;
                self
            }

            #[doc = concat!("Turns ", $feature, " off, even if another crate enables its feature.")]
            pub fn $off(mut self) -> Self {
                self.settings.codings.$on = false;
                self
            }
        )*}
    };
}

coding_switches! {
    "gzip": gzip, no_gzip;
    "brotli": brotli, no_brotli;
    "zstd": zstd, no_zstd;
    "deflate": deflate, no_deflate;
}

impl Default for ClientBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").finish_non_exhaustive()
    }
}
