//! A large body that its caller wants whole is read into one buffer, and nothing else about it changes.

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{join_all, ready};
use testkit::{Gate, Reply, Server, until, within};
use tokio::task::yield_now;
use watertight::{Client, ErrorKind, OriginConfig, Response};

use crate::support::*;

fn pair(reply: Reply, config: OriginConfig) -> (Client, Server) {
    let server = Server::always(reply);
    (client_for(&server, config), server)
}

/// A 200 that states `length`, and has yet to send its body.
fn stating(length: usize) -> Reply {
    Reply::status(200).header("content-length", length.to_string())
}

/// Bytes in which a piece that is lost, repeated or moved shows.
fn noise(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes.into()
}

async fn head(client: &Client, server: &Server) -> Response {
    let head = within("a head", client.get(server.url("/")).send());
    head.await.unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_is_the_same_whenever_its_caller_asks_for_the_rest() {
    for length in [(256 << 10) - 1, 256 << 10, LARGE + 1, (16 << 20) + 1] {
        let body = noise(length);
        let reply = stating(length).chunk(body.clone());
        let (client, server) = pair(reply, slots(1));

        let at_once = head(&client, &server).await.bytes();
        assert!(within("a body", at_once).await.unwrap() == body);

        let read_ahead = head(&client, &server).await;
        until("the read-ahead to end", || {
            let stats = stats(&client, &server);
            stats.running == stats.unread
        })
        .await;
        assert!(within("a body", read_ahead.bytes()).await.unwrap() == body);

        let mut begun = head(&client, &server).await;
        let first = within("a chunk", begun.chunk()).await.unwrap().unwrap();
        let rest = within("the rest", begun.bytes()).await.unwrap();
        assert!([first, rest].concat() == body);

        assert_eq!(server.sockets().accepted(), 1);
        assert_sound(&client, &server, 1).await;
    }
}

/// The callers are tasks on one thread, so their bodies take turns.
#[tokio::test]
async fn one_that_its_caller_drops_or_never_collects_holds_up_no_other() {
    const LENGTH: usize = 256 << 10;
    let body = noise(LENGTH);
    let (client, server) = pair(stating(LENGTH).chunk(body.clone()), slots(16));
    let call = |n: usize| {
        let head = client.get(server.url("/")).send();
        tokio::spawn(async move {
            let mut rest = Box::pin(head.await.unwrap().bytes());
            match (n % 3, rest.as_mut().now_or_never()) {
                (_, Some(whole)) => Some(ready(whole).boxed()),
                (0, None) => Some(ready(rest.await).boxed()),
                (1, None) => Some(rest.boxed()),
                (_, None) => {
                    yield_now().await;
                    None
                }
            }
        })
    };

    let ended = within("the callers", join_all((0..120).map(call))).await;

    assert_sound(&client, &server, 16).await;
    let kept = Vec::from_iter(ended.into_iter().filter_map(Result::unwrap));
    assert!(kept.len() >= 80);
    for received in within("the bodies", join_all(kept)).await {
        assert!(received.unwrap() == body);
    }
}

#[tokio::test]
async fn one_that_is_cut_short_is_an_error() {
    let half = stating(LARGE).chunk(noise(LARGE / 2));
    for reply in [half.clone().then_close(), half.then_reset()] {
        let (client, server) = pair(reply, slots(1));

        let error = failure(client.get(server.url("/"))).await;

        assert_eq!(error.kind(), ErrorKind::Transport, "{error}");
        assert_sound(&client, &server, 1).await;
    }
}

#[tokio::test]
async fn read_timeout_counts_from_its_latest_byte() {
    const PIECE: usize = 32 << 10;
    let dripping = |pieces| stating(30 * PIECE).drip(noise(PIECE), pieces, ms(50));
    let (client, server) = pair(dripping(30), slots(1).read_timeout(ms(1_000)));
    let body = within("a body", head(&client, &server).await.bytes());
    assert!(body.await.unwrap() == noise(PIECE).repeat(30));

    server.set_reply(dripping(2).wait(&Gate::new()));
    let error = failure(client.get(server.url("/"))).await;
    assert_eq!(error.kind(), ErrorKind::Timeout, "{error}");
    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn a_caller_that_leaves_in_the_middle_gives_its_slot_back() {
    let reply = stating(LARGE).chunk(noise(LARGE / 2)).wait(&Gate::new());
    let (client, server) = pair(reply, slots(1));

    let body = head(&client, &server).await.bytes();
    assert!(tokio::time::timeout(ms(100), body).await.is_err());

    assert_sound(&client, &server, 1).await;
}

#[tokio::test]
async fn bytes_past_its_end_reach_no_caller() {
    let body = noise(LARGE);
    let stray = "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nstray";
    let head_text = format!("HTTP/1.1 200 OK\r\ncontent-length: {LARGE}\r\n\r\n");
    let reply = Reply::raw([head_text.as_bytes(), &body, stray.as_bytes()].concat());
    let (client, server) = pair(reply, slots(1));

    let calls = (0..4).map(|_| async { head(&client, &server).await.bytes().await });
    for received in within("the bodies", join_all(calls)).await {
        assert!(received.unwrap() == body);
    }

    assert_eq!(server.sockets().accepted(), 4);
    assert_sound(&client, &server, 1).await;
}
