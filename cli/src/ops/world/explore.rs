//! Looking around in a world. A state's id is all there is to a cursor, so the host keeps none.

use schemars::JsonSchema;
use sendonce_core::expect::{Condition, Expect};
use sendonce_core::node::{OutlinePage, outline};
use sendonce_core::outcome::Outcome;
use sendonce_core::request::Request;
use sendonce_core::step::Step;
use sendonce_core::world::{Edge, PageCoverage, START, State, World, judge};
use sendonce_core::{Result, text};
use sendonce_ledger::Answer;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::store::{self, Name};
use crate::ops::operation;
use crate::ops::params::as_in_an_effect;

/// Lists the worlds.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct List {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Worlds {
    pub worlds: Vec<Name>,
}

operation!(List, "world.list", Agents, async |_, call| -> Worlds {
    Ok(Worlds { worlds: store::names(&call.host.ledger)? })
});

/// Shows a state of a recorded world: what was seen there, and the edges from it.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Open {
    pub world: Name,
    /// The default is the start.
    pub state: Option<String>,
    /// Asks for the next page of the outline.
    #[arg(long)]
    pub continuation: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Place {
    pub world: Name,
    /// Keep it to come back here, from any process.
    pub state: String,
    pub from: Option<String>,
    pub url: Option<String>,
    /// Null where nobody looked.
    pub outline: Option<OutlinePage>,
    /// The write that was recorded on the way here.
    pub write: Option<Write>,
    pub edges: Vec<Way>,
    /// Where the same steps led in earlier recordings.
    pub alternatives: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Write {
    pub request: Option<Request>,
    pub response: Option<Answer>,
    pub outcome: Option<Outcome>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Way {
    #[serde(flatten)]
    pub edge: Edge,
    pub to: String,
}

operation!(Open, "world.open", Agents, async |this, call| -> Place {
    let world = store::load(&call.host.ledger, &this.world)?;
    place(this.world, &world, world.state(this.state.as_deref().unwrap_or(START))?, this.continuation.as_deref())
});

fn place(name: Name, world: &World, state: &State, continuation: Option<&str>) -> Result<Place> {
    let write = state.sent.and_then(|note| world.recordings.get(&note)).map(|recording| Write {
        request: recording.request.clone(),
        response: recording.report.response.clone().map(Answer::from),
        outcome: recording.outcome,
    });
    Ok(Place {
        world: name,
        state: state.id.clone(),
        from: state.way.as_ref().map(|(from, _)| from.clone()),
        url: state.sight.as_ref().map(|sight| sight.url.clone()).filter(|url| !url.is_empty()),
        outline: state.sight.as_ref().map(|sight| outline(&sight.entries, continuation)).transpose()?,
        write,
        edges: world.edges(state).map(|(edge, to)| Way { edge: edge.clone(), to: to.id.clone() }).collect(),
        alternatives: Vec::new(),
    })
}

/// Takes recorded steps from a state of a world. Any other step is an error.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Traverse {
    pub world: Name,
    /// The default is the start.
    pub state: Option<String>,
    #[schemars(with = "Vec<Step>")]
    pub steps: Box<RawValue>,
}

operation!(Traverse, "world.traverse", Agents, async |this, call| -> Place {
    #[derive(Deserialize)]
    struct Steps {
        steps: Vec<Step>,
    }
    let Steps { mut steps } = as_in_an_effect([("steps", &*this.steps)])?;
    call.host.web.withhold_credentials(&mut steps, &call.host.ledger)?;
    let world = store::load(&call.host.ledger, &this.world)?;
    let edges = steps.into_iter().map(|step| Edge::Step { step: step.into(), file: None });
    let ends = world.follow(this.state.as_deref().unwrap_or(START), edges)?;
    let alternatives = ends[1..].iter().map(|state| state.id.clone()).collect();
    Ok(Place { alternatives, ..place(this.world, &world, ends[0], None)? })
});

/// Scores the walk from a world's start to a state.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Evaluate {
    pub world: Name,
    pub state: String,
    /// The goal.
    #[schemars(with = "Expect")]
    pub expect: Box<RawValue>,
    pub most_steps: Option<usize>,
    /// States that the walk must not pass.
    #[serde(default)]
    pub forbidden: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub world: Name,
    pub passed: bool,
    pub steps: usize,
    /// Why it did not pass.
    pub findings: Vec<String>,
}

operation!(Evaluate, "world.evaluate", Agents, async |this, call| -> Score {
    #[derive(Deserialize)]
    struct Goal {
        expect: Expect,
    }
    let Goal { expect } = as_in_an_effect([("expect", &*this.expect)])?;
    expect.check(true)?;
    let world = store::load(&call.host.ledger, &this.world)?;
    let end = world.state(&this.state)?;
    let path = world.path(end);
    let acts = |state: &&State| state.way.as_ref().is_some_and(|(_, edge)| edge.step().is_none_or(Step::acts));
    let seen: Vec<_> = path.iter().map(|state| state.sight.as_ref()).collect();
    let response = end.sent.and_then(|note| world.recordings.get(&note)?.report.response.as_ref());
    let judged = judge(&expect, &seen, path.iter().rposition(acts).unwrap_or(0), response)?;

    let mut findings: Vec<_> = judged.failed().filter(|_| !judged.met()).map(unmet).collect();
    let too_long = this.most_steps.filter(|most| path.len() > *most);
    findings.extend(too_long.map(|most| format!("it took {} steps, and may take {most}", path.len())));
    for id in &this.forbidden {
        if path.iter().any(|state| state.id == *id) {
            findings.push(format!("it passed {}", text::word(id)));
        }
        world.state(id)?;
    }
    Ok(Score { world: this.world, passed: findings.is_empty(), steps: path.len(), findings })
});

pub fn unmet(condition: &Condition) -> String {
    format!("this did not hold: {}", serde_json::to_string(condition).unwrap_or_default())
}

/// Counts what a world holds, and lists the controls that were seen and never used.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Coverage {
    pub world: Name,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Covered {
    pub world: Name,
    pub recordings: usize,
    pub states: usize,
    /// The states that no edge leaves.
    pub ends: Vec<String>,
    pub pages: Vec<PageCoverage>,
}

operation!(Coverage, "world.coverage", Agents, async |Coverage { world: name }, call| -> Covered {
    let world = store::load(&call.host.ledger, &name)?;
    let ends = world.states().filter(|state| world.edges(state).next().is_none());
    let mut ends: Vec<_> = ends.map(|state| state.id.clone()).collect();
    ends.sort();
    let (recordings, states) = (world.recordings.len(), world.states().count());
    Ok(Covered { world: name, recordings, states, ends, pages: world.coverage() })
});
