//! A tree as JSON, whole or searched, for whoever writes a procedure.

use schemars::JsonSchema;
use sendonce_core::node::State;
use sendonce_core::step::desktop::ElementRef;
use sendonce_core::text::clip_to;
use serde::{Deserialize, Serialize};

use crate::tree::Tree;

const LONGEST_TEXT: usize = 400;
/// Keeps an answer within what JSON readers will nest.
const DEEPEST: usize = 56;

pub struct Limits {
    pub depth: usize,
    pub children: usize,
    pub nodes: usize,
    /// Only these, and what leads to them. Empty means all.
    pub roles: Vec<String>,
}

pub struct Query {
    pub wanted: ElementRef,
    pub depth: usize,
    pub results: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    pub app: String,
    pub pid: u32,
    /// Whether a limit left anything out.
    pub truncated: bool,
    pub nodes: usize,
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub tree: Branch,
}

#[derive(Serialize, Deserialize)]
pub struct Branch {
    pub role: String,
    pub title: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub enabled: bool,
    pub showing: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<usize>,
    pub children: Vec<Branch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub children_omitted: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Found {
    pub app: String,
    pub truncated: bool,
    pub matches: Vec<Match>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Match {
    /// An `element_ref` for it alone.
    pub r#ref: Reference,
    pub role: String,
    pub title: String,
    pub showing: bool,
    pub path: Vec<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    pub app: String,
    pub role: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Only where role and title do not settle it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<Vec<usize>>,
}

impl Tree {
    pub fn list(&self, limits: &Limits) -> Listed {
        let mut wanted: Vec<_> = (self.elements.iter())
            .map(|element| limits.roles.is_empty() || limits.roles.iter().any(|role| role == element.ax_role))
            .collect();
        for (at, element) in self.elements.iter().enumerate().rev() {
            if let Some(parent) = element.parent.filter(|_| wanted[at]) {
                wanted[parent] = true;
            }
        }
        let mut lister = Lister { tree: self, limits, wanted, nodes: 0, truncated: self.truncated };
        let tree = lister.branch(0, Vec::new());
        Listed { app: self.app.name.clone(), pid: self.app.pid, truncated: lister.truncated, nodes: lister.nodes, tree }
    }

    pub fn find(&self, query: &Query) -> Found {
        let all: Vec<_> = (0..self.elements.len()).filter(|&at| self.elements[at].fits(&query.wanted)).collect();
        let describe = |&at: &usize| {
            let element = &self.elements[at];
            let (role, title) = (element.ax_role.into(), clip_to(&element.node.name, LONGEST_TEXT));
            Match { r#ref: self.reference(at), role, title, showing: element.showing, path: self.path(at) }
        };
        let near = all.iter().filter(|&&at| self.ancestors(at).count() <= query.depth);
        let matches: Vec<_> = near.take(query.results).map(describe).collect();
        Found { app: self.app.name.clone(), truncated: self.truncated || matches.len() < all.len(), matches }
    }

    pub(crate) fn reference(&self, at: usize) -> Reference {
        let element = &self.elements[at];
        let title = Some(element.node.name.clone()).filter(|title| !title.is_empty());
        let plain = ElementRef { role: Some(element.ax_role.into()), title: title.clone(), ..ElementRef::default() };
        let path = (self.all(crate::find::Locator::Ref(&plain), true) != [at]).then(|| self.path(at));
        Reference { app: self.app.name.clone(), role: element.ax_role.into(), title, path }
    }
}

struct Lister<'a> {
    tree: &'a Tree,
    limits: &'a Limits,
    wanted: Vec<bool>,
    nodes: usize,
    truncated: bool,
}

impl Lister<'_> {
    fn branch(&mut self, at: usize, path: Vec<usize>) -> Branch {
        self.nodes += 1;
        let (element, mut children, mut omitted) = (&self.tree.elements[at], Vec::new(), 0);
        for (index, &child) in element.children.iter().enumerate() {
            let has_room = path.len() < self.limits.depth.min(DEEPEST)
                && children.len() < self.limits.children
                && self.nodes < self.limits.nodes;
            match (self.wanted[child], has_room) {
                (true, true) => children.push(self.branch(child, [&path[..], &[index]].concat())),
                (true, false) => omitted += 1,
                (false, _) => {}
            }
        }
        self.truncated |= omitted > 0;
        Branch {
            role: element.ax_role.into(),
            title: clip_to(&element.node.name, LONGEST_TEXT),
            value: element.ax_value().map(|value| clip_to(value, LONGEST_TEXT)),
            enabled: at == 0 || !element.node.is(State::Disabled),
            showing: element.showing,
            path,
            children,
            children_omitted: (omitted > 0).then_some(omitted),
        }
    }
}

impl Branch {
    /// An indented line for it and each element under it.
    pub fn lines(&self) -> Vec<String> {
        let quote = sendonce_core::node::quote;
        let mut line = format!("{}{} {}", "  ".repeat(self.path.len()), self.role, quote(&self.title));
        line.extend(
            self.value.iter().filter(|value| **value != self.title).map(|value| format!(" = {}", quote(value))),
        );
        line.extend(self.children_omitted.map(|count| format!(" (+{count} not listed)")));
        std::iter::once(line).chain(self.children.iter().flat_map(Self::lines)).collect()
    }
}
