//! Answers one client's overlapping JSON-RPC requests.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sendonce_core::{Error, Result};
use serde_json::value::{RawValue, to_raw_value};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_util::sync::CancellationToken;

use super::batch;
use super::lines::{self, Lines};
use super::route::Route;
use super::wire::{CANCEL, Id, LEAVE, Named, Request, Response};

struct Conversation {
    route: Route,
    open: Mutex<HashMap<Id, CancellationToken>>,
}

/// Returns once the input has ended, or the route is stopped, and all that was asked has its answer.
pub async fn converse(route: Route, input: impl AsyncRead + Unpin, output: impl AsyncWrite + Unpin) {
    let (answers, ready) = mpsc::channel(64);
    let conversation = Arc::new(Conversation { route: route.clone(), open: Mutex::default() });
    let reading = async {
        let (answers, mut lines) = (answers, Lines::new(input));
        while let Some(Some(line)) = route.stop.run_until_cancelled(lines.next()).await {
            let (messages, answers) = match line.as_deref().ok().and_then(batch::split) {
                None => (vec![line], answers.clone()),
                Some(Ok(messages)) => (messages.into_iter().map(Ok).collect(), batch::gather(answers.clone())),
                Some(Err(error)) => (vec![Err(error)], answers.clone()),
            };
            for answer in messages.into_iter().filter_map(|message| conversation.take(message, &answers)) {
                let _ = answers.send(answer).await;
            }
        }
        route.leave();
    };
    let writing = async {
        if lines::write_all(ready, output).await.is_err() {
            route.stop.cancel();
        }
        route.idle().await;
    };
    route.see_out(futures::future::join(reading, writing)).await;
}

impl Conversation {
    /// Starts on a message. Returns its answer if that is known at once.
    fn take(self: &Arc<Self>, line: Result<Vec<u8>>, answers: &mpsc::Sender<Vec<u8>>) -> Option<Vec<u8>> {
        let line = match line {
            Ok(line) => line,
            Err(error) => return Some(Response::line(Id::Null, Err(error))),
        };
        let request = match Request::parse(&line) {
            Ok(request) => request,
            Err(refusal) => return Some(refusal),
        };
        if request.method == CANCEL {
            let answer = self.cancel(request.params());
            return Some(Response::line(request.id?, answer));
        }
        if request.method == LEAVE && request.id.is_none() {
            self.route.leave();
            return None;
        }
        match self.admit(&request, line.len()) {
            Err(error) => Some(Response::line(request.id?, Err(error))),
            Ok((cancel, room)) => {
                let (this, answers) = (self.clone(), answers.clone());
                tokio::spawn(async move {
                    this.answer(request, cancel, answers).await;
                    drop(room);
                });
                None
            }
        }
    }

    fn admit(&self, request: &Request, size: usize) -> Result<(CancellationToken, OwnedSemaphorePermit)> {
        let (room, cancel) = (self.route.admit(size)?, self.route.stop.child_token());
        if let Some(id) = request.id.clone() {
            match self.open.lock().entry(id) {
                Entry::Vacant(place) => place.insert(cancel.clone()),
                Entry::Occupied(_) => {
                    let hint = "Give each request an id of its own.";
                    return Err(Error::new("bad_message", "a request with this id is still open", hint));
                }
            };
        }
        Ok((cancel, room))
    }

    async fn answer(&self, request: Request, cancel: CancellationToken, answers: mpsc::Sender<Vec<u8>>) {
        let work = self.route.call(&request.method, request.params(), &cancel);
        let answer = match request.deadline_ms {
            None => work.await,
            Some(0) => Route::cancel_on(async {}, &cancel, work).await,
            Some(ms) => Route::cancel_on(tokio::time::sleep(Duration::from_millis(ms)), &cancel, work).await,
        };
        if let Some(id) = request.id {
            self.open.lock().remove(&id);
            let _ = answers.send(Response::line(id, answer)).await;
        }
    }

    /// Answers whether that request was still open.
    fn cancel(&self, params: &RawValue) -> Result<Box<RawValue>> {
        let refuse = |why| Error::new("bad_params", format!("{CANCEL}: {why}"), "Pass the `id` of the request.");
        let Named { id } = serde_json::from_str(params.get()).map_err(refuse)?;
        let cancelled = self.open.lock().get(&id).inspect(|cancel| cancel.cancel()).is_some();
        to_raw_value(&serde_json::json!({ "cancelled": cancelled })).map_err(refuse)
    }
}
