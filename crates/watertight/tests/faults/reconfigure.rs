//! Limits change under load, and nothing in flight or queued is lost.

use testkit::{Gate, Reply, Server, Sockets};
use watertight::{Config, ErrorKind};

use crate::support::*;

fn capped(server: &Server, connections: usize) -> Config {
    Config::new().origin(server.origin(), slots(connections))
}

#[tokio::test]
async fn a_raised_cap_admits_waiters_at_once() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_with(capped(&server, 2));
    let burst = Burst::post(&client, &server, 0..10);
    until_load(&client, &server, 2, 8).await;

    client.reconfigure(capped(&server, 6)).unwrap();

    server.until_hits(6).await;
    until_load(&client, &server, 6, 4).await;
    gate.open();
    burst.assert_echoed().await;
    assert_eq!(server.hits(), 10);
    assert_sound(&client, &server, 6).await;
}

#[tokio::test]
async fn a_lowered_cap_admits_nothing_until_it_holds() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_with(capped(&server, 6));
    let burst = Burst::post(&client, &server, 0..10);
    server.until_hits(6).await;

    client.reconfigure(capped(&server, 2)).unwrap();

    for running in (2..6).rev() {
        gate.release(1);
        until_load(&client, &server, running, 4).await;
        server.until_open(running).await;
        assert_eq!(server.hits(), 6);
    }
    server.sockets().reset_peak();
    gate.open();
    burst.assert_echoed().await;
    assert_eq!(server.hits(), 10);
    assert_sound(&client, &server, 2).await;
}

#[tokio::test]
async fn a_lowered_cap_closes_idle_sockets() {
    let server = Server::start(Reply::echo);
    let client = client_with(capped(&server, 6));
    assert_sound(&client, &server, 6).await;

    client.reconfigure(capped(&server, 2)).unwrap();

    server.until_open(2).await;
    server.sockets().reset_peak();
    assert_sound(&client, &server, 2).await;
}

#[tokio::test]
async fn a_shortened_queue_keeps_those_already_in_it() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_with(capped(&server, 1));
    let burst = Burst::post(&client, &server, 0..6);
    until_load(&client, &server, 1, 5).await;

    let short = Config::new().origin(server.origin(), slots(1).queue(2));
    client.reconfigure(short).unwrap();

    let error = failure(client.get(server.url("/new"))).await;
    assert_eq!(error.kind(), ErrorKind::QueueFull);
    gate.open();
    burst.assert_echoed().await;
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_new_reservation_takes_the_first_slots_freed() {
    let (all, gate) = (Sockets::new(), Gate::new());
    let old = Server::builder().count_in(&all).start(echo_after(&gate));
    let new = Server::builder().count_in(&all).always(Reply::never());
    let client = client_with(capped(&old, 4).total_connections(4));
    let earlier = Burst::post(&client, &old, 0..10);
    old.until_hits(4).await;

    let shared = capped(&old, 2).origin(new.origin(), slots(2));
    client.reconfigure(shared.total_connections(4)).unwrap();
    let later = Burst::post(&client, &new, 0..2);

    for freed in 1..=2 {
        gate.release(1);
        new.until_hits(freed).await;
        assert_eq!(old.hits(), 4);
    }
    old.sockets().reset_peak();
    gate.open();
    earlier.assert_echoed().await;
    later.cancel().await;
    assert_sound(&client, &old, 2).await;
    assert_sound(&client, &new, 2).await;
    assert_eq!(all.peak(), 4);
}

#[tokio::test]
async fn an_origin_whose_section_is_removed_goes_on_under_the_defaults() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_with(capped(&server, 1));
    let burst = Burst::post(&client, &server, 0..5);
    until_load(&client, &server, 1, 4).await;

    client
        .reconfigure(Config::new().defaults(slots(3)))
        .unwrap();

    until_load(&client, &server, 3, 2).await;
    assert!(!stats(&client, &server).configured);
    gate.open();
    burst.assert_echoed().await;
    assert_sound(&client, &server, 3).await;
}

#[tokio::test]
async fn a_bad_config_changes_nothing() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_with(capped(&server, 2));
    let burst = Burst::post(&client, &server, 0..5);
    until_load(&client, &server, 2, 3).await;
    let before = format!("{:?}", client.config());

    // Each would also raise the cap, if any part of it were applied.
    let raised = || capped(&server, 5);
    let missing_file = slots(1).ca_file("no-such-folder/ca.pem");
    for bad in [
        raised().total_connections(4),
        raised().origin("not an origin", slots(1)),
        raised().origin("http://zero.test", slots(0)),
        raised().origin("https://tls.test", missing_file),
    ] {
        assert!(client.reconfigure(bad).unwrap_err().is_builder());
        let stats = stats(&client, &server);
        assert_eq!((stats.limits.connections, stats.queued), (2, 3));
        assert_eq!(client.stats().origins.len(), 1);
        assert_eq!(format!("{:?}", client.config()), before);
    }

    gate.open();
    burst.assert_echoed().await;
    assert_sound(&client, &server, 2).await;
}
