//! reqwest-retry's default strategy, which looks for hyper's errors, works on the shim.

use std::time::Duration;

use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use testkit::{Reply, Server, within};

/// Makes one call with three retries, and requires that the origin sees so many attempts.
async fn expect_attempts(attempts: usize, client: reqwest::ClientBuilder, server: Server) {
    let policy = ExponentialBackoff::builder().retry_bounds(Duration::ZERO, Duration::ZERO);
    let retry = RetryTransientMiddleware::new_with_policy(policy.build_with_max_retries(3));
    let client = reqwest_middleware::ClientBuilder::new(client.no_proxy().build().unwrap());
    let call = client.with(retry).build().get(server.url("/")).send();
    within("the call", call).await.unwrap_err();
    server.until_hits(attempts).await;
    assert_eq!(server.hits(), attempts);
}

#[tokio::test]
async fn close_and_reset_are_retried() {
    for reply in [Reply::close(), Reply::reset()] {
        expect_attempts(4, reqwest::Client::builder(), Server::always(reply)).await;
    }
}

#[tokio::test]
async fn closed_http2_connection_is_retried() {
    let client = reqwest::Client::builder().http2_prior_knowledge();
    expect_attempts(4, client, Server::builder().http2().always(Reply::close())).await;
}

#[tokio::test]
async fn timeout_is_retried() {
    let client = reqwest::Client::builder().read_timeout(Duration::from_millis(250));
    expect_attempts(4, client, Server::always(Reply::never())).await;
}

#[tokio::test]
async fn malformed_response_is_not_retried() {
    let server = Server::always(Reply::raw("nonsense\r\n\r\n"));
    expect_attempts(1, reqwest::Client::builder(), server).await;
}
