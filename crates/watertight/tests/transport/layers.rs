use std::time::Duration;

use testkit::{Authority, ClosedPort, Gate, Reply, Server, until_eq, within};
use tower::BoxError;
use tower::limit::ConcurrencyLimitLayer;
use tower::timeout::TimeoutLayer;
use tower::util::MapErrLayer;
use watertight::{ErrorKind, OriginConfig};

use crate::{builder, failed_dial, get, trusting};

/// A TLS origin whose handshakes wait for the gate.
fn slow_to_greet(authority: &Authority, gate: &Gate) -> Server {
    let server = Server::builder().tls(authority).greet_after(gate);
    server.always(Reply::ok("hi"))
}

#[tokio::test]
async fn a_layer_that_gives_up_closes_the_dials_socket() {
    let (authority, gate) = (Authority::new(), Gate::new());
    let server = slow_to_greet(&authority, &gate);
    let layer = TimeoutLayer::new(Duration::from_secs(1));
    let client = trusting(&authority).connector_layer(layer).build().unwrap();

    failed_dial(
        &client,
        &server.url("/"),
        ErrorKind::Timeout,
        "connector layer",
    )
    .await;
    gate.open();
    until_eq("accepted sockets", 1, || server.sockets().accepted()).await;
    server.until_open(0).await;
    assert_eq!((server.sockets().accepted(), server.hits()), (1, 0));
}

#[tokio::test]
async fn a_dial_that_a_layer_holds_back_opens_no_socket_and_blames_no_origin() {
    let (authority, gate) = (Authority::new(), Gate::new());
    let (slow, other) = (
        slow_to_greet(&authority, &gate),
        Server::always(Reply::ok("other")),
    );
    let hasty = OriginConfig::new().connect_timeout(Duration::from_millis(100));
    let client = trusting(&authority).connector_layer(ConcurrencyLimitLayer::new(1));
    let client = client.origin(other.origin(), hasty).build().unwrap();
    let first = tokio::spawn(client.get(slow.url("/")).send());
    slow.until_open(1).await;

    failed_dial(
        &client,
        &other.url("/"),
        ErrorKind::NoCapacity,
        "connector layer",
    )
    .await;
    assert_eq!(other.sockets().accepted(), 0);
    gate.open();
    let response = within("the first call", first).await.unwrap().unwrap();
    assert_eq!(response.text().await.unwrap(), "hi");
}

#[tokio::test]
async fn a_dials_own_error_passes_through_layers_of_which_the_last_is_outermost() {
    let (closed, open) = (ClosedPort::new(), Server::always(Reply::ok("hi")));
    let passing = builder().connector_layer(ConcurrencyLimitLayer::new(1));
    let passing = passing.build().unwrap();
    let error = failed_dial(
        &passing,
        &closed.origin(),
        ErrorKind::Connect,
        "cannot connect",
    )
    .await;
    assert!(!error.to_string().contains("layer"), "{error}");
    assert_eq!(get(&passing, &open.url("/")).await.unwrap(), "hi");

    let naming =
        |name| MapErrLayer::new(move |it: BoxError| BoxError::from(format!("{name}({it})")));
    let client = builder()
        .connector_layer(naming("inner"))
        .connector_layer(naming("outer"));
    let client = client.build().unwrap();
    failed_dial(
        &client,
        &closed.origin(),
        ErrorKind::Connect,
        "outer(inner(cannot",
    )
    .await;
}
