//! Four origins that do what nginx will not: wait, stall and break.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::{Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};

use crate::another_round;

static LARGE: [u8; 400_000] = [0; 400_000];

/// Prints the ports, and then for each line on stdin how many connections have been accepted.
pub async fn run() -> Result<()> {
    let accepted = Arc::new(AtomicU64::new(0));
    let mut ports = json!({});
    for name in ["first", "second", "third", "fourth"] {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        ports[name] = json!(socket.local_addr()?.port());
        tokio::spawn(serve(socket.listen(4096)?, accepted.clone()));
    }
    println!("{ports}");
    while another_round().await? {
        println!("{}", json!({ "accepted": accepted.load(Relaxed) }));
    }
    Ok(())
}

async fn serve(listener: TcpListener, accepted: Arc<AtomicU64>) {
    loop {
        // An error here is a client that has already left.
        if let Ok((socket, _)) = listener.accept().await {
            accepted.fetch_add(1, Relaxed);
            let _ = socket.set_nodelay(true);
            let service = service_fn(|request| answer(request.uri().path().to_owned()));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    }
}

async fn answer(path: String) -> io::Result<Response<Full<Bytes>>> {
    let mut response = Response::new(Full::from("ok"));
    match path.as_str() {
        "/ok" => {}
        "/slow" => tokio::time::sleep(Duration::from_millis(50)).await,
        "/stall" => std::future::pending().await,
        "/large" => *response.body_mut() = Full::from(&LARGE[..]),
        "/close" => {
            let close = http::HeaderValue::from_static("close");
            response.headers_mut().insert("connection", close);
        }
        "/reset" => return Err(io::ErrorKind::ConnectionAborted.into()),
        "/unavailable" => *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE,
        _ => *response.status_mut() = StatusCode::NOT_FOUND,
    }
    Ok(response)
}
