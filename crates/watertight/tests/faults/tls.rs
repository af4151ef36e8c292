//! Handshakes that hang or fail, and origins whose protocol is not yet known.

use std::time::Instant;

use testkit::{Authority, Gate, Reply, Server};
use watertight::ErrorKind;

use crate::support::*;

#[tokio::test]
async fn connect_timeout_frees_slots_from_handshakes_that_never_start() {
    let (authority, greeting) = (Authority::new(), Gate::new());
    let server = Server::builder()
        .tls(&authority)
        .greet_after(&greeting)
        .start(Reply::echo);
    let config = slots(2).connect_timeout(ms(1_000));
    let client = client_for(&server, config.ca_file(authority.ca_file()));

    let errors = Burst::post(&client, &server, 0..2).errors().await;

    assert_eq!(errors.len(), 2);
    for error in errors {
        assert!(error.is_timeout() && error.is_connect() && !error.may_have_been_sent());
        assert!(error.to_string().contains("connect_timeout"), "{error}");
    }
    assert_eq!(server.sockets().peak(), 2);
    server.until_open(0).await;
    greeting.open();
    assert_sound(&client, &server, 2).await;
}

#[cfg(feature = "http2")]
#[tokio::test]
async fn a_burst_at_a_cold_http2_origin_makes_at_most_two_handshakes() {
    let (authority, gate) = (Authority::new(), Gate::new());
    let server = Server::builder()
        .tls(&authority)
        .http2()
        .start(echo_after(&gate));
    let client = client_for(
        &server,
        slots(32).in_flight(100).ca_file(authority.ca_file()),
    );

    let burst = Burst::get(&client, &server, 0..100);
    server.until_hits(100).await;
    gate.open();
    burst.assert_echoed().await;

    assert_sound(&client, &server, 100).await;
    let handshakes = server.sockets().accepted();
    assert!(handshakes <= 2, "{handshakes} handshakes");
}

#[tokio::test]
async fn a_burst_at_a_cold_origin_that_hangs_fails_within_about_one_connect_timeout() {
    let (authority, greeting) = (Authority::new(), Gate::new());
    let server = Server::builder()
        .tls(&authority)
        .greet_after(&greeting)
        .start(Reply::echo);
    let config = slots(8).connect_timeout(ms(1_500));
    let client = client_for(&server, config.ca_file(authority.ca_file()));
    let began = Instant::now();

    let errors = Burst::get(&client, &server, 0..100).errors().await;

    assert!(began.elapsed() < ms(2_900), "{:?}", began.elapsed());
    assert_eq!(errors.iter().filter(|e| e.is_connect()).count(), 100);
    assert_eq!(server.sockets().accepted(), 2);
    greeting.open();
    assert_sound(&client, &server, 8).await;
}

#[tokio::test]
async fn a_burst_at_an_untrusted_origin_fails_after_few_handshakes() {
    let authority = Authority::new();
    let server = Server::builder().tls(&authority).start(Reply::echo);
    let client = client_for(&server, slots(4));

    let errors = Burst::get(&client, &server, 0..100).errors().await;

    let kinds: Vec<_> = errors.iter().map(|error| error.kind()).collect();
    assert_eq!(kinds, [ErrorKind::Tls; 100]);
    let handshakes = server.sockets().accepted();
    assert!(handshakes <= 4, "{handshakes} handshakes");

    let trusting = slots(4).ca_file(authority.ca_file());
    let config = watertight::Config::new().origin(server.origin(), trusting);
    client.reconfigure(config).unwrap();
    assert_sound(&client, &server, 4).await;
}

#[tokio::test]
async fn connect_time_includes_the_handshake() {
    let (authority, greeting) = (Authority::new(), Gate::new());
    let server = Server::builder()
        .tls(&authority)
        .greet_after(&greeting)
        .start(Reply::echo);
    let client = client_for(&server, slots(1).ca_file(authority.ca_file()));
    let head = tokio::spawn(client.get(server.url("/")).send());
    server.until_open(1).await;
    tokio::time::sleep(ms(200)).await;
    greeting.open();

    let response = testkit::within("a head", head).await.unwrap().unwrap();

    assert!(response.connect_time().unwrap() >= ms(200));
    assert_sound(&client, &server, 1).await;
}
