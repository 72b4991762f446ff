//! States and the edges between them.
//!
//! A state is what was seen together with the way there. Two pages that look alike may hold different hidden fields
//! or sessions, so joining them would let a walk end in a request that nobody recorded.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Recording, Sight, not_recorded};
use crate::id::RecordId;
use crate::node::{Node, quote};
use crate::step::{Step, Target};
use crate::{Error, Result, cbor, text};

/// The state before any step.
pub const START: &str = "start";
const LISTED: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Edge {
    Step {
        step: Box<Step>,
        /// The digest of what it uploaded.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        file: Option<String>,
    },
    /// To a checkpoint of a cooperating app.
    Branch { label: String },
}

impl Edge {
    pub fn step(&self) -> Option<&Step> {
        if let Self::Step { step, .. } = self { Some(step) } else { None }
    }
}

impl fmt::Display for Edge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step { step, file } => {
                f.write_str(&serde_json::to_string(step).map_err(|_| fmt::Error)?)?;
                file.iter().try_for_each(|digest| write!(f, " with the content {digest:.12}"))
            }
            Self::Branch { label } => write!(f, "branch {}", text::quote(label)),
        }
    }
}

#[derive(Debug)]
pub struct State {
    pub id: String,
    /// The state before it, and the edge from there.
    pub way: Option<(String, Edge)>,
    pub sight: Option<Sight>,
    /// The recording whose write was sent on the way here.
    pub sent: Option<RecordId>,
    /// When it was last recorded, as a count of visits to any state.
    visited: usize,
}

#[derive(Debug)]
pub struct World {
    states: HashMap<String, State>,
    children: HashMap<String, Vec<String>>,
    pub recordings: HashMap<RecordId, Recording>,
    visits: usize,
}

impl Default for World {
    fn default() -> Self {
        let start = State { id: START.into(), way: None, sight: Some(Sight::default()), sent: None, visited: 0 };
        let states = [(START.into(), start)].into();
        Self { states, children: HashMap::new(), recordings: HashMap::new(), visits: 0 }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PageCoverage {
    pub url: String,
    /// How many of its controls a step has used.
    pub tried: usize,
    pub untried: Vec<String>,
}

impl World {
    /// Merges a recording in: it shares states with earlier ones for as long as it did and saw the same.
    pub fn record(&mut self, note: RecordId, recording: Recording) {
        let write = recording.spec.steps.iter().rposition(Step::acts).unwrap_or(0);
        let mut from = START.to_owned();
        for (index, (edge, sight)) in recording.edges().zip(&recording.seen).enumerate() {
            let sight = sight.clone().map(|sight| Sight { found: Vec::new(), ..sight });
            let sent = (index >= write).then_some(note);
            let id = blake3::hash(&cbor::encode(&(&from, &edge, &sight, sent))).to_hex()[..16].to_owned();
            self.visit(State { id: id.clone(), way: Some((from, edge)), sight, sent, visited: 0 });
            from = id;
        }
        self.recordings.insert(note, recording);
    }

    /// Adds an app's checkpoint. One whose parent has been erased hangs from the start.
    pub fn branch(&mut self, id: String, from: &str, label: String, sight: Sight) {
        let from = if self.states.contains_key(from) { from } else { START };
        self.visit(State {
            id,
            way: Some((from.into(), Edge::Branch { label })),
            sight: Some(sight),
            sent: None,
            visited: 0,
        });
    }

    fn visit(&mut self, state: State) {
        if let Some((from, _)) = state.way.as_ref().filter(|_| !self.states.contains_key(&state.id)) {
            self.children.entry(from.clone()).or_default().push(state.id.clone());
        }
        self.visits += 1;
        self.states.entry(state.id.clone()).or_insert(state).visited = self.visits;
    }

    pub fn state(&self, id: &str) -> Result<&State> {
        let message = || format!("this world has no state {}", text::quote(&text::clip(id)));
        self.states.get(id).ok_or_else(|| Error::new("unknown_state", message(), "Use one that `world.open` lists."))
    }

    pub fn states(&self) -> impl Iterator<Item = &State> {
        self.states.values()
    }

    /// The edges that leave a state, oldest first, each with where it leads.
    pub fn edges<'a>(&'a self, from: &State) -> impl Iterator<Item = (&'a Edge, &'a State)> + use<'a> {
        let children = self.children.get(&from.id).into_iter().flatten().filter_map(|id| self.states.get(id));
        children.filter_map(|to| Some((&to.way.as_ref()?.1, to)))
    }

