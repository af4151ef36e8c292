//! `$WATERTIGHT_CONFIG`.

use std::{env, fs};

use testkit::{Reply, Server};
use watertight::{Client, Config, ErrorKind};

use crate::{alone_with, connections, connections_used, get, install, start, until_queued};

/// Runs `body` with the variable naming a file that does not exist yet.
fn with_variable(body: impl Future<Output = ()>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("limits.toml");
    alone_with(&[("WATERTIGHT_CONFIG", path.to_str().unwrap())], body);
}

fn write(server: &Server, keys: &str) {
    let text = format!("[origins.\"{}\"]\n{keys}\n", server.origin());
    fs::write(env::var("WATERTIGHT_CONFIG").unwrap(), text).unwrap();
}

#[test]
fn file_limits_every_client_until_install_replaces_it() {
    with_variable(async {
        let server = Server::always(Reply::never());
        write(&server, "connections = 2");
        for _ in 0..5 {
            start(&Client::new(), server.url("/"));
        }
        until_queued(&server, 3).await;
        server.until_hits(2).await;
        assert_eq!(server.sockets().accepted(), 2);
        install(&server, connections(5));
        server.until_hits(5).await;
    });
}

#[test]
fn bad_file_fails_build_and_the_requests_of_new() {
    with_variable(async {
        let server = Server::always(Reply::ok(""));
        let missing = Client::builder().build().unwrap_err().to_string();
        assert!(missing.contains("limits.toml: cannot read"), "{missing}");

        write(&server, "conections = 2");
        let error = Client::builder().build().unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Config);
        for words in ["$WATERTIGHT_CONFIG", "limits.toml", "line 2", "connections"] {
            assert!(message.contains(words), "{message}");
        }

        let client = Client::new();
        let origin = server.origin().parse().unwrap();
        for error in [
            get(&client, &server.url("/")).await.unwrap_err(),
            watertight::get(server.url("/")).await.unwrap_err(),
            client.tunnel(&origin).await.unwrap_err(),
        ] {
            assert!(error.to_string().ends_with(&message), "{error}");
        }
        assert_eq!(server.sockets().accepted(), 0);

        write(&server, "connections = 2");
        watertight::get(server.url("/")).await.unwrap();
        get(&Client::new(), &server.url("/")).await.unwrap();
        assert_eq!(connections_used(&server), [0, 0]);
    });
}

#[test]
fn file_is_not_read_for_a_client_with_its_own_limits_nor_after_install() {
    with_variable(async {
        let server = Server::always(Reply::ok(""));
        let own = Client::from_config(Config::new()).unwrap();
        get(&own, &server.url("/")).await.unwrap();
        install(&server, connections(1));
        get(&Client::new(), &server.url("/")).await.unwrap();
        assert_eq!(connections_used(&server), [0, 1]);
    });
}

#[test]
fn empty_variable_is_as_none() {
    alone_with(&[("WATERTIGHT_CONFIG", "")], async {
        let server = Server::always(Reply::ok(""));
        for client in [Client::new(), Client::new()] {
            get(&client, &server.url("/")).await.unwrap();
        }
        assert_eq!(connections_used(&server), [0, 1]);
    });
}
