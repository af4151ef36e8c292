//! What is left of a client when everything optional is taken out: no limits, timeouts, redirects,
//! stats or TLS, and one origin. These two are plain rather than tuned, so the floor is approximate.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use http::header::HOST;
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::peer::origin_of;

/// hyper's connections, on a stack.
#[derive(Default)]
pub(crate) struct BareHyper(Idle<(SendRequest<Empty<Bytes>>, HeaderValue)>);

impl BareHyper {
    pub(crate) async fn get(&self, url: &str) -> Result<(StatusCode, Bytes)> {
        let (authority, path) = split(url)?;
        let (mut sender, host) = match self.0.pop() {
            Some(idle) => idle,
            None => {
                let (sender, driver) = handshake(TokioIo::new(dial(authority).await?)).await?;
                tokio::spawn(driver);
                (sender, authority.try_into()?)
            }
        };
        let mut request = Request::new(Empty::new());
        *request.uri_mut() = Uri::try_from(path)?;
        request.headers_mut().insert(HOST, host.clone());
        sender.ready().await?;
        let response = sender.send_request(request).await?;
        let answer = (response.status(), response.collect().await?.to_bytes());
        self.0.push((sender, host));
        Ok(answer)
    }
}

/// One write and one read, without HTTP. It takes the first read for the whole response.
#[derive(Default)]
pub(crate) struct BareSocket(Idle<(TcpStream, String, BytesMut)>);

impl BareSocket {
    pub(crate) async fn get(&self, url: &str) -> Result<(StatusCode, Bytes)> {
        let (mut stream, request, mut buffer) = match self.0.pop() {
            Some(idle) => idle,
            None => {
                let (authority, path) = split(url)?;
                let request = format!("GET {path} HTTP/1.1\r\nhost: {authority}\r\n\r\n");
                (dial(authority).await?, request, BytesMut::new())
            }
        };
        stream.write_all(request.as_bytes()).await?;
        buffer.reserve(1024);
        stream.read_buf(&mut buffer).await?;
        let response = buffer.split().freeze();
        ensure!(response.starts_with(b"HTTP/1.1 200"), "{url} is not OK");
        let last_break = response.iter().rposition(|&byte| byte == b'\n');
        let body = response.slice(last_break.context("no head")? + 1..);
        self.0.push((stream, request, buffer));
        Ok((StatusCode::OK, body))
    }
}

struct Idle<T>(Mutex<Vec<T>>);

impl<T> Default for Idle<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Idle<T> {
    fn pop(&self) -> Option<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop()
    }

    fn push(&self, connection: T) {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        idle.push(connection);
    }
}

/// The authority and the path.
fn split(url: &str) -> Result<(&str, &str)> {
    let (origin, path) = url.split_at(origin_of(url).len());
    let authority = origin.strip_prefix("http://");
    Ok((authority.context("a bare peer has no TLS")?, path))
}

async fn dial(authority: &str) -> Result<TcpStream> {
    let stream = TcpStream::connect(authority).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
