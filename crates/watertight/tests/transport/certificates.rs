use std::fs;

use testkit::{Authority, Reply, Server};
use watertight::{Certificate, ClientBuilder, Config, ErrorKind, Identity, OriginConfig};

use crate::{assert_rejects, builder, failed_dial, get, root, trusting};

fn server(authority: &Authority) -> Server {
    Server::builder().tls(authority).always(Reply::ok("safe"))
}

async fn assert_reaches(builder: ClientBuilder, url: &str) {
    assert_eq!(get(&builder.build().unwrap(), url).await.unwrap(), "safe");
}

#[tokio::test]
async fn unknown_authority_is_rejected_and_the_error_says_how_to_trust_it() {
    let server = server(&Authority::new());

    assert_rejects(builder(), &server.url("/"), "tls.ca_file").await;
    assert_rejects(trusting(&Authority::new()), &server.url("/"), "certificate").await;
    assert_eq!(server.hits(), 0);
}

#[tokio::test]
async fn root_is_trusted_in_every_form_it_may_come_in() {
    let authority = Authority::new();
    let server = server(&authority);
    let pem = authority.pem();
    let from_windows = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let bundle = format!("{}# a comment\n{pem}", Authority::new().pem());

    for roots in [
        vec![Certificate::from_der(&authority.der()).unwrap()],
        vec![Certificate::from_pem(from_windows.as_bytes()).unwrap()],
        vec![Certificate::from_pem(bundle.as_bytes()).unwrap()],
        Certificate::from_pem_bundle(bundle.as_bytes()).unwrap(),
    ] {
        assert_reaches(builder().tls_certs_merge(roots), &server.url("/")).await;
    }
}

#[tokio::test]
async fn one_origins_ca_file_is_not_trusted_for_another() {
    let authority = Authority::new();
    let (ours, other) = (server(&authority), server(&authority));
    let section = OriginConfig::new().ca_file(authority.ca_file());
    let client = builder().origin(ours.origin(), section).build().unwrap();

    assert_eq!(get(&client, &ours.url("/")).await.unwrap(), "safe");
    failed_dial(&client, &other.url("/"), ErrorKind::Tls, "certificate").await;
}

#[tokio::test]
async fn each_danger_flag_waives_only_what_it_names() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let server = server(&authority);
    let url = "https://wrong.test";
    let by = |authority| trusting(authority).resolve("wrong.test", server.addr());

    assert_rejects(by(&authority), url, "not valid for name").await;
    assert_reaches(by(&authority).danger_accept_invalid_hostnames(true), url).await;
    assert_rejects(
        by(&stranger).danger_accept_invalid_hostnames(true),
        url,
        "certificate",
    )
    .await;
    assert_reaches(by(&stranger).danger_accept_invalid_certs(true), url).await;
}

#[tokio::test]
async fn client_certificate_comes_from_the_builder_or_from_files() {
    let authority = Authority::new();
    let server = Server::builder()
        .mutual_tls(&authority)
        .always(Reply::ok("safe"));
    let (url, ours) = (server.url("/"), authority.identity());

    get(&trusting(&authority).build().unwrap(), &url)
        .await
        .unwrap_err();
    assert_eq!(server.hits(), 0);

    let pem = format!("{}{}", ours.key_pem, ours.cert_pem);
    let identity = Identity::from_pem(pem.as_bytes()).unwrap();
    assert_reaches(trusting(&authority).identity(identity), &url).await;

    let section = OriginConfig::new().identity_files(&ours.cert_file, &ours.key_file);
    assert_reaches(trusting(&authority).origin(server.origin(), section), &url).await;
}

#[tokio::test]
async fn reconfigure_reads_the_files_again() {
    let (old, new) = (Authority::new(), Authority::new());
    let server = server(&new);
    let config = Config::new().origin(server.origin(), OriginConfig::new().ca_file(old.ca_file()));
    let client = builder().config(config.clone()).build().unwrap();
    failed_dial(&client, &server.url("/"), ErrorKind::Tls, "certificate").await;

    fs::write(old.ca_file(), new.pem()).unwrap();
    client.reconfigure(config).unwrap();
    assert_eq!(get(&client, &server.url("/")).await.unwrap(), "safe");
}

#[test]
fn bad_file_fails_the_build_and_is_named() {
    let (authority, other) = (Authority::new(), Authority::new());
    let (cert, key) = (
        &authority.identity().cert_file,
        &authority.identity().key_file,
    );
    let section = OriginConfig::new;

    for (section, words) in [
        (
            section().ca_file(cert.with_file_name("absent.pem")),
            "absent.pem",
        ),
        (section().ca_file(key), "client.key\": found no certificate"),
        (
            section().identity_files(cert, cert),
            "found no unencrypted private key",
        ),
        (
            section().identity_files(cert, &other.identity().key_file),
            "cannot be used",
        ),
    ] {
        let error = builder()
            .origin("https://api.test", section)
            .build()
            .unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(
            message.contains("https://api.test") && message.contains(words),
            "{message}"
        );
    }
}

#[test]
fn bad_certificate_in_memory_is_a_builder_error() {
    let authority = Authority::new();
    let junk = Certificate::from_der(b"junk").unwrap();
    for error in [
        Certificate::from_pem(b"").unwrap_err(),
        Certificate::from_pem(&authority.pem().as_bytes()[..100]).unwrap_err(),
        Identity::from_pem(authority.pem().as_bytes()).unwrap_err(),
        builder()
            .tls_certs_merge([root(&authority), junk])
            .build()
            .unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Builder, "{error}");
    }
}
