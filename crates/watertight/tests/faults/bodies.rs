//! A slot is held for as long as a body is arriving, and no longer.

use futures_util::future::join_all;
use testkit::{Gate, Reply, Server, until_eq, within};
use watertight::ErrorKind;

use crate::support::*;

#[tokio::test]
async fn dropping_a_small_response_unread_keeps_its_connection() {
    let server = Server::always(Reply::status(200).pause(ms(10)).chunk(filled("a", 1_024)));
    let client = client_for(&server, slots(1));

    for _ in 0..100 {
        let head = within("a head", client.get(server.url("/")).send());
        drop(head.await.unwrap());
    }

    assert_eq!(server.sockets().accepted(), 1);
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn dropping_an_endless_response_closes_its_socket() {
    let fast = Reply::status(200).endless(filled("a", 64 << 10), ms(0));
    let slow = Reply::status(200).endless("a", ms(20));
    let silent = Reply::status(200).wait(&Gate::new()).chunk("never");
    for reply in [fast, slow, silent] {
        let server = Server::always(reply);
        let client = client_for(&server, slots(1));
        let head = within("a head", client.get(server.url("/")).send());
        drop(head.await.unwrap());

        let closed = tokio::time::timeout(ms(3_000), server.until_open(0));
        closed.await.expect("the socket should close promptly");
        assert_sound(&client, &server, 1).await;
    }
}

#[tokio::test]
async fn a_slot_is_held_until_the_body_ends_and_no_longer() {
    let gate = Gate::new();
    let server = Server::always(Reply::ok("dr").wait(&gate).chunk("ip"));
    let client = client_for(&server, slots(2));
    let read_and_keep = |_| {
        let head = client.get(server.url("/")).send();
        tokio::spawn(async {
            let mut response = head.await.unwrap();
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await.unwrap() {
                body.extend_from_slice(&chunk);
            }
            assert_eq!(body, b"drip");
            response
        })
    };
    let readers: Vec<_> = (0..10).map(read_and_keep).collect();

    for ended in 0..=8 {
        let heads = || stats(&client, &server).counters.responses as usize;
        until_eq("heads", ended + 2, heads).await;
        until_load(&client, &server, 2, 8 - ended).await;
        assert_eq!(server.hits(), ended + 2);
        gate.release(1);
    }
    gate.open();

    let kept = within("the bodies", join_all(readers)).await;
    assert!(kept.iter().all(Result::is_ok));
    assert_sound(&client, &server, 2).await;
}

#[tokio::test]
async fn a_queue_timeout_says_when_unread_responses_hold_the_slots() {
    let body = filled("large", LARGE);
    let server = Server::always(Reply::ok(body.clone()));
    let client = client_for(&server, slots(2).queue_timeout(ms(500)));
    let mut unread = Vec::new();
    for _ in 0..2 {
        let head = within("a head", client.get(server.url("/")).send());
        unread.push(head.await.unwrap());
    }
    until_eq("unread responses", 2, || stats(&client, &server).unread).await;

    let error = failure(client.get(server.url("/"))).await;

    assert_eq!(error.kind(), ErrorKind::QueueTimeout);
    assert!(error.to_string().contains("unread"), "{error}");
    assert_eq!(server.hits(), 2);
    for response in unread {
        assert!(within("a body", response.bytes()).await.unwrap() == body);
    }
    assert_sound(&client, &server, 2).await;
}

#[tokio::test]
async fn join_all_over_send_does_not_block_itself() {
    let server = Server::start(|request| Reply::ok(filled(request.path(), 10_240)));
    let client = client_for(&server, slots(4));

    let sends = (0..1_000).map(|number| client.get(server.url(&format!("/{number}"))).send());
    let responses = within("every head", join_all(sends)).await;

    for (number, response) in responses.into_iter().enumerate() {
        let body = within("a body", response.unwrap().bytes()).await.unwrap();
        assert!(body == filled(&format!("/{number}"), 10_240));
    }
    assert_eq!(server.sockets().accepted(), 4);
    assert_sound(&client, &server, 4).await;
}

#[tokio::test]
async fn a_body_that_is_cut_short_is_an_error() {
    let short = Reply::ok("half").header("content-length", "8").then_close();
    let reset = Reply::ok("half").pause(ms(20)).then_reset();
    for reply in [short, reset] {
        let server = Server::always(reply);
        let client = client_for(&server, slots(1));

        let error = failure(client.post(server.url("/"))).await;

        assert_eq!(error.kind(), ErrorKind::Transport);
        assert!(error.may_have_been_sent());
        assert_eq!(server.hits(), 1);
        assert_sound(&client, &server, 1).await;
    }
}
