//! Holds a page's write until it is committed, denied or given up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sendonce_core::Result;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::Spec;
use sendonce_core::text::clip_to;
use sendonce_ledger::{Ending, Submission, cancelled};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Ended;
use super::catch::Run;
use super::holds::{Hold, Order, REPEAT};
use super::page::Caught;
use super::staged::Staged;
use crate::web::{Release, Watch, Write};

/// How long a page may take to repeat a write by itself. One that got no usable answer may back off for long.
const ECHO_TIME: Duration = Duration::from_secs(60);
const UNKNOWN_ECHO_TIME: Duration = Duration::from_secs(24 * 3600);

impl Run<'_> {
    /// `reply` hears of the effect as soon as a commit could find its write.
    pub async fn keep(&self, mut write: Write, watch: Watch<'_>, reply: impl FnOnce(Ended)) {
        let page = self.page;
        let staged = Staged::so_far(&page.session.filter);
        let mut hold = match self.record(&write, &staged).await {
            Ok(hold) => hold,
            Err(error) => {
                write.stop(&error.code);
                return reply(error.into());
            }
        };
        if let Some(why) = hold.why_over() {
            write.stop(why);
            return reply(Ended::Effect(hold.id));
        }
        let (retries, mut retried) = mpsc::channel(1);
        let caught = Arc::new(Caught {
            id: hold.id.clone(),
            request: write.request.clone(),
            steps: self.act.steps.clone(),
            cause: self.cause(),
            retries,
            input: page.inputs(),
            tabs: page.context().tab_count(),
            gone: write.gone.clone().into(),
            is_navigation: write.is_navigation(),
            given_up: page.closed.child_token(),
            echoes_until: Mutex::default(),
        });
        page.caught.lock().push(caught.clone());
        reply(Ended::Effect(hold.id.clone()));

        let order = loop {
            let order = tokio::select! {
                biased;
                () = caught.given_up.cancelled() => break Err("its page was left"),
                Some(retry) = retried.recv() => {
                    // The page waits for its retry, and may have stopped waiting for the first.
                    let spare = if write.gone.is_cancelled() { std::mem::replace(&mut write, retry) } else { retry };
                    spare.stop(REPEAT);
                    *caught.gone.lock() = write.gone.clone();
                    continue;
                }
                order = hold.order() => order,
            };
            match (hold.why_over(), order) {
                (Some(why), _) => break Err(why),
                _ if page.has_left(&caught) => break Err("its page was left"),
                (None, Some(order)) => break Ok(order),
                (None, None) => {}
            }
        };
        drop((hold, retried));
        *caught.echoes_until.lock() = Some(Instant::now() + UNKNOWN_ECHO_TIME);
        let was_sent = match order {
            Ok(Order { attempt, cancel, reply }) => {
                let release = Release { session: &page.session, attempt: &attempt, cancel: &cancel };
                let ending = staged.end(self.release(release, write, watch, &staged).await);
                let was_sent = ending.outcome.follows_a_lease();
                if ending.outcome != Outcome::OutcomeUnknown {
                    *caught.echoes_until.lock() = Some(Instant::now() + ECHO_TIME);
                }
                let _ = reply.send(ending);
                was_sent
            }
            Err(why) => {
                write.stop(why);
                false
            }
        };
        if !was_sent {
            page.caught.lock().retain(|other| !Arc::ptr_eq(other, &caught));
        }
    }

    async fn record(&self, write: &Write, staged: &Staged) -> Result<Hold> {
        let (page, act) = (self.page, self.act);
        let id = act.id.clone().map_or_else(|| page.ledger.id_for(&write.request, "live"), Ok)?;
        let spec = Spec { id, ..self.spec.clone() };
        let submission = Submission { spec, files: act.files.clone(), asked_by: act.asked_by.clone() };
        // The approver has no steps to go by, so the statement says where the write came from.
        let element = self.cause().filter(|it| !it.role.is_empty()).map(|it| format!("{} {}", it.role, it.name));
        let facts = [("page", page.context().url().await.ok()), ("element", element)];
        let facts = facts.into_iter().filter_map(|(name, fact)| Some((name.into(), clip_to(&fact?, 400)))).collect();
        page.holds.hold(&page.ledger, write, &submission, staged, facts, &act.cancel).await
    }

    async fn release(&self, release: Release<'_>, write: Write, watch: Watch<'_>, staged: &Staged) -> Ending {
        let page = self.page;
        let Some(_turn) = release.cancel.run_until_cancelled(page.take_turn()).await else {
            write.stop("it was cancelled");
            return cancelled().into();
        };
        if let Err(error) = staged.check(release.attempt) {
            write.stop(&error.code);
            return error.into();
        }
        // Closing the page ends the wait for its answer as a cancellation does.
        let cancel: CancellationToken = release.cancel.child_token();
        let release = Release { cancel: &cancel, ..release };
        let close = async {
            page.closed.cancelled().await;
            cancel.cancel();
            std::future::pending().await
        };
        let sent = tokio::select! { sent = release.send(write, watch, self.after()) => sent, never = close => never };
        page.session.conclude(sent.unwrap_or_else(Ending::from)).await
    }
}
