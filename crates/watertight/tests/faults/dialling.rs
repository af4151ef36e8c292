//! A dial that fails must fail its callers promptly, and cost no slot.

use std::io::ErrorKind::AddrInUse;
use std::net::{Ipv6Addr, SocketAddr};

use testkit::{ClosedPort, Reply, Server};
use watertight::{Config, ErrorKind, Proxy};

use crate::resolver::Resolver;
use crate::support::*;

#[tokio::test]
async fn a_port_that_refuses_fails_every_waiter_and_works_once_it_listens() {
    let port = ClosedPort::new();
    let client = client_with(Config::new().origin(port.origin(), slots(1)));

    let errors = Burst::post(&client, &port.origin(), 0..5).errors().await;

    assert_eq!(errors.len(), 5);
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::Connect);
        assert!(error.is_connect() && !error.may_have_been_sent());
    }
    let server = Server::builder().on(port).start(Reply::echo);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn one_slot_is_enough_to_fall_back_from_ipv6_to_ipv4() {
    // The same port refuses on ::1, or else the machine has no IPv6 and the dial fails sooner.
    let (server, ipv6, _refusing) = loop {
        let server = Server::start(Reply::echo);
        let ipv6 = SocketAddr::from((Ipv6Addr::LOCALHOST, server.addr().port()));
        match ClosedPort::at(ipv6) {
            Err(error) if error.kind() == AddrInUse => {}
            refusing => break (server, ipv6, refusing),
        }
    };
    let origin = format!("http://localhost:{}", ipv6.port());
    let config = Config::new().total_connections(1).origin(&origin, slots(1));
    let client = Resolver::to(&[ipv6, server.addr()]).client(config);

    assert_eq!(answer(client.get(format!("{origin}/v4"))).await, "/v4");

    assert_sound_as(&client, &origin, &server, 1).await;
}

#[tokio::test]
async fn a_callback_that_panics_fails_the_dial_and_is_not_called_for_ever() {
    let server = Server::start(Reply::echo);
    let proxy = Proxy::custom(|_| -> Option<&str> { panic!("the user's mistake") });
    let client = builder().proxy(proxy).build().unwrap();

    let error = failure(client.get(server.url("/"))).await;

    assert_eq!(error.kind(), ErrorKind::Connect);
    assert_eq!(stats(&client, &server).counters.dials, 1);
}
