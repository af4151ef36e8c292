//! Which clients share a socket, and how those that cannot take turns.

use std::net::SocketAddr;
use std::time::Duration;

use http::Version;
use testkit::{Authority, ClosedPort, Gate, Reply, Server, SilentPort};
use watertight::dns::{Addrs, Name, Resolve, Resolving};
use watertight::{
    Certificate, Client, ClientBuilder, Config, ErrorKind, Identity, NoProxy, OriginConfig, Proxy,
    tls,
};

use crate::{alone, connections, connections_used, get, install, start, until_queued};

fn trusting(authority: &Authority) -> ClientBuilder {
    let root = Certificate::from_pem(authority.pem().as_bytes()).unwrap();
    Client::builder().tls_certs_only([root])
}

/// A client that shares no socket with one of another `kind`.
fn of_kind(kind: u32, builder: ClientBuilder) -> Client {
    builder.tcp_keepalive_retries(kind + 1).build().unwrap()
}

struct Fixed(SocketAddr);

impl Resolve for Fixed {
    fn resolve(&self, _: Name) -> Resolving {
        let address = self.0;
        Box::pin(async move { Ok(Box::new([address].into_iter()) as Addrs) })
    }
}

#[test]
fn socket_is_shared_by_clients_that_agree_and_by_no_others() {
    alone(async {
        let authority = Authority::new();
        let server = Server::builder().tls(&authority).always(Reply::ok(""));
        install(&server, connections(32));
        let identity = authority.identity();
        let identity = [identity.cert_pem.as_str(), &identity.key_pem].concat();
        let other_root = Certificate::from_pem(Authority::new().pem().as_bytes()).unwrap();
        let unused_proxy = || Proxy::http("http://127.0.0.1:1").unwrap();
        let ways: [&dyn Fn(ClientBuilder) -> ClientBuilder; 17] = [
            &|it| it,
            &|it| it.add_root_certificate(other_root.clone()),
            &|it| it.identity(Identity::from_pem(identity.as_bytes()).unwrap()),
            &|it| it.tls_danger_accept_invalid_certs(true),
            &|it| it.tls_danger_accept_invalid_hostnames(true),
            &|it| it.tls_version_max(tls::Version::TLS_1_2),
            &|it| it.no_proxy(),
            &|it| it.proxy(unused_proxy()),
            &|it| it.proxy(unused_proxy().basic_auth("a", "b")),
            &|it| it.proxy(unused_proxy().no_proxy(NoProxy::from_string("a.test"))),
            &|it| it.resolve("a.test", server.addr()),
            &|it| it.local_address(server.addr().ip()),
            &|it| it.http1_only(),
            &|it| it.http1_max_headers(50),
            &|it| it.tls_sni(false),
            &|it| it.tls_info(true),
            &|it| it.connect_timeout(Duration::from_secs(60)),
        ];
        for way in ways.iter().chain(&ways) {
            let client = way(trusting(&authority)).build().unwrap();
            get(&client, &server.url("/")).await.unwrap();
        }
        let each = 0..ways.len();
        let twice: Vec<_> = each.clone().chain(each).collect();
        assert_eq!(connections_used(&server), twice);
    });
}

#[test]
fn strict_client_never_rides_on_a_careless_clients_connection() {
    alone(async {
        watertight::install(Config::new()).unwrap();
        let authority = Authority::new();
        for server in [Server::builder(), Server::builder().http2()] {
            let server = server.tls(&authority).always(Reply::ok(""));
            let careless = Client::builder().tls_danger_accept_invalid_certs(true);
            let careless = careless.build().unwrap();
            let strict = trusting(&Authority::new()).build().unwrap();

            get(&careless, &server.url("/")).await.unwrap();
            let error = get(&strict, &server.url("/")).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Tls);
            get(&careless, &server.url("/")).await.unwrap();
            assert_eq!(connections_used(&server), [0, 0]);
        }
    });
}

#[test]
fn each_resolver_and_proxy_leads_its_own_client() {
    alone(async {
        watertight::install(Config::new()).unwrap();
        let servers = ["first", "second", "proxy"].map(|it| (Server::always(Reply::ok(it)), it));
        let proxy = Proxy::all(servers[2].0.origin()).unwrap();
        let clients = [
            Client::builder().dns_resolver(Fixed(servers[0].0.addr())),
            Client::builder().dns_resolver(Fixed(servers[1].0.addr())),
            Client::builder().proxy(proxy),
        ];
        let clients = clients.map(|it| it.build().unwrap());
        for (client, (_, name)) in clients.iter().zip(&servers).cycle().take(6) {
            assert_eq!(get(client, "http://api.test/").await.unwrap(), *name);
        }
        assert!(servers.iter().all(|(it, _)| connections_used(it) == [0, 0]));
    });
}

