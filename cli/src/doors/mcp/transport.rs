//! Carries MCP messages within the limits of every door, and keeps a tool's arguments as they were written.

use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, GetExtensions, ServerJsonRpcMessage};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::AsyncRead;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use crate::doors::lines::{Lines, encode};
use crate::doors::route::Route;
use crate::doors::wire::{Id, Response, no_params, refusal};

/// A tool call's arguments. Parsed into a `Value`, `120.00` would leave as `120.0`, and a repeated key would be lost.
#[derive(Clone)]
pub struct Arguments {
    pub json: Arc<RawValue>,
    _room: Arc<OwnedSemaphorePermit>,
}

pub struct Transport<R> {
    route: Route,
    lines: Lines<R>,
    answers: mpsc::Sender<Vec<u8>>,
    /// Kept here until it is queued, because rmcp may drop `receive` at any wait.
    refusal: Option<Vec<u8>>,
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
        Self { route, lines: Lines::new(input), answers, refusal: None }
    }

    /// Fails with the answer to give.
    fn parse(&self, line: &[u8]) -> Result<ClientJsonRpcMessage, Vec<u8>> {
        let mut message = serde_json::from_slice(line).map_err(|why| refusal(line, why))?;
        if let ClientJsonRpcMessage::Request(request) = &mut message
            && matches!(request.request, ClientRequest::CallToolRequest(_))
        {
            let ToolCall { id, params } = serde_json::from_slice(line).map_err(|why| refusal(line, why))?;
            let room = self.route.admit(line.len()).map_err(|error| Response::line(id, Err(error)))?;
            let json = params.arguments.unwrap_or(no_params()).to_owned().into();
            request.request.extensions_mut().insert(Arguments { json, _room: room.into() });
        }
        Ok(message)
    }
}

impl<R: AsyncRead + Unpin + Send> rmcp::transport::Transport<RoleServer> for Transport<R> {
    type Error = mpsc::error::SendError<Vec<u8>>;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = Result<(), Self::Error>> + 'static {
        let answers = self.answers.clone();
        async move { answers.send(encode(&message)).await }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if self.refusal.is_some()
                && let Ok(place) = self.answers.reserve().await
            {
                place.send(self.refusal.take()?);
            }
            let Some(Some(line)) = self.route.stop.run_until_cancelled(self.lines.next()).await else {
                // Told of the end, rmcp would give the open calls only a few seconds.
                self.route.leave();
                self.route.idle().await;
                return None;
            };
            match line.map_err(|error| Response::line(Id::Null, Err(error))).and_then(|line| self.parse(&line)) {
                Ok(message) => return Some(message),
                Err(refusal) => self.refusal = Some(refusal),
            }
        }
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }
}
