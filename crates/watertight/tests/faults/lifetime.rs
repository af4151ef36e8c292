//! Connections end when they are idle, old or ownerless, and the pool outlives any runtime.

use std::time::Instant;

use futures_util::future::join_all;
use testkit::{Gate, Reply, Server};
use tokio::runtime::Runtime;
use watertight::Config;

use crate::resolver::Resolver;
use crate::support::*;

#[tokio::test]
async fn idle_timeout_closes_unused_connections_with_no_further_call() {
    let server = Server::start(Reply::echo);
    let client = client_for(&server, slots(3).idle_timeout(ms(400)));
    let before_use = Instant::now();
    Burst::get(&client, &server, 0..3).assert_echoed().await;

    server.until_open(0).await;

    assert!(before_use.elapsed() >= ms(400));
    assert_sound(&client, &server, 3).await;
}

#[tokio::test]
async fn idle_timeout_and_max_age_spare_a_request_in_flight() {
    let server = Server::start(|request| Reply::echo(request).delay(ms(600)));
    let config = slots(1).idle_timeout(ms(200)).connection_max_age(ms(200));
    let client = client_for(&server, config);

    assert_eq!(answer(client.post(server.url("/slow"))).await, "/slow");

    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn busy_traffic_follows_a_name_that_moves() {
    const ORIGIN: &str = "http://moving.test";
    let [old, new] = ["old", "new"].map(|name| Server::always(Reply::ok(name).delay(ms(5))));
    let resolver = Resolver::to(&[old.addr()]);
    let config = Config::new().origin(ORIGIN, slots(2).connection_max_age(ms(200)));
    let client = resolver.client(config);

    // Eight callers on two slots keep the queue from emptying.
    let caller = async |_| {
        while new.hits() < 20 || old.sockets().open() > 0 {
            answer(client.post(ORIGIN)).await;
            if old.hits() >= 10 {
                resolver.move_to(&[new.addr()]);
            }
        }
    };
    testkit::within("traffic to move", join_all((0..8).map(caller))).await;

    assert_sound_as(&client, &ORIGIN, &new, 2).await;
}

#[tokio::test]
async fn dropping_the_last_clone_of_a_client_closes_its_sockets() {
    let server = Server::start(Reply::echo);
    let client = client_for(&server, slots(4));
    assert_sound(&client, &server, 4).await;

    let clone = client.clone();
    drop(client);
    answer(clone.get(server.url("/"))).await;
    assert_eq!(
        (server.sockets().open(), server.sockets().accepted()),
        (4, 4)
    );

    drop(clone);
    server.until_open(0).await;
}

#[tokio::test]
async fn a_response_outlives_its_client() {
    let gate = Gate::new();
    let server = Server::always(Reply::ok("out").wait(&gate).chunk("lives"));
    let client = client_for(&server, slots(1));
    let response = client.get(server.url("/")).send().await.unwrap();

    drop(client);
    tokio::task::yield_now().await;
    gate.open();

    let body = testkit::within("the body", response.bytes()).await;
    assert_eq!(body.unwrap(), "outlives");
    server.until_open(0).await;
}

#[test]
fn a_client_outlives_the_runtime_that_it_was_first_used_on() {
    let server = Server::start(|request| match request.path() {
        "/idle" => Reply::echo(request),
        _ => Reply::never(),
    });
    let client = client_for(&server, slots(2).queue_timeout(ms(1_000)));

    Runtime::new().unwrap().block_on(async {
        answer(client.get(server.url("/idle"))).await;
    });
    Runtime::new().unwrap().block_on(async {
        answer(client.post(server.url("/idle"))).await;
        let _left_behind = Burst::get(&client, &server, 0..3);
        server.until_hits(2 + 2).await;
    });

    Runtime::new().unwrap().block_on(async {
        // Time limits still work, though the runtime that last kept them has gone.
        let before = server.hits();
        let stalled = Burst::get(&client, &server, 0..2);
        until_load(&client, &server, 2, 0).await;
        server.until_hits(before + 2).await;
        assert!(
            failure(client.get(server.url("/queued")))
                .await
                .is_timeout()
        );
        stalled.cancel().await;
        assert_sound(&client, &server, 2).await;
    });
}
