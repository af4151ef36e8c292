use std::time::Duration;

use testkit::{ClosedPort, Gate, Reply, Server, within};
use watertight::header::HeaderValue;
use watertight::redirect::Policy;
use watertight::{ErrorKind, Method};

use crate::{builder, client, client_with, headers, last, one_slot, redirect, stream};

/// Redirects `/` to `/end` with `status`.
fn hop(status: u16) -> Server {
    Server::start(move |request| match request.path() {
        "/" => redirect(status, "end"),
        _ => Reply::ok(""),
    })
}

#[tokio::test]
async fn the_status_decides_what_becomes_of_the_method_and_body() {
    for (status, sent, arrives, body) in [
        (301, Method::POST, Method::GET, ""),
        (302, Method::POST, Method::GET, ""),
        (302, Method::PUT, Method::PUT, "body"),
        (303, Method::PUT, Method::GET, ""),
        (303, Method::HEAD, Method::HEAD, ""),
        (307, Method::POST, Method::POST, "body"),
        (308, Method::POST, Method::POST, "body"),
    ] {
        let server = hop(status);
        let request = client().request(sent, server.url("/")).body("body");
        let response = request.header("content-type", "a/b").send().await.unwrap();
        assert_eq!(response.url().as_str(), server.url("/end"));

        let seen = last(&server);
        assert_eq!(
            (&seen.method, &seen.body[..]),
            (&arrives, body.as_bytes()),
            "{status}"
        );
        assert_eq!(seen.header("content-type").is_some(), !body.is_empty());
    }
}

#[tokio::test]
async fn a_spent_stream_follows_only_a_redirect_that_needs_no_body() {
    for (status, ends_with) in [(307, 307), (303, 200)] {
        let server = hop(status);
        let request = client().post(server.url("/")).body(stream("once"));
        assert_eq!(request.send().await.unwrap().status(), ends_with);
    }
}

#[tokio::test]
async fn two_origins_with_one_slot_each_can_redirect_to_each_other() {
    let gate = Gate::new();
    let servers = [(); 2].map(|()| Server::always(Reply::never()));
    for (server, other) in [(&servers[0], &servers[1]), (&servers[1], &servers[0])] {
        // Too large to be read ahead, so only dropping the response frees the slot.
        let away = redirect(302, other.url("/end"))
            .chunk(vec![0; 1 << 20])
            .after(&gate);
        server.set_handler(move |request| match request.path() {
            "/" => away.clone(),
            _ => Reply::ok("done"),
        });
    }
    let client = client_with(one_slot());
    let calls = servers
        .each_ref()
        .map(|server| tokio::spawn(client.get(server.url("/")).send()));
    for server in &servers {
        server.until_hits(1).await;
    }
    gate.open();

    for call in calls {
        let response = within("both calls", call).await.unwrap().unwrap();
        assert_eq!(response.text().await.unwrap(), "done");
    }
}

#[tokio::test]
async fn credentials_stay_behind_at_another_port_or_host_and_do_not_return() {
    const SECRETS: [&str; 4] = [
        "authorization",
        "cookie",
        "proxy-authorization",
        "x-api-key",
    ];
    let mut secrets = headers(&SECRETS.map(|name| (name, "secret")));
    secrets.get_mut("x-api-key").unwrap().set_sensitive(true);
    secrets.insert("x-plain", HeaderValue::from_static("kept"));

    let (home, away) = (hop(302), hop(302));
    let other_host = format!("http://other.test:{}/", home.addr().port());
    for (elsewhere, as_defaults) in [
        (away.url("/"), false),
        (away.url("/"), true),
        (other_host, false),
    ] {
        let back = redirect(302, home.url("/back"));
        away.set_reply(back.clone());
        home.set_handler(move |request| match request.path() {
            "/start" => redirect(302, "/same"),
            "/same" => redirect(302, &elsewhere),
            "/back" => Reply::ok(""),
            _ => back.clone(),
        });
        let (defaults, own) = match as_defaults {
            true => (secrets.clone(), headers(&[])),
            false => (headers(&[]), secrets.clone()),
        };
        let client = builder()
            .resolve("other.test", home.addr())
            .default_headers(defaults);
        let request = client.build().unwrap().get(home.url("/start")).headers(own);
        assert_eq!(request.send().await.unwrap().url().path(), "/back");
    }

    assert_eq!(home.hits() + away.hits(), 12);
    for seen in [home.requests(), away.requests()].concat() {
        let trusted = matches!(seen.path(), "/start" | "/same");
        for name in SECRETS {
            assert_eq!(
                seen.header(name).is_some(),
                trusted,
                "{name} at {}",
                seen.path()
            );
        }
        assert_eq!(seen.header("x-plain"), Some("kept"));
    }
}