#[test]
fn two_kinds_of_client_take_turns_at_one_connection_in_arrival_order() {
    alone(async {
        let authority = Authority::new();
        for server in [Server::builder(), Server::builder().http2()] {
            let gate = Gate::new();
            let server = server.tls(&authority).always(Reply::ok("").after(&gate));
            install(&server, connections(1).in_flight(100));
            let clients = [0, 1].map(|kind| of_kind(kind, trusting(&authority)));
            let kinds = [0, 1, 0, 1, 1, 0, 0, 0, 1];

            let mut calls = Vec::new();
            for (index, kind) in kinds.into_iter().enumerate() {
                calls.push(start(&clients[kind], server.url(&format!("/{kind}"))));
                server.until_hits(1).await;
                until_queued(&server, index).await;
            }
            gate.open();
            for call in calls {
                call.await.unwrap().unwrap();
            }
            assert_eq!(server.paths(), kinds.map(|kind| format!("/{kind}")));
            assert_eq!(connections_used(&server), [0, 1, 2, 3, 3, 4, 4, 4, 5]);
            assert_eq!(server.sockets().peak(), 1);
        }
    });
}

#[test]
fn endless_http2_stream_holds_up_no_other_kind_while_there_is_room() {
    alone(async {
        let authority = Authority::new();
        let server = Server::builder().http2().tls(&authority);
        let server = server.start(|request| match request.path() {
            "/endless" => Reply::never(),
            _ => Reply::ok(""),
        });
        install(&server, connections(2).in_flight(100));
        let streaming = trusting(&authority).build().unwrap();
        let old = trusting(&authority).http1_only().build().unwrap();
        start(&streaming, server.url("/endless"));
        server.until_hits(1).await;
        for client in [&old, &streaming, &old] {
            get(client, &server.url("/")).await.unwrap();
        }
        assert_eq!(connections_used(&server), [0, 1, 0, 1]);
        assert_eq!(server.requests()[1].version, Version::HTTP_11);
    });
}

#[test]
fn failed_dial_fails_only_its_own_kind() {
    alone(async {
        let gate = Gate::new();
        let server = Server::always(Reply::ok("").after(&gate));
        install(&server, connections(1));
        let closed = ClosedPort::new();
        let proxy = Proxy::all(closed.origin()).unwrap();
        let (sound, broken) = (
            Client::new(),
            Client::builder().proxy(proxy).build().unwrap(),
        );

        let mut calls = Vec::new();
        for (index, client) in [&sound, &broken, &sound, &broken].into_iter().enumerate() {
            calls.push(start(client, server.url("/")));
            server.until_hits(1).await;
            until_queued(&server, index).await;
        }
        gate.open();
        let mut kinds = Vec::new();
        for call in calls {
            kinds.push(call.await.unwrap().err().map(|it| it.kind()));
        }
        let refused = Some(ErrorKind::Connect);
        assert_eq!(kinds, [None, refused, None, refused]);
    });
}

#[test]
fn hung_dial_that_nobody_waits_for_makes_way() {
    alone(async {
        let (server, silent) = (Server::always(Reply::ok("")), SilentPort::ipv4());
        install(
            &server,
            connections(1).connect_timeout(Duration::from_secs(600)),
        );
        let proxy = Proxy::all(format!("http://{}", silent.addr())).unwrap();
        let stuck = Client::builder().proxy(proxy).build().unwrap();
        let stuck = start(&stuck, server.url("/"));
        testkit::until("a dial", || silent.connecting() > 0).await;
        let waiting = start(&Client::new(), server.url("/"));
        until_queued(&server, 1).await;

        stuck.abort();
        waiting.await.unwrap().unwrap();
        assert_eq!(silent.connecting(), 0);
    });
}

