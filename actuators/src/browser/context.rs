//! One isolated browsing session: its settings, its tabs and its end.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use chromiumoxide::cdp::browser_protocol::browser::{SetDownloadBehaviorBehavior, SetDownloadBehaviorParams};
use chromiumoxide::cdp::browser_protocol::emulation::{
    MediaFeature, SetDeviceMetricsOverrideParams, SetEmulatedMediaParams, SetFocusEmulationEnabledParams,
    SetLocaleOverrideParams, SetUserAgentOverrideParams,
};
use chromiumoxide::cdp::browser_protocol::target::{
    ActivateTargetParams, CloseTargetParams, CreateBrowserContextParams, CreateTargetParams,
    DisposeBrowserContextParams, GetTargetInfoParams,
};
use schemars::JsonSchema;
use sendonce_core::text::clip_to;
use sendonce_core::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::events::Tracker;
use super::pipe::{ANSWER_TIME, Session};
use super::process::Process;
use super::tabs::{Frame, ShownDialog, Tab, Tabs};
use super::{Browser, errors};
use crate::secrets::Secrets;

const LARGEST_VIEWPORT: u32 = 8192;
/// The most characters of a name, title or message that leave this module.
pub const LONGEST_TEXT: usize = 4000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub width: u32,
    pub height: u32,
    /// A language tag, such as `de-CH`.
    pub locale: Option<String>,
    pub color_scheme: ColorScheme,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ColorScheme {
    Light,
    Dark,
}

impl Default for Options {
    fn default() -> Self {
        Self { width: 1280, height: 720, locale: None, color_scheme: ColorScheme::Light }
    }
}

