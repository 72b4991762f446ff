//! An effect's `shows`: what the site says just before the write, for the approver.

use std::time::Duration;

use sendonce_core::capability::parse_url;
use sendonce_core::document::Document;
use sendonce_core::request::{Field, Place};
use sendonce_core::spec::{Show, Spec};
use sendonce_core::step::{HttpStep, Step};
use sendonce_core::template::Template;
use sendonce_core::{Error, Result, text};

use super::Session;
use super::approach::CALM;
use super::http_step::destination;
use super::session::accepted;

const LONGEST_SHOWN: usize = 2000;

impl Session {
    /// Reads the effect's `shows`. From here on they are part of every write, so a change in them is a changed request.
    pub(super) async fn read_shows(&self, spec: &Spec) -> Result<()> {
        if spec.shows.is_empty() {
            return Ok(());
        }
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
        Box::pin(self.stopping_writes(read)).await.map(|shown| self.filter.attach(shown))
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
    let origin = parse_url(url).ok().map(|url| url.origin());
    let goes_there = |step: &HttpStep| destination(step).is_ok_and(|to| Some(to.origin()) == origin);
    let last = steps.iter().rev().find_map(|step| match step {
        Step::Http(step) if goes_there(step) => Some(&step.headers),
        _ => None,
    });
    last.into_iter()
        .flatten()
        .filter(|(_, value)| value.has_secret())
        .map(|(name, value)| (name.clone(), value.clone()))
}
