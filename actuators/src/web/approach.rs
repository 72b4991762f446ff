//! Getting to an effect's last step: the steps before it, a login if one is asked for, and reading what the site shows.

use std::time::Duration;

use sendonce_core::document::Document;
use sendonce_core::request::{Field, Place};
use sendonce_core::spec::{Files, Login, Show, Spec};
use sendonce_core::step::{HttpStep, Step};
use sendonce_core::template::Template;
use sendonce_core::{Error, Result, text};

use super::Session;
use super::session::accepted;

/// How long a page gets to draw its login form, or to act on a login.
const CALM: Duration = Duration::from_millis(60);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_SHOWN: usize = 2000;

impl Session {
    /// Runs steps that may not write. If the login shows on the way, it logs in and starts them again.
    pub async fn approach(&self, steps: &[Step], login: Option<&Login>, files: &Files) -> Result<()> {
        let run = async {
            if let Some(login) = self.until_login(steps, login, files).await? {
                tracing::info!("Logging in");
                self.until_login(&login.steps, None, files).await.map_err(|error| error.at("login"))?;
                self.quiet(CALM, LONGEST_WAIT).await;
                if self.until_login(steps, Some(login), files).await?.is_some() {
                    let message = format!("the page still shows {} after the login", login.when);
                    return Err(self.blame(Error::new(
                        "login_failed",
                        message,
                        "Check the login's steps and secrets.",
                    )));
                }
            }
            self.save_profile().await
        };
        self.stopping_writes(run).await
    }

    /// Stops early, with the login, if that shows.
    async fn until_login<'a>(
        &self,
        steps: &[Step],
        login: Option<&'a Login>,
        files: &Files,
    ) -> Result<Option<&'a Login>> {
        for (step, number) in steps.iter().zip(1..) {
            let performed = self.perform(step, files).await;
            if let Some((login, page)) =
                login.zip(self.page()).filter(|_| performed.is_err() || matches!(step, Step::Open { .. }))
            {
                self.quiet(CALM, Duration::from_secs(1)).await;
                if page.find(&login.when).await.is_ok_and(|found| !found.is_empty()) {
                    return Ok(Some(login));
                }
            }
            performed.map_err(|error| self.blame(error).at(format!("step {number}")))?;
        }
        Ok(None)
    }

    /// Reads the effect's `shows`. From here on they are part of every write, so a change in them is a changed request.
    pub async fn read_shows(&self, spec: &Spec) -> Result<()> {
        let read = async {
            let mut shown = Vec::new();
            for (label, show) in &spec.shows {
                let value = self.read(show).await.map_err(|error| error.at(format!("shows {}", text::word(label))))?;
                shown.push(Field::new(Place::Shown, label, value));
            }
            Ok(shown)
        };
        self.stopping_writes(read).await.map(|shown| self.filter.attach(shown))
    }

    async fn read(&self, show: &Show) -> Result<String> {
        let value = match show {
            Show::Page(target) => {
                self.quiet(CALM, Duration::from_secs(2)).await;
                self.open_page().await?.text(target).await?
            }
            Show::Json { url, pointer } => {
                let headers = [("accept".into(), Template::literal("application/json"))].into();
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
