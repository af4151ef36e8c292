//! No client depends on what becomes of another's runtime.

use std::thread;
use std::time::Duration;

use testkit::{Gate, Reply, Server};
use tokio::runtime::{Builder, Runtime};
use watertight::{Client, ErrorKind};

use crate::{alone, connections, connections_used, get, install, start};

/// A single-threaded runtime on which a new client has made one call. Nothing drives it now.
fn used_once(url: String) -> Runtime {
    let call = thread::spawn(move || {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(get(&Client::new(), &url)).unwrap();
        runtime
    });
    call.join().unwrap()
}

#[test]
fn undriven_runtime_holds_up_no_connection_close_or_timer() {
    alone(async {
        let server = Server::always(Reply::ok(""));
        install(
            &server,
            connections(1).queue_timeout(Duration::from_secs(1)),
        );
        let parked = used_once(server.url("/"));

        get(&Client::new(), &server.url("/")).await.unwrap();
        let other_kind = Client::builder().no_proxy().build().unwrap();
        get(&other_kind, &server.url("/")).await.unwrap();
        assert_eq!(connections_used(&server), [0, 0, 1]);

        server.set_reply(Reply::never());
        start(&other_kind, server.url("/"));
        server.until_hits(4).await;
        let error = get(&other_kind, &server.url("/")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::QueueTimeout);
        parked.shutdown_background();
    });
}

#[test]
fn post_survives_the_end_of_the_runtime_that_dialled_its_connection() {
    alone(async {
        let (server, gate) = (Server::always(Reply::ok("")), Gate::new());
        install(&server, connections(1));
        let first = used_once(server.url("/"));

        server.set_reply(Reply::ok("done").after(&gate));
        let post = tokio::spawn(Client::new().post(server.url("/")).send());
        server.until_hits(2).await;
        thread::spawn(|| drop(first)).join().unwrap();
        gate.open();
        assert_eq!(post.await.unwrap().unwrap().text().await.unwrap(), "done");
        assert_eq!(connections_used(&server), [0, 0]);
    });
}

#[cfg(feature = "blocking")]
#[test]
fn blocking_clients_that_come_and_go_share_a_connection_with_async_ones() {
    use watertight::blocking;

    alone(async {
        let server = Server::always(Reply::ok(""));
        install(&server, connections(1));
        for _ in 0..2 {
            let url = server.url("/");
            let calls = tokio::task::spawn_blocking(move || {
                blocking::Client::new().get(&url).send()?.text()?;
                blocking::get(&url)?.text()
            });
            calls.await.unwrap().unwrap();
            get(&Client::new(), &server.url("/")).await.unwrap();
        }
        assert_eq!(connections_used(&server), [0; 6]);
    });
}
