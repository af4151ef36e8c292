use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder};
use testkit::{Gate, Reply, Server, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use watertight::{ErrorKind, OriginConfig};

use crate::{builder, client, client_with, last, one_slot};

const CODINGS: [&str; 4] = ["gzip", "deflate", "br", "zstd"];

async fn compress(coding: &str, data: &[u8]) -> Vec<u8> {
    let (mut packed, quick) = (Vec::new(), async_compression::Level::Precise(2));
    match coding {
        "gzip" => GzipEncoder::new(data).read_to_end(&mut packed).await,
        "deflate" => ZlibEncoder::new(data).read_to_end(&mut packed).await,
        "br" => {
            BrotliEncoder::with_quality(data, quick)
                .read_to_end(&mut packed)
                .await
        }
        _ => ZstdEncoder::new(data).read_to_end(&mut packed).await,
    }
    .unwrap();
    packed
}

fn coded(coding: &str) -> Reply {
    Reply::status(200).header("content-encoding", coding)
}

#[tokio::test]
async fn each_coding_is_undone_wherever_the_chunks_fall_and_the_connection_is_reused() {
    let text = "all work and no play ".repeat(10_000);
    let server = Server::always(Reply::never());
    let client = client_with(one_slot());
    for coding in CODINGS {
        let packed = compress(coding, text.as_bytes()).await;
        let reply = coded(&coding.to_uppercase()).header("transfer-encoding", "chunked");
        server.set_reply(
            packed
                .chunks(3)
                .fold(reply, |reply, bit| reply.chunk(bit.to_vec())),
        );

        let response = client.get(server.url("/")).send().await.unwrap();
        assert!(!response.headers().contains_key("content-encoding"));
        assert!(response.text().await.unwrap() == text, "{coding}");
    }
    assert_eq!(
        last(&server).header("accept-encoding"),
        Some("zstd,gzip,deflate,br")
    );
    assert_eq!(server.sockets().accepted(), 1);
}

#[tokio::test]
async fn truncated_or_corrupt_data_is_a_decode_error() {
    for coding in CODINGS {
        let packed = compress(coding, "some text ".repeat(100).as_bytes()).await;
        for body in [packed[..packed.len() - 2].to_vec(), vec![0xff; 64]] {
            let server = Server::always(coded(coding).chunk(body));
            let response = client().get(server.url("/")).send().await.unwrap();
            let error = response.bytes().await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Decode, "{coding}");
        }
    }
}

#[tokio::test]
async fn corrupt_data_keeps_failing_and_frees_the_connection_at_once() {
    let server = Server::always(coded("gzip").endless("junk", std::time::Duration::from_millis(1)));
    let mut response = client().get(server.url("/")).send().await.unwrap();
    assert!(response.chunk().await.unwrap_err().is_decode());
    assert!(response.chunk().await.unwrap_err().is_decode());
    server.until_open(0).await;
}

#[tokio::test]
async fn stray_bytes_after_the_compressed_data_are_ignored_at_once() {
    for coding in ["gzip", "deflate", "br"] {
        let packed = compress(coding, b"some text").await;
        for stray in [&b"\n"[..], b"\0\0\0\0", b"<!-- served in 3 ms -->"] {
            let together = coded(coding).chunk([&packed, stray].concat());
            let apart = coded(coding).header("transfer-encoding", "chunked");
            let apart = apart.chunk(packed.clone()).chunk(stray).wait(&Gate::new());
            for reply in [together, apart] {
                let server = Server::always(reply);
                let response = client().get(server.url("/")).send().await.unwrap();
                let text = within(coding, response.text()).await;
                assert_eq!(text.unwrap(), "some text", "{coding}");
            }
        }
    }
}

#[tokio::test]
async fn a_second_gzip_member_that_is_cut_short_is_an_error() {
    let packed = compress("gzip", b"some text").await;
    let server = Server::always(coded("gzip").chunk([&packed, &packed[..15]].concat()));
    let response = client().get(server.url("/")).send().await.unwrap();
    assert!(response.bytes().await.unwrap_err().is_decode());
}

