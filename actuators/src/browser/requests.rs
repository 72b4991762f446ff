//! The requests that a page has begun, known before they reach the gate.
//!
//! This only tells how long to wait after an input. It misses some requests, such as a worker's, and guards nothing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use chromiumoxide::cdp::browser_protocol::network::EnableParams;
use serde::Deserialize;

use super::context::Context;
use super::events::Tracker;
use super::pipe::Session;
use super::tabs::Tabs;
use super::world::NOTHING;

const MOST_FOLLOWED: usize = 1000;

/// By Chromium's id for each: when it began, and whether its method is one that writes.
pub type Unanswered = HashMap<String, (Instant, bool)>;

/// What a page has been asking since some moment, and has no answer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Asking {
    Nothing,
    Reads,
    Writes,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    request_id: String,
    request: Option<Request>,
}

#[derive(Deserialize)]
struct Request {
    method: String,
}

/// With no buffers, Chromium keeps no bodies for us.
pub fn report_requests(session: &Session) {
    session.tell(EnableParams {
        max_total_buffer_size: Some(0),
        max_resource_buffer_size: Some(0),
        max_post_data_size: Some(1),
        ..EnableParams::default()
    });
}

impl Tracker {
    pub fn follow_request(&self, method: &str, params: &str) {
        if !matches!(method, "requestWillBeSent" | "responseReceived" | "loadingFinished" | "loadingFailed") {
            return;
        }
        let Ok(Event { request_id, request }) = serde_json::from_str(params) else { return };
        self.tabs.send_if_modified(|tabs| {
            let Some(unanswered) = &mut tabs.unanswered else { return false };
            // A document that goes away does not always say what became of its requests.
            if unanswered.len() >= MOST_FOLLOWED {
                unanswered.clear();
            }
            match request {
                Some(request) => unanswered.insert(request_id, (Instant::now(), request.method != "GET")),
                None => unanswered.remove(&request_id),
            };
            false
        });
    }
}

impl Context {
    /// Makes [`Self::asking`] work from now on.
    pub fn follow_requests(&self) {
        self.change(|tabs| {
            tabs.unanswered = Some(Unanswered::new());
            tabs.sessions.iter().for_each(|id| report_requests(&self.root.sibling(id)));
        });
    }

    pub fn asking(&self, since: Instant) -> Asking {
        self.read(|tabs| {
            let recent = tabs.unanswered.iter().flat_map(HashMap::values).filter(|(began, _)| *began >= since);
            let asking = recent.map(|(_, writes)| if *writes { Asking::Writes } else { Asking::Reads });
            asking.max().unwrap_or(Asking::Nothing)
        })
    }

    /// Whether the current tab waits for its next document. It answers nothing meanwhile.
    pub fn is_leaving(&self) -> bool {
        self.read(Tabs::is_leaving)
    }

    /// Lets the current tab run the tasks that it has queued. `false` if that takes too long.
    pub async fn catches_up(&self, within: Duration) -> bool {
        let Some(world) = self.read(Tabs::main_world) else { return true };
        tokio::time::timeout(within, world.call::<(), _>(&self.secrets, "queuedTasks", NOTHING)).await.is_ok()
    }
}
