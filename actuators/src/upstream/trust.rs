//! Which servers' certificates are accepted.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use sendonce_core::{Error, Result};

/// Reading these takes longer than the rest of a cold start, so it waits for a certificate that needs them.
static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        tracing::warn!(%error, "some of the system's certificates could not be read");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    roots
});

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the alternative is a far heavier build")]
pub(crate) fn crypto() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub(super) fn client_config(extra_ca_pems: &[String]) -> Result<ClientConfig> {
    let provider = crypto();
    let algorithms = provider.signature_verification_algorithms;
    let mut trust = Trust { given: Vec::new(), roots: RootCertStore::empty(), algorithms };
    for pem in extra_ca_pems {
        let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
        let certificates = certificates.map_err(|_| bad_certificate("its PEM text is damaged"))?;
        if certificates.is_empty() {
            return Err(bad_certificate("it holds no certificate"));
        }
        for certificate in certificates {
            trust.roots.add(certificate.clone()).map_err(bad_certificate)?;
            trust.given.push(certificate);
        }
    }
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(bad_certificate)?.dangerous().with_custom_certificate_verifier(Arc::new(trust));
    Ok(builder.with_no_client_auth())
}

fn bad_certificate(cause: impl std::fmt::Display) -> Error {
    Error::new(
        "bad_certificate",
        format!("the certificate authority cannot be used: {cause}"),
        "Give --ca a PEM file with a BEGIN CERTIFICATE block.",
    )
}

#[derive(Debug)]
struct Trust {
    given: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let certificate = ParsedCertificate::try_from(end_entity)?;
        let chain_to = |roots| {
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all)
        };
        match chain_to(&self.roots) {
            Ok(()) => {}
            // `openssl req -x509` marks a server's own certificate as a CA. webpki objects to that
            // only after it has checked the dates.
            Err(error) if is_ca_as_server(&error) && self.given.contains(end_entity) => {}
            Err(error) if is_ca_as_server(&error) => return Err(CertificateError::UnknownIssuer.into()),
            Err(_) => chain_to(&SYSTEM_ROOTS)?,
        }
        verify_server_name(&certificate, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn is_ca_as_server(error: &rustls::Error) -> bool {
    let rustls::Error::InvalidCertificate(CertificateError::Other(other)) = error else { return false };
    matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
}
