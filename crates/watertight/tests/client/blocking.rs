use std::io::{self, Read, Seek, Write};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use testkit::{Gate, Reply, Server};
use watertight::blocking::multipart::{Form, Part};
use watertight::blocking::{Body, Client, ClientBuilder};
use watertight::{Error, ErrorKind, OriginConfig};

use crate::last;

fn builder() -> ClientBuilder {
    Client::builder().no_proxy()
}

fn client() -> Client {
    builder().build().unwrap()
}

/// A reader that gives what is sent to it, and waits for more until the sender is dropped.
struct Fed(mpsc::Receiver<io::Result<&'static [u8]>>);

impl Read for Fed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.recv().unwrap_or(Ok(b""))?.read(buffer)
    }
}

#[test]
fn threads_that_share_a_client_share_its_limits() {
    let server = Server::always(Reply::ok("hi").delay(Duration::from_millis(5)));
    let client = builder().defaults(OriginConfig::new().connections(2));
    let client = client.build().unwrap();

    thread::scope(|scope| {
        for _ in 0..12 {
            let call = client.get(server.url("/"));
            scope.spawn(|| assert_eq!(call.send().unwrap().text().unwrap(), "hi"));
        }
    });
    assert_eq!(server.hits(), 12);
    assert!(server.sockets().accepted() <= 2);
}

#[tokio::test]
async fn a_call_from_async_code_works_however_many_are_made_in_one_poll() {
    let server = Server::always(Reply::ok("hi"));
    let client = client();
    for _ in 0..200 {
        let response = client
            .post(server.url("/"))
            .body(Body::new(&b"x"[..]))
            .send();
        assert_eq!(response.unwrap().text().unwrap(), "hi");
    }
}

#[test]
fn a_reader_is_sent_chunked_or_with_its_length() {
    let server = Server::always(Reply::ok(""));
    let sent = |body: Body| {
        client().put(server.url("/")).body(body).send().unwrap();
        let seen = last(&server);
        (
            seen.body.len(),
            seen.header("content-length").map(str::to_owned),
        )
    };
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(b"0123456789").unwrap();
    file.seek_relative(-4).unwrap();

    assert_eq!(
        sent(Body::new(io::repeat(1).take(200_000))),
        (200_000, None)
    );
    assert_eq!(
        sent(Body::sized(io::repeat(1), 70_000)),
        (70_000, Some("70000".into()))
    );
    assert_eq!(sent(file.into()), (4, Some("4".into())));
}

#[test]
fn a_reader_that_fails_or_ends_early_fails_the_request() {
    let server = Server::always(Reply::ok(""));
    let (feed, fed) = mpsc::channel();
    feed.send(Ok(&b"ab"[..])).unwrap();
    feed.send(Err(io::Error::other("the disk is gone")))
        .unwrap();

    for body in [Body::new(Fed(fed)), Body::sized(&b"ab"[..], 3)] {
        let error = client().put(server.url("/")).body(body).send().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Body, "{error}");
    }
}

#[test]
fn a_buffered_reader_can_be_sent_again() {
    let mut body = Body::new(&b"abc"[..]);
    assert_eq!(body.as_bytes(), None);
    assert_eq!(body.buffer().unwrap(), b"abc");

    let request = client().put("http://a.test").body(body).build().unwrap();
    let copy = request.try_clone().unwrap();
    assert_eq!(copy.body().unwrap().as_bytes().unwrap(), b"abc");
}

#[test]
fn the_timeout_ends_a_wait_for_the_origin_or_for_a_reader_and_frees_the_slot() {
    let server = Server::start(|request| match request.path() {
        "/never" => Reply::never(),
        _ => Reply::ok("hi"),
    });
    let client = builder().timeout(Duration::from_millis(50));
    let client = client.defaults(crate::one_slot()).build().unwrap();
    let (_feed, fed) = mpsc::channel();

    for body in ["".into(), Body::new(Fed(fed))] {
        let error = client
            .put(server.url("/never"))
            .body(body)
            .send()
            .unwrap_err();
        assert!(error.is_timeout() && error.is_request(), "{error:?}");
        assert_eq!(error.url().unwrap().path(), "/never");
    }
    let patient = client.get(server.url("/")).timeout(testkit::PATIENCE);
    assert_eq!(patient.send().unwrap().text().unwrap(), "hi");
}

#[test]
fn the_timeout_limits_each_read_and_not_the_whole_download() {
    let gate = Gate::new();
    let server = Server::always(Reply::status(200).chunk("one").wait(&gate).chunk("two"));
    let client = builder().timeout(Duration::from_secs(1)).build().unwrap();
    let mut response = client.get(server.url("/")).send().unwrap();
    response.read_exact(&mut [0; 3]).unwrap();

    let error = response.read(&mut [0; 3]).unwrap_err();
    let error: Error = error.downcast().unwrap();
    assert!(error.is_timeout() && error.is_body(), "{error:?}");
    gate.open();
    let mut rest = Vec::new();
    assert_eq!(response.copy_to(&mut rest).unwrap(), 3);
    assert_eq!(rest, b"two");
}

#[test]
fn a_requests_own_timeout_replaces_the_clients() {
    let server = Server::always(Reply::ok("late").delay(Duration::from_millis(50)));
    let client = builder().timeout(Duration::from_millis(1)).build().unwrap();

    let response = client
        .get(server.url("/"))
        .timeout(testkit::PATIENCE)
        .send();
    assert_eq!(response.unwrap().text().unwrap(), "late");
}

#[test]
fn what_read_has_left_is_not_lost_and_outlives_the_client() {
    let server = Server::always(Reply::ok("abcdef"));
    let mut response = client().get(server.url("/")).send().unwrap();
    response.read_exact(&mut [0; 2]).unwrap();

    assert_eq!(response.content_length(), Some(4));
    assert_eq!(response.text().unwrap(), "cdef");
}

#[test]
fn a_form_with_a_file_and_a_reader_arrives_as_into_reader_gives_it() {
    let server = Server::always(Reply::ok(""));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let form = || {
        let form = Form::new().part("r", Part::reader_with_length(&b"abc"[..], 3));
        form.file("manifest", path).unwrap()
    };
    let (sent, read) = (form(), form());
    let boundaries = [&read, &sent].map(|it| it.boundary().to_owned());
    client()
        .post(server.url("/"))
        .multipart(sent)
        .send()
        .unwrap();

    let text = io::read_to_string(read.into_reader()).unwrap();
    assert!(text.contains("filename=\"Cargo.toml\"\r\nContent-Type: text/x-toml"));
    assert!(text.contains(&std::fs::read_to_string(path).unwrap()) && text.contains("\nabc\r"));
    let seen = last(&server);
    assert_eq!(seen.body, text.replace(&boundaries[0], &boundaries[1]));
    assert_eq!(
        seen.header("content-length").unwrap(),
        text.len().to_string()
    );
}
