//! What the caller is told after retries. What origins see of them is in the `faults` tests.

use std::time::Duration;

use testkit::{Reply, Server};
use watertight::{BreakerConfig, Client, OriginConfig, RetryConfig};

use crate::{client_with, one_slot, redirect};

fn retrying() -> OriginConfig {
    one_slot().retry(RetryConfig::new().backoff(Duration::from_millis(1)))
}

/// Its first failure opens the breaker, which then refuses the retry.
fn brittle() -> Client {
    let breaker = BreakerConfig::new()
        .failures(1)
        .cool_down(Duration::from_secs(600));
    client_with(retrying().breaker(breaker))
}

#[tokio::test]
async fn the_last_answer_is_returned_when_attempts_run_out() {
    let server = Server::start(|request| Reply::status(503).chunk(request.index.to_string()));
    let response = client_with(retrying())
        .get(server.url("/"))
        .send()
        .await
        .unwrap();
    assert_eq!((response.status().as_u16(), response.attempts()), (503, 3));
    assert_eq!(response.text().await.unwrap(), "2");
}

#[tokio::test]
async fn the_last_answer_is_returned_when_our_own_limits_refuse_the_retry() {
    let server = Server::always(Reply::status(503).chunk("try later"));
    let response = brittle().get(server.url("/")).send().await.unwrap();
    assert_eq!((response.status().as_u16(), server.hits()), (503, 1));
    assert_eq!(response.text().await.unwrap(), "try later");
}

#[tokio::test]
async fn a_body_too_large_to_keep_fails_when_read_and_is_never_cut_short() {
    let server = Server::always(Reply::status(503).chunk(vec![0; 1 << 20]));
    let response = brittle().get(server.url("/")).send().await.unwrap();
    assert_eq!(response.status(), 503);
    let error = response.bytes().await.unwrap_err();
    assert!(
        error.is_body() && error.to_string().contains("retry"),
        "{error}"
    );
}

#[tokio::test]
async fn an_old_answer_does_not_hide_a_retry_that_may_have_been_acted_on() {
    let server = Server::start(|request| match request.index {
        0 => Reply::status(429),
        _ => Reply::reset(),
    });
    let retry = RetryConfig::new()
        .backoff(Duration::from_millis(1))
        .any_method_on([429]);
    let request = client_with(one_slot().retry(retry)).post(server.url("/"));
    assert!(request.send().await.unwrap_err().may_have_been_sent());
    assert_eq!(server.hits(), 2);
}

#[tokio::test]
async fn a_get_that_is_declared_unsafe_is_not_retried() {
    let server = Server::always(Reply::status(503));
    let request = client_with(retrying())
        .get(server.url("/"))
        .idempotent(false);
    assert_eq!(request.send().await.unwrap().attempts(), 1);
    assert_eq!(server.hits(), 1);
}

#[tokio::test]
async fn a_retry_repeats_only_the_hop_that_failed() {
    let server = Server::start(|request| match request.index {
        0 => redirect(303, "/result"),
        1 => Reply::status(503),
        _ => Reply::ok(""),
    });
    let response = client_with(retrying())
        .post(server.url("/order"))
        .send()
        .await
        .unwrap();
    assert_eq!((response.status().as_u16(), response.attempts()), (200, 2));
    assert_eq!(server.paths(), ["/order", "/result", "/result"]);
}
