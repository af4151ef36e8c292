use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use testkit::{Authority, Reply, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;
use watertight::tls::{CertificateRevocationList, TlsInfo, Version};
use watertight::{Certificate, ClientBuilder, Proxy};

use crate::mock_proxy::MockProxy;
use crate::{assert_rejects, builder, get, http2_origin, trusting};

/// An origin that answers with the name that the handshake asked for.
fn naming(config: ServerConfig) -> Server {
    let acceptor = TlsAcceptor::from(Arc::new(config));
    Server::builder().raw(move |wire| {
        let accepted = acceptor.accept(wire);
        async move {
            let mut stream = accepted.await?;
            let name = stream.get_ref().1.server_name().unwrap_or("no name");
            let head = format!(
                "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{name}",
                name.len()
            );
            stream.read_u8().await?;
            stream.write_all(head.as_bytes()).await?;
            stream.read_to_end(&mut Vec::new()).await.map(drop)
        }
    })
}

/// An authority that can revoke, and an origin with its certificate number 7, for `a.test`.
struct Revoking {
    issuer: CertifiedIssuer<'static, KeyPair>,
    leaf: CertificateDer<'static>,
    server: Server,
}

impl Revoking {
    fn new(name: &str) -> Self {
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
        let mut leaf = CertificateParams::new(["a.test".to_owned()]).unwrap();
        leaf.serial_number = Some(7.into());
        let key = KeyPair::generate().unwrap();
        let leaf = leaf.signed_by(&key, &issuer).unwrap().der().clone();
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![leaf.clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            );
        let server = naming(config.unwrap());
        Self {
            issuer,
            leaf,
            server,
        }
    }

    fn revoking(&self, serial: u64) -> CertificateRevocationList {
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(4000, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![RevokedCertParams {
                serial_number: serial.into(),
                revocation_time: date_time_ymd(2020, 1, 1),
                reason_code: None,
                invalidity_date: None,
            }],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        let pem = list.signed_by(&self.issuer).unwrap().pem().unwrap();
        let from_windows = format!(
            "\u{feff}{}",
            pem.replace("\r\n", "\n").replace('\n', "\r\n")
        );
        CertificateRevocationList::from_pem(from_windows.as_bytes()).unwrap()
    }

    fn builder(&self) -> ClientBuilder {
        builder()
            .tls_certs_only([Certificate::from_der(self.issuer.der()).unwrap()])
            .resolve("a.test", self.server.addr())
            .resolve("b.test", self.server.addr())
    }

    fn rustls_config(&self) -> ClientConfig {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth()
    }
}

#[tokio::test]
async fn a_certificate_passes_only_if_its_authoritys_list_does_not_revoke_it() {
    let (ca, other) = (Revoking::new("ours"), Revoking::new("other"));
    let with = |list| ca.builder().add_crl(list);
    let for_any_name = |list| with(list).danger_accept_invalid_hostnames(true);

    let client = with(ca.revoking(8)).build().unwrap();
    assert_eq!(get(&client, "https://a.test").await.unwrap(), "a.test");
    assert_rejects(with(ca.revoking(8)), "https://b.test", "not valid for name").await;
    assert_rejects(with(ca.revoking(7)), "https://a.test", "Revoked").await;
    assert_rejects(with(other.revoking(8)), "https://a.test", "each authority").await;

    let client = for_any_name(ca.revoking(8)).build().unwrap();
    assert_eq!(get(&client, "https://b.test").await.unwrap(), "b.test");
    assert_rejects(for_any_name(ca.revoking(7)), "https://b.test", "Revoked").await;
}

#[test]
fn a_revocation_list_that_would_not_apply_fails_the_build() {
    let ca = Revoking::new("ours");
    let damaged = b"-----BEGIN X509 CRL-----\nAAAA\n-----END X509 CRL-----\n";
    let damaged = CertificateRevocationList::from_pem_bundle(damaged).unwrap();
    for (builder, words) in [
        (builder(), "tls_certs_only"),
        (
            ca.builder().danger_accept_invalid_certs(true),
            "invalid certificates",
        ),
        (
            ca.builder().tls_backend_preconfigured(ca.rustls_config()),
            "preconfigured",
        ),
        (ca.builder().add_crls(damaged), "cannot be used"),
    ] {
        let error = builder.add_crl(ca.revoking(7)).build().unwrap_err();
        assert!(
            error.is_builder() && error.to_string().contains(words),
            "{error}"
        );
    }
    assert!(CertificateRevocationList::from_pem(ca.issuer.pem().as_bytes()).is_err());
}

#[tokio::test]
async fn without_sni_the_name_is_not_sent_and_is_still_checked() {
    let ca = Revoking::new("ours");
    let preconfigured = || ca.builder().tls_backend_preconfigured(ca.rustls_config());

    for (builder, seen) in [
        (ca.builder(), "a.test"),
        (ca.builder().tls_sni(false), "no name"),
        (preconfigured().tls_sni(false), "no name"),
    ] {
        assert_eq!(
            get(&builder.build().unwrap(), "https://a.test")
                .await
                .unwrap(),
            seen
        );
    }
    assert_rejects(
        ca.builder().tls_sni(false),
        "https://b.test",
        "not valid for name",
    )
    .await;
}

async fn info(builder: ClientBuilder, url: &str) -> Option<TlsInfo> {
    let response = builder.build().unwrap().get(url).send().await.unwrap();
    response.extensions().get().cloned()
}

#[tokio::test]
async fn tls_info_holds_the_origins_certificate_and_version() {
    let ca = Revoking::new("ours");
    assert!(info(ca.builder(), "https://a.test").await.is_none());

    for version in [Version::TLS_1_2, Version::TLS_1_3] {
        let builder = ca.builder().tls_info(true).tls_version_max(version);
        let info = info(builder, "https://a.test").await.unwrap();
        assert_eq!(info.peer_certificate(), Some(&ca.leaf[..]));
        assert_eq!(info.version(), Some(version));
    }
}

#[tokio::test]
async fn tls_info_comes_with_every_http2_response_and_never_describes_a_proxy() {
    let authority = Authority::new();
    let secure = http2_origin(&authority, "");
    let client = trusting(&authority).tls_info(true).build().unwrap();
    for _ in 0..2 {
        let response = client.get(secure.url("/")).send().await.unwrap();
        assert!(response.extensions().get::<TlsInfo>().is_some());
    }

    let plain = Server::always(Reply::ok(""));
    let proxy = MockProxy::to(&plain, Some(&authority));
    let builder = trusting(&authority).proxy(Proxy::all(&proxy.url).unwrap());
    assert!(
        info(builder.tls_info(true), &plain.url("/"))
            .await
            .is_none()
    );
}
