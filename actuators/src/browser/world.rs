//! Calls into the scripts of `page/`, which run apart from the page's own in each document.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use chromiumoxide::cdp::browser_protocol::accessibility::GetFullAxTreeParams;
use chromiumoxide::cdp::browser_protocol::dom::{BackendNodeId, GetFrameOwnerParams, ResolveNodeParams};
use chromiumoxide::cdp::browser_protocol::page::{AddScriptToEvaluateOnNewDocumentParams, CreateIsolatedWorldParams};
use chromiumoxide::cdp::js_protocol::runtime::{
    CallArgument, CallFunctionOnParams, ExceptionDetails, ExecutionContextDescription, ExecutionContextId,
    RemoteObject, RemoteObjectId,
};
use sendonce_core::Result;
use sendonce_core::node::{Candidate, Node, State, fold, shows_secret};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::errors;
use super::fragments::{MASK, fragments};
use super::pipe::{Session, mend_surrogates};
use crate::secrets::Secrets;

pub const NAME: &str = "sendonce";
const SCRIPTS: &str = concat!(
    include_str!("page/nodes.js"),
    include_str!("page/query.js"),
    include_str!("page/outline.js"),
    include_str!("page/aim.js"),
    include_str!("page/fields.js"),
    include_str!("page/cover.js"),
);

pub fn installation() -> AddScriptToEvaluateOnNewDocumentParams {
    let script = AddScriptToEvaluateOnNewDocumentParams::new(SCRIPTS);
    AddScriptToEvaluateOnNewDocumentParams { world_name: Some(NAME.into()), run_immediately: Some(true), ..script }
}

/// A document that may run no scripts gets its world only on request.
pub fn creation(frame: &str) -> CreateIsolatedWorldParams {
    CreateIsolatedWorldParams { world_name: Some(NAME.into()), ..CreateIsolatedWorldParams::new(frame.to_owned()) }
}

/// The isolated world of one document. A call reaches that document or fails: never its successor.
#[derive(Clone)]
pub struct World {
    pub session: Session,
    pub frame: String,
    pub unique_id: String,
    /// Letters that start each reference into this document.
    pub prefix: String,
    id: ExecutionContextId,
    has_tree: Arc<AtomicBool>,
    /// The number of this frame's element in its parent's world.
    owner: Arc<OnceLock<u32>>,
}

/// A node as the page has it, secrets and all.
#[derive(Deserialize)]
pub struct Description {
    pub number: u32,
    role: String,
    pub name: String,
    /// The name before a style changed its case.
    pub written: Option<String>,
    /// The text just before and after the element.
    #[serde(default)]
    around: [String; 2],
    value: Option<String>,
    states: BTreeSet<State>,
}

#[derive(Deserialize)]
struct Refusal {
    code: String,
    reason: String,
    culprits: Vec<Description>,
}

impl World {
    pub fn new(session: Session, frame: &str, context: &ExecutionContextDescription, ordinal: u32) -> Self {
        let digits = std::iter::successors(Some(ordinal), |rest| (rest / 26).checked_sub(1));
        let prefix = digits.map(|digit| char::from(b'a' + (digit % 26) as u8)).collect();
        let (frame, unique_id) = (frame.into(), context.unique_id.clone());
        Self { session, frame, unique_id, prefix, id: context.id, has_tree: Arc::default(), owner: Arc::default() }
    }

    pub fn reference(&self, number: u32) -> String {
        format!("{}{number}", self.prefix)
    }

    /// The number of the element, if the reference is into this document.
    pub fn number(&self, reference: &str) -> Option<u32> {
        reference.strip_prefix(&self.prefix)?.parse().ok()
    }

    pub fn node(&self, description: Description, secrets: &Secrets) -> Node {
        self.candidate(description, secrets).node
    }

