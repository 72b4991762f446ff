//! A person logs in to a profile in a visible window. That is the operator's own browsing, so no policy applies to it.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Response, StatusCode};
use sendonce_core::address::Reach;
use sendonce_core::spec::Files;
use sendonce_core::step::Step;
use sendonce_core::template::Template;
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::Web;
use super::profile::Profile;
use crate::browser::Browser;
use crate::gate::{Authority, Gate, Judge, refusal};
use crate::upstream::{Body, Outgoing, Upstream};

/// Cookies go with the window, so they are saved while it is open.
const SAVE_EVERY: Duration = Duration::from_millis(200);

impl Web {
    /// Returns when the window is closed or `done` fires.
    pub async fn log_in_by_hand(&self, ledger: &Ledger, name: &str, url: &Url, done: &CancellationToken) -> Result<()> {
        let (profile, upstream) = (Profile::named(ledger.dir(), name)?, self.means(&*ledger.shared()?)?.upstream);
        let authority = Arc::new(Authority::ephemeral()?);
        let browser = Browser::launch_visible(&authority.spki()).await?;
        let gate = Gate::listen((Ipv4Addr::LOCALHOST, 0).into(), authority, upstream.clone(), Arc::new(Open(upstream)))
            .await?;
        let page = browser.context(gate.address(), Arc::default()).await?;
        profile.load(&page).await?;
        page.perform(&Step::Open { url: Template::literal(url.as_str()) }, &Files::new()).await?;
        profile.save(&page).await?;
        loop {
            let is_done = done.run_until_cancelled(tokio::time::sleep(SAVE_EVERY)).await.is_none();
            if profile.save(&page).await.is_err() || is_done || !page.tabs().await.is_ok_and(|tabs| !tabs.is_empty()) {
                browser.close().await;
                return Ok(());
            }
        }
    }
}

struct Open(Upstream);

impl Judge for Open {
    fn request(self: Arc<Self>, request: Outgoing, _: CancellationToken) -> BoxFuture<'static, Response<Body>> {
        async move {
            self.0.read(request, Reach::Anywhere).await.unwrap_or_else(|error| refusal(StatusCode::BAD_GATEWAY, &error))
        }
        .boxed()
    }

    fn socket(&self, _: &Outgoing) -> Option<Reach> {
        Some(Reach::Anywhere)
    }

    fn message(&self, _: &Url, _: &[u8]) -> bool {
        true
    }

    fn refused(&self, _: Error) {}
}
