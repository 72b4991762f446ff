//! Getting to an effect's last step: the steps before it, a login if one is asked for, and reading what the site shows.

use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use sendonce_core::capability::parse_url;
use sendonce_core::document::Document;
use sendonce_core::request::{Field, Place};
use sendonce_core::spec::{Files, Login, Show, Spec};
use sendonce_core::step::{HttpStep, Step, Target};
use sendonce_core::template::Template;
use sendonce_core::{Error, Result, text};

use super::Session;
use super::session::accepted;

/// How long a page gets to draw itself, or to act on a login.
const CALM: Duration = Duration::from_millis(60);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(150);
const LONGEST_SHOWN: usize = 2000;
pub const LOGIN_FAILED: &str = "login_failed";

/// Steps that may not write, and what comes after them.
#[derive(Clone, Copy)]
pub struct Way<'a> {
    pub steps: &'a [Step],
    /// What is acted on next. Where that shows, no login is needed.
    pub towards: Option<&'a Target>,
    pub files: &'a Files,
}

impl Session {
    /// Runs the steps. If the login shows on the way, it logs in and starts them again.
    pub(super) async fn approach(&self, way: Way<'_>, login: Option<&Login>) -> Result<()> {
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
        self.stopping_writes(run).await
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

    /// Reads the effect's `shows`. From here on they are part of every write, so a change in them is a changed request.
    pub async fn read_shows(&self, spec: &Spec) -> Result<()> {
        let read = async {
            let mut shown = Vec::new();
            for (label, show) in &spec.shows {
                let value = self
                    .read(show, &spec.steps)
                    .await
                    .map_err(|error| error.at(format!("shows {}", text::word(label))))?;
                shown.push(Field::new(Place::Shown, label, value));
            }
            Ok(shown)
        };
        self.stopping_writes(read).await.map(|shown| self.filter.attach(shown))
    }

    async fn read(&self, show: &Show, steps: &[Step]) -> Result<String> {
        let value = match show {
            Show::Page(target) => {
                self.quiet(CALM, Duration::from_secs(2)).await;
                self.open_page().await?.text(target).await?
            }
            Show::Json { url, pointer } => {
                let accept = ("accept".into(), Template::literal("application/json"));
                let headers = credentials_at(url, steps).chain([accept]).collect();
                let step =
                    HttpStep { method: None, url: Template::literal(url), headers, json: None, form: None, body: None };
                let response = self.request(&step).await?;
                accepted(&response)?;
                let body = Document::from_json(&response.body).ok();
                let absent = || {
                    Error::new(
                        "read_failed",
                        format!("the answer has nothing at {pointer}"),
                        "Check the URL and the pointer.",
                    )
                };
                let found = body.as_ref().and_then(|body| body.pointer(pointer)).ok_or_else(absent)?;
                found.scalar().map_or_else(|| found.to_json(), Into::into)
            }
        };
        if value.chars().count() > LONGEST_SHOWN {
            return Err(Error::new(
                "read_failed",
                "it is over 2,000 characters",
                "Point at the one value that matters.",
            ));
        }
        Ok(value)
    }
}

/// The headers with a secret in the last `http` step to the same origin, without which an API would not answer.
fn credentials_at<'a>(url: &str, steps: &'a [Step]) -> impl Iterator<Item = (String, Template)> + use<'a> {
    let origin = |url: &str| parse_url(url).ok().map(|url| url.origin());
    let goes_there =
        |step: &HttpStep| step.url.expand(|_| Ok("secret".into())).is_ok_and(|to| origin(&to) == origin(url));
    let last = steps.iter().rev().find_map(|step| match step {
        Step::Http(step) if goes_there(step) => Some(&step.headers),
        _ => None,
    });
    last.into_iter()
        .flatten()
        .filter(|(_, value)| value.has_secret())
        .map(|(name, value)| (name.clone(), value.clone()))
}
