//! Pictures of the current tab, with secrets blacked out.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chromiumoxide::cdp::browser_protocol::page::CaptureScreenshotParams;
use futures::future::try_join_all;
use sendonce_core::{Error, Result};

use super::context::Context;
use super::errors;
use super::fragments::runs_with_secrets;
use super::world::{NOTHING, World};
use crate::secrets::Secrets;

/// How often a picture is taken again because a secret appeared while it was being taken.
const RETAKES: usize = 3;

impl Context {
    /// The viewport as a PNG. Finding the secrets needs the page, so it waits for a navigation to end.
    pub async fn screenshot(&self) -> Result<Vec<u8>> {
        let _alone = self.camera.lock().await;
        self.look(|_| self.capture()).await.map_err(|error| self.clean_error(error))
    }

    async fn capture(&self) -> Result<Vec<u8>> {
        let tab = self.tab()?;
        let mut covered = Covered { worlds: Vec::new(), secrets: &self.secrets };
        self.cover(&tab.target, &mut covered).await?;
        for _ in 0..=RETAKES {
            let params =
                CaptureScreenshotParams { optimize_for_speed: Some(true), ..CaptureScreenshotParams::default() };
            let picture = tab.session.call(params).await?;
            if !self.cover(&tab.target, &mut covered).await? {
                return STANDARD.decode(&picture.data).map_err(|why| errors::protocol(&why.to_string()));
            }
        }
        let message = "the page keeps redrawing a secret, so no screenshot can leave it out";
        Err(Error::new("secret_refused", message, "Take the screenshot on another page.").retryable())
    }

    /// Covers the secrets in every frame, even one that is inert or leaving. Says whether any was uncovered.
    async fn cover(&self, tab: &str, covered: &mut Covered<'_>) -> Result<bool> {
        if self.secrets.is_empty() {
            return Ok(false);
        }
        covered.worlds = self.read(|tabs| {
            tabs.frames.iter().filter(|frame| frame.tab == tab).filter_map(|frame| frame.world.clone()).collect()
        });
        let each = covered.worlds.iter().map(|world| async move {
            let texts: Vec<String> = world.call(&self.secrets, "shownTexts", NOTHING).await?;
            let holding: Vec<_> = runs_with_secrets(&texts, &self.secrets).into_iter().flatten().collect();
            let fresh = world.call(&self.secrets, "cover", [holding]).await?;
            if fresh && world.frame != tab {
                // A frame in another process draws in its own time, and not at all while it is out of view.
                let drawn = world.call::<(), _>(&self.secrets, "drawn", NOTHING);
                let _ = tokio::time::timeout(std::time::Duration::from_secs(1), drawn).await;
            }
            Ok::<bool, Error>(fresh)
        });
        Ok(try_join_all(each).await?.contains(&true))
    }
}

/// Takes the covers off again, even if the screenshot is cancelled.
struct Covered<'a> {
    worlds: Vec<World>,
    secrets: &'a Secrets,
}

impl Drop for Covered<'_> {
    fn drop(&mut self) {
        self.worlds.iter().for_each(|world| drop(world.call::<(), _>(self.secrets, "uncover", NOTHING)));
    }
}
