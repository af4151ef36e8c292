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

#[cfg(feature = "blocking")]
#[test]
fn blocking_call_from_a_callback_holds_up_nothing() {
    use watertight::{Proxy, blocking};

    alone(async {
        let (directory, server) = (
            Server::always(Reply::ok("direct")),
            Server::always(Reply::ok("")),
        );
        install(&server, connections(16));
        let ask = directory.url("/");
        let proxy = Proxy::custom(move |_| {
            assert_eq!(blocking::get(&ask).unwrap().text().unwrap(), "direct");
            None::<String>
        });
        let client = Client::builder().proxy(proxy).build().unwrap();
        let calls: Vec<_> = (0..16).map(|_| start(&client, server.url("/"))).collect();
        for call in calls {
            call.await.unwrap().unwrap();
        }
        assert!(directory.hits() > 0);
    });
}

#[cfg(feature = "blocking")]
#[test]
fn blocking_get_does_not_wait_for_the_runtime_of_an_earlier_async_get() {
    alone(async {
        let server = Server::always(Reply::ok(""));
        let url = server.url("/");
        let calls = tokio::task::spawn_blocking(move || {
            let parked = Builder::new_current_thread().enable_all().build().unwrap();
            parked.block_on(watertight::get(&url)).unwrap();
            watertight::blocking::get(&url).map(drop)
        });
        calls.await.unwrap().unwrap();
        assert_eq!(connections_used(&server), [0, 1]);
    });
}
