//! One run of steps, with a page of its own behind a gate of its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::COOKIE;
use sendonce_core::capability::parse_url;
use sendonce_core::capture::Author;
use sendonce_core::evidence::Response;
use sendonce_core::node::Node;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::Files;
use sendonce_core::step::{HttpStep, Step, Target};
use sendonce_core::template::{TOTP, Template};
use sendonce_core::{Error, Result, text};
use sendonce_ledger::{Ending, Job, Ledger};
use tokio::sync::{OnceCell, mpsc};
use tokio_util::sync::CancellationToken;

use super::approach::Way;
use super::profile::Profile;
use super::seat::Seat;
use super::write::recorded;
use super::{Filter, Web, Write, http_step};
use crate::browser::{Context, Performed};
use crate::upstream::Answer;

const POLL: Duration = Duration::from_millis(10);
/// The fields by which sites with one address for all their forms tell them apart.
const SELECTORS: [&str; 7] = ["do", "action", "act", "op", "cmd", "task", "_action"];
const MOST_SCREENSHOTS: usize = 20;
/// A page that is busy or waits on a held request may never be drawn.
const SCREENSHOT_TIME: Duration = Duration::from_secs(3);

pub struct Session {
    web: Web,
    pub filter: Arc<Filter>,
    writes: tokio::sync::Mutex<mpsc::Receiver<Write>>,
    page: OnceCell<Seat>,
    profile: Option<Profile>,
    /// The profile whose other runs may have the same seat.
    shares_with: Option<String>,
    /// Names the latest early write by its form, where its address serves others too.
    narrowest: parking_lot::Mutex<Option<String>>,
    screenshots: parking_lot::Mutex<Vec<Vec<u8>>>,
}

impl Session {
    pub fn new(web: &Web, ledger: &Ledger, steps: &[Step]) -> Result<Self> {
        Self::start(web, ledger, steps.iter(), None)
    }

    pub(super) fn for_job(web: &Web, Job { ledger, spec, .. }: &Job) -> Result<Self> {
        Self::start(web, ledger, spec.all_steps(), spec.profile.as_deref())
    }

    /// For an effect's own steps. `shows` must not be read from a cache, and a witness must see every request.
    pub(super) fn for_steps(web: &Web, job: &Job) -> Result<Self> {
        let may_share = job.spec.shows.is_empty() && web.1.witness.is_none();
        Ok(Self { shares_with: job.spec.profile.clone().filter(|_| may_share), ..Self::for_job(web, job)? })
    }

    /// Ends a run that went as planned.
    pub(super) async fn leave(self) {
        if let Some((seat, profile)) = self.page.into_inner().zip(self.shares_with) {
            self.web.spare(seat, &profile).await;
        }
    }

