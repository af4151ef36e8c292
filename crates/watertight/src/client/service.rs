//! The client as a tower service.
//!
//! It is always ready, and admission happens inside the future: readiness cannot know the origin,
//! so any backpressure there would let one origin hold up the others.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use foldhash::HashMap;
use http::Uri;
use parking_lot::RwLock;
use tower_service::Service;
use tracing::Instrument;

use super::request::check_sendable;
use super::retry::{self, Outcome};
use super::{Client, Request, Response, exchange};
use crate::body::Body;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::origin::Origin;
use crate::pool::{Call, Deadline, Target};

type Pending<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

macro_rules! serve {
    ($client:ty) => {
        /// Sends the request as it is, under its origin's limits, timeouts and `retry`.
        ///
        /// The `Uri` must be absolute, and its path and query go out byte for byte. No header is
        /// added but `Host`, no redirect is followed and nothing is decompressed. Only an empty
        /// body or a buffered [`Body`] can be retried. After a 101, `hyper::upgrade::on` takes
        /// the connection from the response.
        impl<B> Service<http::Request<B>> for $client
        where
            B: http_body::Body + Send + 'static,
            B::Data: Into<Bytes>,
            B::Error: Into<BoxError>,
        {
            type Response = http::Response<Body>;
            type Error = Error;
            type Future = Pending<Self::Response>;

            fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn call(&mut self, request: http::Request<B>) -> Self::Future {
                forward(self, request.map(Body::wrap))
            }
        }

        /// The same as [`Client::execute`].
        impl Service<Request> for $client {
            type Response = Response;
            type Error = Error;
            type Future = Pending<Response>;

            fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn call(&mut self, request: Request) -> Self::Future {
                Box::pin(self.execute(request))
            }
        }
    };
}

serve!(Client);
serve!(&Client);

fn forward(client: &Client, request: http::Request<Body>) -> Pending<http::Response<Body>> {
    let (head, body) = request.into_parts();
    let sendable = check_sendable(&head.headers, Some(&body));
    let origin = match sendable.and_then(|()| origin_of(client, &head.uri)) {
        Ok(origin) => origin,
        Err(error) => return Box::pin(std::future::ready(Err(error))),
    };
    let span = exchange::span(&head.method, || origin.to_string());
    let call = Box::new(Call {
        idempotent: head.method.is_idempotent(),
        method: head.method,
        target: Target::Uri(origin, head.uri),
        headers: head.headers,
        fallback_headers: None,
        body: Some(body),
        is_retry: false,
        deadline: Deadline::Configured,
    });
    let (client, record_in) = (client.clone(), span.clone());
    let whole = async move {
        let pool = &client.0.pool;
        let conclude = |outcome: Outcome| {
            exchange::record(&record_in, &outcome.result, outcome.attempts);
            let answer = outcome
                .result
                .map_err(|error| error.sent_if(outcome.sent))?;
            Ok(http::Response::from_parts(
                answer.head,
                answer.content.into(),
            ))
        };
        // Retries are boxed, and the first outcome is scoped, to keep a waiting future small.
        let retries = {
            let first = Outcome::from(pool.send(call).await);
            if !retry::is_wanted(&first) {
                return conclude(first);
            }
            Box::pin(retry::persist(pool, first))
        };
        conclude(retries.await)
    };
    Box::pin(whole.instrument(span))
}

fn origin_of(client: &Client, uri: &Uri) -> Result<Origin> {
    let (Some(scheme), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
        let message = "the URI must start with http:// or https://";
        return Err(Error::new(ErrorKind::Builder, message));
    };
    let origin = client.0.known_origins.find(scheme, authority.as_str())?;
    if client.0.habits.https_only && !origin.is_https() {
        let error = Error::new(ErrorKind::Builder, "https_only forbids an http:// URL");
        return Err(error.at(&origin));
    }
    Ok(origin)
}

/// Origins by the spelling in recent URIs, since normalising one takes a URL parser.
#[derive(Default)]
pub(super) struct KnownOrigins(RwLock<HashMap<Box<str>, Origin>>);

impl KnownOrigins {
    const MOST: usize = 1_024;
    /// The longest host name, and a port.
    const LONGEST_AUTHORITY: usize = 253 + 6;

    fn find(&self, scheme: &str, authority: &str) -> Result<Origin> {
        if let Some(origin) = self.0.read().get(authority)
            && scheme == if origin.is_https() { "https" } else { "http" }
        {
            return Ok(origin.clone());
        }
        let origin: Origin = format!("{scheme}://{authority}").parse()?;
        if authority.len() <= Self::LONGEST_AUTHORITY {
            let mut known = self.0.write();
            if known.len() >= Self::MOST {
                known.clear();
            }
            known.insert(authority.into(), origin.clone());
        }
        Ok(origin)
    }
}
