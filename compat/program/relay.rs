//! A proxy for HTTP, SOCKS4 and SOCKS5 on one port. Whatever it is asked for, it leads to one
//! origin, but for the host `refused.test`.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::mpsc::{Receiver, Sender, channel};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

pub(crate) struct Relay {
    address: SocketAddr,
    origin: SocketAddr,
    log: Sender<String>,
    asked: Receiver<String>,
}

impl Relay {
    pub(crate) async fn to(origin: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (log, asked) = channel();
        let relay = Self {
            address: listener.local_addr()?,
            origin,
            log: log.clone(),
            asked,
        };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(client, origin, log.clone()));
            }
        });
        Ok(relay)
    }

    /// Takes connections at a Unix socket as well.
    #[cfg(unix)]
    pub(crate) fn listen_at(&self, path: &std::path::Path) -> io::Result<()> {
        let listener = tokio::net::UnixListener::bind(path)?;
        let (origin, log) = (self.origin, self.log.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(client, origin, log.clone()));
            }
        });
        Ok(())
    }

    /// The relay's URL, given all that comes before its address.
    pub(crate) fn url(&self, start: &str) -> String {
        format!("{start}{}", self.address)
    }

    /// What each connection has asked for since the last call.
    pub(crate) fn asked(&self) -> Vec<String> {
        self.asked.try_iter().collect()
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

async fn serve(mut client: impl Stream, origin: SocketAddr, log: Sender<String>) -> io::Result<()> {
    let mut origin = TcpStream::connect(origin).await?;
    let (asked, [yes, no]): (_, [&[u8]; 2]) = match client.read_u8().await? {
        4 => (
            socks4(&mut client).await?,
            [b"\0\x5a\0\0\0\0\0\0", b"\0\x5b\0\0\0\0\0\0"],
        ),
        5 => (
            socks5(&mut client).await?,
            [b"\x05\0\0\x01\0\0\0\0\0\0", b"\x05\x02\0\x01\0\0\0\0\0\0"],
        ),
        first => {
            let head = format!(
                "{}{}\r\n\r\n",
                char::from(first),
                until(&mut client, "\r\n\r\n").await?
            );
            if head.starts_with("CONNECT ") {
                (
                    summary(&head),
                    [
                        b"HTTP/1.1 200 OK\r\n\r\n",
                        b"HTTP/1.1 403 Forbidden\r\n\r\n",
                    ],
                )
            } else {
                origin.write_all(head.as_bytes()).await?;
                (summary(&head), [b"", b""])
            }
        }
    };
    let is_refused = asked.contains("refused.test");
    log.send(asked).map_err(io::Error::other)?;
    if is_refused {
        return client.write_all(no).await;
    }
    client.write_all(yes).await?;
    copy_bidirectional(&mut client, &mut origin).await.map(drop)
}

/// A head's first line and its fields, less the order and the letter case, which mean nothing.
fn summary(head: &str) -> String {
    let fields = head.lines().filter_map(|line| line.split_once(": "));
    let fields = fields.map(|(name, value)| format!("{}: {value}", name.to_lowercase()));
    let mut fields = Vec::from_iter(fields.filter(|it| !it.starts_with("accept")));
    fields.sort();
    format!(
        "{}; {}",
        head.lines().next().unwrap_or_default(),
        fields.join("; ")
    )
}

async fn socks4(client: &mut impl Stream) -> io::Result<String> {
    let (_command, port) = (client.read_u8().await?, client.read_u16().await?);
    let (ip, user) = (client.read_u32().await?, until(client, "\0").await?);
    let host = match ip {
        ..256 => until(client, "\0").await?,
        _ => Ipv4Addr::from(ip).to_string(),
    };
    Ok(format!("SOCKS4 {user}@{host}:{port}"))
}

async fn socks5(client: &mut impl Stream) -> io::Result<String> {
    let signs_in = counted(client).await?.contains('\u{2}');
    client.write_all(&[5, if signs_in { 2 } else { 0 }]).await?;
    let mut credentials = String::new();
    if signs_in {
        client.read_u8().await?;
        credentials = format!("{}:{}", counted(client).await?, counted(client).await?);
        client.write_all(&[1, 0]).await?;
    }
    let host = match client.read_u32().await? & 0xff {
        1 => Ipv4Addr::from(client.read_u32().await?).to_string(),
        _ => counted(client).await?,
    };
    Ok(format!(
        "SOCKS5 {credentials}@{host}:{}",
        client.read_u16().await?
    ))
}

/// Reads up to `end`, and returns the text before it.
async fn until(client: &mut impl Stream, end: &str) -> io::Result<String> {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(client.read_u8().await?.into());
    }
    text.truncate(text.len() - end.len());
    Ok(text)
}

/// Reads text that has its length in the byte before it.
async fn counted(client: &mut impl Stream) -> io::Result<String> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    String::from_utf8(bytes).map_err(io::Error::other)
}
