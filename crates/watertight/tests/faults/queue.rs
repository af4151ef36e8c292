//! A queue has a length and an order.

use testkit::{Gate, Server, until_eq};
use watertight::ErrorKind;

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn a_full_queue_refuses_the_rest_at_once() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_for(&server, slots(1).queue(5));

    let burst = Burst::get(&client, &server, 0..1_000);
    until_eq("refusals", 994, || burst.finished()).await;
    until_load(&client, &server, 1, 5).await;
    gate.open();

    let errors = burst.errors().await;
    assert_eq!(errors.len(), 994);
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::QueueFull);
        assert!(!error.may_have_been_sent());
    }
    assert_eq!(server.hits(), 6);
    assert_eq!(stats(&client, &server).counters.refusals["queue_full"], 994);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_queue_of_zero_admits_only_what_has_a_slot() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_for(&server, slots(2).queue(0));
    let admitted = Burst::get(&client, &server, 0..2);
    server.until_hits(2).await;

    let error = failure(client.get(server.url("/third"))).await;

    assert_eq!(error.kind(), ErrorKind::QueueFull);
    assert!(error.to_string().contains("queue"), "{error}");
    gate.open();
    admitted.assert_echoed().await;
    assert_sound(&client, &server, 2).await;
}

#[tokio::test]
async fn a_thousand_waiters_keep_their_order_when_half_are_dropped() {
    assert_arrival_order(1_000).await;
}

#[tokio::test]
async fn a_hundred_thousand_waiters_keep_their_order_when_half_are_dropped() {
    assert_arrival_order(100_000).await;
}

/// Follows the first 500 that remain to the origin, and drops the others.
async fn assert_arrival_order(waiters: usize) {
    const SERVED: usize = 500;
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_for(&server, slots(1).queue(waiters));
    let first = start(client.get(server.url("/first")));
    server.until_hits(1).await;

    // This runtime has one thread, and starts its tasks in order.
    let (kept, dropped): (Vec<_>, Vec<_>) = (0..waiters / 2)
        .map(|pair| {
            let kept = start(client.get(server.url(&format!("/{pair}"))));
            (kept, start(client.get(server.url("/dropped"))))
        })
        .unzip();
    until_load(&client, &server, 1, waiters).await;
    dropped.iter().for_each(Call::abort);
    until_load(&client, &server, 1, waiters / 2).await;

    gate.release(SERVED);
    finish(first).await.unwrap();
    server.until_hits(1 + SERVED).await;
    let in_order: Vec<_> = (0..SERVED).map(|pair| format!("/{pair}")).collect();
    assert_eq!(server.paths()[1..], in_order);
    until_load(&client, &server, 1, waiters / 2 - SERVED).await;

    kept.iter().rev().for_each(Call::abort);
    assert_sound(&client, &server, 1).await;
}
