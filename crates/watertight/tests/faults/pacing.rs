//! A cap on open sockets does not limit how fast they are opened.

use std::time::Instant;

use testkit::{Reply, Server};
use tokio::time::sleep_until;
use watertight::Rate;

use crate::support::*;

/// Each waiter gets a slot just before its deadline, dials, and is cancelled.
#[tokio::test]
async fn requests_that_keep_missing_their_deadlines_do_not_each_cost_a_connection() {
    let server = Server::always(Reply::never());
    let client = client_for(&server, slots(32));

    let began = tokio::time::Instant::now();
    let mut calls = Vec::new();
    for number in 0..5_000 {
        sleep_until(began + ms(number)).await;
        calls.push(start(client.get(server.url("/")).timeout(ms(1_000))));
    }
    for call in calls {
        assert!(finish(call).await.unwrap_err().is_timeout());
    }

    // The origin may still be working through its backlog.
    let dials = stats(&client, &server).counters.dials as usize;
    let connections = server.sockets().accepted().max(dials);
    assert!(connections <= 500, "{connections} connections");
    assert_sound(&client, &server, 32).await;
}

#[tokio::test]
async fn pacing_ends_at_the_origins_first_answer() {
    let server = Server::always(Reply::never());
    let client = client_for(&server, slots(20));
    let abandoned = Burst::get(&client, &server, 0..20);
    server.until_hits(20).await;
    abandoned.cancel().await;

    let before = Instant::now();
    let paced = Burst::get(&client, &server, 0..10);
    server.until_hits(30).await;
    assert!(before.elapsed() >= ms(150), "{:?}", before.elapsed());
    paced.cancel().await;

    server.set_handler(Reply::echo);
    answer(client.get(server.url("/"))).await;
    server.set_reply(Reply::never());
    let dials = stats(&client, &server).counters.dials;
    let unpaced = Burst::get(&client, &server, 0..20);
    testkit::until("the burst", || stats(&client, &server).size == 20).await;
    let after = stats(&client, &server);
    assert!(
        !after.throttled && after.counters.dials > dials + 10,
        "{after:?}"
    );

    unpaced.cancel().await;
    assert_sound(&client, &server, 20).await;
}

#[tokio::test]
async fn connect_rate_spaces_new_connections() {
    let server = Server::start(|request| Reply::echo(request).header("connection", "close"));
    let client = client_for(&server, slots(4).connect_rate(Rate::per_second(20)));
    let began = Instant::now();

    Burst::get(&client, &server, 0..12).assert_echoed().await;

    let accepted = server.sockets().accepted_at();
    assert_eq!(accepted.len(), 12);
    for (number, at) in (0..).zip(accepted) {
        assert!(
            at + ms(10) >= began + ms(50) * number,
            "dial {number} was early"
        );
    }
    assert_sound(&client, &server, 4).await;
}

#[tokio::test]
async fn connect_rate_does_not_hold_back_requests_on_a_kept_connection() {
    let server = Server::start(Reply::echo);
    let client = client_for(&server, slots(4).connect_rate(Rate::per_minute(1)));

    Burst::get(&client, &server, 0..50).assert_echoed().await;

    assert_eq!(server.sockets().accepted(), 1);
    assert_sound(&client, &server, 1).await;
}
