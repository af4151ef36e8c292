use std::time::Duration;

use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, reqwest};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use testkit::{ClosedPort, Reply, Server, within};
use watertight::{Client, ReqwestRetryStrategy};

use crate::{client, client_with, one_slot};

/// A chain that retries three times, without a wait.
fn chain(client: &Client) -> ClientWithMiddleware {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let policy = ExponentialBackoff::builder().retry_bounds(Duration::ZERO, Duration::ZERO);
    let policy = policy.build_with_max_retries(3);
    let retry =
        RetryTransientMiddleware::new_with_policy_and_strategy(policy, ReqwestRetryStrategy);
    ClientBuilder::new(reqwest::Client::new())
        .with(retry)
        .with(client.clone())
        .build()
}

#[tokio::test]
async fn closes_resets_timeouts_and_503s_are_retried() {
    let impatient = client_with(one_slot().read_timeout(Duration::from_millis(250)));
    for (name, client, reply, attempts) in [
        ("close", client(), Reply::close(), 4),
        ("reset", client(), Reply::reset(), 4),
        ("timeout", impatient, Reply::never(), 4),
        ("503", client(), Reply::status(503), 4),
        ("404", client(), Reply::status(404), 1),
    ] {
        let server = Server::always(reply);
        let _ = within(name, chain(&client).get(server.url("/")).send()).await;
        server.until_hits(attempts).await;
        assert_eq!(server.hits(), attempts, "{name}");
    }
}

#[tokio::test]
async fn failed_dial_is_retried() {
    let (port, client) = (ClosedPort::new(), client());
    chain(&client).get(port.origin()).send().await.unwrap_err();
    assert_eq!(client.stats().origins[&port.origin()].counters.dials, 4);
}

#[tokio::test]
async fn refusal_is_not_retried() {
    let server = Server::always(Reply::never());
    let client = client_with(one_slot().queue_timeout(Duration::from_millis(50)));
    let _running = tokio::spawn(client.get(server.url("/")).send());
    server.until_hits(1).await;

    chain(&client)
        .get(server.url("/"))
        .send()
        .await
        .unwrap_err();
    let stats = client.stats();
    assert_eq!(stats.origins[&server.origin()].counters.requests, 2);
}
