//! What clients share, and what each keeps.

use std::time::Duration;

use testkit::{Gate, Reply, Server, SilentPort};
use watertight::{Client, Config, ErrorKind, OriginConfig, redirect};

use crate::{alone, connections, connections_used, get, install, start, until_queued};

const SHORT: Duration = Duration::from_millis(50);

#[test]
fn one_cap_and_one_queue_hold_across_clients() {
    alone(async {
        let gate = Gate::new();
        let server = Server::always(Reply::ok("").after(&gate));
        install(&server, connections(2));
        let calls: Vec<_> = (0..10)
            .map(|_| start(&Client::new(), server.url("/")))
            .collect();
        until_queued(&server, 8).await;
        server.until_hits(2).await;
        gate.open();
        for call in calls {
            call.await.unwrap().unwrap();
        }
        assert_eq!((server.hits(), server.sockets().accepted()), (10, 2));
        let stats = Client::new().stats();
        assert_eq!(stats.origins[&server.origin()].counters.requests, 10);
    });
}

#[test]
fn clients_made_for_one_request_reuse_a_connection() {
    alone(async {
        let server = Server::always(Reply::ok(""));
        watertight::install(Config::new()).unwrap();
        for _ in 0..5 {
            get(&Client::new(), &server.url("/")).await.unwrap();
        }
        assert_eq!(connections_used(&server), [0; 5]);
    });
}

#[test]
fn each_client_keeps_its_headers_redirects_and_max_body_on_a_shared_socket() {
    alone(async {
        let server = Server::start(|request| match request.path() {
            "/moved" => Reply::status(302).header("location", "/"),
            _ => Reply::ok("four"),
        });
        install(&server, connections(1));
        let strict = Client::builder().user_agent("strict").max_body(3);
        let strict = strict.redirect(redirect::Policy::none()).build().unwrap();
        let plain = Client::builder().user_agent("plain").build().unwrap();

        assert_eq!(get(&strict, &server.url("/moved")).await.unwrap(), "");
        assert_eq!(get(&plain, &server.url("/moved")).await.unwrap(), "four");
        let error = get(&strict, &server.url("/")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BodyTooLarge);

        let requests = server.requests();
        let agents: Vec<_> = requests
            .iter()
            .filter_map(|it| it.header("user-agent"))
            .collect();
        assert_eq!(agents, ["strict", "plain", "plain", "strict"]);
        assert_eq!(connections_used(&server), [0; 4]);
    });
}

#[test]
fn own_timeouts_replace_the_configured_ones_for_that_client_alone() {
    alone(async {
        let gate = Gate::new();
        let server = Server::always(Reply::ok("late").after(&gate));
        let long = Duration::from_secs(600);
        install(
            &server,
            connections(8).timeout(SHORT * 2).read_timeout(SHORT),
        );
        let patient = Client::builder().timeout(long).read_timeout(long);
        let patient = start(&patient.build().unwrap(), server.url("/"));
        server.until_hits(1).await;

        for (builder, words) in [
            (Client::builder().timeout(long), "`read_timeout` (50ms)"),
            (Client::builder().read_timeout(long), "`timeout`"),
            (
                Client::builder().timeout(long).read_timeout(SHORT / 2),
                "(25ms)",
            ),
        ] {
            let error = get(&builder.build().unwrap(), &server.url("/")).await;
            let error = error.unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
        install(&server, connections(8));
        let hasty = Client::builder().timeout(SHORT).build().unwrap();
        assert!(
            get(&hasty, &server.url("/"))
                .await
                .unwrap_err()
                .is_timeout()
        );

        gate.open();
        assert_eq!(patient.await.unwrap().unwrap(), "late");
    });
}

#[test]
fn short_connect_timeout_fails_only_its_own_client() {
    alone(async {
        let port = SilentPort::ipv4();
        let url = format!("http://{}/", port.addr());
        watertight::install(Config::new()).unwrap();
        let patient = start(&Client::new(), url.clone());
        testkit::until("a dial", || port.connecting() > 0).await;

        let hasty = Client::builder().connect_timeout(SHORT).build().unwrap();
        let error = get(&hasty, &url).await.unwrap_err();
        assert!(error.is_connect() && error.is_timeout(), "{error}");
        assert!(!patient.is_finished());
    });
}

#[test]
fn client_that_wants_no_idle_connection_leaves_none() {
    alone(async {
        let server = Server::always(Reply::ok(""));
        install(&server, connections(2));
        let client = Client::builder().pool_max_idle_per_host(0).build().unwrap();
        get(&client, &server.url("/")).await.unwrap();
        server.until_open(0).await;
    });
}

#[test]
fn timeout_of_zero_is_refused_as_it_is_without_install() {
    alone(async {
        let refusal = || {
            Client::builder()
                .timeout(Duration::ZERO)
                .build()
                .unwrap_err()
        };
        let before = refusal().to_string();
        watertight::install(Config::new()).unwrap();
        assert_eq!(refusal().to_string(), before);
    });
}

#[test]
fn earlier_client_and_one_with_its_own_limits_keep_their_pools() {
    alone(async {
        let server = Server::always(Reply::never());
        let earlier = Client::new();
        install(&server, connections(1));
        let own = [
            Client::builder().config(Config::new()),
            Client::builder().defaults(OriginConfig::new()),
            Client::builder().origin(server.origin(), connections(1)),
            Client::builder().total_connections(8),
        ];
        let own = own.map(|builder| builder.build().unwrap());
        for client in own.iter().chain([&earlier, &Client::new()]) {
            start(client, server.url("/"));
        }
        server.until_hits(6).await;
        let stats = Client::new().stats();
        assert_eq!(stats.origins[&server.origin()].counters.requests, 1);
    });
}

#[test]
fn get_shares_the_limits_even_if_it_was_used_before() {
    alone(async {
        let server = Server::always(Reply::ok(""));
        watertight::get(server.url("/")).await.unwrap();
        install(&server, connections(1));
        get(&Client::new(), &server.url("/")).await.unwrap();
        watertight::get(server.url("/")).await.unwrap();
        assert_eq!(connections_used(&server), [0, 1, 1]);
    });
}

#[test]
fn second_install_changes_the_limits_of_all_and_reconfigure_cannot() {
    alone(async {
        let server = Server::always(Reply::never());
        install(&server, connections(1));
        for _ in 0..4 {
            start(&Client::new(), server.url("/"));
        }
        until_queued(&server, 3).await;
        install(&server, connections(2));
        server.until_hits(2).await;

        // The client's own timeout is not in its `config()`, so it does not reach the others.
        let hasty = Client::builder().timeout(SHORT).build().unwrap();
        let wider = hasty.config().origin(server.origin(), connections(3));
        let error = hasty.reconfigure(wider.clone()).unwrap_err();
        assert!(error.to_string().contains("`install`"), "{error}");
        until_queued(&server, 2).await;
        watertight::install(wider.clone()).unwrap();
        server.until_hits(3).await;
        let expected = Config::new().origin(server.origin(), connections(3));
        assert_eq!(
            format!("{:?}", Client::new().config()),
            format!("{expected:?}")
        );

        let error = watertight::install(wider.total_connections(1)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        until_queued(&server, 1).await;
        assert_eq!(server.sockets().accepted(), 3);
    });
}

#[test]
fn client_cannot_raise_the_configured_max_body() {
    alone(async {
        let server = Server::always(Reply::ok("four"));
        install(&server, connections(1).max_body(3));
        for own in [None, Some(100)] {
            let client = Client::builder().max_body(own).build().unwrap();
            let error = get(&client, &server.url("/")).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::BodyTooLarge);
        }
    });
}
