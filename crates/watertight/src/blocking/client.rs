//! The blocking client.

use std::time::Duration;

use http::Method;

use super::{ClientBuilder, Request, RequestBuilder, Response, runtime};
use crate::client::{locate, strip_credentials};
use crate::{Config, IntoUrl, Result, Stats};

/// [`crate::Client`] for threads that block. Make one and clone it.
#[derive(Clone, Debug)]
pub struct Client {
    pub(super) inner: crate::Client,
    /// The limit on each wait: for a response's head, and for each read of its body.
    pub(super) timeout: Option<Duration>,
}

macro_rules! methods {
    ($($name:ident: $method:ident,)*) => {$(
        #[doc = concat!("Starts a `", stringify!($method), "` request.")]
        pub fn $name<U: IntoUrl>(&self, url: U) -> RequestBuilder {
            self.request(Method::$method, url)
        }
    )*};
}

impl Client {
    /// A client with the default limits, and a [`timeout`](ClientBuilder::timeout) of 30 seconds.
    pub fn new() -> Self {
        Self {
            inner: crate::Client::new(),
            timeout: Some(ClientBuilder::TIMEOUT),
        }
    }

    /// Starts a client with other settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::new()
    }

    methods! {
        get: GET,
        post: POST,
        put: PUT,
        patch: PATCH,
        delete: DELETE,
        head: HEAD,
    }

    /// Starts a request. A bad URL is reported when it is built or sent.
    pub fn request<U: IntoUrl>(&self, method: Method, url: U) -> RequestBuilder {
        RequestBuilder {
            inner: self.inner.request(method, url),
            client_timeout: self.timeout,
        }
    }

    /// Sends a request, as [`RequestBuilder::send`] does.
    pub fn execute(&self, request: Request) -> Result<Response> {
        // A request's own timeout covers its whole call, and replaces the client's.
        let limit = self.timeout.filter(|_| request.timeout().is_none());
        let mut url = request.url().clone();
        let call = self.inner.execute(request.into_async());
        let response = runtime::wait(call, limit, |error| {
            strip_credentials(&mut url);
            locate(error.sent_if(true), &url)
        })?;
        Ok(Response::new(response, limit))
    }

    /// See [`crate::Client::stats`].
    pub fn stats(&self) -> Stats {
        self.inner.stats()
    }

    /// See [`crate::Client::config`].
    pub fn config(&self) -> Config {
        self.inner.config()
    }

    /// See [`crate::Client::reconfigure`].
    pub fn reconfigure(&self, config: Config) -> Result<()> {
        self.inner.reconfigure(config)
    }
}

impl Default for Client {
    fn default() -> Self {
        Self::new()
    }
}
