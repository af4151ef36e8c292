use std::path::PathBuf;

use futures_util::future::try_join_all;
use tempfile::TempDir;
use testkit::{Authority, Reply, Server};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpStream, UnixSocket};
use watertight::{ErrorKind, OriginConfig, Proxy};

use crate::{assert_name_mismatch, builder, failed_dial, get, http2_origin, trusting};

/// A Unix socket that leads to `origin`, with the shortest backlog.
fn relay_to(origin: &Server) -> (PathBuf, TempDir) {
    let folder = TempDir::new().unwrap();
    let (path, origin) = (folder.path().join("origin.sock"), origin.addr());
    let socket = UnixSocket::new_stream().unwrap();
    socket.bind(&path).unwrap();
    let listener = socket
        .listen(if cfg!(target_os = "linux") { 1 } else { 128 })
        .unwrap();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let mut far = TcpStream::connect(origin).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut near, &mut far).await });
        }
    });
    (path, folder)
}

#[tokio::test]
async fn requests_go_to_the_socket_within_their_cap_and_past_any_proxy() {
    let (origin, proxy) = (
        Server::always(Reply::ok("hi")),
        Server::always(Reply::ok("")),
    );
    let (path, _folder) = relay_to(&origin);
    let client = builder()
        .proxy(Proxy::all(proxy.origin()).unwrap())
        .unix_socket(path)
        .defaults(OriginConfig::new().connections(8));
    let client = client.build().unwrap();

    let calls = (0..40).map(|_| client.get("http://docker.test/info").send());
    let responses = try_join_all(calls).await.unwrap();
    assert!(responses.iter().all(|it| it.remote_addr().is_none()));
    assert_eq!((origin.hits(), proxy.sockets().accepted()), (40, 0));
    assert!(origin.sockets().accepted() <= 8);
    assert_eq!(origin.requests()[0].authority(), "docker.test");
}

#[tokio::test]
async fn https_over_the_socket_checks_the_urls_name() {
    let authority = Authority::new();
    let origin = http2_origin(&authority, "safe");
    let (path, _folder) = relay_to(&origin);
    let client = trusting(&authority).unix_socket(path).build().unwrap();

    assert_eq!(get(&client, "https://a.origin.test").await.unwrap(), "safe");
    assert_name_mismatch(&client, "https://wrong.test").await;
}

#[tokio::test]
async fn public_only_refuses_the_socket_and_a_missing_one_is_named() {
    let origin = Server::always(Reply::ok(""));
    let (path, folder) = relay_to(&origin);
    let guarded = builder().defaults(OriginConfig::new().public_only(true));
    let guarded = guarded.unix_socket(path).build().unwrap();
    let lost = builder().unix_socket(folder.path().join("absent.sock"));

    failed_dial(
        &guarded,
        "http://a.test",
        ErrorKind::AddressDenied,
        "Unix socket",
    )
    .await;
    failed_dial(
        &lost.build().unwrap(),
        "http://a.test",
        ErrorKind::Connect,
        "absent.sock",
    )
    .await;
    assert_eq!(origin.sockets().accepted(), 0);
}
