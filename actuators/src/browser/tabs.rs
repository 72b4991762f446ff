//! What is known about a context's tabs and frames, without asking them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use chromiumoxide::cdp::browser_protocol::dom::BackendNodeId;
use schemars::JsonSchema;
use sendonce_core::Result;
use serde::{Deserialize, Serialize};
use url::Origin;

use super::errors;
use super::pipe::Session;
use super::requests::Unanswered;
use super::transfers::Transfer;
use super::world::World;

/// A page can ask for a navigation that never starts, such as one that its security policy forbids.
const NAVIGATION_STARTS_WITHIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Tabs {
    /// The last is the current one.
    pub open: Vec<Tab>,
    /// Parents come before their children.
    pub frames: Vec<Frame>,
    /// The sessions of tabs and of out-of-process frames.
    pub sessions: Vec<String>,
    pub tabs_made: u32,
    pub worlds_made: u32,
    /// Counts the times that a tab began to leave its document.
    pub departures: u64,
    pub dismiss_dialogs: bool,
    pub dialogs: VecDeque<ShownDialog>,
    pub transfers: Vec<Transfer>,
    /// The frame and input of the file chooser that opened last.
    pub chooser: Option<(String, BackendNodeId)>,
    /// `None` while requests are not followed.
    pub unanswered: Option<Unanswered>,
    /// The origins of the documents since the last wipe, counted up to two.
    pub origins: Vec<Origin>,
    pub closed: bool,
}

#[derive(Clone)]
pub struct Tab {
    /// Also the id of its main frame.
    pub target: String,
    pub number: u32,
    pub session: Session,
    pub url: String,
    pub crashed: bool,
    /// Whether all of the document's markup has come.
    pub parsed: bool,
    /// Until when steps wait for the document's `load` event.
    pub loading_until: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct Frame {
    pub id: String,
    pub tab: String,
    pub parent: Option<String>,
    pub world: Option<World>,
    /// When the page asked for a navigation that has not started yet.
    pub requested: Option<Instant>,
    pub navigating: bool,
    pub loading: bool,
}

/// An `alert`, `confirm`, `prompt` or `beforeunload` that a page opened, and how it was answered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ShownDialog {
    pub kind: String,
    pub message: String,
    pub accepted: bool,
}

impl Frame {
    pub fn is_about_to_navigate(&self) -> bool {
        self.requested.is_some_and(|at| at.elapsed() < NAVIGATION_STARTS_WITHIN)
    }

    pub fn is_leaving(&self) -> bool {
        self.navigating || self.is_about_to_navigate()
    }

    pub fn is_busy(&self) -> bool {
        self.loading || self.is_leaving()
    }
}

impl Tabs {
    pub fn current(&self) -> Result<&Tab> {
        match self.open.last() {
            _ if self.closed => Err(errors::exited()),
            Some(tab) if tab.crashed => Err(errors::crashed()),
            tab => tab.ok_or_else(errors::no_tab),
        }
    }

    pub fn frame(&self, id: &str) -> Option<&Frame> {
        self.frames.iter().find(|frame| frame.id == id)
    }

    pub fn main_world(&self) -> Option<World> {
        self.frame(&self.current().ok()?.target)?.world.clone()
    }

    pub fn frame_mut(&mut self, id: &str) -> Option<&mut Frame> {
        self.frames.iter_mut().find(|frame| frame.id == id)
    }

    pub fn tab_mut(&mut self, target: &str) -> Option<&mut Tab> {
        self.open.iter_mut().find(|tab| tab.target == target)
    }

    pub fn add_frame(&mut self, id: &str, parent: &str) {
        if let (None, Some(tab)) = (self.frame(id), self.frame(parent).map(|parent| parent.tab.clone())) {
            self.frames.push(Frame { id: id.into(), tab, parent: Some(parent.into()), ..Frame::default() });
        }
    }

    /// Forgets the frames that `doomed` picks, and all inside them.
    pub fn remove_frames(&mut self, doomed: impl Fn(&Frame) -> bool) {
        let mut removed = Vec::new();
        self.frames.retain(|frame| {
            let goes = doomed(frame) || frame.parent.as_ref().is_some_and(|parent| removed.contains(parent));
            removed.extend(goes.then(|| frame.id.clone()));
            !goes
        });
    }

    pub fn visit(&mut self, origin: Origin) {
        if self.origins.len() < 2 && !self.origins.contains(&origin) {
            self.origins.push(origin);
        }
    }

    pub fn forget_worlds(&mut self, gone: impl Fn(&World) -> bool) {
        for frame in &mut self.frames {
            frame.world.take_if(|world| gone(world));
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.current().is_ok_and(|tab| self.frame(&tab.target).is_some_and(Frame::is_leaving))
    }

    /// Whether the current tab's document is too new to act on: its scripts may not have set it up yet.
    pub fn is_arriving(&self) -> bool {
        self.current().is_ok_and(|tab| tab.loading_until.is_some_and(|until| Instant::now() < until))
    }
}
