use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use testkit::{ClosedPort, Reply, Server};
use watertight::{Client, Error, ErrorKind, OriginConfig, RetryConfig, retry};

use crate::{builder, one_slot, stream};

/// Asks to retry all but a 200.
fn eager() -> retry::Builder {
    retry::for_host("127.0.0.1").classify_fn(|attempt| match attempt.status() {
        Some(status) if status == 200 => attempt.success(),
        _ => attempt.retryable(),
    })
}

fn client(policy: retry::Builder) -> Client {
    builder()
        .retry(policy)
        .defaults(one_slot())
        .build()
        .unwrap()
}

#[tokio::test]
async fn the_function_sees_each_attempt_and_its_retries_are_counted() {
    let server = Server::start(|request| Reply::status([418, 503, 200][request.index]));
    let policy = retry::for_host("127.0.0.1").classify_fn(|attempt| {
        assert_eq!(attempt.method(), "PUT");
        assert_eq!(attempt.uri().path_and_query().unwrap(), "/a?b");
        match attempt.status().unwrap().is_success() {
            true => attempt.success(),
            false => attempt.retryable(),
        }
    });
    let client = client(policy);

    let response = client
        .put(server.url("/a?b#c"))
        .body("x")
        .send()
        .await
        .unwrap();
    assert_eq!((response.status().as_u16(), response.attempts()), (200, 3));
    assert!(server.requests().iter().all(|it| it.body == "x"));
    assert_eq!(client.stats().origins[&server.origin()].counters.retries, 2);
}

#[tokio::test]
async fn retries_end_at_their_count_and_stay_with_their_host() {
    for (policy, hits) in [
        (eager(), 3),
        (eager().max_retries_per_request(4), 5),
        (eager().max_retries_per_request(0), 1),
        (retry::for_host("127.0.0.1"), 1),
        (
            retry::for_host("other.test").classify_fn(|it| it.retryable()),
            1,
        ),
        (retry::never().classify_fn(|it| it.retryable()), 1),
    ] {
        let server = Server::always(Reply::status(503).chunk("busy"));
        let response = client(policy).get(server.url("/")).send().await.unwrap();
        assert_eq!(response.text().await.unwrap(), "busy");
        assert_eq!(server.hits(), hits);
    }
}

#[tokio::test]
async fn a_request_that_the_origin_may_have_acted_on_goes_again_only_if_that_is_safe() {
    for reply in [Reply::status(503), Reply::reset()] {
        let server = Server::always(reply);
        let (client, url) = (client(eager()), server.url("/"));
        for (request, hits) in [
            (client.post(&url), 1),
            (client.put(&url).body(stream("once")), 1),
            (client.post(&url).idempotent(true), 3),
        ] {
            let before = server.hits();
            let _ = request.send().await;
            assert_eq!(server.hits() - before, hits);
        }
    }
}

#[tokio::test]
async fn an_unsent_post_is_retried_but_not_once_the_clients_limits_refuse_it() {
    let judged = Arc::new(AtomicUsize::new(0));
    let counting = || {
        let judged = judged.clone();
        retry::for_host("127.0.0.1").classify_fn(move |attempt| {
            assert!(attempt.error().unwrap().is::<Error>());
            judged.fetch_add(1, Relaxed);
            attempt.retryable()
        })
    };
    let closed = ClosedPort::new();
    let error = client(counting())
        .post(closed.origin())
        .send()
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), judged.swap(0, Relaxed)),
        (ErrorKind::Connect, 3)
    );

    let guarded = builder().defaults(OriginConfig::new().public_only(true));
    let guarded = guarded.retry(counting()).build().unwrap();
    let error = guarded.post(closed.origin()).send().await.unwrap_err();
    assert_eq!(
        (error.kind(), judged.load(Relaxed)),
        (ErrorKind::AddressDenied, 1)
    );
}

#[tokio::test]
async fn the_budget_ends_retries_unless_it_is_lifted() {
    for (policy, hits) in [
        (eager().max_extra_load(0.0), 101),
        (eager().no_budget(), 151),
    ] {
        let server = Server::always(Reply::status(503));
        let client = client(policy.max_retries_per_request(150));
        client.get(server.url("/")).send().await.unwrap();
        assert_eq!(server.hits(), hits);
    }
    for share in [-1.0, 1e4, f32::NAN] {
        let error = builder()
            .retry(eager().max_extra_load(share))
            .build()
            .unwrap_err();
        assert!(error.to_string().contains("max_extra_load"), "{error}");
    }
}

#[tokio::test]
async fn an_origins_own_retry_outranks_the_policy() {
    let server = Server::always(Reply::status(503));
    let own = RetryConfig::new()
        .attempts(2)
        .backoff(Duration::from_millis(1));
    let client = builder().origin(server.origin(), OriginConfig::new().retry(own));
    let client = client.retry(eager()).build().unwrap();

    client.get(server.url("/")).send().await.unwrap();
    assert_eq!(server.hits(), 2);
}
