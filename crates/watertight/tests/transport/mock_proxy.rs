//! A proxy that leads to one origin, whatever it is asked for.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use testkit::{Authority, Server};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

pub(crate) struct MockProxy {
    pub(crate) url: String,
    heads: Heads,
    _server: Server,
}

type Heads = Arc<Mutex<Vec<String>>>;

impl MockProxy {
    /// With `tls`, clients speak TLS to the proxy itself.
    pub(crate) fn to(origin: &Server, tls: Option<&Authority>) -> Self {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let tls = tls.map(|it| TlsAcceptor::from(Arc::new(it.server_config(false))));
        let (origin, heads) = (origin.addr(), Heads::default());
        let log = heads.clone();
        let server = Server::builder().raw(move |wire| {
            let (tls, log) = (tls.clone(), log.clone());
            async move {
                match tls {
                    Some(tls) => relay(tls.accept(wire).await?, origin, log).await,
                    None => relay(wire, origin, log).await,
                }
            }
        });
        Self {
            url: format!("{scheme}://{}", server.addr()),
            heads,
            _server: server,
        }
    }

    /// The head of the first request on each connection.
    pub(crate) fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

async fn relay(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    origin: SocketAddr,
    log: Heads,
) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    log.lock().unwrap().push(head.clone());
    let mut origin = TcpStream::connect(origin).await?;
    if head.starts_with("CONNECT ") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else {
        origin.write_all(head.as_bytes()).await?;
    }
    copy_bidirectional(&mut client, &mut origin).await.map(drop)
}
