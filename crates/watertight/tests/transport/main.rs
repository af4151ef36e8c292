//! From a URL to a connection: addresses, proxies and TLS, against loopback origins.
#![cfg(all(feature = "rustls", feature = "http2"))]

mod addresses;
mod certificates;
mod close_notify;
mod environment;
mod handshake;
mod http1_options;
mod http1_required;
mod http2_options;
#[cfg(target_os = "linux")]
mod interface;
mod layers;
mod mock_proxy;
mod pinned;
mod proxies;
mod self_signed;
#[cfg(feature = "socks")]
mod socks;
mod tls_options;
#[cfg(unix)]
mod unix;

use testkit::{Authority, Reply, Server, within};
use watertight::{Certificate, Client, ClientBuilder, Error, ErrorKind};

/// A builder that ignores the machine's proxy.
fn builder() -> ClientBuilder {
    Client::builder().no_proxy()
}

fn root(authority: &Authority) -> Certificate {
    Certificate::from_pem(authority.pem().as_bytes()).unwrap()
}

fn trusting(authority: &Authority) -> ClientBuilder {
    builder().tls_certs_only([root(authority)])
}

/// An origin that answers `body` over TLS and HTTP/2.
fn http2_origin(authority: &Authority, body: &'static str) -> Server {
    let server = Server::builder().tls(authority).http2();
    server.always(Reply::ok(body))
}

async fn get(client: &Client, url: &str) -> watertight::Result<String> {
    within(url, async { client.get(url).send().await?.text().await }).await
}

/// The error of a dial that must fail with `kind`, and say `words`.
async fn failed_dial(client: &Client, url: &str, kind: ErrorKind, words: &str) -> Error {
    let error = get(client, url).await.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
    assert!(
        error.is_connect() && !error.may_have_been_sent(),
        "{error:?}"
    );
    error
}

async fn assert_rejects(builder: ClientBuilder, url: &str, words: &str) {
    failed_dial(&builder.build().unwrap(), url, ErrorKind::Tls, words).await;
}

/// The certificate that answers for `url` must be refused as another host's.
async fn assert_name_mismatch(client: &Client, url: &str) {
    failed_dial(client, url, ErrorKind::Tls, "not valid for name").await;
}
