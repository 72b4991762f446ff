//! The certificates that the gate shows its clients.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData, SerialNumber,
};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use sendonce_core::{Error, Result};
use sha2::{Digest, Sha256};

const MAX_CACHED_HOSTS: usize = 512;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const AUTHORITY_DAYS: u32 = 3650;
/// The longest that every client accepts.
const HOST_DAYS: u32 = 396;

/// One key serves the authority and every host, so a client can trust either the certificate or the key.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
    hosts: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Authority {
    pub fn ephemeral() -> Result<Self> {
        let key = KeyPair::generate().map_err(failed)?;
        let certificate = authority_params(&key)?.self_signed(&key).map_err(failed)?;
        Self::new(key, certificate.into())
    }

    /// Reads what `to_pem` wrote.
    pub fn from_pem(pem: &str) -> Result<Self> {
        let key = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| bad_file("it has no private key"))?;
        let key = KeyPair::try_from(&key).map_err(|_| bad_file("its private key is damaged"))?;
        let certificate =
            CertificateDer::from_pem_slice(pem.as_bytes()).map_err(|_| bad_file("it has no certificate"))?;
        // Hosts' certificates name their issuer after the key, so no other certificate would vouch for them.
        let name = authority_name(&key);
        if !certificate.windows(name.len()).any(|window| window == name.as_bytes()) {
            return Err(bad_file("sendonce did not make its certificate for its key"));
        }
        Self::new(key, certificate)
    }

    fn new(key: KeyPair, certificate: CertificateDer<'static>) -> Result<Self> {
        Ok(Self { issuer: Issuer::new(authority_params(&key)?, key), certificate, hosts: Mutex::default() })
    }

    /// The certificate and the private key.
    pub fn to_pem(&self) -> String {
        self.certificate_pem() + &self.issuer.key().serialize_pem()
    }

    /// The certificate alone, for clients to trust.
    pub fn certificate_pem(&self) -> String {
        let lines: Vec<_> = self.certificate.chunks(48).map(|line| STANDARD.encode(line)).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    }

    /// The value for Chromium's `--ignore-certificate-errors-spki-list`.
    pub fn spki(&self) -> String {
        spki(self.issuer.key())
    }

    /// `host` is a name or an address, as a URL writes it.
    pub(super) fn server_config(&self, host: &str) -> Result<Arc<ServerConfig>> {
        let mut hosts = self.hosts.lock();
        if let Some(config) = hosts.get(host) {
            return Ok(config.clone());
        }
        if hosts.len() >= MAX_CACHED_HOSTS {
            hosts.clear();
        }
        let config = Arc::new(self.certify(host.trim_matches(['[', ']', '.']))?);
        hosts.insert(host.into(), config.clone());
        Ok(config)
    }

    fn certify(&self, host: &str) -> Result<ServerConfig> {
        let key = self.issuer.key();
        let mut params = params("sendonce host", vec![host.into()], HOST_DAYS)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(key, &self.issuer).map_err(failed)?;
        let mut config = ServerConfig::builder_with_provider(crate::upstream::crypto())
            .with_safe_default_protocol_versions()
            .map_err(failed)?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
            .map_err(failed)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config)
    }
}

fn spki(key: &KeyPair) -> String {
    STANDARD.encode(Sha256::digest(key.subject_public_key_info()))
}

fn authority_name(key: &KeyPair) -> String {
    format!("sendonce gate {}", spki(key))
}

fn authority_params(key: &KeyPair) -> Result<CertificateParams> {
    let mut params = params(&authority_name(key), Vec::new(), AUTHORITY_DAYS)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(params)
}

fn params(name: &str, hosts: Vec<String>, days: u32) -> Result<CertificateParams> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_err(failed)?;
    // rcgen would derive the serial from the shared key, and Firefox refuses a serial that it has seen.
    let serial = Sha256::digest(format!("{name} {hosts:?} {now:?}"));
    let mut params = CertificateParams::new(hosts).map_err(failed)?;
    params.serial_number = Some(SerialNumber::from_slice(&serial[..16]));
    params.distinguished_name.push(DnType::CommonName, name);
    // A day early, for clients whose clocks are behind.
    params.not_before = rcgen::date_time_ymd(1970, 1, 1) + now - DAY;
    params.not_after = params.not_before + DAY * days;
    Ok(params)
}

fn failed(cause: impl std::fmt::Display) -> Error {
    let message = format!("the gate cannot make a certificate: {cause}");
    Error::new("certificate_failed", message, "Check the host's name and this machine's clock.")
}

fn bad_file(cause: &str) -> Error {
    let message = format!("the gate's certificate authority cannot be read: {cause}");
    Error::new("bad_authority", message, "Restore the file, or remove it and have clients trust the new certificate.")
}