#[tokio::test]
async fn a_broken_connection_is_not_blamed_on_the_coding() {
    let (gate, packed) = (Gate::new(), compress("gzip", b"some text").await);
    let server = Server::always(
        coded("gzip")
            .chunk(packed[..12].to_vec())
            .wait(&gate)
            .then_reset(),
    );
    let response = client().get(server.url("/")).send().await.unwrap();
    gate.open();
    assert_eq!(
        response.bytes().await.unwrap_err().kind(),
        ErrorKind::Transport
    );
}

#[tokio::test]
async fn an_empty_body_is_empty_in_any_coding() {
    for coding in CODINGS {
        let server = Server::always(coded(coding));
        let response = client().get(server.url("/")).send().await.unwrap();
        assert_eq!(response.bytes().await.unwrap(), "");
    }
}

#[tokio::test]
async fn gzip_members_are_joined_and_trailers_survive() {
    let members = [
        compress("gzip", b"one ").await,
        compress("gzip", b"two").await,
    ];
    let server = Server::always(coded("gzip").chunk(members.concat()).trailer("x-sum", "7"));
    let mut response = client().get(server.url("/")).send().await.unwrap();
    let mut text = Vec::new();
    while let Some(chunk) = response.chunk().await.unwrap() {
        text.extend(chunk);
    }
    assert_eq!(text, b"one two");
    assert_eq!(response.trailers().unwrap()["x-sum"], "7");
}

#[tokio::test]
async fn a_flushed_event_arrives_before_the_stream_ends() {
    let mut encoder = async_compression::tokio::write::GzipEncoder::new(Vec::new());
    encoder.write_all(b"data: 1\n\n").await.unwrap();
    encoder.flush().await.unwrap();
    let reply = coded("gzip").header("transfer-encoding", "chunked");
    let server = Server::always(reply.chunk(encoder.into_inner()).wait(&Gate::new()));

    let mut response = client().get(server.url("/")).send().await.unwrap();
    let event = within("the event", response.chunk()).await.unwrap();
    assert_eq!(event.unwrap(), "data: 1\n\n");
}

#[tokio::test]
async fn max_body_counts_after_decompression() {
    let packed = compress("gzip", &vec![0; 1 << 20]).await;
    assert!(packed.len() < 10_000);
    let server = Server::always(coded("gzip").chunk(packed));
    let request = client_with(OriginConfig::new().max_body(10_000)).get(server.url("/"));
    let error = request.send().await.unwrap().bytes().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BodyTooLarge);
}

#[tokio::test]
async fn a_coding_that_is_off_is_neither_asked_for_nor_undone() {
    let packed = compress("gzip", b"text").await;
    let server = Server::always(coded("gzip").chunk(packed.clone()));
    let client = builder().no_gzip().brotli(false).build().unwrap();
    let response = client.get(server.url("/")).send().await.unwrap();
    assert_eq!(response.headers()["content-encoding"], "gzip");
    assert_eq!(response.bytes().await.unwrap(), packed);
    assert_eq!(
        last(&server).header("accept-encoding"),
        Some("zstd,deflate")
    );
}

#[tokio::test]
async fn no_decompression_turns_every_coding_off_until_one_is_named() {
    let server = Server::always(Reply::ok(""));
    let none = || builder().no_decompression();
    for (builder, accepted) in [(none(), None), (none().gzip(true), Some("gzip"))] {
        let request = builder.build().unwrap().get(server.url("/"));
        request.send().await.unwrap();
        assert_eq!(last(&server).header("accept-encoding"), accepted);
    }
}

#[tokio::test]
async fn a_range_is_asked_for_uncompressed() {
    let server = Server::always(Reply::status(206));
    client()
        .get(server.url("/"))
        .header("range", "bytes=5-")
        .send()
        .await
        .unwrap();
    assert_eq!(last(&server).header("accept-encoding"), Some("identity"));
}
