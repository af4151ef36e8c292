use std::time::Duration;

use testkit::{Reply, Server, until, within};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use watertight::{ClientBuilder, ErrorKind};

use crate::get;

const OFTEN: Duration = Duration::from_millis(5);

fn builder() -> ClientBuilder {
    crate::builder().http2_prior_knowledge()
}

/// What a client announces: its windows for a stream and for the connection, its largest frame,
/// its largest list of headers and its table for them.
async fn announced(builder: ClientBuilder) -> [u32; 5] {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let call = tokio::spawn(builder.build().unwrap().get(url).send());
    let (mut socket, _) = listener.accept().await.unwrap();
    socket.read_exact(&mut [0; 24]).await.unwrap();
    let mut found = [65_535, 65_535, 16_384, u32::MAX, 4_096];
    while found[1] == 65_535 {
        let mut head = [0; 9];
        within("a frame", socket.read_exact(&mut head))
            .await
            .unwrap();
        let mut payload = vec![0; u16::from_be_bytes([head[1], head[2]]).into()];
        socket.read_exact(&mut payload).await.unwrap();
        let number = |bytes: &[u8]| u32::from_be_bytes(bytes.try_into().unwrap());
        match head[3] {
            4 => payload.chunks(6).for_each(|setting| match setting[1] {
                1 => found[4] = number(&setting[2..]),
                4 => found[0] = number(&setting[2..]),
                5 => found[2] = number(&setting[2..]),
                6 => found[3] = number(&setting[2..]),
                _ => {}
            }),
            8 => found[1] += number(&payload),
            _ => {}
        }
    }
    call.abort();
    found
}

#[tokio::test]
async fn the_origin_is_told_the_sizes_that_were_set() {
    let sized = || {
        builder()
            .http2_initial_stream_window_size(100_001)
            .http2_initial_connection_window_size(300_001)
            .http2_max_frame_size(20_000)
            .http2_max_header_list_size(9_000)
            .http2_header_table_size(700)
    };

    assert_eq!(
        announced(builder()).await,
        [2 << 20, 16 << 20, 16_384, 128 << 10, 4_096]
    );
    assert_eq!(
        announced(sized()).await,
        [100_001, 300_001, 20_000, 9_000, 700]
    );
    let adaptive = sized().http2_adaptive_window(true);
    assert_eq!(
        announced(adaptive).await,
        [2 << 20, 16 << 20, 20_000, 9_000, 700]
    );
}

#[tokio::test]
async fn headers_arrive_with_a_table_of_any_size() {
    let server = Server::builder()
        .http2()
        .always(Reply::ok("").header("x-kept", "for later"));
    for size in [0, 1, u32::MAX] {
        let client = builder().http2_header_table_size(size).build().unwrap();
        for _ in 0..3 {
            let response = client.get(server.url("/")).send().await.unwrap();
            assert_eq!(response.headers()["x-kept"], "for later", "{size}");
        }
    }
}

#[test]
fn a_size_that_http2_forbids_fails_the_build() {
    for (builder, name) in [
        (
            builder().http2_initial_stream_window_size(0),
            "stream_window",
        ),
        (
            builder().http2_initial_stream_window_size(1 << 31),
            "stream_window",
        ),
        (
            builder().http2_initial_connection_window_size(u32::MAX),
            "connection_window",
        ),
        (builder().http2_max_frame_size(16_383), "frame_size"),
        (builder().http2_max_frame_size(1 << 24), "frame_size"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(
            error.is_builder() && error.to_string().contains(name),
            "{error}"
        );
    }
}

#[tokio::test]
async fn an_unread_response_starves_no_other_whatever_the_windows() {
    let body = "x".repeat(3 << 20);
    let server = Server::builder().http2().always(Reply::ok(body.clone()));
    for (stream, connection) in [
        (1 << 20, 20_000),
        (20_000, 20_000),
        (i32::MAX as u32, 70_000),
    ] {
        let client = builder()
            .http2_initial_stream_window_size(stream)
            .http2_initial_connection_window_size(connection);
        let client = client.build().unwrap();

        let unread = client.get(server.url("/")).send().await.unwrap();
        assert!(get(&client, &server.url("/")).await.unwrap() == body);
        assert!(within("the first", unread.text()).await.unwrap() == body);
    }
}

#[tokio::test]
async fn pings_repeat_at_the_interval_while_a_request_waits() {
    let server = Server::builder().http2().always(Reply::never());
    let client = builder().http2_keep_alive_interval(OFTEN).build().unwrap();
    let call = tokio::spawn(client.get(server.url("/")).send());

    until("five pings", || server.pings() >= 5).await;
    assert!(!call.is_finished());
}

#[tokio::test]
async fn an_idle_connection_is_pinged_only_when_asked() {
    let [pinged, left] = [(); 2].map(|()| Server::builder().http2().always(Reply::ok("")));
    let mut clients = Vec::new();
    for (server, when_idle) in [(&left, false), (&pinged, true)] {
        let client = builder().http2_keep_alive_interval(OFTEN);
        let client = client
            .http2_keep_alive_while_idle(when_idle)
            .build()
            .unwrap();
        get(&client, &server.url("/")).await.unwrap();
        clients.push(client);
    }

    // A PING that was due as the response came may still be on its way at first.
    until("five pings", || pinged.pings() >= 5).await;
    let before = left.pings();
    until("ten more", || pinged.pings() >= 15).await;
    assert_eq!(left.pings(), before);
    assert_eq!(left.sockets().open(), 1);
}

#[tokio::test]
async fn an_unanswered_ping_ends_the_connection_after_the_keep_alive_timeout() {
    let server = Server::builder().http2().always(Reply::mute());
    let client = builder()
        .connect_timeout(Duration::from_secs(600))
        .http2_keep_alive_interval(OFTEN)
        .http2_keep_alive_timeout(Duration::from_millis(200));
    let call = client.build().unwrap().post(server.url("/")).send();

    let error = within("the failure", call).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Transport, "{error}");
}
