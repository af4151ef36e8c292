//! A rate holds at the origin, whatever stalls, retries or is cancelled on the way.

use std::time::Instant;

use testkit::{Gate, Reply, Server};
use tokio::time::sleep;
use watertight::{ErrorKind, Rate, RetryConfig};

use crate::support::*;

/// Ten per two seconds, so that an arrival can be 200 ms late without blurring the count.
#[tokio::test]
async fn a_stall_saves_up_no_burst_and_cancelled_callers_leave_no_gaps() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::start(move |request| match request.index {
        0..4 => Reply::status(503).after(&held),
        _ => Reply::echo(request),
    });
    let retry = RetryConfig::new().backoff(ms(1));
    let client = client_for(&server, slots(4).rate(Rate::per_second(5)).retry(retry));
    let first = Burst::get(&client, &server, 0..4);
    server.until_hits(4).await;
    let pair = |number| [number, 100 + number].map(|n| Burst::get(&client, &server, n..n + 1));
    let (kept, cancelled): (Vec<_>, Vec<_>) = (4..25).map(pair).map(Into::into).unzip();
    until_load(&client, &server, 4, 42).await;

    sleep(ms(2_000)).await;
    let resumed = Instant::now();
    gate.open();
    for burst in cancelled {
        burst.cancel().await;
    }
    for burst in kept.into_iter().chain([first]) {
        burst.assert_echoed().await;
    }

    let arrivals: Vec<_> = server.requests().iter().map(|seen| seen.at).collect();
    assert_eq!(arrivals.len(), 25 + 4);
    for twelve in arrivals.windows(12) {
        assert!(twelve[11] - twelve[0] > ms(2_000), "{twelve:?}");
    }
    // 25 requests take 4.8 s. With a gap for each cancelled caller they would take 9 s.
    assert!(arrivals[28] - resumed < ms(7_000));
    assert_sound(&client, &server, 4).await;
}

#[tokio::test]
async fn a_high_rate_is_never_exceeded() {
    let server = Server::start(Reply::echo);
    let client = client_for(&server, slots(8).rate(Rate::per_second(500)));
    let began = Instant::now();

    Burst::get(&client, &server, 0..300).assert_echoed().await;

    for (number, seen) in (0..).zip(server.requests()) {
        assert!(
            seen.at + ms(10) >= began + ms(2) * number,
            "request {number} was early"
        );
    }
    assert_sound(&client, &server, 8).await;
}

#[tokio::test]
async fn a_burst_goes_at_once_and_the_rest_fail_as_rate_limited() {
    let server = Server::start(Reply::echo);
    let limits = slots(8).rate(Rate::per_minute(1)).burst(3);
    let client = client_for(&server, limits.queue_timeout(ms(1_000)));

    let errors = Burst::get(&client, &server, 0..5).errors().await;

    assert_eq!((server.hits(), errors.len()), (3, 2));
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::RateLimited);
        assert!(error.retry_after().is_some() && !error.may_have_been_sent());
    }
    let unlimited = watertight::Config::new().origin(server.origin(), slots(8));
    client.reconfigure(unlimited).unwrap();
    assert_sound(&client, &server, 8).await;
}
