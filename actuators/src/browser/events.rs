//! Keeps a context's `Tabs` up to date, sets up each new tab and frame, and answers dialogs.

use std::time::{Duration, Instant};

use chromiumoxide::cdp::browser_protocol::dom::BackendNodeId;
use chromiumoxide::cdp::browser_protocol::page;
use chromiumoxide::cdp::js_protocol::runtime::{self, ExecutionContextDescription};
use serde::Deserialize;
use tempfile::TempDir;
use tokio::sync::watch;
use url::{Origin, Url};

use super::context::Options;
use super::pipe::{CLOSED, Listener, Session};
use super::requests::report_requests;
use super::tabs::{Frame, ShownDialog, Tab, Tabs};
use super::world::{self, World};
use super::{attach_to_each, errors};

/// How long steps wait for a document to be parsed, and then for its images and frames.
const PARSE_TIME: Duration = Duration::from_secs(30);
const LOAD_TIME: Duration = Duration::from_secs(5);
const DIALOGS_KEPT: usize = 100;

pub struct Tracker {
    pub context: String,
    pub options: Options,
    pub tabs: watch::Sender<Tabs>,
    /// Holds uploads and unfinished downloads.
    pub folder: TempDir,
    /// A person answers dialogs and picks files for themselves.
    pub has_a_person: bool,
}

/// The fields read here, of any event. The generated types would drop an event over one value that is new to them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    session_id: String,
    target_info: Described,
    frame: Described,
    frame_id: String,
    parent_frame_id: String,
    url: String,
    reason: String,
    disposition: String,
    navigation_type: String,
    context: Option<ExecutionContextDescription>,
    execution_context_unique_id: String,
    r#type: String,
    message: String,
    default_prompt: Option<String>,
    backend_node_id: Option<BackendNodeId>,
}

/// A target or a frame.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Described {
    #[serde(alias = "targetId")]
    id: String,
    r#type: String,
    url: String,
    url_fragment: String,
    unreachable_url: Option<String>,
    browser_context_id: String,
    parent_frame_id: String,
}

impl Listener for Tracker {
    fn hear(&self, from: &Session, method: &str, params: &str) {
        let ours = from.id().is_none_or(|id| self.tabs.borrow().sessions.iter().any(|session| session == id));
        if !ours || method == "Runtime.consoleAPICalled" {
            return;
        }
        if method.starts_with("Browser.download") {
            self.follow_download(from, params);
        } else if let Some(method) = method.strip_prefix("Network.") {
            self.follow_request(method, params);
        } else if let Ok(event) = serde_json::from_str(params) {
            self.tabs.send_modify(|tabs| self.apply(tabs, from, method, event));
        }
    }
}

impl Tracker {
    fn apply(&self, tabs: &mut Tabs, from: &Session, method: &str, event: Event) {
        match method {
            CLOSED => *tabs = Tabs { closed: true, ..Tabs::default() },
            "Target.attachedToTarget" => self.attach(tabs, from.sibling(&event.session_id), event.target_info),
            "Target.detachedFromTarget" => detach(tabs, &from.sibling(&event.session_id)),
            "Inspector.targetCrashed" => {
                from.abandon(&errors::crashed());
                tabs.forget_worlds(|world| world.session.id() == from.id());
                if let Some(tab) = tabs.open.iter_mut().find(|tab| tab.session.id() == from.id()) {
                    tab.crashed = true;
                }
            }
            "Runtime.executionContextCreated" => {
                if let Some(context) = event.context.filter(|context| context.name == world::NAME)
                    && let Some(id) = context.aux_data.as_ref().and_then(|data| data["frameId"].as_str())
                {
                    let world = World::new(from.clone(), id, &context, tabs.worlds_made);
                    tabs.worlds_made += 1;
                    if let Some(frame) = tabs.frame_mut(id) {
                        frame.world = Some(world);
                    }
                }
            }
            "Runtime.executionContextDestroyed" => {
                tabs.forget_worlds(|world| world.unique_id == event.execution_context_unique_id);
            }
            "Runtime.executionContextsCleared" => tabs.forget_worlds(|world| world.session.id() == from.id()),
            "Page.frameAttached" => tabs.add_frame(&event.frame_id, &event.parent_frame_id),
            "Page.frameDetached" if event.reason != "swap" => tabs.remove_frames(|frame| frame.id == event.frame_id),
            "Page.frameNavigated" => {
                from.tell(world::creation(&event.frame.id));
                commit(tabs, event.frame);
            }
            "Page.navigatedWithinDocument" => {
                if let Some(frame) = tabs.frame_mut(&event.frame_id) {
                    frame.requested = None;
                }
                if let Some(tab) = tabs.tab_mut(&event.frame_id) {
                    tab.url = event.url;
                }
            }
            "Page.domContentEventFired" => {
                if let Some(tab) = tabs.open.iter_mut().find(|tab| tab.session.id() == from.id()) {
                    tab.parsed = true;
                    tab.loading_until = tab.loading_until.map(|_| Instant::now() + LOAD_TIME);
                }
            }
            "Page.javascriptDialogOpening" if !self.has_a_person => answer_dialog(tabs, from, event),
            "Page.fileChooserOpened" => tabs.chooser = event.backend_node_id.map(|input| (event.frame_id, input)),
            _ => follow_navigation(tabs, method, &event),
        }
    }

