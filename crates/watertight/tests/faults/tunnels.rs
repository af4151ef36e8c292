//! A socket that leaves HTTP behind still holds its slot.

use testkit::{ClosedPort, Reply, Server, until, within};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use watertight::{Client, Config, ErrorKind, Origin, Tunnel};

use crate::support::*;

async fn tunnel(client: &Client, origin: &impl Named) -> watertight::Result<Tunnel> {
    let origin: Origin = origin.name().parse().unwrap();
    within("a tunnel", client.tunnel(&origin)).await
}

async fn assert_mirrors(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) {
    stream.write_all(b"ping").await.unwrap();
    let mut echo = [0; 4];
    within("an echo", stream.read_exact(&mut echo))
        .await
        .unwrap();
    assert_eq!(&echo, b"ping");
}

#[tokio::test]
async fn a_tunnel_holds_a_slot_until_it_is_dropped() {
    let server = Server::start(Reply::echo);
    let client = client_for(&server, slots(1));
    let held = tunnel(&client, &server).await.unwrap();

    let waiter = start(client.get(server.url("/waiter")));
    until_load(&client, &server, 1, 1).await;
    drop(held);

    assert_eq!(finish(waiter).await.unwrap(), "/waiter");
    assert_eq!(server.requests()[0].connection, 1);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_tunnel_replaces_an_idle_connection_and_queues_like_a_request() {
    let server = Server::start(Reply::echo);
    let client = client_for(&server, slots(1).queue_timeout(ms(500)));
    answer(client.get(server.url("/idle"))).await;

    let held = tunnel(&client, &server).await.unwrap();
    until("a new socket", || server.sockets().accepted() == 2).await;
    let refusal = tunnel(&client, &server).await.unwrap_err();

    assert_eq!(refusal.kind(), ErrorKind::QueueTimeout);
    drop(held);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_half_closed_tunnel_still_delivers_every_byte_both_ways() {
    let server = Server::builder().raw(|mut wire| async move {
        let mut all = Vec::new();
        wire.read_to_end(&mut all).await?;
        wire.write_all(&all).await
    });
    // A tunnel is opaque: it makes no handshake with an https origin.
    let origin = format!("https://{}", server.addr());
    let client = client_with(Config::new().origin(&origin, slots(1)));
    let mut tunnel = tunnel(&client, &origin).await.unwrap();
    let (sent, mut received) = (filled("tunnel", LARGE), Vec::new());

    tunnel.write_all(&sent).await.unwrap();
    tunnel.shutdown().await.unwrap();
    within("the echo", tunnel.read_to_end(&mut received))
        .await
        .unwrap();

    assert!(received == sent);
    drop(tunnel);
    until("the slot", || client.stats().total.sockets == 0).await;
}

#[tokio::test]
async fn a_tunnel_that_cannot_connect_costs_no_slot() {
    let port = ClosedPort::new();
    let client = client_with(Config::new().origin(port.origin(), slots(1)));

    let error = tunnel(&client, &port.origin()).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Connect);
    let server = Server::builder().on(port).start(Reply::echo);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn an_upgraded_socket_holds_its_slot_until_it_is_dropped() {
    let server = Server::start(|request| match request.header("upgrade") {
        Some(protocol) => Reply::upgrade(protocol),
        None => Reply::echo(request),
    });
    let client = client_for(&server, slots(1));
    let request = client.get(server.url("/")).header("connection", "upgrade");
    let head = within("a 101", request.header("upgrade", "mirror").send());
    let mut upgraded = head.await.unwrap().upgrade().await.unwrap();

    let waiter = start(client.get(server.url("/waiter")));
    until_load(&client, &server, 1, 1).await;
    assert_mirrors(&mut upgraded).await;
    drop(upgraded);

    assert_eq!(finish(waiter).await.unwrap(), "/waiter");
    assert_sound(&client, &server, 1).await;
}
