//! Drives Chromium, whose only way out is the proxy that each context is given.

mod context;
mod errors;
mod events;
mod fragments;
mod keyboard;
mod locate;
mod observe;
mod pipe;
mod pointer;
mod process;
mod requests;
mod screenshot;
mod steps;
mod storage;
mod tabs;
mod transfers;
mod waiting;
mod world;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use chromiumoxide::cdp::browser_protocol::target::{FilterEntry, SetAutoAttachParams, TargetFilter};
pub use context::{ColorScheme, Context, Options, TabInfo};
use pipe::Session;
use process::Process;
pub use requests::Asking;
use sendonce_core::node::quote;
use sendonce_core::{Error, Result};
pub use steps::Performed;
pub use storage::Cookies;
pub use tabs::ShownDialog;
pub use transfers::Download;

use crate::secrets::Secrets;

/// One Chromium, which dies with the host. It ends at `close`, or once it and all its contexts are dropped.
pub struct Browser {
    process: Arc<Process>,
    root: Session,
    is_visible: bool,
}

impl Browser {
    /// The program that `SENDONCE_CHROMIUM` names, or the first Chromium on `PATH`.
    pub fn find() -> Result<PathBuf> {
        process::find()
    }

    /// `spki` is the base64 SHA-256 of the public key in the proxy's certificates.
    pub async fn launch(spki: &str) -> Result<Self> {
        Self::start(spki, false).await
    }

    /// The same with a window, for a person to use.
    pub async fn launch_visible(spki: &str) -> Result<Self> {
        Self::start(spki, true).await
    }

    async fn start(spki: &str, visible: bool) -> Result<Self> {
        let program = Self::find()?;
        let failed = |why: &str| {
            let how = if visible { "on this display" } else { "with --headless" };
            let hint = format!("Check that it runs {how} as this user, or set SENDONCE_CHROMIUM to another.");
            Error::new("chromium_failed", format!("{} did not start: {}", program.display(), quote(why)), hint)
        };
        let (process, root) = Process::start(&program, spki, visible).map_err(|why| failed(&why.to_string()))?;
        root.call(attach_to_each(&["page"])).await.map_err(|_| failed(&process.last_words()))?;
        Ok(Self { process: Arc::new(process), root, is_visible: visible })
    }

    pub fn is_alive(&self) -> bool {
        self.root.is_open()
    }

    /// A fresh context that keeps nothing on disk, and sends every request to `proxy`, a loopback address.
    pub async fn context(&self, proxy: SocketAddr, secrets: Arc<Secrets>) -> Result<Context> {
        self.context_with(proxy, secrets, Options::default()).await
    }

    pub async fn context_with(&self, proxy: SocketAddr, secrets: Arc<Secrets>, options: Options) -> Result<Context> {
        Context::create(self, proxy, secrets, options).await
    }

    /// Ends Chromium and removes its profile.
    pub async fn close(&self) {
        let process = self.process.clone();
        let _ = tokio::task::spawn_blocking(move || process.end()).await;
    }
}

/// New targets of these kinds wait until they are set up.
fn attach_to_each(kinds: &[&str]) -> SetAutoAttachParams {
    let entry = |kind: &&str| FilterEntry { exclude: None, r#type: Some((*kind).into()) };
    let filter = Some(TargetFilter::new(kinds.iter().map(entry).collect::<Vec<_>>()));
    SetAutoAttachParams { flatten: Some(true), filter, ..SetAutoAttachParams::new(true, true) }
}
