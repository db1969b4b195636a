//! Decides which servers' certificates are accepted.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::FetchError;

/// Whom to believe, beside the system's certificate authorities.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Trust {
    /// PEM bundles.
    pub(super) authorities: Vec<String>,
    pub(super) skip_verify: bool,
}

impl Trust {
    /// Reads the system's certificates from disk.
    pub(super) fn client_config(&self) -> Result<ClientConfig, FetchError> {
        #[expect(deprecated, reason = "ring is the one provider that the program is built with")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let given = self.certificates()?;
        let check =
            match rustls_platform_verifier::Verifier::new_with_extra_roots(given.clone(), provider.clone()) {
                _ if self.skip_verify => Check::Skip,
                Ok(chains) => Check::Chains(chains),
                Err(_no_authorities) => Check::Refuse,
            };
        let versions =
            ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        let builder = versions.map_err(|error| FetchError::Settings(error.to_string()))?.dangerous();
        Ok(builder
            .with_custom_certificate_verifier(Arc::new(Verifier { check, given, provider }))
            .with_no_client_auth())
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, FetchError> {
        let invalid = || FetchError::Settings("the CA for this host is not a certificate in PEM form".into());
        let mut all = Vec::new();
        for pem in &self.authorities {
            let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
            all.extend(found.ok().filter(|found| !found.is_empty()).ok_or_else(invalid)?);
        }
        let (_, unusable) = RootCertStore::empty().add_parsable_certificates(all.iter().cloned());
        if unusable == 0 { Ok(all) } else { Err(invalid()) }
    }
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    given: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
}

#[derive(Debug)]
enum Check {
    Skip,
    Chains(rustls_platform_verifier::Verifier),
    /// The system has no authorities and none was given. Plain HTTP must still work.
    Refuse,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verdict = match &self.check {
            Check::Skip => Ok(ServerCertVerified::assertion()),
            Check::Chains(chains) => chains.verify_server_cert(certificate, intermediates, name, ocsp, now),
            Check::Refuse => Err(CertificateError::UnknownIssuer.into()),
        };
        match verdict {
            // `openssl req -x509` marks a self-signed certificate as a CA. Helm accepts one that it was
            // given as the server's own; rustls objects, after it has checked the dates.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) => {
                if !self.given.contains(certificate) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
