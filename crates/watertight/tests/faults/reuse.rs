//! A kept connection may have gone bad since its last use.

use testkit::{Reply, Request, Server};
use tokio::time::sleep;
use watertight::{ErrorKind, Method};

use crate::support::*;

fn connections_used(server: &Server) -> Vec<usize> {
    let requests = server.requests().into_iter();
    requests.map(|request| request.connection).collect()
}

fn close_on_second_request(request: &Request) -> Reply {
    match request.index_on_connection {
        0 => Reply::echo(request),
        _ => Reply::close(),
    }
}

#[tokio::test]
async fn a_get_that_meets_a_closing_connection_is_sent_again_on_a_new_one() {
    let server = Server::start(close_on_second_request);
    let client = client_for(&server, slots(1));
    answer(client.get(server.url("/first"))).await;

    assert_eq!(answer(client.get(server.url("/second"))).await, "/second");

    assert_eq!(connections_used(&server), [0, 0, 1]);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_post_that_meets_a_closing_connection_fails_as_possibly_sent() {
    let server = Server::start(close_on_second_request);
    let client = client_for(&server, slots(1));
    answer(client.get(server.url("/first"))).await;

    let error = failure(client.post(server.url("/second")).body("pay")).await;

    assert_eq!(error.kind(), ErrorKind::Transport);
    assert!(error.may_have_been_sent());
    assert_eq!(server.paths(), ["/first", "/second"]);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_get_that_fails_on_a_new_connection_is_not_sent_again() {
    let server = Server::always(Reply::close());
    let client = client_for(&server, slots(1));

    let error = failure(client.get(server.url("/"))).await;

    assert_eq!(error.kind(), ErrorKind::Transport);
    assert_eq!(server.hits(), 1);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_connection_that_the_origin_closed_while_idle_is_not_used() {
    let server = Server::start(Reply::echo);
    let client = client_for(&server, slots(1));
    answer(client.get(server.url("/warm"))).await;

    for method in [Method::GET, Method::POST] {
        server.close_connections().await;
        sleep(ms(100)).await;
        answer(client.request(method, server.url("/after"))).await;
    }

    assert_eq!(connections_used(&server), [0, 1, 2]);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_connection_is_not_used_past_the_origins_keep_alive_hint() {
    let server = Server::start(|request| match request.index_on_connection {
        0 => Reply::echo(request).header("Keep-Alive", "timeout=2"),
        _ => Reply::reset(),
    });
    let client = client_for(&server, slots(1));

    answer(client.post(server.url("/first"))).await;
    sleep(ms(2_100)).await;
    answer(client.post(server.url("/second"))).await;

    assert_eq!(connections_used(&server), [0, 1]);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn stray_bytes_after_a_bodiless_response_never_answer_the_next_request() {
    let forged = "HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\nforged";
    for (method, status) in [(Method::GET, 204), (Method::GET, 304), (Method::HEAD, 200)] {
        for stray in ["junk", forged] {
            let server = Server::start(move |request| match request.index {
                0 => Reply::status(status).then_raw(stray),
                _ => Reply::echo(request),
            });
            let client = client_for(&server, slots(1));

            // The second is already waiting when the first one's connection comes free.
            let first = start(client.request(method.clone(), server.url("/first")));
            let second = start(client.post(server.url("/second")));

            assert_eq!(finish(first).await.unwrap(), "");
            assert_eq!(finish(second).await.unwrap(), "/second");
            assert_eq!(connections_used(&server), [0, 1], "{status} {stray:?}");
            assert_sound(&client, &server, 1).await;
        }
    }
}

#[tokio::test]
async fn light_traffic_stays_on_the_most_recently_used_connection() {
    let server = Server::start(Reply::echo);
    let client = client_for(&server, slots(4));
    assert_sound(&client, &server, 4).await;

    for _ in 0..10 {
        answer(client.get(server.url("/"))).await;
        until_load(&client, &server, 0, 0).await;
    }

    let used = connections_used(&server);
    assert_eq!(used[4..], [used[4]; 10]);
    assert_sound(&client, &server, 4).await;
}

#[tokio::test]
async fn a_streamed_body_arrives_after_an_http_1_0_answer_that_keeps_its_connection() {
    let old = "HTTP/1.0 200 OK\r\nconnection: keep-alive\r\ncontent-length: 0\r\n\r\n";
    let server = Server::always(Reply::raw(old));
    let client = client_for(&server, slots(1));
    answer(client.get(server.url("/"))).await;

    server.set_handler(Reply::echo);
    let frame = http_body::Frame::data(bytes::Bytes::from("pay"));
    let frames = futures_util::stream::iter([Ok::<_, std::io::Error>(frame)]);
    let body = watertight::Body::wrap(http_body_util::StreamBody::new(frames));

    assert_eq!(answer(client.post(server.url("/")).body(body)).await, "pay");
}
