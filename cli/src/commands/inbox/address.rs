//! The origin at which approvers open the inbox.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::Path;
use std::str::FromStr;

use sendonce_core::{Error, Result};
use url::Url;

pub const USUAL: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8787));
const FILE: &str = "inbox.url";

/// One at which browsers offer passkeys.
#[derive(Clone)]
pub struct Address(String);

impl Address {
    pub fn local(port: u16) -> Self {
        Self(if port == 80 { "http://localhost".into() } else { format!("http://localhost:{port}") })
    }

    /// That of the inbox which was started last on this ledger.
    pub fn latest(dir: &Path) -> Self {
        let saved = std::fs::read_to_string(dir.join(FILE)).ok().and_then(|text| text.parse().ok());
        saved.unwrap_or_else(|| Self::local(USUAL.port()))
    }

    pub fn remember(&self, dir: &Path) -> Result<()> {
        std::fs::write(dir.join(FILE), &self.0)
            .map_err(|why| Error::new("disk_failed", format!("{FILE}: {why}"), "Check the ledger's folder."))
    }

    pub fn origin(&self) -> &str {
        &self.0
    }

    /// What browsers send as `Host`.
    pub fn authority(&self) -> &str {
        self.0.split_once("://").map_or("", |(_, authority)| authority)
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).map_err(|_| "give a URL, such as https://inbox.example")?;
        let name = url.domain().ok_or("passkeys need a host name, such as localhost, and not an IP address")?;
        let is_local = name == "localhost" || name.ends_with(".localhost");
        if url.scheme() != "https" && !(url.scheme() == "http" && is_local) {
            return Err("passkeys need https, except on localhost");
        }
        let origin = url.origin().ascii_serialization();
        if url.as_str().strip_suffix('/') == Some(&origin) { Ok(Self(origin)) } else { Err("give it with no path") }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/", self.0)
    }
}
