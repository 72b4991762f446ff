//! `gate`: the same promises for a browser or client that something else drives.

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sendonce_actuators::gate::{Authority, Gate};
use sendonce_actuators::live::Relay;
use sendonce_actuators::web::Filter;
use sendonce_core::{Error, Result, text};
use serde::Serialize;

use super::Context;
use crate::doors::resident::Options;
use crate::files;
use crate::output::Present;

const KEY: &str = "gate.key";
const CERTIFICATE: &str = "gate.pem";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serves as an HTTP and HTTPS proxy, through which each write is an effect.
    Gate(Listen),
}

#[derive(clap::Args)]
pub struct Listen {
    /// Such as 127.0.0.1:8080. Port 0 picks a free one.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Permit an address that other machines can reach. The gate asks no client who it is.
    #[arg(long)]
    expose: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
struct Listening {
    address: SocketAddr,
    proxy: String,
    certificate: String,
    /// For Chromium's `--ignore-certificate-errors-spki-list`.
    spki: String,
}

impl Present for Listening {
    fn lines(&self) -> Vec<String> {
        let Self { proxy, spki, .. } = self;
        let certificate = text::shell(&self.certificate);
        vec![
            format!("The gate is at {proxy}. Have its clients trust {certificate}:"),
            format!("  curl --proxy {proxy} --noproxy '' --cacert {certificate} URL"),
            format!(
                "  chromium --proxy-server={proxy} '--proxy-bypass-list=<-loopback>' \
                --ignore-certificate-errors-spki-list={spki} --user-data-dir=FOLDER"
            ),
            format!(
                "  HTTP_PROXY={proxy} HTTPS_PROXY={proxy} SSL_CERT_FILE={certificate} NODE_EXTRA_CA_CERTS={certificate} PROGRAM"
            ),
        ]
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let Self::Gate(Listen { listen, expose, options }) = self;
        if !listen.ip().is_loopback() && !expose {
            let message = format!("other machines could use a gate on {listen}");
            return Err(Error::new("bad_address", message, "Use 127.0.0.1, or pass --expose if you mean that."));
        }
        let call = context.reside("gate", options).await?;
        let (host, ledger) = (&call.host, &call.host.ledger);
        let (authority, certificate) = authority(ledger.dir())?;
        let (means, spki) = (host.web.means(&*ledger.shared()?)?, authority.spki());
        let (filter, writes) = Filter::new(ledger.clone(), means.clone());
        let gate = Gate::listen(listen, Arc::new(authority), means.upstream, filter.clone()).await?;
        let (address, certificate) = (gate.address(), certificate.to_string_lossy().into());
        context.output.print(&Listening { address, proxy: format!("http://{address}"), certificate, spki });
        let relay = Relay::new(ledger.clone(), host.surfaces.holds.clone(), "gate", call.caller.clone());
        relay.serve(&filter, writes, &call.cancel, |_, _| ()).await;
        ledger.durable().await.map(|()| 0)
    }
}

/// The ledger's certificate authority, made on first use, and the path of its certificate.
fn authority(dir: &Path) -> Result<(Authority, PathBuf)> {
    let unwritable = |why: std::io::Error| {
        Error::new("disk_failed", format!("the gate's certificate cannot be kept: {why}"), "Check the ledger's folder.")
    };
    // A temporary file is private from the start.
    let draft = |content: String| {
        let mut file = tempfile::NamedTempFile::new_in(dir).map_err(unwritable)?;
        file.write_all(content.as_bytes()).and_then(|()| file.as_file().sync_all()).map_err(unwritable)?;
        Ok::<_, Error>(file)
    };
    let key = dir.join(KEY);
    // Another gate may be starting, and then the first key stands.
    if !key.exists()
        && let Err(lost) = draft(Authority::ephemeral()?.to_pem())?.persist_noclobber(&key)
        && !key.exists()
    {
        return Err(unwritable(lost.error));
    }
    let authority = Authority::from_pem(&files::read_text(&key, files::SMALL)?).map_err(|it| it.at(key.display()))?;
    let certificate = std::path::absolute(dir.join(CERTIFICATE)).map_err(unwritable)?;
    draft(authority.certificate_pem())?.persist(&certificate).map_err(|lost| unwritable(lost.error))?;
    Ok((authority, certificate))
}
