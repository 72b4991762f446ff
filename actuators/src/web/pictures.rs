//! The screenshots that a run keeps.

use std::time::Duration;

use super::Session;

const MOST_KEPT: usize = 20;
/// A page that is busy or waits on a held request may never be drawn.
const DRAWING_TIME: Duration = Duration::from_secs(3);

impl Session {
    pub(super) async fn take_screenshot(&self) {
        if let Some(page) = self.page() {
            let drawn = Box::pin(tokio::time::timeout(DRAWING_TIME, page.screenshot()));
            self.keep(drawn.await.ok().and_then(Result::ok));
        }
    }

    pub(super) fn keep(&self, screenshot: Option<Vec<u8>>) {
        let mut kept = self.screenshots.lock();
        kept.extend(screenshot);
        if kept.len() > MOST_KEPT {
            kept.remove(0);
        }
    }

    pub(crate) fn take_screenshots(&self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.screenshots.lock())
    }
}