    pub(crate) fn start<'a>(
        web: &Web,
        ledger: &Ledger,
        steps: impl Iterator<Item = &'a Step>,
        profile: Option<&str>,
    ) -> Result<Self> {
        let mut means = web.means(&*ledger.shared()?)?;
        for credential in web.credentials_for(steps)? {
            Arc::make_mut(&mut means.secrets).extend(credential);
        }
        let (filter, writes) = Filter::new(ledger.clone(), means);
        Ok(Self {
            web: web.clone(),
            filter,
            writes: writes.into(),
            page: OnceCell::new(),
            profile: profile.map(|name| Profile::named(ledger.dir(), name)).transpose()?,
            shares_with: None,
            narrowest: Default::default(),
            screenshots: Default::default(),
        })
    }

    /// The page, if a step has needed one.
    pub fn page(&self) -> Option<&Context> {
        self.page.get().map(|seat| &seat.page)
    }

    pub(super) fn has_browser(&self) -> bool {
        self.web.0.chromium.try_lock().map_or(true, |running| running.as_ref().is_some_and(|it| it.browser.is_alive()))
    }

    pub async fn open_page(&self) -> Result<&Context> {
        let open = async || {
            let seat = self.web.seat(&self.filter, self.shares_with.as_deref()).await?;
            if let Some(profile) = &self.profile {
                profile.load(&seat.page).await?;
            }
            Ok::<_, Error>(seat)
        };
        Ok(&self.page.get_or_try_init(open).await?.page)
    }

    /// With no page, nothing matches.
    pub(super) async fn find(&self, target: &Target) -> Result<Vec<Node>> {
        match self.page() {
            Some(page) => page.find(target).await,
            None => Ok(Vec::new()),
        }
    }

    /// The next write that the steps cause.
    pub async fn write(&self) -> Write {
        self.writes.lock().await.recv().await.expect("the filter holds the sender, and lives as long as this")
    }

    /// Runs one step. Something must take its writes meanwhile, or an `http` step waits for ever.
    pub async fn perform(&self, step: &Step, files: &Files) -> Result<Performed> {
        self.show_witness(Some(step)).await;
        let page = match step {
            Step::Http(step) => {
                return self.request(step).await.and_then(|it| accepted(&it)).map(|()| Performed::default());
            }
            Step::Wait { ms: Some(ms), target: None } => {
                tokio::time::sleep(Duration::from_millis(ms.0.into())).await;
                return Ok(Performed::default());
            }
            // Leaving the page would cut off what the last step set going, such as a login.
            Step::Open { .. } => {
                self.quiet(Duration::from_millis(30), Duration::from_secs(3)).await;
                self.filter.take_failed_reads();
                self.open_page().await?
            }
            _ => self.open_page().await?,
        };
        let performed = page.perform(self.with_codes(step, page).await?.as_ref().unwrap_or(step), files).await;
        self.filter.touch();
        if (performed.is_err() || matches!(step, Step::Open { .. }))
            && let Some(error) = self.filter.dead_end(&page.url().await.unwrap_or_default())
        {
            return Err(error);
        }
        performed.inspect(|performed| self.keep(performed.screenshot.clone()))
    }

    pub async fn show_witness(&self, next: Option<&Step>) {
        if let Some(witness) = &self.web.1.witness {
            witness.see(self, next).await;
        }
    }

    pub async fn request(&self, step: &HttpStep) -> Result<Response> {
        let secrets = &self.filter.means.secrets;
        let outgoing = http_step::outgoing(step, secrets)?;
        let mut asked = outgoing.headers.clone();
        let mut cookies = None;
        if (self.page().is_some() || self.profile.is_some()) && !asked.contains_key(COOKIE) {
            cookies = self.open_page().await?.cookie_header(&outgoing.url).await?;
            asked.extend(cookies.clone().map(|cookies| (COOKIE, cookies)));
        }
        let response = self.filter.handle(outgoing, Author::Step, cookies, CancellationToken::new()).await?;
        Ok(recorded(&Answer::collect(response).await?, &asked, secrets))
    }

    /// Runs steps that may not write, numbered from 1.
    pub async fn lead_up(&self, steps: &[Step], files: &Files) -> Result<()> {
        self.approach(Way { steps, towards: None, files }, None).await
    }

    pub(crate) async fn save_profile(&self) -> Result<()> {
        match self.profile.as_ref().zip(self.page()) {
            Some((profile, page)) => profile.save(page).await,
            None => Ok(()),
        }
    }

    /// A one-time code goes into any field, since sites do not ask for it in a password field.
    async fn with_codes(&self, step: &Step, page: &Context) -> Result<Option<Step>> {
        let Step::Fill { target, value } = step else { return Ok(None) };
        if !value.has_secret() || !value.secrets().all(|name| name.starts_with(TOTP)) {
            return Ok(None);
        }
        // The field is waited for first, so that the page is the one that asks and the code is fresh.
        page.perform(&Step::Wait { ms: None, target: Some(target.clone()) }, &Files::new()).await?;
        let code = self.filter.means.secrets.reveal(value, &parse_url(&page.url().await?)?)?;
        Ok(Some(Step::Fill { target: target.clone(), value: Template::literal(code) }))
    }

    pub async fn stopping_writes<T>(&self, work: impl Future<Output = T>) -> T {
        let stop = async {
            loop {
                let write = self.write().await;
                let form = SELECTORS.iter().find_map(|field| write.request.as_form(field));
                *self.narrowest.lock() = form.map(|form| form.to_string());
                write.stop(EARLY);
            }
        };
        tokio::select! { done = work => done, never = stop => never }
    }

    /// A step that fails after a write was stopped most likely needed that write, as with a login.
    pub fn blame(&self, error: Error) -> Error {
        if let Some(change) = self.filter.stages().change() {
            return change;
        }
        let has_its_own_cause = matches!(&*error.code, "target_ambiguous" | "target_unsuitable" | "bad_value")
            || error.code.starts_with("secret_");
        let Some(stopped) = self.filter.last_stopped(EARLY).filter(|_| !has_its_own_cause) else { return error };
        let hint = how_to_pass(self.narrowest.lock().as_ref().unwrap_or(&stopped));
        match &*error.code {
            "write_stopped" => Error::new("early_write", format!("{stopped} writes, and only the last step may"), hint),
            _ => Error { message: format!("{}; before that, {stopped} was stopped", error.message), hint, ..error },
        }
    }

    /// Waits until nothing has happened for `calm`, but no longer than `most`.
    pub async fn quiet(&self, calm: Duration, most: Duration) {
        let deadline = Instant::now() + most;
        while !self.is_quiet(calm) && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
    }

    pub fn is_quiet(&self, calm: Duration) -> bool {
        self.page().is_none_or(|page| !page.is_loading() && self.filter.idle() > calm)
    }

    pub async fn take_screenshot(&self) {
        if let Some(page) = self.page() {
            self.keep(tokio::time::timeout(SCREENSHOT_TIME, page.screenshot()).await.ok().and_then(Result::ok));
        }
    }

    fn keep(&self, screenshot: Option<Vec<u8>>) {
        let mut kept = self.screenshots.lock();
        kept.extend(screenshot);
        if kept.len() > MOST_SCREENSHOTS {
            kept.remove(0);
        }
    }

    pub fn take_screenshots(&self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.screenshots.lock())
    }

    /// Adds what the session saw to an ending, and takes any secret out of it.
    pub async fn conclude(&self, mut ending: Ending) -> Ending {
        if ending.outcome != Outcome::Confirmed
            && ending.report.error.as_ref().is_none_or(|error| error.code != "cancelled")
        {
            self.stopping_writes(self.take_screenshot()).await;
        }
        let _ = self.save_profile().await;
        ending.report.error = ending.report.error.map(|error| self.filter.means.secrets.redact_error(error));
        (ending.report.traffic, ending.screenshots) = (self.filter.take_passages(), self.take_screenshots());
        ending
    }
}

pub const EARLY: &str = "not from the last step";

/// The rule to add for a stopped request that is no effect.
pub(super) fn how_to_pass(capability: &str) -> String {
    let add = |pattern: &str| {
        format!("sendonce policy add --rule {} --key PRIVATE_KEY", text::shell(&format!("read {pattern}")))
    };
    match capability.split_once('#') {
        Some((place, _)) if place.starts_with("graphql:query:") => {
            format!("If that address is a GraphQL server, let its queries pass: {}", add(&format!("{place}#*")))
        }
        _ => format!(
            "If no such request is an effect, as with a login: {} (for a wizard's earlier page, `stage` in place of `read`)",
            add(capability)
        ),
    }
}

pub(super) fn accepted(response: &Response) -> Result<()> {
    if response.status < 400 {
        return Ok(());
    }
    Err(Error::new(
        "read_failed",
        format!("the server answered {}", response.status),
        "Check the step's URL and headers.",
    ))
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
