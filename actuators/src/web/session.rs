//! One run of steps, with a page of its own behind a gate of its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::COOKIE;
use sendonce_core::capability::parse_url;
use sendonce_core::evidence::Response;
use sendonce_core::node::Node;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::Files;
use sendonce_core::step::{HttpStep, Step, Target};
use sendonce_core::template::{TOTP, Template};
use sendonce_core::{Error, Result};
use sendonce_ledger::{Ending, Job, Ledger};
use tokio::sync::{OnceCell, mpsc};

use super::profile::Profile;
use super::seat::{Reuse, Seat};
use super::write::recorded;
use super::{Filter, Web, Write, http_step};
use crate::browser::{Context, Performed};

const POLL: Duration = Duration::from_millis(3);

pub struct Session {
    web: Web,
    pub filter: Arc<Filter>,
    writes: tokio::sync::Mutex<mpsc::Receiver<Write>>,
    page: OnceCell<Box<Seat>>,
    profile: Option<Profile>,
    reuse: Reuse,
    /// Names the latest early write by its form, where its address serves others too.
    pub(super) early_form: parking_lot::Mutex<Option<String>>,
    pub(super) screenshots: parking_lot::Mutex<Vec<Vec<u8>>>,
}

impl Session {
    pub fn new(web: &Web, ledger: &Ledger, steps: &[Step]) -> Result<Self> {
        Self::start(web, ledger, steps.iter(), None)
    }

    /// A witness must see every request and the page from its start, so its runs get a page of their own.
    pub(super) fn for_job(web: &Web, Job { ledger, spec, .. }: &Job, reuse: Reuse) -> Result<Self> {
        let reuse = if web.1.witness.is_some() { Reuse::Never } else { reuse };
        Ok(Self { reuse, ..Self::start(web, ledger, spec.all_steps(), spec.profile.as_deref())? })
    }

    /// For an effect's own steps. `shows` must not be read from a cache.
    pub(super) fn for_steps(web: &Web, job: &Job) -> Result<Self> {
        let profile = job.spec.profile.clone().filter(|_| job.spec.shows.is_empty());
        Self::for_job(web, job, profile.map_or(Reuse::Wiped, Reuse::WithCacheOf))
    }

    /// Ends a run that went as planned.
    pub(super) async fn leave(self) {
        if let Some(seat) = self.page.into_inner() {
            self.web.spare(*seat, self.reuse).await;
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
            reuse: Reuse::Never,
            early_form: Default::default(),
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
            let seat = self.web.seat(&self.filter, &self.reuse).await?;
            if let Some(profile) = &self.profile {
                profile.load(&seat.page).await?;
            }
            Ok::<_, Error>(Box::new(seat))
        };
        Ok(&Box::pin(self.page.get_or_try_init(open)).await?.page)
    }

    /// With no page, nothing matches.
    pub(super) async fn find(&self, target: &Target) -> Result<Vec<Node>> {
        match self.page() {
            Some(page) => Box::pin(page.find(target)).await,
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
        match step {
            Step::Http(step) => accepted(&self.request(step).await?)?,
            Step::Wait { ms: Some(ms), target: None } => tokio::time::sleep(Duration::from_millis(ms.0.into())).await,
            // Boxed, so that a run with no page does not carry the browser's large futures around.
            _ => return Box::pin(self.perform_on_the_page(step, files)).await,
        }
        Ok(Performed::default())
    }

    async fn perform_on_the_page(&self, step: &Step, files: &Files) -> Result<Performed> {
        if let Step::Open { .. } = step {
            // Leaving the page would cut off what the last step set going, such as a login.
            self.quiet(Duration::from_millis(30), Duration::from_secs(3)).await;
            self.filter.take_failed_reads();
        }
        let page = self.open_page().await?;
        let performed = page.perform(self.with_codes(step, page).await?.as_ref().unwrap_or(step), files).await;
        self.filter.activity.touch();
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
        Ok(recorded(&self.filter.fetch(outgoing, cookies).await?, &asked, secrets))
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

    /// Waits until nothing has happened for `calm`, but no longer than `most`.
    pub async fn quiet(&self, calm: Duration, most: Duration) {
        let deadline = Instant::now() + most;
        while !self.is_quiet(calm) && Instant::now() < deadline {
            let at_the_soonest = calm.saturating_sub(self.filter.activity.idle());
            tokio::time::sleep_until(deadline.min(Instant::now() + at_the_soonest.max(POLL)).into()).await;
        }
    }

    pub fn is_quiet(&self, calm: Duration) -> bool {
        self.page().is_none_or(|page| !page.is_loading() && self.filter.activity.idle() > calm)
    }

    /// Whether the page is an error page, which lacks everything.
    pub(super) async fn shows_an_error(&self) -> bool {
        let Some(page) = self.page() else { return false };
        page.url().await.map_or(true, |shown| self.filter.has_failed(&shown))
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