#[test]
fn loan_carries_only_its_own_kind() {
    alone(async {
        let gate = Gate::new();
        let held = gate.clone();
        let server = Server::start(move |request| match request.path() {
            "/own" => Reply::ok("").after(&held),
            _ => Reply::ok(""),
        });
        let lender = ClosedPort::new();
        let config = Config::new().total_connections(2);
        let config = config.origin(server.origin(), connections(1).borrow(1));
        watertight::install(config.origin(lender.origin(), connections(1))).unwrap();
        let clients = [0, 1].map(|kind| of_kind(kind, Client::builder()));

        // Both kinds must have met the origin, since only HTTP/1.1 is lent.
        get(&clients[1], &server.url("/")).await.unwrap();
        let own = start(&clients[0], server.url("/own"));
        server.until_hits(2).await;
        for kind in [0, 0, 1, 1, 0] {
            get(&clients[kind], &server.url("/")).await.unwrap();
        }
        assert_eq!(connections_used(&server), [0, 1, 2, 2, 3, 3, 4]);
        gate.open();
        own.await.unwrap().unwrap();
    });
}

#[test]
fn new_tls_files_reach_every_client() {
    alone(async {
        let authority = Authority::new();
        let server = Server::builder().tls(&authority).always(Reply::ok(""));
        install(&server, OriginConfig::new());
        let root = Certificate::from_pem(Authority::new().pem().as_bytes()).unwrap();
        let builder = || Client::builder().tls_certs_merge([root.clone()]);
        let clients = [0, 1].map(|kind| of_kind(kind, builder()));
        for client in &clients {
            let error = get(client, &server.url("/")).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Tls);
        }
        install(&server, OriginConfig::new().ca_file(authority.ca_file()));
        for client in &clients {
            get(client, &server.url("/")).await.unwrap();
        }
        assert_eq!(server.hits(), 2);
    });
}

#[cfg(unix)]
#[test]
fn client_with_a_unix_socket_or_a_layer_never_rides_on_anothers_connection() {
    alone(async {
        watertight::install(Config::new()).unwrap();
        let server = Server::always(Reply::ok(""));
        let folder = tempfile::tempdir().unwrap();
        let builder = || Client::builder().no_proxy();
        let plain = builder().build().unwrap();
        get(&plain, &server.url("/")).await.unwrap();

        let unix = builder().unix_socket(folder.path().join("absent.sock"));
        let error = get(&unix.build().unwrap(), &server.url("/"))
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Connect);
        let layered = builder().connector_layer(tower::layer::util::Identity::new());
        get(&layered.build().unwrap(), &server.url("/"))
            .await
            .unwrap();
        assert_eq!(connections_used(&server), [0, 1]);
    });
}

#[test]
fn client_that_cannot_connect_opens_no_breaker_for_one_that_can() {
    alone(async {
        let server = Server::always(Reply::ok(""));
        let breaker = watertight::BreakerConfig::new().failures(2);
        install(&server, connections(2).breaker(breaker));
        let closed = ClosedPort::new();
        let broken = Client::builder().proxy(Proxy::all(closed.origin()).unwrap());
        let (sound, broken) = (Client::new(), broken.build().unwrap());

        get(&sound, &server.url("/")).await.unwrap();
        for _ in 0..5 {
            let error = get(&broken, &server.url("/")).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Connect);
        }
        get(&sound, &server.url("/")).await.unwrap();
    });
}

#[test]
fn configured_roots_neither_widen_a_clients_own_nor_break_its_rustls_config() {
    alone(async {
        let (configured, own) = (Authority::new(), Authority::new());
        let [internal, outside] =
            [&configured, &own].map(|it| Server::builder().tls(it).always(Reply::ok("")));
        let defaults = OriginConfig::new().ca_file(configured.ca_file());
        watertight::install(Config::new().defaults(defaults)).unwrap();
        get(&Client::new(), &internal.url("/")).await.unwrap();

        let mut roots = rustls::RootCertStore::empty();
        roots.add(own.der()).unwrap();
        let provider = own.server_config(false).crypto_provider().clone();
        let rustls = rustls::ClientConfig::builder_with_provider(provider);
        let rustls = rustls.with_safe_default_protocol_versions().unwrap();
        let rustls = rustls.with_root_certificates(roots).with_no_client_auth();
        for builder in [
            trusting(&own),
            Client::builder().tls_backend_preconfigured(rustls),
        ] {
            let client = builder.build().unwrap();
            get(&client, &outside.url("/")).await.unwrap();
            let error = get(&client, &internal.url("/")).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Tls);
        }
    });
}
