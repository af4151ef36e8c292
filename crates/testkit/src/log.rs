//! What a server saw.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderMap, Method, Uri, Version, request};
use parking_lot::Mutex;

use crate::reply::Reply;
use crate::wire::Wire;

/// A request that arrived whole.
#[derive(Clone, Debug)]
pub struct Request {
    /// Its method.
    pub method: Method,
    /// Its target, in the form that the client wrote.
    pub uri: Uri,
    /// Its version of HTTP.
    pub version: Version,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
    /// The trailers after its body.
    pub trailers: HeaderMap,
    /// How many requests the server saw before this one.
    pub index: usize,
    /// How many connections the server accepted before this request's.
    pub connection: usize,
    /// How many requests came before this one on its connection.
    pub index_on_connection: usize,
    /// The client's address.
    pub peer: SocketAddr,
    /// When it had arrived.
    pub at: Instant,
}

impl Request {
    /// The path, without the query.
    pub fn path(&self) -> &str {
        self.uri.path()
    }

    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The host that the client asked for, and the port if it gave one.
    pub fn authority(&self) -> &str {
        let in_target = self.uri.authority().map(|authority| authority.as_str());
        in_target.or(self.header("host")).unwrap_or_default()
    }
}

pub(crate) type Handler = Box<dyn FnMut(&Request) -> Reply + Send>;

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) handler: Mutex<Option<Handler>>,
    pub(crate) requests: Mutex<Vec<Request>>,
    pub(crate) replying: AtomicUsize,
    pub(crate) pings: AtomicUsize,
}

/// One accepted connection, and the way to its server's log.
#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) log: Arc<Log>,
    pub(crate) wire: Wire,
    pub(crate) index: usize,
    pub(crate) peer: SocketAddr,
}

impl Connection {
    /// Logs a request and asks the handler what to do. Once a test can see a request in the log,
    /// its reply is chosen.
    pub(crate) fn receive(
        &self,
        index_on_connection: usize,
        head: request::Parts,
        body: Vec<u8>,
        trailers: HeaderMap,
    ) -> (Reply, Replying) {
        let mut handler = self.log.handler.lock();
        let request = Request {
            method: head.method,
            uri: head.uri,
            version: head.version,
            headers: head.headers,
            body: body.into(),
            trailers,
            index: self.log.requests.lock().len(),
            connection: self.index,
            index_on_connection,
            peer: self.peer,
            at: Instant::now(),
        };
        let reply = handler.as_mut().expect("an HTTP server has a handler")(&request);
        self.log.replying.fetch_add(1, SeqCst);
        self.log.requests.lock().push(request);
        (reply, Replying(self.log.clone()))
    }
}

/// Counts a reply until it ends or its client leaves.
pub(crate) struct Replying(Arc<Log>);

impl Drop for Replying {
    fn drop(&mut self) {
        self.0.replying.fetch_sub(1, SeqCst);
    }
}