    /// Every state that these edges were seen to lead to, latest first. There is at least one.
    pub fn follow(&self, from: &str, edges: impl IntoIterator<Item = Edge>) -> Result<Vec<&State>> {
        let mut here = vec![self.state(from)?];
        for (wanted, number) in edges.into_iter().zip(1..) {
            let (taken, others): (Vec<_>, Vec<_>) =
                here.iter().flat_map(|state| self.edges(state)).partition(|(edge, _)| **edge == wanted);
            if taken.is_empty() {
                let known: BTreeSet<_> = others.iter().map(|(edge, _)| edge.to_string()).collect();
                let known: Vec<_> = known.iter().take(LISTED).map(|edge| text::clip_to(edge, 300)).collect();
                let known = if known.is_empty() { "nothing".into() } else { known.join(", ") };
                let wanted = text::clip_to(&wanted.to_string(), 300);
                return Err(not_recorded(format!("step {number}: {wanted} was not recorded; recorded here: {known}")));
            }
            here = taken.into_iter().map(|(_, state)| state).collect();
        }
        here.sort_by_key(|state| std::cmp::Reverse(state.visited));
        Ok(here)
    }

    /// The states that lead from the start to this one, without the start.
    pub fn path<'a>(&'a self, to: &'a State) -> Vec<&'a State> {
        let back = std::iter::successors(Some(to), |state| self.states.get(&state.way.as_ref()?.0));
        let mut path: Vec<_> = back.filter(|state| state.way.is_some()).collect();
        path.reverse();
        path
    }

    /// For each address, the controls that were seen there and that no step used.
    pub fn coverage(&self) -> Vec<PageCoverage> {
        let label = |node: &Node| format!("{} {}", node.role.escape_debug(), quote(&node.name));
        let mut pages = BTreeMap::<&str, BTreeMap<String, bool>>::new();
        for state in self.states() {
            let Some(sight) = state.sight.as_ref().filter(|sight| !sight.url.is_empty()) else { continue };
            let controls = pages.entry(&sight.url).or_default();
            for entry in sight.entries.iter().filter(|entry| entry.node.is_control()) {
                controls.entry(label(&entry.node)).or_default();
            }
            let targets = self.edges(state).filter_map(|(edge, _)| operated(edge.step()?));
            for node in targets.flat_map(|target| sight.find(target).unwrap_or_default()) {
                controls.entry(label(&node)).and_modify(|tried| *tried = true);
            }
        }
        let page = |(url, controls): (&str, BTreeMap<String, bool>)| {
            let (tried, untried): (Vec<_>, Vec<_>) = controls.into_iter().partition(|(_, tried)| *tried);
            PageCoverage { url: url.into(), tried: tried.len(), untried: untried.into_iter().map(|it| it.0).collect() }
        };
        pages.into_iter().map(page).collect()
    }
}

fn operated(step: &Step) -> Option<&Target> {
    match step {
        Step::Click { target, .. }
        | Step::Fill { target, .. }
        | Step::Select { target, .. }
        | Step::Check { target }
        | Step::Uncheck { target }
        | Step::Upload { target, .. }
        | Step::Drag { target, .. } => Some(target),
        Step::Press { target, .. } => target.as_ref(),
        _ => None,
    }
}
