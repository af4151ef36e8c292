use std::time::Duration;

use testkit::{Gate, Reply, Server};
use watertight::{ErrorKind, OriginConfig, Response, ResponseBuilderExt, StatusCode};

use crate::{client, client_with, last, one_slot};

async fn fetch(server: &Server) -> Response {
    client().get(server.url("/")).send().await.unwrap()
}

#[tokio::test]
async fn a_body_in_pieces_is_joined_in_order() {
    let pieces = Reply::ok("a").chunk("b").chunk("c").chunk("d");
    let server = Server::always(pieces.header("transfer-encoding", "chunked"));
    let response = fetch(&server).await;
    assert_eq!(response.content_length(), None);
    assert_eq!(response.bytes().await.unwrap(), "abcd");
}

#[tokio::test]
async fn chunks_come_as_they_are_sent_and_trailers_follow() {
    let gate = Gate::new();
    let reply = Reply::ok("first").wait(&gate).chunk("second");
    let server = Server::always(reply.trailer("x-sum", "11"));
    let mut response = fetch(&server).await;

    assert_eq!(response.chunk().await.unwrap().unwrap(), "first");
    gate.open();
    assert_eq!(response.chunk().await.unwrap().unwrap(), "second");
    assert_eq!(response.chunk().await.unwrap(), None);
    assert_eq!(response.trailers().unwrap()["x-sum"], "11");
}

#[tokio::test]
async fn a_length_that_is_a_lie_costs_no_memory_and_is_an_error() {
    let head = "HTTP/1.1 200 OK\r\ncontent-length: 9000000000000000000\r\n\r\nab";
    let reply = Reply::raw(head).pause(Duration::from_millis(20));
    let server = Server::always(reply.then_raw("cd").then_close());
    let error = fetch(&server).await.bytes().await.unwrap_err();
    assert!(error.is_body() && error.may_have_been_sent(), "{error:?}");
    assert_eq!(error.url().unwrap().as_str(), server.url("/"));
}

#[tokio::test]
async fn error_for_status_names_the_status_and_the_origin() {
    let server = Server::always(Reply::status(404));
    let error = fetch(&server).await.error_for_status().unwrap_err();
    assert_eq!(error.status(), Some(StatusCode::NOT_FOUND));
    let expected = format!("{}: the origin answered 404 Not Found", server.origin());
    assert_eq!(error.to_string(), expected);

    server.set_reply(Reply::status(304));
    fetch(&server).await.error_for_status().unwrap();
}

#[tokio::test]
async fn a_response_tells_whether_its_connection_was_new() {
    let server = Server::always(Reply::ok(""));
    let client = client_with(one_slot());
    let first = client.get(server.url("/")).send().await.unwrap();
    assert!(first.connect_time().is_some() && !first.connection_reused());
    let second = client.get(server.url("/")).send().await.unwrap();
    assert!(second.connect_time().is_none() && second.connection_reused());
    assert_eq!((first.attempts(), second.attempts()), (1, 1));
}

#[tokio::test]
async fn max_body_allows_its_size_and_refuses_one_byte_more() {
    let client = client_with(OriginConfig::new().max_body(4));
    let server = Server::always(Reply::ok("1234"));
    let read = async || {
        client
            .get(server.url("/"))
            .send()
            .await
            .unwrap()
            .text()
            .await
    };
    assert_eq!(read().await.unwrap(), "1234");

    for reply in [
        Reply::status(200).wait(&Gate::new()).chunk("12345"),
        Reply::ok("12345").header("transfer-encoding", "chunked"),
        Reply::status(200).endless("1", Duration::from_millis(1)),
    ] {
        server.set_reply(reply);
        let error = read().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BodyTooLarge);
        assert!(error.to_string().contains("max_body"), "{error}");
    }
}

#[tokio::test]
async fn max_body_does_not_limit_a_body_read_in_chunks() {
    let server = Server::always(Reply::ok("12345"));
    let request = client_with(OriginConfig::new().max_body(1)).get(server.url("/"));
    let mut response = request.send().await.unwrap();
    assert_eq!(response.chunk().await.unwrap().unwrap(), "12345");
}

#[tokio::test]
async fn a_response_can_be_the_body_of_another_request() {
    let (source, sink) = (
        Server::always(Reply::ok("cargo")),
        Server::start(Reply::echo),
    );
    let request = client().put(sink.url("/")).body(fetch(&source).await);
    request.send().await.unwrap();
    assert_eq!(last(&sink).body, "cargo");
}

#[tokio::test]
async fn a_response_can_be_made_without_a_call() {
    let url: watertight::Url = "http://made.test/x".parse().unwrap();
    let made = http::Response::builder().status(201).url(url.clone());
    let response = Response::from(made.body("made").unwrap());
    assert_eq!((response.status().as_u16(), response.url()), (201, &url));
    assert_eq!(response.text().await.unwrap(), "made");
}

#[cfg(feature = "charset")]
#[tokio::test]
async fn text_follows_the_byte_order_mark_and_then_the_charset() {
    for (kind, body, text) in [
        (
            "text/plain; CHARSET=\"ISO-8859-1\"",
            &b"caf\xe9"[..],
            "café",
        ),
        (
            "text/plain; charset=latin1",
            "\u{feff}café".as_bytes(),
            "café",
        ),
        ("text/plain; charset=latin1; name=\"é\"", b"caf\xe9", "café"),
        ("text/plain; charset=klingon", "café".as_bytes(), "café"),
        (";;;", b"caf\xe9", "caf\u{fffd}"),
    ] {
        let server = Server::always(Reply::ok(body).header("content-type", kind));
        assert_eq!(fetch(&server).await.text().await.unwrap(), text, "{kind}");
    }
}

#[cfg(feature = "charset")]
#[tokio::test]
async fn text_follows_a_charset_that_the_caller_has_corrected() {
    let reply = Reply::ok(&b"caf\xe9"[..]).header("content-type", "text/plain; charset=utf-8");
    let server = Server::always(reply);
    let mut response = fetch(&server).await;
    let corrected = "text/plain; charset=latin1".parse().unwrap();
    response.headers_mut().insert("content-type", corrected);
    assert_eq!(response.headers()["content-length"], "4");
    assert_eq!(response.text().await.unwrap(), "café");
}

#[cfg(feature = "json")]
#[tokio::test]
async fn json_skips_a_byte_order_mark_and_reports_a_wrong_shape() {
    let server = Server::always(Reply::ok("\u{feff}[1, 2]\r\n"));
    assert_eq!(
        fetch(&server).await.json::<Vec<u8>>().await.unwrap(),
        [1, 2]
    );
    let error = fetch(&server).await.json::<String>().await.unwrap_err();
    assert!(error.is_decode() && error.may_have_been_sent());
}

#[tokio::test]
async fn a_status_error_gives_the_origins_own_reason() {
    let long = "é".repeat(300);
    for (reason, shown) in [
        ("No Such Widget", "No Such Widget"),
        ("", "Not Found"),
        ("a\tb", "a b"),
        (&long, &long[..400]),
    ] {
        let head = format!("HTTP/1.1 404 {reason}\r\ncontent-length: 0\r\n\r\n");
        let server = Server::always(Reply::raw(head));
        let response = client().get(server.url("/")).send().await.unwrap();
        let message = response.error_for_status().unwrap_err().to_string();
        assert!(
            message.ends_with(&format!("answered 404 {shown}")),
            "{message}"
        );
    }
}