impl Options {
    fn check(&self) -> Result<()> {
        let is_subtag = |part: &str| (1..=8).contains(&part.len()) && part.bytes().all(|c| c.is_ascii_alphanumeric());
        if ![self.width, self.height].iter().all(|side| (1..=LARGEST_VIEWPORT).contains(side)) {
            let message = format!("a viewport cannot be {} by {}", self.width, self.height);
            return Err(Error::new("bad_options", message, format!("Use 1 to {LARGEST_VIEWPORT} pixels a side.")));
        }
        match &self.locale {
            Some(locale) if !locale.split('-').all(is_subtag) => {
                Err(Error::new("bad_options", format!("{locale:?} is no language tag"), "Write it like de-CH."))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn apply(&self, session: &Session, is_tab: bool) {
        if is_tab {
            session.tell(SetDeviceMetricsOverrideParams::new(self.width, self.height, 1.0, false));
        }
        session.tell(SetFocusEmulationEnabledParams::new(true));
        let scheme = if self.color_scheme == ColorScheme::Dark { "dark" } else { "light" };
        let features = Some(vec![MediaFeature::new("prefers-color-scheme", scheme)]);
        session.tell(SetEmulatedMediaParams { media: None, features });
        if let Some(locale) = &self.locale {
            session.tell(SetLocaleOverrideParams { locale: Some(locale.clone()) });
            let accept_language = Some(locale.clone());
            session.tell(SetUserAgentOverrideParams { accept_language, ..SetUserAgentOverrideParams::new("") });
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TabInfo {
    /// Counts from 1 in the order of opening, and is never reused.
    pub tab: u32,
    pub url: String,
    pub title: String,
    pub current: bool,
}

/// Every method may be cancelled at any point. No text that one returns holds a secret.
pub struct Context {
    pub(super) root: Session,
    pub(super) tracker: Arc<Tracker>,
    pub(super) secrets: Arc<Secrets>,
    /// One screenshot at a time, since each takes its covers off when it is done.
    pub(super) camera: tokio::sync::Mutex<()>,
    _process: Arc<Process>,
}

impl Context {
    pub(super) async fn create(
        browser: &Browser,
        proxy: SocketAddr,
        secrets: Arc<Secrets>,
        options: Options,
    ) -> Result<Self> {
        options.check()?;
        let (root, process) = (browser.root.clone(), browser.process.clone());
        let created = root.call(CreateBrowserContextParams {
            proxy_server: Some(format!("http://{proxy}")),
            proxy_bypass_list: Some("<-loopback>".into()),
            ..CreateBrowserContextParams::default()
        });
        let id = created.await?.browser_context_id;
        let folder = tempfile::tempdir_in(process.profile()).map_err(errors::disk)?;
        let downloads = root.call(SetDownloadBehaviorParams {
            behavior: SetDownloadBehaviorBehavior::AllowAndName,
            browser_context_id: Some(id.clone()),
            download_path: Some(folder.path().display().to_string()),
            events_enabled: Some(true),
        });
        let tracker = Arc::new(Tracker {
            context: id.into(),
            options,
            tabs: watch::Sender::default(),
            folder,
            has_a_person: browser.is_visible,
        });
        root.listen(Arc::<Tracker>::downgrade(&tracker));
        let context = Self { root, tracker, secrets, camera: tokio::sync::Mutex::default(), _process: process };
        downloads.await?;
        context.new_tab().await?;
        Ok(context)
    }

    pub(super) async fn new_tab(&self) -> Result<()> {
        let browser_context_id = Some(self.tracker.context.clone().into());
        let created =
            self.root.call(CreateTargetParams { browser_context_id, ..CreateTargetParams::new("about:blank") });
        let target = created.await?.target_id;
        let ready = |tabs: &Tabs| tabs.frame(target.as_ref()).is_some_and(|frame| frame.world.is_some());
        self.until(ANSWER_TIME, ready).await.then_some(()).ok_or_else(errors::unresponsive)
    }

    pub(super) fn read<T>(&self, look: impl FnOnce(&Tabs) -> T) -> T {
        look(&self.tracker.tabs.borrow())
    }

    pub(super) fn change<T: Default>(&self, edit: impl FnOnce(&mut Tabs) -> T) -> T {
        let mut result = T::default();
        self.tracker.tabs.send_modify(|tabs| result = edit(tabs));
        result
    }

    pub(super) fn tab(&self) -> Result<Tab> {
        self.read(|tabs| tabs.current().cloned())
    }

    /// Whether the condition came true, or the context closed, in time.
    pub(super) async fn until(&self, most: Duration, holds: impl Fn(&Tabs) -> bool) -> bool {
        let mut changes = self.tracker.tabs.subscribe();
        let watch = async {
            while !self.read(|tabs| tabs.closed || holds(tabs)) {
                // Some conditions come true as time passes, with no event.
                let _ = tokio::time::timeout(Duration::from_millis(50), changes.changed()).await;
            }
        };
        tokio::time::timeout(most, watch).await.is_ok()
    }

    pub(super) fn clean(&self, text: &str) -> String {
        clip_to(&self.secrets.redact(text), LONGEST_TEXT)
    }

    pub(super) fn clean_error(&self, error: Error) -> Error {
        Error { message: self.clean(&error.message), hint: self.clean(&error.hint), ..error }
    }

    /// The current tab's address. It answers even while a navigation is held.
    pub async fn url(&self) -> Result<String> {
        Ok(self.secrets.redact(&self.tab()?.url))
    }

    /// Whether any frame is navigating, or has not finished loading.
    pub fn is_loading(&self) -> bool {
        self.read(|tabs| tabs.frames.iter().any(Frame::is_busy))
    }

    /// Whether the current tab has all of its document's markup, and is not on its way to another.
    pub fn is_parsed(&self) -> bool {
        self.read(|tabs| tabs.current().is_ok_and(|tab| tab.parsed) && !tabs.is_leaving())
    }

    /// Whether there is a current tab, which has not crashed.
    pub fn is_showing(&self) -> bool {
        self.tab().is_ok()
    }

    pub fn tab_count(&self) -> usize {
        self.read(|tabs| tabs.open.len())
    }

    pub async fn tabs(&self) -> Result<Vec<TabInfo>> {
        let open = self.read(|tabs| tabs.open.clone());
        let mut listed = Vec::new();
        for (index, tab) in open.iter().enumerate() {
            let about = self.root.call(GetTargetInfoParams { target_id: Some(tab.target.clone().into()) }).await;
            let title = about.map(|about| self.clean(&about.target_info.title)).unwrap_or_default();
            listed.push(TabInfo {
                tab: tab.number,
                url: self.clean(&tab.url),
                title,
                current: index + 1 == open.len(),
            });
        }
        listed.sort_by_key(|info| info.tab);
        Ok(listed)
    }

    /// Makes it the tab that steps act on.
    pub async fn switch_tab(&self, number: u32) -> Result<()> {
        let target = self.target_of(number)?;
        self.change(|tabs| {
            tabs.open.sort_by_key(|tab| tab.number == number);
            tabs.departures += 1;
        });
        self.root.call(ActivateTargetParams::new(target)).await.map(drop)
    }

    /// Closing the current tab returns to the one that was current before it.
    pub async fn close_tab(&self, number: u32) -> Result<()> {
        let target = self.target_of(number)?;
        self.root.call(CloseTargetParams::new(target.clone())).await?;
        let closed = self.until(ANSWER_TIME, |tabs| tabs.frame(&target).is_none()).await;
        closed.then_some(()).ok_or_else(errors::unresponsive)
    }

    fn target_of(&self, number: u32) -> Result<String> {
        let target = self.read(|tabs| tabs.open.iter().find(|tab| tab.number == number).map(|tab| tab.target.clone()));
        target.ok_or_else(|| Error::new("tab_not_found", format!("no tab {number} is open"), "List the tabs again."))
    }

    /// The dialogs shown since the last call, oldest first.
    pub fn take_dialogs(&self) -> Vec<ShownDialog> {
        let shown = self.change(|tabs| std::mem::take(&mut tabs.dialogs));
        shown.into_iter().map(|dialog| ShownDialog { message: self.clean(&dialog.message), ..dialog }).collect()
    }

    /// Closes every tab, and discards the cookies and storage.
    pub async fn close(&self) {
        let _ = self.root.call(DisposeBrowserContextParams::new(self.tracker.context.clone())).await;
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.root.tell(DisposeBrowserContextParams::new(self.tracker.context.clone()));
    }
}
