//! The hub's own certificate authority, which signs brokers' certificates and no others.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};

use crate::Keys;

/// Every certificate of the hub's own authority has this name, so a broker can be trusted at any address.
pub const BROKER_NAME: &str = "broker.atoll.internal";

/// A certificate and its private key, in PEM.
#[derive(Clone, Serialize, Deserialize)]
pub struct Certified {
    /// The certificate.
    pub certificate: String,
    /// Its key.
    pub key: String,
}

/// A name that no certificate can have, or a damaged authority.
#[derive(Debug, thiserror::Error)]
#[error("cannot make the broker's certificate")]
pub struct CertificateError(#[from] rcgen::Error);

/// It does not expire, since a site that has been off for years must still trust it.
fn authority() -> CertificateParams {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    authority.distinguished_name.push(DnType::CommonName, "Atoll hub");
    authority
}

pub(crate) fn generate() -> Certified {
    let key = KeyPair::generate().expect("the system gives random bytes");
    let certificate = authority().self_signed(&key).expect("the authority's fields are valid").pem();
    Certified { certificate, key: key.serialize_pem() }
}

impl Keys {
    /// The authority's certificate, in PEM.
    pub fn authority(&self) -> &str {
        &self.authority.certificate
    }

    /// A new certificate for brokers, good for [`BROKER_NAME`] and for these host names and addresses.
    pub fn broker_certificate(&self, hosts: &[String]) -> Result<Certified, CertificateError> {
        let mut broker = CertificateParams::new([&[BROKER_NAME.to_owned()], hosts].concat())?;
        broker.distinguished_name.push(DnType::CommonName, "Atoll broker");
        // Brokers also show it to each other.
        broker.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let (key, issuer) =
            (KeyPair::generate()?, Issuer::new(authority(), KeyPair::from_pem(&self.authority.key)?));
        Ok(Certified { certificate: broker.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }
}
