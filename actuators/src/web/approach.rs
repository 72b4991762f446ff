//! Getting to an effect's last step: the steps before it, and a login if one is asked for.

use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use sendonce_core::spec::{Files, Login};
use sendonce_core::step::{Step, Target};
use sendonce_core::{Error, Result};

use super::Session;

/// How long a page gets to draw itself, or to act on a login.
pub(super) const CALM: Duration = Duration::from_millis(60);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(150);
pub const LOGIN_FAILED: &str = "login_failed";

/// Steps that may not write, and what comes after them.
#[derive(Clone, Copy)]
pub struct Way<'a> {
    pub steps: &'a [Step],
    /// What is acted on next. Where that shows, no login is needed.
    pub towards: Option<&'a Target>,
    pub files: &'a Files,
}

/// The steps before the last one that acts, that one, and those after it.
pub fn split(steps: &[Step]) -> Result<(&[Step], &Step, &[Step])> {
    let last = steps.iter().rposition(Step::acts);
    let last = last.ok_or_else(|| Error::new("bad_effect", "no step acts", "Add the step that writes."))?;
    Ok((&steps[..last], &steps[last], &steps[last + 1..]))
}

/// How long a calm page gets to start its write: a few seconds, and whatever the effect waits after its last action.
pub fn patience(after: &[Step]) -> Duration {
    let waited = |step: &Step| match step {
        Step::Wait { ms, .. } => ms.map_or(10_000, |ms| ms.0.into()),
        _ => 0,
    };
    Duration::from_millis(3000 + after.iter().map(waited).sum::<u64>())
}

impl Session {
    /// Runs the steps. If the login shows on the way, it logs in and starts them again.
    pub(super) async fn approach(&self, way: Way<'_>, login: Option<&Login>) -> Result<()> {
        if way.steps.is_empty() {
            return Ok(());
        }
        let run = async {
            let when = login.map(|login| &login.when);
            if let (true, Some(login)) = (self.until_shown(way, when).await?, login) {
                tracing::info!("Logging in");
                let failed = |error: Error| match error.code.starts_with("target_") {
                    true => {
                        let hint = format!("Check the login's steps and secrets. {}", error.hint);
                        Error::new(LOGIN_FAILED, error.message, hint).at("login")
                    }
                    false => error.at("login"),
                };
                self.until_shown(Way { steps: &login.steps, towards: None, ..way }, None).await.map_err(failed)?;
                self.quiet(CALM, LONGEST_WAIT).await;
                if self.until_shown(way, when).await? {
                    let message = format!("the page still shows {} after the login", login.when);
                    return Err(self.blame(Error::new(LOGIN_FAILED, message, "Check the login's steps and secrets.")));
                }
                self.save_profile().await?;
            }
            Ok(())
        };
        Box::pin(self.stopping_writes(run)).await
    }

    /// Whether the steps were cut short because the login showed.
    async fn until_shown(&self, Way { steps, towards, files }: Way<'_>, login: Option<&Target>) -> Result<bool> {
        for (at, step) in steps.iter().enumerate() {
            let performed = self.perform(step, files).await;
            let shown = match (login, step, &performed) {
                (Some(login), _, Err(_)) => self.has(login).await,
                (Some(login), Step::Open { .. }, _) => {
                    self.opened_on(login, steps.get(at + 1).map_or(towards, Step::target)).await
                }
                _ => false,
            };
            if shown {
                return Ok(true);
            }
            performed.map_err(|error| self.blame(error).at(format!("step {}", at + 1)))?;
            // A choice often makes the page fetch its form anew, which would undo what the next step types.
            if matches!(step, Step::Select { .. } | Step::Check { .. } | Step::Uncheck { .. }) {
                self.quiet(CALM, Duration::from_secs(2)).await;
            }
        }
        Ok(false)
    }

    /// Waits until a page that has just been opened shows either the login or what is needed `next`.
    async fn opened_on(&self, login: &Target, next: Option<&Target>) -> bool {
        let (deadline, calm) = (Instant::now() + LONGEST_WAIT, if next.is_some() { LONGEST_WAIT / 4 } else { CALM });
        loop {
            let is_over = self.is_quiet(calm) || Instant::now() >= deadline;
            let is_ready = OptionFuture::from(next.map(|next| self.has(next))).await == Some(true);
            let shown = self.has(login).await;
            if shown || is_ready || is_over {
                return shown;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn has(&self, target: &Target) -> bool {
        self.find(target).await.is_ok_and(|found| !found.is_empty())
    }
}
