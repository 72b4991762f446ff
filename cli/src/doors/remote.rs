//! A client of another process's host. It never sends a request twice.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use sendonce_core::{Error, Result};
use serde_json::value::{RawValue, to_raw_value};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::lines::{MAX_MESSAGE, oversized};
use super::socket;
use super::wire::{CANCEL, Id, LEAVE, Named, Request, Response};

/// The request was not delivered.
pub const NO_HOST: &str = "no_host";
/// The request may have been carried out.
pub const LOST: &str = "connection_lost";

/// Who waits for which answer. `None` once the connection has ended.
type Waiting = Arc<Mutex<Option<HashMap<Id, oneshot::Sender<Response>>>>>;

pub struct Remote {
    path: PathBuf,
    link: Arc<tokio::sync::Mutex<Option<(OwnedWriteHalf, Waiting)>>>,
    requests: AtomicU64,
}

impl Remote {
    /// It connects when there is something to ask, and again after a host has ended.
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), link: Arc::default(), requests: AtomicU64::new(1) }
    }

    pub async fn call(
        &self,
        method: &str,
        params: &RawValue,
        cancel: &CancellationToken,
        gone: &CancellationToken,
    ) -> Result<Box<RawValue>> {
        let id = Id::Number(self.requests.fetch_add(1, Ordering::Relaxed).into());
        let line = Request::line(Some(id.clone()), method, params.to_owned());
        if line.len() > MAX_MESSAGE {
            return Err(oversized());
        }
        let answer = self.send(id.clone(), line).await?;
        let notify = async |event: &CancellationToken, method, params| {
            event.cancelled().await;
            // A task of its own, because a write that is dropped halfway would spoil the next line.
            let (link, line) = (self.link.clone(), Request::line(None, method, params));
            tokio::spawn(async move { link.lock().await.as_mut()?.0.write_all(&line).await.ok() });
            std::future::pending().await
        };
        tokio::select! {
            response = answer => response.map_err(|_| lost())?.answer(),
            never = notify(cancel, CANCEL, to_raw_value(&Named { id }).unwrap_or_default()) => never,
            never = notify(gone, LEAVE, Box::default()) => never,
        }
    }

    async fn send(&self, id: Id, line: Vec<u8>) -> Result<oneshot::Receiver<Response>> {
        let absent = |why: std::io::Error| {
            let hint =
                "Nothing was asked of it. Start it with `sendonce serve`; for other users, add --socket and --group.";
            Error::new(NO_HOST, format!("no host answers at {}: {why}", self.path.display()), hint).retryable()
        };
        let mut link = self.link.lock().await;
        let (output, waiting) = match link.take().filter(|(_, waiting)| waiting.lock().is_some()) {
            Some(alive) => link.insert(alive),
            None => {
                let (input, output) = socket::connect(&self.path).await.map_err(absent)?.into_split();
                let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
                tokio::spawn(hand_out(input, waiting.clone()));
                link.insert((output, waiting))
            }
        };
        let (sender, answer) = oneshot::channel();
        waiting.lock().as_mut().map(|waiting| waiting.insert(id, sender));
        // A host acts on a last line that lacks its line break, so only a failure before that proves anything.
        let mut unsent = &line[..];
        match output.write_all_buf(&mut unsent).await {
            Err(why) if unsent.len() > 1 => {
                *link = None;
                return Err(absent(why));
            }
            _ => {}
        }
        Ok(answer)
    }
}

async fn hand_out(input: OwnedReadHalf, waiting: Waiting) {
    let mut lines = BufReader::with_capacity(1 << 16, input).lines();
    while let Some(response) =
        lines.next_line().await.ok().flatten().and_then(|it| serde_json::from_str::<Response>(&it).ok())
    {
        if let Some(asker) = waiting.lock().as_mut().and_then(|waiting| waiting.remove(&response.id)) {
            let _ = asker.send(response);
        }
    }
    waiting.lock().take();
}

fn lost() -> Error {
    let hint = "Look before you go on: `effect.show` tells what became of an effect, and its id is never sent twice.";
    Error::new(LOST, "the host went away before it answered, and may have carried out the request", hint)
}