    /// The only way from a description to a node, so that none skips redaction.
    pub fn candidate(&self, description: Description, secrets: &Secrets) -> Candidate {
        let Description { number, role, name, written, around: [before, after], value, states } = description;
        let text = written.as_ref().unwrap_or(&name);
        let is_fragment = before.len() + after.len() > 0 && fragments(&[&before, text, &after], secrets).contains(&1);
        let (name, written) = match written.map(|written| fold(&secrets.redact(&written))) {
            _ if is_fragment => (MASK.into(), None),
            // In another case the secret would not be recognised.
            Some(written) if shows_secret(&written) => (written, None),
            written => (fold(&secrets.redact(&name)), written),
        };
        let node =
            Node { id: self.reference(number), role, name, value: value.map(|value| secrets.redact(&value)), states };
        Candidate { node, written, ..Candidate::default() }
    }

    /// Runs a function of the page scripts, with a tuple or array of arguments. The call is sent at once.
    pub fn call<'a, T: DeserializeOwned, A: Serialize>(
        &'a self,
        secrets: &'a Secrets,
        function: &str,
        arguments: A,
    ) -> impl Future<Output = Result<T>> + use<'a, T, A> {
        // Without this, Chromium builds its accessibility tree anew for each role or name that is read.
        if !self.has_tree.swap(true, Ordering::Relaxed) {
            self.session.tell(GetFullAxTreeParams { depth: Some(1), frame_id: Some(self.frame.clone().into()) });
        }
        let answer = self.invoke("answer", vec![by_value(function), by_value(arguments)], true);
        async move {
            let Some(serde_json::Value::String(json)) = answer.await?.value else { return Err(errors::page_changed()) };
            let mut json = json.into_bytes();
            mend_surrogates(&mut json);
            let answer: Result<T, Refusal> =
                serde_json::from_slice(&json).map_err(|why| errors::protocol(&why.to_string()))?;
            answer.map_err(|Refusal { code, reason, culprits }| {
                let culprits: Vec<_> = culprits.into_iter().map(|each| self.node(each, secrets)).collect();
                errors::refusal(&code, &reason, &culprits)
            })
        }
    }

    fn invoke(
        &self,
        function: &str,
        arguments: Vec<CallArgument>,
        by_value: bool,
    ) -> impl Future<Output = Result<RemoteObject>> + use<> {
        let answer = self.session.call(CallFunctionOnParams {
            arguments: Some(arguments),
            unique_context_id: Some(self.unique_id.clone()),
            return_by_value: Some(by_value),
            await_promise: Some(true),
            ..CallFunctionOnParams::new(function)
        });
        async move {
            let answer = answer.await?;
            answer.exception_details.map_or(Ok(answer.result), |thrown| Err(errors::protocol(&thrown_text(thrown))))
        }
    }

    /// The protocol's handle on the element that `function` returns.
    pub async fn handle(&self, function: &str, number: u32) -> Result<RemoteObjectId> {
        self.invoke(function, vec![by_value(number)], false).await?.object_id.ok_or_else(errors::page_changed)
    }

    pub async fn resolve(&self, element: BackendNodeId) -> Result<RemoteObjectId> {
        let (backend_node_id, execution_context_id) = (Some(element), Some(self.id));
        let resolve = ResolveNodeParams { backend_node_id, execution_context_id, ..ResolveNodeParams::default() };
        self.session.call(resolve).await?.object.object_id.ok_or_else(errors::page_changed)
    }

    /// The number of the element in `parent` that shows this document.
    pub async fn owner(&self, parent: &Self) -> Result<u32> {
        if let Some(number) = self.owner.get() {
            return Ok(*number);
        }
        let element = parent.session.call(GetFrameOwnerParams::new(self.frame.clone())).await?.backend_node_id;
        let element = CallArgument { object_id: Some(parent.resolve(element).await?), ..CallArgument::default() };
        let number = parent.invoke("numberOf", vec![element], true).await?.value;
        let number = number.and_then(|number| serde_json::from_value(number).ok()).ok_or_else(errors::page_changed)?;
        Ok(*self.owner.get_or_init(|| number))
    }
}

/// The arguments of a function that takes none.
pub const NOTHING: [u8; 0] = [];

fn by_value(value: impl Serialize) -> CallArgument {
    CallArgument { value: serde_json::to_value(value).ok(), ..CallArgument::default() }
}

pub fn thrown_text(thrown: ExceptionDetails) -> String {
    thrown.exception.and_then(|exception| exception.description).unwrap_or(thrown.text)
}
