//! A blocking request that is ready to send.

use std::fmt;
use std::time::Duration;

use http::{HeaderMap, Method, Version};
use url::Url;

use super::Body;
use crate::error::{Error, Result};

/// A request for [`Client::execute`](super::Client::execute).
pub struct Request {
    /// All but the body.
    head: crate::Request,
    body: Option<Body>,
}

macro_rules! parts {
    ($($name:ident -> $read:ty, $name_mut:ident -> $edited:ty;)*) => {$(
        #[doc = concat!("See [`crate::Request::", stringify!($name), "`].")]
        pub fn $name(&self) -> $read {
            self.head.$name()
        }

        #[doc = concat!("See [`crate::Request::", stringify!($name_mut), "`].")]
        pub fn $name_mut(&mut self) -> &mut $edited {
            self.head.$name_mut()
        }
    )*};
}

impl Request {
    /// A request with no headers and no body.
    pub fn new(method: Method, url: Url) -> Self {
        Self::from_async(crate::Request::new(method, url))
    }

    parts! {
        method -> &Method, method_mut -> Method;
        url -> &Url, url_mut -> Url;
        headers -> &HeaderMap, headers_mut -> HeaderMap;
        version -> Version, version_mut -> Version;
        timeout -> Option<&Duration>, timeout_mut -> Option<Duration>;
    }

    /// The body.
    pub fn body(&self) -> Option<&Body> {
        self.body.as_ref()
    }

    /// The body, for editing.
    pub fn body_mut(&mut self) -> &mut Option<Body> {
        &mut self.body
    }

    /// A copy, unless the body is a reader.
    pub fn try_clone(&self) -> Option<Self> {
        let body = match &self.body {
            Some(body) => Some(Body(body.0.try_clone()?)),
            None => None,
        };
        let head = self.head.try_clone()?;
        Some(Self { head, body })
    }

    pub(super) fn from_async(mut head: crate::Request) -> Self {
        let body = head.body_mut().take().map(Body);
        Self { head, body }
    }

    pub(super) fn into_async(mut self) -> crate::Request {
        *self.head.body_mut() = self.body.map(|body| body.0);
        self.head
    }
}

impl<T: Into<Body>> TryFrom<http::Request<T>> for Request {
    type Error = Error;

    fn try_from(request: http::Request<T>) -> Result<Self> {
        crate::Request::try_from(request.map(|body| body.into().0)).map(Self::from_async)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.head.fmt(f)
    }
}
