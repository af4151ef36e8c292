//! A future can be dropped at any point, and its slot must come back.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use futures_util::FutureExt;
use testkit::{Gate, Reply, Server, within};
use tokio::task::yield_now;

use crate::support::*;

#[tokio::test]
async fn futures_dropped_after_any_number_of_polls_leak_no_slot() {
    let server = Server::start(Reply::echo);
    let client = client_for(&server, slots(2));
    for round in 0..1_000 {
        let mut call = Box::pin(fetch(client.get(server.url("/dropped"))));
        for _ in 0..round % 15 {
            if call.as_mut().now_or_never().is_some() {
                break;
            }
            yield_now().await;
        }
        drop(call);
        // An answer now and then keeps dial pacing off, so that the drops land at every stage.
        if round % 14 == 0 {
            assert_eq!(answer(client.get(server.url("/kept"))).await, "/kept");
        }
    }
    assert_sound(&client, &server, 2).await;
}

#[tokio::test]
async fn futures_dropped_when_they_are_woken_leak_no_slot() {
    let server = Server::start(|request| Reply::status(200).drip(request.body.clone(), 2, ms(1)));
    let client = client_for(&server, slots(2));
    let caller = async |first_round: usize| {
        for round in first_round..first_round + 100 {
            let mut call = pin!(fetch(client.post(server.url("/")).body("ab")));
            let mut polls = 0..round % 6;
            let until_dropped = poll_fn(|cx| match polls.next() {
                Some(_) => call.as_mut().poll(cx).map(Some),
                None => Poll::Ready(None),
            });
            if let Some(outcome) =
                within("a wake-up", tokio::task::unconstrained(until_dropped)).await
            {
                assert_eq!(outcome.unwrap(), "abab");
            }
        }
    };
    tokio::join!(caller(0), caller(1), caller(2));
    assert_sound(&client, &server, 2).await;
}

#[tokio::test]
async fn dropped_waiter_passes_its_slot_on() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_for(&server, slots(1));
    let a = start(client.get(server.url("/a")));
    server.until_hits(1).await;
    let mut b = Box::pin(fetch(client.get(server.url("/b"))));
    assert!(b.as_mut().now_or_never().is_none());
    let c = start(client.get(server.url("/c")));
    until_load(&client, &server, 1, 2).await;

    gate.open();
    assert_eq!(finish(a).await.unwrap(), "/a");
    drop(b);

    assert_eq!(finish(c).await.unwrap(), "/c");
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_request_dropped_in_the_queue_is_never_sent() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_for(&server, slots(1));
    let running = start(client.post(server.url("/running")));
    let dropped = start(client.post(server.url("/dropped")));
    let last = start(client.post(server.url("/last")));
    until_load(&client, &server, 1, 2).await;

    cancel(dropped).await;
    gate.open();

    finish(running).await.unwrap();
    finish(last).await.unwrap();
    assert_eq!(server.paths(), ["/running", "/last"]);
    assert_eq!(stats(&client, &server).counters.cancelled, 1);
    assert_sound(&client, &server, 1).await;
}
