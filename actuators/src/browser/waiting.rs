//! Waits until a step's target can be acted on, and says why if it never can.

use std::time::{Duration, Instant};

use sendonce_core::node::{Node, check_target, exactly_one};
use sendonce_core::step::Target;
use sendonce_core::{Error, Result};

use super::context::Context;
use super::errors::{self, PAGE_CHANGED, STALE, UNRESPONSIVE};
use super::locate::{Element, Reach};
use super::pipe::ANSWER_TIME;
use super::pointer::Purpose;
use super::tabs::{Frame, Tabs};

/// How long a step waits for its target once the page has loaded.
const STEP_PATIENCE: Duration = Duration::from_secs(5);
/// The last look of a `wait` may run over by this much, so that even a short one looks once.
const LAST_LOOK: Duration = Duration::from_secs(2);

impl Context {
    /// Waits until `prepare` accepts the target's element. It gets the attempt's number, and must be safe to repeat.
    pub(super) async fn ready<T, F>(
        &self,
        target: &Target,
        reach: Reach,
        prepare: impl Fn(Element, u32) -> F,
    ) -> Result<(Element, T)>
    where
        F: Future<Output = Result<T>>,
    {
        check_target(target)?;
        let started = Instant::now();
        let mut deadline = started + STEP_PATIENCE;
        let mut attempt = 0;
        loop {
            let mut loading = self.is_loading();
            let outcome = async {
                let element = self.element(target, reach).await?;
                let departures = self.read(|tabs| tabs.departures);
                if self.read(Tabs::is_arriving) {
                    loading = true;
                    self.until(ANSWER_TIME, |tabs| !tabs.is_arriving()).await;
                    return Err(errors::page_changed());
                }
                let prepared = prepare(element.clone(), attempt).await?;
                let left = |tabs: &Tabs| {
                    let frame = tabs.frame(&element.document.world.frame);
                    tabs.departures != departures || frame.is_none_or(Frame::is_about_to_navigate)
                };
                if self.read(left) { Err(errors::page_changed()) } else { Ok((element, prepared)) }
            };
            let error = match outcome.await {
                Ok(ready) => return Ok(ready),
                Err(error) => error,
            };
            if (loading || self.is_loading()) && (started.elapsed() < ANSWER_TIME || error.code == PAGE_CHANGED) {
                deadline = (Instant::now() + STEP_PATIENCE).min(started + 2 * ANSWER_TIME);
            }
            if !may_pass(&error, target) || Instant::now() >= deadline {
                return Err(self.diagnose(target, reach, error).await);
            }
            pause(&mut attempt).await;
        }
    }

    /// The `wait` step: the target has only to be there.
    pub(super) async fn wait_for(&self, target: &Target, most: Duration) -> Result<Node> {
        check_target(target)?;
        let deadline = Instant::now() + most;
        let mut attempt = 0;
        loop {
            let look = tokio::time::timeout_at((deadline + LAST_LOOK).into(), self.element(target, Reach::Exposed));
            let error = match look.await.unwrap_or_else(|_| Err(errors::unresponsive())) {
                Ok(element) => return Ok(element.node),
                Err(error) => error,
            };
            if !(may_pass(&error, target) || error.code == UNRESPONSIVE) || Instant::now() >= deadline {
                return Err(self.diagnose(target, Reach::Exposed, error).await);
            }
            pause(&mut attempt).await;
        }
    }

    /// Says more about a missing target than is worth working out on each attempt.
    pub(super) async fn diagnose(&self, target: &Target, reach: Reach, error: Error) -> Error {
        if error.code != "target_not_found" || self.element(target, reach).await.is_ok() {
            return error;
        }
        if let Ok(concealed) = self.element(target, Reach::Concealed).await {
            let hidden = || concealed.blame(errors::refusal("target_obscured", "is inert or aria-hidden", &[]));
            return concealed.aim(Purpose::Hover, 0).await.err().unwrap_or_else(hidden);
        }
        let mut missing = target;
        while let Some(container) = missing.within.as_deref()
            && self.find(container).await.is_ok_and(|found| found.is_empty())
        {
            missing = container;
        }
        let entries = self.observe().await.map(|seen| seen.entries).unwrap_or_default();
        let nodes: Vec<_> = entries.into_iter().map(|entry| entry.node).collect();
        exactly_one(missing, &[], &nodes).err().unwrap_or(error)
    }
}

fn may_pass(error: &Error, target: &Target) -> bool {
    match error.code.as_str() {
        // A page may replace an element with its like, but a reference means that very element.
        STALE => {
            std::iter::successors(Some(target), |part| part.within.as_deref()).all(|part| part.reference.is_none())
        }
        code => error.retryable && (code == PAGE_CHANGED || code.starts_with("target_")),
    }
}

/// Short at first, since most changes come within a frame or two.
async fn pause(attempt: &mut u32) {
    tokio::time::sleep(Duration::from_millis(1 << (*attempt).min(6))).await;
    *attempt += 1;
}
