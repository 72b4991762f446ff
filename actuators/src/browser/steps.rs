//! Performs one step. Waiting and aiming are repeated as needed; the input itself is sent exactly once.

use std::collections::BTreeMap;
use std::time::Duration;

use chromiumoxide::cdp::browser_protocol::page::NavigateParams;
use sendonce_core::node::Node;
use sendonce_core::step::{Dialog, Step, Target};
use sendonce_core::{Error, Result};
use url::Url;

use super::context::Context;
use super::errors::PAGE_CHANGED;
use super::locate::{Element, Reach};
use super::pipe::ANSWER_TIME;
use super::pointer::Purpose;
use super::tabs::{Frame, Tabs};
use super::world::{NOTHING, World};

const DEFAULT_WAIT_MS: u32 = 10_000;
/// How long to wait for the page to finish handling an input. A handler can block on a write that is being held.
const HANDLING_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Performed {
    /// The element that the step acted on, as it was just before.
    pub target: Option<Node>,
    /// A PNG, from a `screenshot` step.
    pub screenshot: Option<Vec<u8>>,
}

impl Context {
    /// Returns once the input is delivered, whatever becomes of the requests that it causes.
    ///
    /// An `upload` names a key of `files`.
    pub async fn perform(&self, step: &Step, files: &BTreeMap<String, Vec<u8>>) -> Result<Performed> {
        if step.acts() {
            // It stays so until the next action, since a dialog may open some time after its click.
            self.change(|tabs| {
                tabs.dismiss_dialogs = matches!(step, Step::Click { dialog: Some(Dialog::Dismiss), .. })
            });
        }
        if let Step::Screenshot {} = step {
            return Ok(Performed { target: None, screenshot: Some(self.screenshot().await?) });
        }
        let target = Box::pin(self.act(step, files)).await.map_err(|error| self.clean_error(error))?;
        Ok(Performed { target, screenshot: None })
    }

    async fn act(&self, step: &Step, files: &BTreeMap<String, Vec<u8>>) -> Result<Option<Node>> {
        let element = match step {
            Step::Open { url } => return self.open(&url.plain()?).await.map(|()| None),
            Step::Press { key, target } => return self.press(key, target.as_ref()).await,
            Step::Click { target, .. } => self.click(target).await?,
            Step::Fill { target, value } => self.fill(target, value).await?,
            Step::Select { target, value } => self.select(target, &value.plain()?).await?,
            Step::Check { target } => self.set_checked(target, true).await?,
            Step::Uncheck { target } => self.set_checked(target, false).await?,
            Step::Upload { target, file } => self.upload(target, file, files).await?,
            Step::Hover { target } => self.point_at(target, Purpose::Hover).await?.0,
            Step::Drag { target, to } => self.drag(target, to).await?,
            Step::Scroll { target, x, y } => {
                let element = self.scroll(target.as_ref(), x.map(|x| x.0), y.map(|y| y.0)).await?;
                return Ok(element.map(|element| element.node));
            }
            Step::Wait { ms, target: Some(target) } => {
                let limit = Duration::from_millis(ms.map_or(DEFAULT_WAIT_MS, |ms| ms.0).into());
                return self.wait_for(target, limit).await.map(Some);
            }
            Step::Wait { ms: Some(ms), target: None } => {
                tokio::time::sleep(Duration::from_millis(ms.0.into())).await;
                return Ok(None);
            }
            Step::Wait { .. } => {
                return Err(Error::new("bad_effect", "a `wait` has no end", "Give it `ms` or a `target`."));
            }
            Step::Screenshot {} | Step::Http(_) | Step::Call(_) | Step::Desktop(_) => {
                return Err(Error::new("bad_effect", "a page cannot perform this step", "Use it in an effect file."));
            }
        };
        Ok(Some(element.node))
    }

    /// Waits for the page to handle an input that was sent, so that a navigation which it starts is known on return.
    pub(super) async fn deliver<T>(&self, world: &World, sent: impl Future<Output = Result<T>>) -> Result<()> {
        let handled = async {
            sent.await?;
            let leaving = |tabs: &Tabs| {
                let own = tabs.frame(&world.frame);
                own.is_none_or(|own| own.is_leaving() || tabs.frame(&own.tab).is_some_and(Frame::is_leaving))
            };
            tokio::select! {
                result = world.call::<(), _>(&self.secrets, "queuedTasks", NOTHING) => result,
                _ = self.until(HANDLING_TIME, leaving) => Ok(()),
            }
        };
        match tokio::time::timeout(HANDLING_TIME, handled).await {
            Ok(Err(error)) if error.code != PAGE_CHANGED => Err(error),
            _ => Ok(()),
        }
    }

    /// The world of the document that the current tab shows, or is about to.
    pub(super) async fn main_world(&self) -> Result<World> {
        self.look(|mut documents| async move {
            let world = documents.swap_remove(0).world;
            world.call::<(), _>(&self.secrets, "queuedTasks", NOTHING).await?;
            Ok(world)
        })
        .await
    }

    pub(super) async fn open(&self, address: &str) -> Result<()> {
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Error::new("bad_url", format!("cannot open {address:?}"), "Give a whole http:// or https:// address.")
        })?;
        // Leaving now would cancel what the previous step started, such as a login.
        self.until(ANSWER_TIME, |tabs| !tabs.is_leaving()).await;
        if self.tab().is_err() {
            self.new_tab().await?;
        }
        let navigation = self.tab()?.session.call(NavigateParams::new(url.as_str())).await?;
        // A download, an answer with no content and a redirect by script all abort the navigation.
        const NO_FAILURE: [&str; 2] = ["net::ERR_ABORTED", "net::ERR_HTTP_RESPONSE_CODE_FAILURE"];
        if let Some(why) = navigation.error_text.filter(|why| !NO_FAILURE.contains(&why.as_str())) {
            let hint = "Check the address, and that the server is up.";
            return Err(Error::new("unreachable", format!("cannot open {url}: {why}"), hint).retryable());
        }
        self.main_world().await?;
        self.until(ANSWER_TIME, |tabs| !tabs.is_arriving()).await;
        Ok(())
    }

    async fn select(&self, target: &Target, wanted: &str) -> Result<Element> {
        let prepare = |list: Element, attempt| async move {
            list.aim(Purpose::Type, attempt).await?;
            list.call("findOption", (list.number, wanted)).await
        };
        let (list, index): (_, Option<u32>) = self.ready(target, Reach::Exposed, prepare).await?;
        if let Some(index) = index {
            self.deliver(&list.document.world, list.call::<()>("chooseOption", (list.number, index))).await?;
            return Ok(list);
        }
        let is_open = list.node.role == "listbox";
        if !is_open && !list.node.is(sendonce_core::node::State::Expanded) {
            self.click(target).await?;
        }
        let within = is_open.then(|| Box::new(target.clone()));
        self.click(&Target { role: Some("option".into()), name: Some(wanted.into()), within, ..Target::default() })
            .await?;
        Ok(list)
    }

    async fn set_checked(&self, target: &Target, checked: bool) -> Result<Element> {
        let prepare = |element: Element, attempt| async move {
            let differs = element.call("needsToggle", (element.number, checked)).await?;
            Ok(if differs { Some(element.approach(Purpose::Click, attempt).await?) } else { None })
        };
        let (element, point) = self.ready(target, Reach::Exposed, prepare).await?;
        if let Some(point) = point {
            self.click_at(&element, point).await?;
        }
        Ok(element)
    }
}
