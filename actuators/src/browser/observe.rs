//! Looking without acting: the outline, why a target cannot be used, and the host's own expressions.

use std::collections::HashMap;

use chromiumoxide::cdp::js_protocol::runtime::EvaluateParams;
use futures::future::try_join_all;
use sendonce_core::node::{Entry, Node, Observation, State, check_target, fold};
use sendonce_core::step::Target;
use sendonce_core::{Error, Result};
use serde::Deserialize;
use serde_json::Value;

use super::context::Context;
use super::fragments::{MASK, fragments};
use super::locate::{Document, Element, Reach, shorten};
use super::pointer::Purpose;
use super::world::{Description, NOTHING, thrown_text};

/// See `page/outline.js`.
#[derive(Deserialize)]
struct Outline {
    title: String,
    lines: Vec<Line>,
}

#[derive(Deserialize)]
struct Line {
    depth: usize,
    node: Description,
}

impl Context {
    /// The nodes of the current tab, with each frame's inside its `iframe`.
    pub async fn observe(&self) -> Result<Observation> {
        self.look(|documents| self.outline(documents)).await.map_err(|error| self.clean_error(error))
    }

    async fn outline(&self, documents: Vec<Document>) -> Result<Observation> {
        let each = documents.iter().map(|Document { world, .. }| {
            self.in_frame(world, world.call::<Outline, _>(&self.secrets, "outline", NOTHING))
        });
        let outlines = try_join_all(each).await?;
        let mut observation = Observation { url: self.clean(&self.tab()?.url), ..Observation::default() };
        let mut framed: HashMap<String, Vec<Entry>> = HashMap::new();
        // Inner documents come later in the list, so they are ready by the time that their frame is met.
        for (Document { world, frames, .. }, Outline { title, mut lines }) in documents.iter().zip(outlines).rev() {
            for index in fragments(
                &lines.iter().map(|line| line.node.written.as_deref().unwrap_or(&line.node.name)).collect::<Vec<_>>(),
                &self.secrets,
            ) {
                if !lines[index].node.name.is_empty() {
                    (lines[index].node.name, lines[index].node.written) = (MASK.into(), None);
                }
            }
            let mut entries = Vec::with_capacity(lines.len());
            for Line { depth, node } in lines {
                let node = shorten(world.node(node, &self.secrets));
                let inner = framed.remove(&node.id).into_iter().flatten();
                entries.push(Entry { depth, node });
                entries.extend(inner.map(|entry| Entry { depth: depth + 1 + entry.depth, ..entry }));
            }
            if let Some((parent, frame)) = frames.first() {
                framed.insert(parent.reference(*frame), entries);
            } else {
                let (document, title) = (world.prefix.clone(), self.clean(&title));
                observation = Observation { document, title, entries, ..observation };
            }
        }
        Ok(observation)
    }

    /// The target's node if a click would reach it now, else the error that the click would end with.
    ///
    /// It may scroll the page, and sends no input.
    pub async fn explain(&self, target: &Target) -> Result<Node> {
        check_target(target)?;
        let reachable = async {
            let element = self.element(target, Reach::Exposed).await?;
            if element.aim(Purpose::Click, 0).await.is_err() {
                // Scrolling a frame into view reaches the other processes a moment later.
                let world = self.main_world().await?;
                self.deliver(&world, world.call::<(), _>(&self.secrets, "drawn", NOTHING)).await?;
                element.aim(Purpose::Click, 1).await?;
            }
            Ok(element.node)
        };
        match reachable.await {
            Err(error) => Err(self.clean_error(self.diagnose(target, Reach::Exposed, error).await)),
            node => node,
        }
    }

    /// What a person reads in the target: a field's value, or else its text. It waits for the target as a step does.
    pub async fn text(&self, target: &Target) -> Result<String> {
        let read = |element: Element, _| async move {
            let node = element.document.world.node(element.call("asShown", [element.number]).await?, &self.secrets);
            if node.is(State::Opaque) {
                let message = format!("{} is a password field, or holds a secret", element.node);
                return Err(Error::new("secret_refused", message, "Name another element."));
            }
            Ok(fold(&node.value.unwrap_or(node.name)))
        };
        Ok(self.ready(target, Reach::Exposed, read).await.map_err(|error| self.clean_error(error))?.1)
    }

    /// Evaluates an expression among the page's own scripts, and awaits it if it is a promise.
    ///
    /// For the host's own use: an expression can read a password field and disguise what it read.
    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        let session = self.main_world().await?.session;
        let params = EvaluateParams::new(expression);
        let answer = session.call(EvaluateParams { return_by_value: Some(true), await_promise: Some(true), ..params });
        let answer = answer.await.map_err(|error| self.clean_error(error))?;
        match answer.exception_details.map(thrown_text) {
            Some(thrown) => {
                let message = format!("the expression threw {}", sendonce_core::node::quote(&self.clean(&thrown)));
                Err(Error::new("script_failed", message, "Correct the expression."))
            }
            None => Ok(self.clean_value(answer.result.value.unwrap_or_default())),
        }
    }

    fn clean_value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.secrets.redact(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.clean_value(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, item)| (self.secrets.redact(&key), self.clean_value(item))).collect()
            }
            other => other,
        }
    }
}
