//! Lists of revoked certificates.

use std::fmt;

use rustls_pki_types::CertificateRevocationListDer;

use super::sections;
use crate::error::Result;

/// The certificates that an authority has revoked, for
/// [`tls_crls_only`](crate::ClientBuilder::tls_crls_only).
#[derive(Clone, PartialEq, Eq)]
pub struct CertificateRevocationList(pub(super) Vec<CertificateRevocationListDer<'static>>);

impl CertificateRevocationList {
    /// Reads PEM. If it holds several lists, all apply. They are checked when the client is built.
    pub fn from_pem(pem: &[u8]) -> Result<Self> {
        sections(pem, "revocation list").map(Self)
    }

    /// Reads each list in a PEM bundle.
    pub fn from_pem_bundle(pem: &[u8]) -> Result<Vec<Self>> {
        let each = Self::from_pem(pem)?.0.into_iter();
        Ok(each.map(|der| Self(vec![der])).collect())
    }
}

impl fmt::Debug for CertificateRevocationList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CertificateRevocationList")
            .finish_non_exhaustive()
    }
}
