//! Two things that nginx does badly: stalling, and counting an upload without storing it.

use std::future::pending;
use std::net::Ipv4Addr;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::Result;

pub(crate) async fn serve(port: u16) -> Result {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    loop {
        let socket = TokioIo::new(listener.accept().await?.0);
        tokio::spawn(http1::Builder::new().serve_connection(socket, service_fn(answer)));
    }
}

async fn answer(mut request: Request<Incoming>) -> Result<Response<String>> {
    if request.uri().path() == "/stall" {
        return pending().await;
    }
    // A client that ignores backpressure piles the upload up meanwhile.
    sleep(Duration::from_secs(2)).await;
    let mut length = 0;
    while let Some(frame) = request.frame().await {
        length += frame?.data_ref().map_or(0, |data| data.len());
    }
    Ok(Response::new(length.to_string()))
}
