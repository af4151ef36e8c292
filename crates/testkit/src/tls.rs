//! Throwaway certificates.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tempfile::TempDir;

const NAMES: [&str; 4] = ["localhost", "127.0.0.1", "::1", "*.origin.test"];

/// A certificate authority that nothing trusts yet. Its servers' certificates are good for
/// `localhost`, `127.0.0.1`, `::1` and `*.origin.test`. Its files last until it is dropped.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    identity: Identity,
    folder: TempDir,
}

/// A client certificate and its key.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The certificate, as PEM.
    pub cert_pem: String,
    /// The key, as PKCS#8 PEM.
    pub key_pem: String,
    /// A file that holds `cert_pem`.
    pub cert_file: PathBuf,
    /// A file that holds `key_pem`.
    pub key_file: PathBuf,
}

impl Authority {
    /// An authority with a new key.
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(DnType::CommonName, "testkit authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();

        let folder = TempDir::new().expect("a temporary folder");
        write(folder.path(), "ca.pem", &issuer.pem());
        let (cert, key) = issue(&issuer, &["client.test"]);
        let identity = Identity {
            cert_file: write(folder.path(), "client.pem", &cert.pem()),
            key_file: write(folder.path(), "client.key", &key.serialize_pem()),
            cert_pem: cert.pem(),
            key_pem: key.serialize_pem(),
        };
        Self {
            issuer,
            identity,
            folder,
        }
    }

    /// The root certificate, as PEM.
    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// The root certificate, as DER.
    pub fn der(&self) -> CertificateDer<'static> {
        self.issuer.der().clone()
    }

    /// A file that holds [`pem`](Self::pem).
    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("ca.pem")
    }

    /// A client certificate that [`Builder::mutual_tls`](crate::Builder::mutual_tls) accepts.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// For a server of a test's own, with a new certificate from this authority.
    pub fn server_config(&self, verify_clients: bool) -> ServerConfig {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = if verify_clients {
            let mut roots = RootCertStore::empty();
            roots.add(self.der()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .unwrap()
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let (cert, key) = issue(&self.issuer, &NAMES);
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![cert.der().clone()], key)
            .unwrap()
    }
}

impl Default for Authority {
    fn default() -> Self {
        Self::new()
    }
}

fn issue(issuer: &CertifiedIssuer<'_, KeyPair>, names: &[&str]) -> (Certificate, KeyPair) {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(names).unwrap();
    (params.signed_by(&key, issuer).unwrap(), key)
}

fn write(folder: &Path, name: &str, pem: &str) -> PathBuf {
    let path = folder.join(name);
    fs::write(&path, pem).expect("a writable temporary folder");
    path
}
