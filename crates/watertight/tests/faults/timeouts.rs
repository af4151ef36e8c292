//! Each time limit covers its own stretch of a call, and a response says where its time went.

use std::time::Instant;

use testkit::{Gate, Reply, Server, within};
use tokio::time::sleep;
use watertight::{ErrorKind, Protocol};

use crate::support::*;

#[tokio::test]
async fn read_timeout_does_not_count_time_in_the_queue() {
    let server = Server::start(|request| Reply::echo(request).delay(ms(600)));
    let client = client_for(&server, slots(1).read_timeout(ms(1_500)));

    Burst::get(&client, &server, 0..3).assert_echoed().await;

    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn read_timeout_measures_silence_and_not_the_length_of_a_body() {
    let server = Server::start(|request| match request.path() {
        "/steady" => Reply::status(200).drip("x", 15, ms(100)),
        "/no-head" => Reply::never(),
        _ => Reply::ok("half").wait(&Gate::new()).chunk("never"),
    });
    let client = client_for(&server, slots(3).read_timeout(ms(1_000)));

    let (steady, no_head, half) = tokio::join!(
        answer(client.get(server.url("/steady"))),
        failure(client.get(server.url("/no-head"))),
        failure(client.get(server.url("/half"))),
    );

    assert_eq!(steady.len(), 15);
    for error in [no_head, half] {
        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert!(error.may_have_been_sent());
        assert!(error.to_string().contains("read_timeout"), "{error}");
    }
    assert_sound(&client, &server, 3).await;
}

#[tokio::test]
async fn a_streams_read_timeout_is_its_own_whatever_the_last_one_left() {
    let server = Server::builder()
        .http2()
        .start(|request| match request.path() {
            "/answered" => Reply::ok("soon").delay(ms(20)),
            _ => Reply::never(),
        });
    let origin = slots(1).protocol(Protocol::Http2).read_timeout(ms(1_000));
    let client = client_for(&server, origin);
    answer(client.get(server.url("/answered"))).await;
    sleep(ms(300)).await;

    for timer in ["is still set", "has rung"] {
        let began = Instant::now();
        let error = failure(client.get(server.url("/silent"))).await;

        assert!(
            began.elapsed() >= ms(1_000),
            "early, after one that {timer}"
        );
        assert!(error.to_string().contains("read_timeout"), "{error}");
    }
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn queue_timeout_fails_waiters_as_never_sent() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_for(&server, slots(1).queue_timeout(ms(300)));
    let running = start(client.get(server.url("/running")));
    server.until_hits(1).await;

    let errors = Burst::get(&client, &server, 0..2).errors().await;
    gate.open();

    assert_eq!(errors.len(), 2);
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::QueueTimeout);
        assert!(!error.may_have_been_sent());
        assert!(error.to_string().contains("queue_timeout"), "{error}");
    }
    finish(running).await.unwrap();
    assert_eq!(server.paths(), ["/running"]);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn timeout_counts_time_in_the_queue() {
    let server = Server::start(|request| Reply::echo(request).delay(ms(1_200)));
    let client = client_for(&server, slots(1).timeout(ms(1_900)));

    let errors = Burst::get(&client, &server, 0..3).errors().await;

    let kinds: Vec<_> = errors.iter().map(|error| error.kind()).collect();
    assert_eq!(kinds, [ErrorKind::Timeout; 2]);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn timeout_frees_the_slot_of_a_response_that_nobody_reads() {
    let server = Server::always(Reply::status(200).endless("x", ms(10)));
    let client = client_for(&server, slots(1).timeout(ms(1_000)));
    let response = client.get(server.url("/")).send().await.unwrap();

    server.until_open(0).await;

    let error = within("the body", response.bytes()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_response_tells_its_queue_wait_and_whether_it_dialled() {
    let gate = Gate::new();
    let server = Server::start(echo_after(&gate));
    let client = client_for(&server, slots(1));
    let began = Instant::now();
    let first = tokio::spawn(client.get(server.url("/first")).send());
    server.until_hits(1).await;
    let until_sent = began.elapsed();
    let second = tokio::spawn(client.get(server.url("/second")).send());
    until_load(&client, &server, 1, 1).await;
    sleep(ms(200)).await;
    gate.open();

    let first = within("the first", first).await.unwrap().unwrap();
    assert!(!first.connection_reused());
    assert!(first.queue_wait() <= until_sent);
    assert!(first.connect_time().unwrap() <= until_sent);
    let second = within("the second", second).await.unwrap().unwrap();
    assert!(second.connection_reused());
    assert_eq!(second.connect_time(), None);
    assert!((ms(200)..began.elapsed()).contains(&second.queue_wait()));
    assert_eq!((first.attempts(), second.attempts()), (1, 1));

    assert_eq!(server.sockets().accepted(), 1);
    let stats = stats(&client, &server);
    assert_eq!((stats.queue_wait.count(), stats.latency.count()), (2, 2));
    assert!(stats.queue_wait.sum() >= ms(200) && stats.latency.sum() >= ms(200));
    assert_sound(&client, &server, 1).await;
}
