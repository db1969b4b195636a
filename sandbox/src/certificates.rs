//! TLS certificates for loopback servers.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// A new authority, and a certificate from it for `127.0.0.1` and `localhost`.
#[derive(Clone)]
pub struct Certificates {
    /// What a client must trust.
    pub ca_pem: String,
    /// The server's certificate.
    pub cert_pem: String,
    /// The server's private key.
    pub key_pem: String,
}

impl Certificates {
    /// Makes new keys and signs both certificates.
    pub fn new() -> Self {
        Self::generate().expect("cannot make certificates")
    }

    fn generate() -> Result<Self, rcgen::Error> {
        let (ca_key, key) = (KeyPair::generate()?, KeyPair::generate()?);
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        ca.distinguished_name.push(DnType::CommonName, "Atoll sandbox authority");
        let leaf = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        Ok(Self {
            ca_pem: ca.self_signed(&ca_key)?.pem(),
            cert_pem: leaf.signed_by(&key, &Issuer::new(ca, ca_key))?.pem(),
            key_pem: key.serialize_pem(),
        })
    }

    pub(crate) fn acceptor(&self) -> tokio_rustls::TlsAcceptor {
        let certificate =
            CertificateDer::from_pem_slice(self.cert_pem.as_bytes()).expect("cert_pem is not PEM");
        let key = PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes()).expect("key_pem is not PEM");
        let config = rustls::ServerConfig::builder_with_provider(crypto().into());
        let config =
            config.with_safe_default_protocol_versions().expect("ring speaks TLS").with_no_client_auth();
        Arc::new(config.with_single_cert(vec![certificate], key).expect("the key does not fit")).into()
    }
}

impl Default for Certificates {
    fn default() -> Self {
        Self::new()
    }
}

/// Must come before the first TLS client or server is made.
pub(crate) fn install_crypto() {
    let _already_installed = crypto().install_default();
}

#[expect(deprecated, reason = "loopback servers need no post-quantum key exchange")]
fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
