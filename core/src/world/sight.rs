//! What a page showed, and an `expect` judged on that.

use serde::{Deserialize, Serialize};

use super::not_recorded;
use crate::Result;
use crate::evidence::Response;
use crate::expect::{Condition, Expect, Findings, url_holds};
use crate::node::{Candidate, Entry, Node, Observation, State, fold, matching};
use crate::step::Target;

/// An observation without what differs between two visits: references and the focus. The default is no page at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sight {
    pub url: String,
    pub title: String,
    pub entries: Vec<Entry>,
    /// The live page's own answer for each target of the run's `expect`.
    pub found: Vec<(Target, Vec<Node>)>,
}

impl From<Observation> for Sight {
    fn from(Observation { url, title, mut entries, .. }: Observation) -> Self {
        for (number, Entry { node, .. }) in entries.iter_mut().enumerate() {
            node.id = (number + 1).to_string();
            node.states.remove(&State::Focused);
        }
        Self { url, title, entries, found: Vec::new() }
    }
}

impl Sight {
    /// The outline, one node a line, with no references.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.entries.iter().map(|entry| {
            let line = Node { id: String::new(), ..entry.node.clone() }.to_string();
            format!("{}{}", entry.indent(), line.trim_end_matches(" []"))
        })
    }

    pub fn find(&self, target: &Target) -> Result<Vec<Node>> {
        match self.found.iter().find(|(asked, _)| asked == target) {
            Some((_, nodes)) => Ok(nodes.clone()),
            None => Ok(self.search(target)?.into_iter().map(|found| found.node).collect()),
        }
    }

    fn search(&self, target: &Target) -> Result<Vec<Candidate>> {
        if (target.css.is_some() || target.reference.is_some()) && !self.entries.is_empty() {
            return Err(not_recorded(format!("the page was not asked for {target}, and an outline cannot tell")));
        }
        let containers = target.within.as_deref().map(|within| self.search(within)).transpose()?;
        Ok(matching(target, self.candidates(), &containers.unwrap_or_default()))
    }

    fn candidates(&self) -> Vec<Candidate> {
        let mut open: Vec<&Entry> = Vec::new();
        let mut candidates = Vec::new();
        for (at, entry) in self.entries.iter().enumerate() {
            open.retain(|outer| outer.depth < entry.depth);
            let mut node = entry.node.clone();
            // An outline leaves out a name that only repeats what is inside.
            if node.name.is_empty() {
                let inside = self.entries[at + 1..].iter().take_while(|inner| inner.depth > entry.depth);
                node.name = fold(&inside.map(|inner| &*inner.node.name).collect::<Vec<_>>().join(" "));
            }
            let ancestors = open.iter().rev().map(|outer| outer.node.id.clone()).collect();
            candidates.push(Candidate { node, ancestors, ..Candidate::default() });
            open.push(entry);
        }
        candidates
    }
}

/// `seen` is what each step led to, and `last` the index of the last step that acts.
pub fn judge<'a>(
    expect: &'a Expect,
    seen: &[Option<&Sight>],
    last: usize,
    response: Option<&Response>,
) -> Result<Findings<'a>> {
    let blank = Sight::default();
    let after = |step: usize| {
        let unseen = || not_recorded(format!("what the page showed after step {} was not recorded", step + 1));
        seen.get(step).copied().flatten().ok_or_else(unseen)
    };
    let is_there = |sight: &Sight, target| sight.find(target).map(|nodes| !nodes.is_empty());
    let was_there = |target| is_there(last.checked_sub(1).map_or(Ok(&blank), after)?, target);
    let end = || after(seen.len().saturating_sub(1));
    let holds = |condition: &'a Condition| -> Result<bool> {
        Ok(match condition {
            Condition::Response(is) => is.holds(response.ok_or_else(|| not_recorded("no answer was recorded here"))?),
            Condition::Appears(target) => {
                let shown = (last..seen.len()).map(|step| is_there(after(step)?, target));
                shown.collect::<Result<Vec<_>>>()?.contains(&true) && !was_there(target)?
            }
            Condition::Disappears(target) => was_there(target)? && !is_there(end()?, target)?,
            Condition::State(is) => matches!(&end()?.find(&is.target)?[..], [node] if is.holds(node)),
            Condition::Url(pattern) => url_holds(pattern, &end()?.url),
        })
    };
    Ok(Findings { expect, holds: expect.conditions().map(holds).collect::<Result<_>>()? })
}
