use std::process::Command;
use std::time::Duration;

use testkit::{Reply, Server};
use watertight::{Client, Config, OriginConfig};

use crate::{builder, client, headers, last};

#[tokio::test]
async fn default_headers_yield_to_the_requests_own() {
    let server = Server::always(Reply::ok(""));
    let defaults = headers(&[("x-a", "1"), ("x-a", "2"), ("x-b", "default")]);
    let client = builder().user_agent("probe/1").default_headers(defaults);
    let request = client.build().unwrap().get(server.url("/"));
    request.header("x-b", "own").send().await.unwrap();

    let seen = last(&server);
    let all = |name| Vec::from_iter(seen.headers.get_all(name));
    assert_eq!(all("x-a"), ["1", "2"]);
    assert_eq!(all("x-b"), ["own"]);
    assert_eq!(all("user-agent"), ["probe/1"]);
    assert_eq!(all("accept"), ["*/*"]);
}

#[tokio::test]
async fn a_default_host_header_replaces_the_usual_one() {
    let server = Server::always(Reply::ok(""));
    let client = builder().default_headers(headers(&[("host", "virtual.test")]));
    client
        .build()
        .unwrap()
        .get(server.url("/"))
        .send()
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(last(&server).headers.get_all("host")),
        ["virtual.test"]
    );
}

#[test]
fn mistakes_are_reported_by_build() {
    for (builder, cause) in [
        (builder().user_agent("a\r\nb: c"), "header"),
        (builder().origin("nowhere", OriginConfig::new()), "nowhere"),
        (builder().total_connections(0), "total_connections"),
        (builder().timeout(Duration::ZERO), "timeout"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(
            error.is_builder() && error.to_string().contains(cause),
            "{error}"
        );
    }
}

#[tokio::test]
async fn setters_are_laid_over_a_config_that_comes_after_them() {
    let server = Server::always(Reply::never());
    let client = builder()
        .timeout(Duration::from_millis(50))
        .config(Config::new().total_connections(7))
        .build()
        .unwrap();

    let error = client.get(server.url("/")).send().await.unwrap_err();
    assert!(error.is_timeout(), "{error}");
    assert_eq!(client.stats().total.limit, 7);
}

#[tokio::test]
async fn the_longest_durations_mean_no_limit() {
    let server = Server::always(Reply::ok("fine"));
    let client = builder()
        .timeout(Duration::MAX)
        .read_timeout(Duration::MAX)
        .connect_timeout(Duration::MAX)
        .pool_idle_timeout(Duration::MAX)
        .tcp_keepalive(Duration::MAX)
        .build()
        .unwrap();

    let own = client.get(server.url("/")).timeout(Duration::MAX);
    for request in [client.get(server.url("/")), own] {
        assert_eq!(request.send().await.unwrap().text().await.unwrap(), "fine");
    }
}

#[tokio::test]
async fn no_idle_connection_is_kept_when_none_is_allowed() {
    let server = Server::always(Reply::ok("fine"));
    let client = builder().pool_max_idle_per_host(0).build().unwrap();
    let response = client.get(server.url("/")).send().await.unwrap();
    assert_eq!(response.text().await.unwrap(), "fine");
    server.until_open(0).await;
}

#[tokio::test]
async fn https_only_refuses_plain_http_unsent() {
    let server = Server::always(Reply::ok(""));
    let client = builder().https_only(true).build().unwrap();
    let error = client.get(server.url("/")).send().await.unwrap_err();
    assert!(error.to_string().contains("https_only"), "{error}");
    assert_eq!(server.sockets().accepted(), 0);
}

#[tokio::test]
async fn resolve_sends_a_name_to_an_address() {
    let server = Server::always(Reply::ok(""));
    let client = builder()
        .resolve("API.test", server.addr())
        .build()
        .unwrap();
    let authority = format!("api.test:{}", server.addr().port());
    let response = client.get(format!("http://{authority}/")).send().await;
    assert_eq!(response.unwrap().remote_addr(), Some(server.addr()));
    assert_eq!(last(&server).authority(), authority);
}

#[test]
fn a_refused_config_leaves_the_old_one_in_force() {
    let client = client();
    client
        .reconfigure(client.config().total_connections(9))
        .unwrap();
    let missing_file = OriginConfig::new().ca_file("no/such/file.pem");
    let bad = client.config().total_connections(5).defaults(missing_file);
    client.reconfigure(bad).unwrap_err();

    assert_eq!(client.stats().total.limit, 9);
    let copy = Client::from_config(client.config()).unwrap();
    assert_eq!(copy.stats().total.limit, 9);
}

/// Runs itself again, since a process cannot safely change its own environment.
#[tokio::test]
async fn the_shared_client_works_in_a_broken_environment() {
    const JUNK: &str = "::not a thing::";
    if std::env::var("SSL_CERT_FILE").is_ok_and(|path| path == JUNK) {
        let server = Server::always(Reply::ok("fine"));
        for _ in 0..2 {
            let response = watertight::get(server.url("/")).await.unwrap();
            assert_eq!(response.text().await.unwrap(), "fine");
        }
        return assert_eq!(server.sockets().accepted(), 1);
    }
    let run = Command::new(std::env::current_exe().unwrap())
        .arg("the_shared_client_works_in_a_broken_environment")
        .envs(["SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY"].map(|name| (name, JUNK)))
        .envs([("NO_PROXY", "127.0.0.1"), ("no_proxy", "127.0.0.1")])
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&run.stdout);
    assert!(report.contains(" 1 passed"), "{report}");
}
