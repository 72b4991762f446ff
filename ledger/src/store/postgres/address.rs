//! Which database, and how to know it.

use std::net::IpAddr;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use sendonce_core::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

/// It may hold a password, so it has no `Debug` and no error repeats it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    url: String,
    /// Certificate authorities in PEM, kept here so that a copy of the folder needs no other file.
    authorities: String,
    /// Whether the system's authorities count too.
    system: bool,
}

impl Address {
    /// `authorities` count beside the system's, unless the URL has an `sslrootcert`, which then counts alone.
    pub fn new(url: &str, authorities: &[String]) -> Result<Self> {
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err(refuse("it does not start with postgres://"));
        }
        let (url, root) = without(url, "sslrootcert");
        let address = match root.filter(|root| root != "system") {
            None => Self { url, authorities: authorities.join("\n"), system: true },
            Some(path) => {
                let pem = std::fs::read_to_string(&path).map_err(|why| refuse(format!("{path}: {why}")))?;
                Self { url, authorities: pem, system: false }
            }
        };
        address.settings().map(|_| address)
    }

    /// Off this machine there is TLS unless the URL says `sslmode=disable`, and TLS always checks the server's name.
    pub(super) fn settings(&self) -> Result<(Config, MakeRustlsConnect)> {
        let (url, mode) = without(&self.url, "sslmode");
        let mut config: Config = url.parse().map_err(|_| refuse("it has an unknown option, or a part is malformed"))?;
        if config.get_hosts().is_empty() {
            return Err(refuse("it names no host"));
        }
        let is_local =
            config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let needs_tls = match mode.as_deref() {
            Some("disable") => false,
            None | Some("allow" | "prefer") => !is_local || !self.system,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(_) => return Err(refuse("its sslmode is none of disable, require and verify-full")),
        };
        config.ssl_mode(if needs_tls { SslMode::Require } else { SslMode::Disable });
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);

        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(self.authorities.as_bytes()).flatten());
        if !self.system && roots.is_empty() {
            return Err(refuse("its sslrootcert holds no certificate"));
        }
        if self.system && needs_tls {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but the alternative is a far heavier build"
        )]
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(refuse)?;
        Ok((config, MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth())))
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()),
        Host::Unix(_) => true,
    }
}

/// Takes out a parameter that libpq knows and the client library does not.
fn without(url: &str, name: &str) -> (String, Option<String>) {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let value_of =
        |pair: &str| Some(percent_decode_str(pair.strip_prefix(name)?.strip_prefix('=')?).decode_utf8_lossy().into());
    let kept: Vec<_> = query.split('&').filter(|pair| !pair.is_empty() && value_of(pair).is_none()).collect();
    (format!("{base}?{}", kept.join("&")).trim_end_matches('?').into(), query.rsplit('&').find_map(value_of))
}

fn refuse(why: impl std::fmt::Display) -> Error {
    let hint = "Write postgres://USER:PASSWORD@HOST/DATABASE, with any ?, @, / or % in the password percent-encoded.";
    Error::new("bad_store", format!("the store's URL cannot be used: {why}"), hint)
}
