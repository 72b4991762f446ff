//! An app's elements at one moment.

use sendonce_core::Error;
use sendonce_core::node::{Entry, Node, Observation, State, fold};

use crate::backend::App;

/// The most elements that are read of one app.
pub const MOST_ELEMENTS: usize = 50_000;

pub fn too_large() -> Error {
    Error::new("tree_too_large", format!("the app has over {MOST_ELEMENTS} elements"), "Close some of its windows.")
}

pub struct Tree {
    pub(crate) app: App,
    pub(crate) elements: Vec<Element>,
    /// Whether some elements were too many to read.
    pub(crate) truncated: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Element {
    pub node: Node,
    /// Its role as macOS names it.
    pub ax_role: &'static str,
    pub showing: bool,
    /// The backend's own way to it.
    pub handle: String,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
}

impl Element {
    /// As on macOS, a label's value is its text, and a box's is 1 or 0.
    pub fn ax_value(&self) -> Option<&str> {
        match self.node.role.as_str() {
            "text" => Some(&self.node.name),
            "checkbox" | "radio" | "switch" | "menuitemcheckbox" | "menuitemradio" => {
                Some(if self.node.is(State::Checked) { "1" } else { "0" })
            }
            _ => self.node.value.as_deref(),
        }
    }

    pub fn is_in_a_menu(&self) -> bool {
        self.node.role == "menu" || self.node.role.starts_with("menuitem")
    }
}

impl Tree {
    pub(crate) fn new(app: &App) -> Self {
        Self { app: app.clone(), elements: Vec::new(), truncated: false }
    }

    pub(crate) fn push(&mut self, parent: Option<usize>, mut element: Element) -> usize {
        let at = self.elements.len();
        element.node.name = fold(&element.node.name);
        element.node.value.take_if(|_| element.node.states.contains(&State::Opaque));
        self.elements.push(Element { parent, ..element });
        if let Some(parent) = parent {
            self.elements[parent].children.push(at);
        }
        at
    }

    pub fn app(&self) -> &str {
        &self.app.name
    }

    pub fn redact(&mut self, redact: impl Fn(&str) -> String) {
        for Element { node, .. } in &mut self.elements {
            for text in node.value.iter_mut().chain([&mut node.name]).filter(|text| !text.is_empty()) {
                *text = redact(text);
            }
        }
    }

    /// Whether an element with this role could be among those that were too many to read.
    pub(crate) fn may_hide(&self, role: Option<&str>) -> bool {
        const IN_LISTS: [&str; 8] = ["cell", "row", "listitem", "treeitem", "text", "AXCell", "AXRow", "AXStaticText"];
        self.truncated && role.is_none_or(|role| IN_LISTS.contains(&role))
    }

    /// Nearest first.
    pub(crate) fn ancestors(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.elements[at].parent, |&at| self.elements[at].parent)
    }

    /// The child indexes that lead to it from the app.
    pub(crate) fn path(&self, at: usize) -> Vec<usize> {
        let steps = self.ancestors(at).zip(std::iter::once(at).chain(self.ancestors(at)));
        let index = |(parent, child): (usize, usize)| self.elements[parent].children.binary_search(&child).ok();
        let mut path: Vec<_> = steps.filter_map(index).collect();
        path.reverse();
        path
    }

    pub(crate) fn focused(&self) -> Option<&Element> {
        let focused = self.elements.iter().filter(|element| element.showing && element.node.is(State::Focused));
        let mut innermost = focused.filter(|element| element.parent != Some(0));
        innermost.next_back()
    }

    /// The title of the window that has the focus or, failing that, of the newest one.
    pub(crate) fn title(&self) -> &str {
        let windows = self.elements[0].children.iter().map(|&at| &self.elements[at]).filter(|window| window.showing);
        windows.max_by_key(|window| window.node.is(State::Focused)).map_or("", |window| &window.node.name)
    }

    /// What is on the screen, without the containers that say nothing.
    pub fn observation(&self) -> Observation {
        let says_something = |element: &Element| {
            let is_mute =
                matches!(element.node.role.as_str(), "generic" | "group" | "separator" | "scrollbar" | "text");
            element.showing && element.parent.is_some() && !(is_mute && element.node.name.is_empty())
        };
        let entry = |at: usize| Entry {
            depth: self.ancestors(at).filter(|&above| says_something(&self.elements[above])).count(),
            node: self.elements[at].node.clone(),
        };
        Observation {
            document: self.app.pid.to_string(),
            url: format!("desktop:{}", self.app.name),
            title: self.title().into(),
            entries: (0..self.elements.len()).filter(|&at| says_something(&self.elements[at])).map(entry).collect(),
        }
    }
}
