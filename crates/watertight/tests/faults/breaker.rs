//! A breaker must open for the origin's faults, for nobody else's, and close through one probe.

use testkit::{Gate, Reply, Server, until_eq};
use tokio::time::{sleep, timeout};
use watertight::stats::BreakerState::{self, Closed, Open};
use watertight::{BreakerConfig, Client, Config, ErrorKind};

use crate::support::*;

fn breaker() -> BreakerConfig {
    BreakerConfig::new().failures(3).cool_down(ms(1_000))
}

fn state(client: &Client, server: &Server) -> BreakerState {
    stats(client, server).breaker.unwrap()
}

/// Heals the origin, and calls until a probe has closed the breaker.
async fn recover(client: &Client, server: &Server) {
    server.set_handler(Reply::echo);
    testkit::within("the breaker to close", async {
        while let Err(error) = fetch(client.get(server.url("/"))).await {
            assert_eq!(error.kind(), ErrorKind::CircuitOpen);
            sleep(error.retry_after().unwrap()).await;
        }
    })
    .await;
    assert_eq!(state(client, server), Closed);
}

/// Fails three calls, and waits out the cool-down that the refusal of a fourth announces.
async fn open_and_cool(client: &Client, server: &Server) {
    server.set_reply(Reply::status(500));
    let before = server.hits();
    for _ in 0..3 {
        assert!(failure(client.get(server.url("/"))).await.is_status());
    }
    let refusal = failure(client.get(server.url("/"))).await;
    assert_eq!(refusal.kind(), ErrorKind::CircuitOpen);
    assert!(!refusal.may_have_been_sent());
    assert_eq!(server.hits(), before + 3);
    sleep(refusal.retry_after().unwrap() + ms(5)).await;
}

#[tokio::test]
async fn one_probe_goes_and_when_it_is_dropped_the_next_call_probes() {
    let server = Server::always(Reply::never());
    let client = client_for(&server, slots(4).breaker(breaker()));
    open_and_cool(&client, &server).await;
    server.set_reply(Reply::never());

    let burst = Burst::get(&client, &server, 0..100);
    until_eq("refusals", 99, || burst.finished()).await;
    server.until_hits(3 + 1).await;
    burst.cancel().await;
    server.set_handler(Reply::echo);

    assert_eq!(answer(client.get(server.url("/next"))).await, "/next");
    assert_eq!(server.hits(), 3 + 2);
    assert_eq!(state(&client, &server), Closed);
    assert_sound(&client, &server, 4).await;
}

#[tokio::test]
async fn a_probe_that_fails_opens_the_breaker_again() {
    let server = Server::always(Reply::never());
    let client = client_for(&server, slots(2).breaker(breaker()));
    open_and_cool(&client, &server).await;

    assert!(failure(client.get(server.url("/probe"))).await.is_status());

    let refusal = failure(client.get(server.url("/"))).await;
    assert_eq!(refusal.kind(), ErrorKind::CircuitOpen);
    assert_eq!(server.hits(), 3 + 1);
    recover(&client, &server).await;
    assert_sound(&client, &server, 2).await;
}

#[tokio::test]
async fn only_the_origins_own_failures_open_its_breaker() {
    let (blameless, failing) = (
        Server::always(Reply::status(404)),
        Server::always(Reply::status(500)),
    );
    let limits = slots(1).queue(5).queue_timeout(ms(200)).breaker(breaker());
    let client = client_with(Config::new().defaults(limits));

    for _ in 0..10 {
        assert!(failure(client.get(blameless.url("/"))).await.is_status());
    }
    blameless.set_reply(Reply::never());
    for round in 1..=10 {
        let call = start(client.get(blameless.url("/")));
        blameless.until_hits(10 + round).await;
        if round == 10 {
            let refusals = Burst::get(&client, &blameless, 0..10).errors().await;
            let count = |kind| refusals.iter().filter(|e| e.kind() == kind).count();
            assert_eq!(
                [ErrorKind::QueueFull, ErrorKind::QueueTimeout].map(count),
                [5, 5]
            );
        }
        cancel(call).await;
        blameless.until_open(0).await;
    }
    for _ in 0..10 {
        failure(client.get(failing.url("/"))).await;
    }

    assert_eq!(failing.hits(), 3);
    assert_eq!(stats(&client, &blameless).counters.breaker_opened, 0);
    assert_eq!(stats(&client, &failing).counters.breaker_opened, 1);
    assert_sound(&client, &blameless, 1).await;
    recover(&client, &failing).await;
    assert_sound(&client, &failing, 1).await;
}

#[tokio::test]
async fn a_failure_rate_opens_the_breaker_with_no_run_of_failures() {
    let server = Server::start(|request| Reply::status([200, 500][request.index % 2]));
    let breaker = breaker()
        .failure_rate(0.4)
        .min_requests(10)
        .window(ms(60_000));
    let client = client_for(&server, slots(1).breaker(breaker));

    let errors = Burst::get(&client, &server, 0..20).errors().await;

    assert_eq!(server.hits(), 10);
    let refusals = errors.iter().filter(|e| e.kind() == ErrorKind::CircuitOpen);
    assert_eq!(refusals.count(), 10);
    recover(&client, &server).await;
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_silent_origin_opens_the_breaker_though_every_caller_gives_up_first() {
    let server = Server::always(Reply::never());
    let client = client_for(&server, slots(2).breaker(breaker().stall(ms(1_000))));

    let refusal = testkit::within("the breaker to open", async {
        loop {
            if let Ok(outcome) = timeout(ms(200), fetch(client.get(server.url("/")))).await {
                break outcome.unwrap_err();
            }
        }
    })
    .await;

    assert_eq!(refusal.kind(), ErrorKind::CircuitOpen);
    assert!(server.hits() >= 2);
    recover(&client, &server).await;
    assert_sound(&client, &server, 2).await;
}

#[tokio::test]
async fn a_long_stream_that_keeps_coming_is_no_stall() {
    let server = Server::always(Reply::status(200).drip("x", 40, ms(50)));
    let client = client_for(&server, slots(1).breaker(breaker().stall(ms(800))));

    assert_eq!(answer(client.get(server.url("/"))).await.len(), 40);

    assert_eq!(stats(&client, &server).counters.breaker_opened, 0);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn opening_fails_the_queue_and_a_late_success_decides_nothing() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let breaker = breaker().stall(ms(500)).cool_down(ms(2_000));
    let client = client_for(&server, slots(1).breaker(breaker));
    let late = start(client.get(server.url("/late")));
    server.until_hits(1).await;

    let errors = Burst::get(&client, &server, 0..5).errors().await;
    gate.open();
    finish(late).await.unwrap();

    let kinds: Vec<_> = errors.iter().map(|error| error.kind()).collect();
    assert_eq!(kinds, [ErrorKind::CircuitOpen; 5]);
    assert_eq!(state(&client, &server), Open);
    assert_eq!(server.paths(), ["/late"]);
    recover(&client, &server).await;
    assert_sound(&client, &server, 1).await;
}
