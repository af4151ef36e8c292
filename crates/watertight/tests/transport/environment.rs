//! Variables belong to a whole process, so each case runs this test binary again.

use std::env;
use std::process::Command;

use rustls::crypto::CryptoProvider;
use testkit::{Authority, Reply, Server};
use watertight::Client;

use crate::{get, root};

/// What a new client gets from `url`, in a process with only these variables.
pub(crate) fn fetched_under(variables: &[(&str, &str)], url: &str) -> String {
    let output = Command::new(env::current_exe().unwrap())
        .args(["environment::child", "--exact", "--ignored", "--nocapture"])
        .env_clear()
        .envs(variables.iter().copied())
        .env("CHILD_URL", url)
        .output()
        .unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    let fetched = String::from_utf8(output.stderr).unwrap();
    // A test binary succeeds when its filter matches no test, so its exit status proves nothing.
    assert!(
        report.contains("test result: ok. 1 passed"),
        "the child did not run and pass: {report}{fetched}"
    );
    fetched
}

#[tokio::test]
#[ignore = "the other tests here run it"]
async fn child() {
    let Ok(url) = env::var("CHILD_URL") else {
        return;
    };
    if env::var("CHILD_BAD_PROVIDER").is_ok() {
        let config = Authority::new().server_config(false);
        let mut provider = CryptoProvider::clone(config.crypto_provider());
        provider.cipher_suites.clear();
        provider.install_default().unwrap();
    }
    let client = match env::var("CHILD_ROOT").as_deref() {
        Ok("merge") => Client::builder().tls_certs_merge([root(&Authority::new())]),
        Ok("only") => Client::builder().tls_certs_only([root(&Authority::new())]),
        _ => Client::builder(),
    };
    let client = client.tls_sslkeylogfile(env::var("CHILD_LOGS_KEYS").is_ok());
    let result = get(&client.build().unwrap(), &url).await;
    eprint!("{}", result.unwrap_or_else(|error| error.to_string()));
}

#[test]
fn proxy_variables_are_followed() {
    let (proxy, origin) = (
        Server::always(Reply::ok("proxy")),
        Server::always(Reply::ok("direct")),
    );
    let (proxy, url) = (&*proxy.origin(), origin.url("/"));

    for (variables, expected) in [
        (&[("HTTP_PROXY", proxy)][..], "proxy"),
        (&[("all_proxy", proxy)], "proxy"),
        (&[("HTTPS_PROXY", proxy)], "direct"),
        (&[("HTTP_PROXY", &format!(" {proxy}/\r"))], "proxy"),
        (&[("HTTP_PROXY", ""), ("ALL_PROXY", proxy)], "proxy"),
        (&[("HTTP_PROXY", proxy), ("ALL_PROXY", "::")], "proxy"),
        (&[("HTTP_PROXY", "")], "direct"),
        (
            &[("HTTP_PROXY", proxy), ("REQUEST_METHOD", "GET")],
            "direct",
        ),
        (&[("HTTP_PROXY", "::"), ("NO_PROXY", "*")], "direct"),
        (
            &[("http_proxy", proxy), ("NO_PROXY", "other.test")],
            "proxy",
        ),
        (&[("http_proxy", proxy), ("NO_PROXY", "*")], "direct"),
        (
            &[("http_proxy", proxy), ("no_proxy", "::1, 127.0.0.0/8")],
            "direct",
        ),
    ] {
        assert_eq!(fetched_under(variables, &url), expected, "{variables:?}");
    }
}

#[test]
fn unusable_proxy_variable_fails_the_request_rather_than_going_direct() {
    let origin = Server::always(Reply::ok("direct"));

    for (name, value, cause) in [
        ("ALL_PROXY", "socks6://user:hunter2@127.0.0.1:1", "socks5"),
        ("http_proxy", "htp://user:hunter2@127.0.0.1:1", "http://"),
        ("HTTP_PROXY", "user:hunter2@127.0.0.1:99999", "port"),
    ] {
        let message = fetched_under(&[(name, value)], &origin.url("/"));
        assert!(
            message.contains(name) && message.contains(cause),
            "{message}"
        );
        assert!(!message.contains("hunter2"), "{message}");
    }
    assert_eq!(origin.sockets().accepted(), 0);
}

#[test]
fn system_roots_are_trusted_unless_the_client_lists_its_only_roots() {
    let authority = Authority::new();
    let server = Server::builder().tls(&authority).always(Reply::ok("safe"));
    let file = authority.ca_file();
    let with = |root| {
        let variables = [
            ("SSL_CERT_FILE", file.to_str().unwrap()),
            ("CHILD_ROOT", root),
        ];
        fetched_under(&variables, &server.url("/"))
    };

    assert_eq!(with(""), "safe");
    assert_eq!(with("merge"), "safe");
    assert!(with("only").contains("invalid peer certificate"));
}

#[test]
fn machine_without_roots_builds_a_client_and_says_what_https_lacks() {
    let authority = Authority::new();
    let plain = Server::always(Reply::ok("plain"));
    let secure = Server::builder().tls(&authority).always(Reply::ok(""));
    let no_certificates = authority.identity().key_file.to_str().unwrap();
    let variables = [("SSL_CERT_FILE", no_certificates)];

    assert_eq!(fetched_under(&variables, &plain.url("/")), "plain");
    let message = fetched_under(&variables, &secure.url("/"));
    assert!(
        message.contains("this machine has no root certificates"),
        "{message}"
    );
}

#[test]
fn provider_that_rustls_rejects_fails_only_https() {
    let plain = Server::always(Reply::ok("plain"));
    let secure = Server::builder()
        .tls(&Authority::new())
        .always(Reply::ok(""));
    let variables = [("CHILD_BAD_PROVIDER", "1")];

    assert_eq!(fetched_under(&variables, &plain.url("/")), "plain");
    let message = fetched_under(&variables, &secure.url("/"));
    assert!(message.contains("installed crypto provider"), "{message}");
}

#[test]
fn keys_are_logged_only_if_the_client_asks() {
    let authority = Authority::new();
    let server = Server::builder().tls(&authority).always(Reply::ok("safe"));
    let (roots, folder) = (authority.ca_file(), tempfile::tempdir().unwrap());
    let log = folder.path().join("keys");
    let with = |option| {
        let variables = [
            ("SSL_CERT_FILE", roots.to_str().unwrap()),
            ("SSLKEYLOGFILE", log.to_str().unwrap()),
            (option, "1"),
        ];
        assert_eq!(fetched_under(&variables, &server.url("/")), "safe");
        std::fs::read_to_string(&log).unwrap_or_default()
    };

    assert_eq!(with("CHILD_NOTHING"), "");
    assert!(with("CHILD_LOGS_KEYS").contains("CLIENT_TRAFFIC_SECRET_0"));
}