    fn attach(&self, tabs: &mut Tabs, session: Session, target: Described) {
        if target.r#type.starts_with("work") {
            return session.tell(runtime::RunIfWaitingForDebuggerParams::default());
        }
        if target.browser_context_id != self.context {
            return;
        }
        tabs.sessions.extend(session.id().map(String::from));
        let is_tab = target.r#type == "page";
        if is_tab {
            tabs.tabs_made += 1;
            tabs.departures += 1;
            tabs.frames.push(Frame { id: target.id.clone(), tab: target.id.clone(), ..Frame::default() });
            let (number, session, url) = (tabs.tabs_made, session.clone(), "about:blank".into());
            tabs.open.push(Tab {
                target: target.id,
                number,
                session,
                url,
                crashed: false,
                parsed: true,
                loading_until: None,
            });
        } else {
            tabs.add_frame(&target.id, &target.parent_frame_id);
            // A frame gets a process of its own only on another site.
            tabs.visit(Origin::new_opaque());
        }
        session.tell(page::EnableParams::default());
        session.tell(runtime::EnableParams::default());
        session.tell(world::installation());
        session.tell(page::SetInterceptFileChooserDialogParams::new(!self.has_a_person));
        // A page's workers wait whether or not they are listed here, and only those listed can be told to go on.
        session.tell(attach_to_each(&["iframe", "worker", "worklet"]));
        self.options.apply(&session, is_tab);
        if tabs.unanswered.is_some() {
            report_requests(&session);
        }
        session.tell(runtime::RunIfWaitingForDebuggerParams::default());
    }
}

fn detach(tabs: &mut Tabs, session: &Session) {
    session.abandon(&errors::page_changed());
    tabs.sessions.retain(|id| Some(id.as_str()) != session.id());
    tabs.forget_worlds(|world| world.session.id() == session.id());
    if let Some(index) = tabs.open.iter().position(|tab| tab.session.id() == session.id()) {
        let closed = tabs.open.remove(index);
        tabs.remove_frames(|frame| frame.id == closed.target);
        tabs.departures += 1;
    }
}

fn commit(tabs: &mut Tabs, document: Described) {
    if let Some(origin) = Url::parse(&document.url).ok().map(|url| url.origin()).filter(Origin::is_tuple) {
        tabs.visit(origin);
    }
    tabs.remove_frames(|frame| frame.parent.as_ref() == Some(&document.id));
    if let Some(frame) = tabs.frame_mut(&document.id) {
        (frame.requested, frame.navigating, frame.loading) = (None, false, true);
    }
    if let Some(tab) = tabs.tab_mut(&document.id) {
        tab.url = document.unreachable_url.unwrap_or(document.url + &document.url_fragment);
        (tab.crashed, tab.parsed, tab.loading_until) = (false, false, Some(Instant::now() + PARSE_TIME));
    }
}

fn follow_navigation(tabs: &mut Tabs, method: &str, event: &Event) {
    let Some(frame) = tabs.frame_mut(&event.frame_id) else { return };
    let is_tab = frame.parent.is_none();
    match method {
        "Page.frameRequestedNavigation"
            if event.disposition == "currentTab" && !event.url.starts_with("javascript:") =>
        {
            // The browser's word that it has started can overtake the page's word that it has asked.
            frame.requested = (!frame.navigating).then(Instant::now);
            tabs.departures += u64::from(is_tab);
        }
        "Page.frameStartedNavigating" if !event.navigation_type.to_lowercase().contains("samedocument") => {
            (frame.requested, frame.navigating) = (None, true);
            tabs.departures += u64::from(is_tab);
        }
        "Page.frameStartedLoading" => frame.loading = true,
        "Page.frameStoppedLoading" => {
            (frame.navigating, frame.loading) = (false, false);
            if let Some(tab) = tabs.tab_mut(&event.frame_id) {
                tab.loading_until = None;
            }
        }
        _ => {}
    }
}

fn answer_dialog(tabs: &mut Tabs, session: &Session, event: Event) {
    let accepted = !tabs.dismiss_dialogs || event.r#type == "alert";
    session.tell(page::HandleJavaScriptDialogParams { accept: accepted, prompt_text: event.default_prompt });
    if tabs.dialogs.len() == DIALOGS_KEPT {
        tabs.dialogs.pop_front();
    }
    tabs.dialogs.push_back(ShownDialog { kind: event.r#type, message: event.message, accepted });
}