#[cfg(feature = "rustls")]
#[tokio::test]
async fn leaving_https_drops_credentials_and_referer_or_fails_under_https_only() {
    let authority = testkit::Authority::new();
    let plain = Server::always(Reply::ok(""));
    let secure = Server::builder()
        .tls(&authority)
        .always(redirect(302, plain.url("/")));
    let call = |https_only| {
        let root = watertight::Certificate::from_pem(authority.pem().as_bytes()).unwrap();
        let client = builder().tls_certs_only([root]).https_only(https_only);
        let request = client.build().unwrap().get(secure.url("/"));
        request.bearer_auth("secret").header("cookie", "a=b").send()
    };

    assert!(call(true).await.unwrap_err().is_redirect());
    assert_eq!(plain.hits(), 0);
    call(false).await.unwrap();
    for name in ["authorization", "cookie", "referer"] {
        assert_eq!(last(&plain).header(name), None);
    }
}

#[tokio::test]
async fn another_origin_is_told_no_path_in_referer_and_gets_its_own_host() {
    let away = hop(302);
    let home = Server::always(redirect(302, away.url("/?page=2")));
    let request = client()
        .get(home.url("/?token=secret"))
        .header("host", "home.test");
    request.send().await.unwrap();

    let seen = away.requests();
    assert_eq!(seen[0].header("referer").unwrap(), home.url("/"));
    assert_eq!(seen[0].authority(), away.addr().to_string());
    assert_eq!(seen[1].header("referer").unwrap(), away.url("/?page=2"));
}

#[tokio::test]
async fn a_policy_limits_stops_or_fails_a_loop() {
    let give_up = Policy::custom(|attempt| attempt.error("not there"));
    for (policy, hits, fails) in [
        (Policy::default(), 11, true),
        (Policy::limited(2), 3, true),
        (Policy::none(), 1, false),
        (give_up, 1, true),
    ] {
        let server = Server::always(redirect(302, "/"));
        let client = builder().redirect(policy).build().unwrap();
        let result = client.get(server.url("/")).send().await;
        let redirect_error =
            |error: watertight::Error| error.is_redirect() && error.may_have_been_sent();
        assert_eq!(
            (server.hits(), result.is_err_and(redirect_error)),
            (hits, fails)
        );
    }
}

#[tokio::test]
async fn a_useless_location_returns_the_redirect_and_a_foreign_scheme_fails() {
    let server = Server::always(Reply::status(302));
    let call = || client().get(server.url("/")).send();
    assert_eq!(call().await.unwrap().status(), 302);
    server.set_reply(redirect(302, "http://["));
    assert_eq!(call().await.unwrap().status(), 302);
    server.set_reply(redirect(302, "file:///nothing"));
    assert_eq!(call().await.unwrap_err().kind(), ErrorKind::Redirect);
}

#[tokio::test]
async fn a_hop_that_cannot_connect_still_says_that_the_request_was_sent() {
    let closed = ClosedPort::new();
    let server = Server::always(redirect(303, closed.origin()));
    let error = client().post(server.url("/")).send().await.unwrap_err();
    assert!(
        error.is_connect() && error.may_have_been_sent(),
        "{error:?}"
    );
    assert_eq!(error.origin().unwrap().as_str(), closed.origin());
}

#[tokio::test]
async fn one_timeout_covers_every_hop() {
    let server = Server::always(redirect(302, "/").delay(Duration::from_millis(60)));
    let client = builder()
        .timeout(Duration::from_millis(200))
        .build()
        .unwrap();
    let error = client.get(server.url("/")).send().await.unwrap_err();
    assert!(error.is_timeout(), "{error}");
    assert!(server.hits() <= 4);
}

#[tokio::test]
async fn a_hop_is_judged_by_its_own_origins_settings() {
    let inside = Server::always(Reply::ok("private"));
    let outside = Server::always(redirect(302, inside.url("/")));
    let public_only = |on| watertight::OriginConfig::new().public_only(on);
    let client = builder()
        .defaults(public_only(true))
        .origin(outside.origin(), public_only(false));
    let error = client
        .build()
        .unwrap()
        .get(outside.url("/"))
        .send()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddressDenied);
    assert_eq!((outside.hits(), inside.sockets().accepted()), (1, 0));
}
