use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::{ClientConfig, RootCertStore, ServerConfig};
use testkit::{Authority, Server, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use watertight::{Certificate, ErrorKind, OriginConfig, Protocol, Version, tls};

use crate::{assert_rejects, builder, failed_dial, get, http2_origin, trusting};

/// An origin whose one answer on each connection describes the handshake, and its URL.
fn describing(config: ServerConfig) -> (Server, String) {
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let server = Server::builder().raw(move |wire| {
        let handshake = acceptor.accept(wire);
        async move {
            let mut stream = handshake.await?;
            let session = stream.get_ref().1;
            let version = session.protocol_version().unwrap();
            let kind = session.handshake_kind().unwrap();
            let answer =
                format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{version:?} {kind:?}");
            stream.read_u8().await?;
            stream.write_all(answer.as_bytes()).await?;
            stream.shutdown().await?;
            copy(&mut stream, &mut sink()).await.map(drop)
        }
    });
    let url = format!("https://{}", server.addr());
    (server, url)
}

#[tokio::test]
async fn second_connection_resumes_the_session() {
    let authority = Authority::new();
    let (_server, url) = describing(authority.server_config(false));
    let client = trusting(&authority).build().unwrap();

    assert_eq!(get(&client, &url).await.unwrap(), "TLSv1_3 Full");
    assert_eq!(get(&client, &url).await.unwrap(), "TLSv1_3 Resumed");
}

#[tokio::test]
async fn version_bounds_are_kept() {
    let authority = Authority::new();
    let (_server, url) = describing(authority.server_config(false));
    let at_most_1_2 = || trusting(&authority).tls_version_max(tls::Version::TLS_1_2);

    let client = at_most_1_2().tls_version_min(tls::Version::TLS_1_0).build();
    assert_eq!(get(&client.unwrap(), &url).await.unwrap(), "TLSv1_2 Full");
    let client = at_most_1_2().tls_version_min(tls::Version::TLS_1_3).build();
    assert!(client.unwrap_err().to_string().contains("TLS versions"));
}

#[tokio::test]
async fn expired_certificate_is_rejected_though_its_root_is_trusted() {
    let key = rcgen::KeyPair::generate().unwrap();
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let expired = params.self_signed(&key).unwrap();
    let provider = Authority::new()
        .server_config(false)
        .crypto_provider()
        .clone();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![expired.der().clone()], key.into())
        .unwrap();
    let (_server, url) = describing(config);

    let root = Certificate::from_der(expired.der()).unwrap();
    let client = builder().tls_certs_merge([root]).build().unwrap();
    failed_dial(&client, &url, ErrorKind::Tls, "expired").await;
}

#[tokio::test]
async fn alpn_follows_the_origins_protocol_and_then_the_builders() {
    let authority = Authority::new();
    let server = http2_origin(&authority, "");
    let asking = |protocol| OriginConfig::new().protocol(protocol);
    let base = || trusting(&authority);

    for (builder, expected) in [
        (base(), Version::HTTP_2),
        (base().http1_only(), Version::HTTP_11),
        (
            base().origin(server.origin(), asking(Protocol::Http1)),
            Version::HTTP_11,
        ),
        (
            base()
                .http1_only()
                .origin(server.origin(), asking(Protocol::Http2)),
            Version::HTTP_2,
        ),
    ] {
        get(&builder.build().unwrap(), &server.url("/"))
            .await
            .unwrap();
        assert_eq!(server.requests().last().unwrap().version, expected);
    }
}

#[tokio::test]
async fn callers_own_rustls_config_is_used_and_still_negotiates_http2() {
    let authority = Authority::new();
    let server = http2_origin(&authority, "");
    let mut roots = RootCertStore::empty();
    roots.add(authority.der()).unwrap();
    let provider = authority.server_config(false).crypto_provider().clone();
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let preconfigured = || builder().tls_backend_preconfigured(config.clone());

    get(&preconfigured().build().unwrap(), &server.url("/"))
        .await
        .unwrap();
    assert_eq!(server.requests()[0].version, Version::HTTP_2);

    let with_files = preconfigured().defaults(OriginConfig::new().ca_file(authority.ca_file()));
    for misuse in [with_files, builder().tls_backend_preconfigured("a string")] {
        assert!(
            misuse
                .build()
                .unwrap_err()
                .to_string()
                .contains("preconfigured")
        );
    }
}

#[tokio::test]
async fn https_to_a_plain_port_suggests_http() {
    let server = Server::builder().raw(|mut wire| async move {
        wire.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await?;
        copy(&mut wire, &mut sink()).await.map(drop)
    });
    let url = format!("https://{}", server.addr());
    assert_rejects(builder(), &url, "plain http://").await;
}

#[tokio::test]
async fn handshake_that_times_out_is_named_and_ends_in_a_reset() {
    let (ended, mut endings) = mpsc::unbounded_channel();
    let server = Server::builder().raw(move |mut wire| {
        let ended = ended.clone();
        async move {
            ended
                .send(copy(&mut wire, &mut sink()).await)
                .map_err(io::Error::other)
        }
    });
    let client = trusting(&Authority::new()).connect_timeout(Duration::from_millis(500));
    let url = format!("https://{}", server.addr());

    let words = "connect_timeout (500ms) passed while waiting for the TLS handshake";
    failed_dial(&client.build().unwrap(), &url, ErrorKind::Timeout, words).await;
    let ending = within("the close", endings.recv()).await.unwrap();
    assert_eq!(ending.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
}
