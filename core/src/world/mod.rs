//! Recorded runs, and the graph that they merge into. Nothing here can reach a live system.

mod graph;
mod sight;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::graph::{Edge, PageCoverage, START, State, World};
pub use self::sight::{Sight, judge};
use crate::evidence::Report;
use crate::expect::{Expect, Findings};
use crate::outcome::Outcome;
use crate::request::Request;
use crate::spec::{Files, Spec};
use crate::step::Step;
use crate::{Error, Result};

/// One run of steps. As the content of a note, its attachments are a picture for each step, empty where there is none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recording {
    pub spec: Spec,
    /// The digest of each upload.
    pub uploads: BTreeMap<String, String>,
    /// What each step led to, or `None` where nobody looked.
    pub seen: Vec<Option<Sight>>,
    pub request: Option<Request>,
    pub outcome: Option<Outcome>,
    pub report: Report,
}

impl Recording {
    /// A run of which nothing is known yet but its steps.
    pub fn new(spec: Spec, files: &Files) -> Self {
        let digest = |(name, bytes): (&String, &Vec<u8>)| (name.clone(), blake3::hash(bytes).to_string());
        let (uploads, seen) = (files.iter().map(digest).collect(), vec![None; spec.steps.len()]);
        Self { spec, uploads, seen, request: None, outcome: None, report: Report::default() }
    }

    pub fn edges(&self) -> impl Iterator<Item = Edge> {
        self.spec.steps.iter().map(|step| {
            let file = if let Step::Upload { file, .. } = step { self.uploads.get(file).cloned() } else { None };
            Edge::Step { step: Box::new(step.clone()), file }
        })
    }

    /// Judges `spec`'s own `expect`. Any other key could change the request, so it must be as it was recorded.
    pub fn judge<'a>(&self, spec: &'a Spec) -> Result<Option<Findings<'a>>> {
        let Spec { id, purpose, expect, .. } = self.spec.clone();
        if (Spec { id, purpose, expect, ..spec.clone() }) != self.spec {
            return Err(not_recorded("these steps were recorded, but with other keys beside them"));
        }
        let last = spec.steps.iter().rposition(Step::acts).unwrap_or(0);
        let seen: Vec<_> = self.seen.iter().map(Option::as_ref).collect();
        let findings = |expect: &'a Expect| judge(expect, &seen, last, self.report.response.as_ref());
        spec.expect.as_ref().map(findings).transpose()
    }
}

pub fn not_recorded(what: impl Into<String>) -> Error {
    Error::new("not_recorded", what, "Record it first, with `sendonce world record FILE --name NAME`.")
}
