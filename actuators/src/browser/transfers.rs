//! Bytes that enter or leave a context other than through its proxy: uploads and downloads.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, SystemTime};

use chromiumoxide::cdp::browser_protocol::browser::CancelDownloadParams;
use chromiumoxide::cdp::browser_protocol::dom::SetFileInputFilesParams;
use chromiumoxide::cdp::js_protocol::runtime::RemoteObjectId;
use sendonce_core::step::Target;
use sendonce_core::{Error, Result};
use serde::Deserialize;

use super::context::Context;
use super::errors;
use super::events::Tracker;
use super::locate::{Element, Reach};
use super::pipe::Session;
use super::pointer::Purpose;
use super::world::World;

/// For all the downloads of a context that have not been taken yet.
const DOWNLOAD_BYTES: usize = 64 << 20;
const DOWNLOADS_KEPT: usize = 100;
const CHOOSER_TIME: Duration = Duration::from_secs(5);
/// Pages can read and send a file's date, so it is the same in the rehearsal and at commit.
const UPLOAD_DATE: Duration = Duration::from_secs(946_684_800);

#[derive(Debug)]
pub struct Download {
    /// As the page suggested it: text, not a path to write to.
    pub name: String,
    pub url: String,
    /// With secrets redacted.
    pub bytes: Result<Vec<u8>>,
}

pub struct Transfer {
    guid: String,
    name: String,
    url: String,
    size: usize,
    outcome: Option<Result<Vec<u8>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DownloadEvent {
    guid: String,
    frame_id: String,
    url: String,
    suggested_filename: String,
    received_bytes: f64,
    state: String,
}

impl Tracker {
    /// Moves each finished download into memory, so that a killed host leaves none on disk.
    pub fn follow_download(&self, root: &Session, params: &str) {
        let Ok(event) = serde_json::from_str::<DownloadEvent>(params) else { return };
        let browser_context_id = Some(self.context.clone().into());
        let cancel = || root.tell(CancelDownloadParams { guid: event.guid.clone(), browser_context_id });
        self.tabs.send_modify(|tabs| {
            if tabs.frame(&event.frame_id).is_some() {
                if tabs.transfers.len() == DOWNLOADS_KEPT {
                    return cancel();
                }
                let (guid, name, url) = (event.guid.clone(), event.suggested_filename.clone(), event.url.clone());
                return tabs.transfers.push(Transfer { guid, name, url, size: 0, outcome: None });
            }
            let others: usize =
                tabs.transfers.iter().filter(|each| each.guid != event.guid).map(|each| each.size).sum();
            let unfinished = |each: &&mut Transfer| each.guid == event.guid && each.outcome.is_none();
            let Some(transfer) = tabs.transfers.iter_mut().find(unfinished) else { return };
            let path = self.folder.path().join(&event.guid);
            transfer.size = event.received_bytes as usize;
            transfer.outcome = Some(if others + transfer.size > DOWNLOAD_BYTES {
                cancel();
                transfer.size = 0;
                let message = format!("downloads are limited to {} MiB", DOWNLOAD_BYTES >> 20);
                Err(Error::new(
                    "download_too_large",
                    message,
                    "Collect earlier downloads first, or fetch a smaller file.",
                ))
            } else if event.state == "completed" {
                fs::read(&path).map_err(errors::disk)
            } else if event.state == "canceled" {
                Err(Error::new("download_failed", "the download was cut short", "Start it again.").retryable())
            } else {
                return;
            });
            let _ = fs::remove_file(path);
        });
    }
}

impl Context {
    /// The downloads that have ended since the last call.
    pub fn take_downloads(&self) -> Vec<Download> {
        let ended: Vec<_> = self.change(|tabs| tabs.transfers.extract_if(.., |each| each.outcome.is_some()).collect());
        let download = |Transfer { name, url, outcome, .. }| {
            let bytes = outcome?.map(|bytes| self.secrets.redact_bytes(&bytes));
            Some(Download { name: self.clean(&name), url: self.clean(&url), bytes })
        };
        ended.into_iter().filter_map(download).collect()
    }

    pub(super) async fn upload(
        &self,
        target: &Target,
        file: &str,
        files: &BTreeMap<String, Vec<u8>>,
    ) -> Result<Element> {
        let name = file.rsplit(['/', '\\']).next().filter(|name| !matches!(*name, "" | "." | ".."));
        let (Some(name), Some(bytes)) = (name, files.get(file)) else {
            let message = format!("no file {file:?} came with the steps");
            return Err(Error::new(
                "bad_upload",
                message,
                "Give the file's content along with the step that names it.",
            ));
        };
        let prepare = |element: Element, attempt| async move {
            Ok(match element.call("hasFileInput", [element.number]).await? {
                true => None,
                false => Some(element.approach(Purpose::Click, attempt).await?),
            })
        };
        let (element, button) = self.ready(target, Reach::Uploads, prepare).await?;
        let (world, input) = match button {
            None => (element.document.world.clone(), element.document.world.handle("fileInput", element.number).await?),
            Some(button) => {
                self.change(|tabs| tabs.chooser = None);
                self.click_at(&element, button).await?;
                self.chooser_input().await.map_err(|error| element.blame(error))?
            }
        };
        let path = self.stage(name, bytes).map_err(errors::disk)?;
        let choose = SetFileInputFilesParams { object_id: Some(input), ..SetFileInputFilesParams::new(vec![path]) };
        self.deliver(&world, world.session.call(choose)).await?;
        Ok(element)
    }

    async fn chooser_input(&self) -> Result<(World, RemoteObjectId)> {
        self.until(CHOOSER_TIME, |tabs| tabs.chooser.is_some()).await;
        let opened = self.read(|tabs| {
            let (frame, input) = tabs.chooser.as_ref()?;
            Some((tabs.frame(frame)?.world.clone()?, *input))
        });
        let none = || errors::refusal("target_unsuitable", "is no file input, and opens no file chooser", &[]);
        let (world, input) = opened.ok_or_else(none)?;
        let input = world.resolve(input).await?;
        Ok((world, input))
    }

    /// Chromium reads an upload from disk when the page sends it, so the file stays until the context ends.
    fn stage(&self, name: &str, bytes: &[u8]) -> std::io::Result<String> {
        let path = tempfile::tempdir_in(self.tracker.folder.path())?.keep().join(name);
        fs::write(&path, bytes)?;
        fs::File::open(&path)?.set_modified(SystemTime::UNIX_EPOCH + UPLOAD_DATE)?;
        Ok(path.display().to_string())
    }
}
