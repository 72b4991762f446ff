//! What happened on a page beside what was asked, told once in the next answer that has room for it.

use std::collections::VecDeque;

use schemars::JsonSchema;
use sendonce_actuators::browser::{Download, ShownDialog, TabInfo};
use sendonce_core::evidence::Passage;
use sendonce_core::id::EffectId;
use sendonce_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::registry::Open;
use super::room::{TEXT_ROOM, fitting, short, within};
use crate::ops::Attachment;

/// Bytes of JSON for the events of one answer. With a page of outline, that is under 20 KB.
const EVENTS_ROOM: usize = 1000;
const TABS_ROOM: usize = 700;
const MOST_WAITING: usize = 1000;
const DOWNLOAD_BYTES: usize = 64 << 20;
const MOST_DOWNLOADS: usize = 100;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct News {
    /// The effects whose writes the page is holding.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<EffectId>,
    /// When there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tabs: Vec<TabInfo>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    /// How many events are left for the next answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub more_events: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A write that was stopped, or passed as a read.
    Request(Passage),
    Dialog(ShownDialog),
    Download {
        name: String,
        sha256: String,
        size: usize,
    },
    DownloadFailed {
        name: String,
        code: String,
    },
}

#[derive(Default)]
pub struct Backlog {
    events: VecDeque<Event>,
    /// By digest, oldest first.
    downloads: VecDeque<(String, Vec<u8>)>,
}

impl Backlog {
    fn keep(&mut self, Download { name, bytes, .. }: Download) {
        let name = short(&name);
        let bytes = match bytes {
            Ok(bytes) => bytes,
            Err(error) => return self.events.push_back(Event::DownloadFailed { name, code: error.code }),
        };
        let digest = Attachment::digest(&bytes);
        self.events.push_back(Event::Download { name, sha256: digest.clone(), size: bytes.len() });
        self.downloads.push_back((digest, bytes));
        while self.downloads.len() > MOST_DOWNLOADS
            || self.downloads.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > DOWNLOAD_BYTES
        {
            self.downloads.pop_front();
        }
    }

    pub fn download(&self, digest: &str) -> Result<Attachment> {
        let found = self.downloads.iter().find(|(own, _)| own == digest);
        found.map(|(_, bytes)| Attachment::new("application/octet-stream", bytes)).ok_or_else(|| {
            let hint = "Pass the `sha256` of a recent `download` event, or download the file again.";
            Error::new("unknown_download", "this surface has no such download", hint)
        })
    }
}

impl Open {
    pub fn topic(&self) -> String {
        topic_of(&self.id)
    }

    /// The page's other requests are recorded as they are collected.
    pub async fn news(&self, ledger: &sendonce_ledger::Ledger) -> Result<News> {
        let Some(page) = self.surface.page() else { return Ok(News::default()) };
        let (context, traffic) = (page.context(), page.session.filter.take_passages());
        if !traffic.is_empty() {
            ledger.note(&self.topic(), "traffic", &traffic, &[])?;
        }
        let mut tabs = if context.tab_count() > 1 { context.tabs().await? } else { Vec::new() };
        tabs.sort_by_key(|tab| (!tab.current, std::cmp::Reverse(tab.tab)));
        let tabs =
            tabs.into_iter().map(|tab| TabInfo { url: within(&tab.url, 120), title: within(&tab.title, 50), ..tab });
        let mut tabs = fitting(&mut tabs.collect(), TABS_ROOM);
        tabs.sort_by_key(|tab| tab.tab);

        let mut backlog = self.backlog.lock();
        let request = |it: Passage| Event::Request(Passage { capability: short(&it.capability), ..it });
        let dialog = |it: ShownDialog| Event::Dialog(ShownDialog { message: within(&it.message, 3 * TEXT_ROOM), ..it });
        backlog.events.extend(traffic.into_iter().map(request).chain(context.take_dialogs().into_iter().map(dialog)));
        context.take_downloads().into_iter().for_each(|download| backlog.keep(download));
        let excess = backlog.events.len().saturating_sub(MOST_WAITING);
        backlog.events.drain(..excess);
        let events = fitting(&mut backlog.events, EVENTS_ROOM);
        Ok(News { held: page.held(), tabs, events, more_events: Some(backlog.events.len()).filter(|more| *more > 0) })
    }
}

pub fn topic_of(surface: &str) -> String {
    format!("surface/{surface}")
}
