//! Reads an app's whole tree in a few batches of calls.
//!
//! An app's cache gives every element's role, name and states at once. Its order of children is not to be trusted, and
//! it may lack elements, so children are always asked for, and whatever is missing is read a level at a time.

use std::collections::{HashMap, HashSet};

use sendonce_core::Result;
use sendonce_core::node::{Node, State, fold};

use super::atspi::{Atspi, Object, ROOT, failed, on, property};
use super::roles::{self, States};
use crate::backend::App;
use crate::tree::{Element, MOST_ELEMENTS, Tree, too_large};

/// A spreadsheet claims billions of cells, and asking for them all would freeze it.
const MOST_MANAGED: i32 = 5_000;
const LABELLED_BY: u32 = 2;

/// An element, its app, its parent, its index, its count of children, interfaces, name, role, description and states.
type Cached = (Object, Object, Object, i32, i32, Vec<String>, String, u32, String, Vec<u32>);

struct Raw {
    role: u32,
    name: String,
    states: States,
    children: Option<Vec<String>>,
}

type Known = HashMap<String, Raw>;

impl Atspi {
    pub fn read(&mut self, app: &App) -> Result<Tree> {
        let mut tree = Tree::new(app);
        let mut known = self.cached(app)?;
        let mut wanted: HashSet<_> = known.keys().cloned().chain([ROOT.into()]).collect();
        let mut asked = wanted.clone();
        while !wanted.is_empty() {
            self.describe(app, &wanted, &mut known)?;
            tree.truncated |= self.list_children(app, &wanted, &mut known)?;
            let children = wanted.iter().filter_map(|path| known.get(path)?.children.as_ref()).flatten();
            wanted = children.filter(|child| asked.insert((*child).clone())).cloned().collect();
            if asked.len() > MOST_ELEMENTS {
                return Err(too_large());
            }
        }
        let mut stack = vec![(None, ROOT.to_owned())];
        while let Some((parent, path)) = stack.pop() {
            let Some(raw) = known.remove(&path) else { continue };
            let at = tree.push(parent, raw.element(path));
            stack.extend(raw.children.into_iter().flatten().rev().map(|child| (Some(at), child)));
        }
        self.add_values_and_labels(&mut tree)?;
        // An app that ends while it is read leaves a tree with holes, which could make two matches look like one.
        match self.ask(app, &[on(app, ROOT, "Accessible.GetRole", &())?])?[0].is_success() && !tree.elements.is_empty()
        {
            true => Ok(tree),
            false => Err(failed(app, std::io::ErrorKind::NotConnected.into())),
        }
    }

    fn cached(&mut self, app: &App) -> Result<Known> {
        let items =
            self.ask(app, &[on(app, "/org/a11y/atspi/cache", "Cache.GetItems", &())?])?[0].value::<Vec<Cached>>();
        let raw = |((_, path), _, _, _, count, _, name, role, _, states): Cached| {
            (path.to_string(), Raw { role, name, states: States::from(states), children: (count == 0).then(Vec::new) })
        };
        Ok(items.into_iter().flatten().map(raw).collect())
    }

    fn describe(&mut self, app: &App, wanted: &HashSet<String>, known: &mut Known) -> Result<()> {
        let paths: Vec<_> = wanted.iter().filter(|path| !known.contains_key(*path)).collect();
        let calls = paths.iter().flat_map(|path| {
            [
                on(app, path, "Accessible.GetRole", &()),
                property(app, path, "Accessible", "Name"),
                on(app, path, "Accessible.GetState", &()),
            ]
        });
        let replies = self.ask(app, &calls.collect::<Result<Vec<_>>>()?)?;
        for (path, replies) in paths.into_iter().zip(replies.chunks(3)) {
            if let (Some(role), Some(states)) = (replies[0].value(), replies[2].value::<Vec<u32>>()) {
                let name = replies[1].property().unwrap_or_default();
                known.insert(path.clone(), Raw { role, name, states: states.into(), children: None });
            }
        }
        Ok(())
    }

    /// Whether any had too many.
    fn list_children(&mut self, app: &App, wanted: &HashSet<String>, known: &mut Known) -> Result<bool> {
        let unlisted = wanted.iter().filter(|path| known.get(*path).is_some_and(|raw| raw.children.is_none()));
        let (managers, mut parents): (Vec<_>, Vec<_>) =
            unlisted.partition(|path| known[*path].states.manages_descendants());
        let counts = managers.iter().map(|path| property(app, path, "Accessible", "ChildCount"));
        let counts = self.ask(app, &counts.collect::<Result<Vec<_>>>()?)?;
        let all = parents.len() + managers.len();
        let modest =
            managers.into_iter().zip(counts).filter(|(_, count)| count.property::<i32>() <= Some(MOST_MANAGED));
        parents.extend(modest.map(|(path, _)| path));

        let calls = parents.iter().map(|path| on(app, path, "Accessible.GetChildren", &()));
        for (path, reply) in parents.iter().zip(self.ask(app, &calls.collect::<Result<Vec<_>>>()?)?) {
            // What another process shows inside the window is not this app's to read.
            let own = reply.value::<Vec<Object>>().into_iter().flatten().filter(|(owner, _)| *owner == app.handle);
            known
                .entry((*path).clone())
                .and_modify(|raw| raw.children = Some(own.map(|(_, path)| path.to_string()).collect()));
        }
        Ok(parents.len() < all)
    }

    fn add_values_and_labels(&mut self, tree: &mut Tree) -> Result<()> {
        let (app, mut calls, mut whose) = (&tree.app, Vec::new(), Vec::new());
        for (at, Element { node, handle, .. }) in
            tree.elements.iter().enumerate().filter(|(_, element)| element.showing)
        {
            let value = match node.role.as_str() {
                _ if node.is(State::Opaque) => None,
                "textbox" | "spinbutton" => Some(on(app, handle, "Text.GetText", &(0i32, -1i32))?),
                "slider" | "progressbar" => Some(property(app, handle, "Value", "CurrentValue")?),
                _ => None,
            };
            let label =
                (node.name.is_empty() && node.is_control()).then(|| on(app, handle, "Accessible.GetRelationSet", &()));
            calls.extend(value.into_iter().chain(label.transpose()?));
            whose.resize(calls.len(), at);
        }
        for (at, reply) in whose.into_iter().zip(self.ask(app, &calls)?) {
            if let Some(value) = reply.value().or_else(|| Some(reply.property::<f64>()?.to_string())) {
                tree.elements[at].node.value = Some(value);
            }
            let relations = reply.value::<Vec<(u32, Vec<Object>)>>().into_iter().flatten();
            let mut labels = relations.filter(|(kind, _)| *kind == LABELLED_BY).flat_map(|(_, labels)| labels);
            let label =
                labels.find_map(|(_, path)| tree.elements.iter().find(|element| element.handle == path.as_str()));
            if let Some(name) = label.map(|label| fold(&label.node.name)) {
                tree.elements[at].node.name = name;
            }
        }
        Ok(())
    }
}

impl Raw {
    fn element(&self, path: String) -> Element {
        let (role, ax_role) = roles::names(self.role, self.states);
        let id = format!("d{}", path.rsplit('/').next().unwrap_or_default());
        let node =
            Node { id, role: role.into(), name: self.name.clone(), value: None, states: self.states.of(self.role) };
        Element { node, ax_role, showing: self.states.showing() || path == ROOT, handle: path, ..Element::default() }
    }
}
