//! Carries MCP messages within the limits of every door, and keeps a tool's arguments as they were written.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions, RequestId, ServerJsonRpcMessage,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::AsyncRead;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use crate::doors::batch;
use crate::doors::lines::{Lines, encode};
use crate::doors::route::Route;
use crate::doors::wire::{Id, Response, no_params, refusal};

/// A tool call's arguments. Parsed into a `Value`, `120.00` would leave as `120.0`, and a repeated key would be lost.
#[derive(Clone)]
pub struct Arguments {
    pub json: Arc<RawValue>,
    _room: Arc<OwnedSemaphorePermit>,
}

type Answers = mpsc::Sender<Vec<u8>>;

pub struct Transport<R> {
    route: Route,
    lines: Lines<R>,
    answers: Answers,
    /// Kept here until it is queued, because rmcp may drop `receive` at any wait.
    refusal: Option<Vec<u8>>,
    /// What rmcp has yet to get.
    ready: VecDeque<ClientJsonRpcMessage>,
    /// Where the answers to a batch's requests go. The protocol has batches in its version 2025-03-26.
    batched: HashMap<RequestId, Answers>,
}

#[derive(Deserialize)]
struct ToolCall<'a> {
    id: Id,
    #[serde(borrow)]
    params: ToolParams<'a>,
}

#[derive(Deserialize)]
struct ToolParams<'a> {
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl<R: AsyncRead + Unpin> Transport<R> {
    pub fn new(route: Route, input: R, answers: mpsc::Sender<Vec<u8>>) -> Self {
        let (refusal, ready, batched) = Default::default();
        Self { route, lines: Lines::new(input), answers, refusal, ready, batched }
    }

    /// Fails with the answer to give.
    fn take(&mut self, line: &[u8]) -> Result<(), Vec<u8>> {
        let Some(messages) = batch::split(line).transpose().map_err(unnamed)? else {
            self.ready.extend(self.parse(line)?);
            return Ok(());
        };
        let answers = batch::gather(self.answers.clone());
        for message in messages {
            match self.parse(&message) {
                Ok(Some(ClientJsonRpcMessage::Request(request))) => {
                    self.batched.insert(request.id.clone(), answers.clone());
                    self.ready.push_back(ClientJsonRpcMessage::Request(request));
                }
                Ok(other) => self.ready.extend(other),
                Err(refusal) => drop(answers.try_send(refusal)),
            }
        }
        Ok(())
    }

    /// Fails with the answer to give. `None` for a notification that cannot be read, since those get no answer.
    fn parse(&self, line: &[u8]) -> Result<Option<ClientJsonRpcMessage>, Vec<u8>> {
        let mut message = match serde_json::from_slice(line) {
            Ok(message) => message,
            Err(_) if is_notification(line) => return Ok(None),
            Err(why) => return Err(refusal(line, why)),
        };
        if let ClientJsonRpcMessage::Request(request) = &mut message
            && matches!(request.request, ClientRequest::CallToolRequest(_))
        {
            let ToolCall { id, params } = serde_json::from_slice(line).map_err(|why| refusal(line, why))?;
            let room = self.route.admit(line.len()).map_err(|error| Response::line(id, Err(error)))?;
            let json = params.arguments.unwrap_or(no_params()).to_owned().into();
            request.request.extensions_mut().insert(Arguments { json, _room: room.into() });
        }
        Ok(Some(message))
    }
}

fn unnamed(error: sendonce_core::Error) -> Vec<u8> {
    Response::line(Id::Null, Err(error))
}

fn is_notification(line: &[u8]) -> bool {
    serde_json::from_slice::<HashMap<String, &RawValue>>(line)
        .is_ok_and(|members| members.contains_key("method") && !members.contains_key("id"))
}

impl<R: AsyncRead + Unpin + Send> rmcp::transport::Transport<RoleServer> for Transport<R> {
    type Error = mpsc::error::SendError<Vec<u8>>;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = Result<(), Self::Error>> + 'static {
        let id = match &message {
            ServerJsonRpcMessage::Response(response) => Some(&response.id),
            ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        let answers = id.and_then(|id| self.batched.remove(id)).unwrap_or_else(|| self.answers.clone());
        async move { answers.send(encode(&message)).await }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if self.refusal.is_some()
                && let Ok(place) = self.answers.reserve().await
            {
                place.send(self.refusal.take()?);
            }
            if let Some(message) = self.ready.pop_front() {
                if let ClientJsonRpcMessage::Notification(told) = &message
                    && let ClientNotification::CancelledNotification(cancelled) = &told.notification
                {
                    // It will get no answer, and the rest of its batch must not wait for one.
                    cancelled.params.request_id.as_ref().and_then(|id| self.batched.remove(id));
                }
                return Some(message);
            }
            let Some(Some(line)) = self.route.stop.run_until_cancelled(self.lines.next()).await else {
                // Told of the end, rmcp would give the open calls only a few seconds.
                self.route.leave();
                self.route.idle().await;
                return None;
            };
            self.refusal = line.map_err(unnamed).and_then(|line| self.take(&line)).err();
        }
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }
}
