//! What changed between two audits, going by their recordings alone.

use std::collections::{BTreeSet, HashMap};

use schemars::JsonSchema;
use sendonce_core::capability::glob;
use sendonce_core::id::RecordId;
use sendonce_core::request::Request;
use sendonce_core::world::{Recording, Sight};
use sendonce_core::{Error, Result, text};
use sendonce_ledger::Note;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::{Audit, Case, SUMMARY, Status, topic};
use crate::ops::machine::project::Project;
use crate::ops::world::store::Name;
use crate::ops::{notes, operation};

/// For one case.
const MOST_CHANGES: usize = 100;

/// Says what changed between two audits of this ledger. It needs no browser.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Compare {
    /// An audit's id.
    pub reference: Name,
    pub current: Name,
    #[serde(flatten)]
    pub tolerance: Tolerance,
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct Tolerance {
    /// Globs for outline lines that may differ.
    #[serde(default)]
    #[arg(long, value_name = "GLOB")]
    pub ignore: Vec<String>,
    /// Fail on a changed picture too.
    #[serde(default)]
    #[arg(long)]
    pub pixels: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub name: Name,
    pub verdict: Status,
    pub reference: Option<Project>,
    pub current: Option<Project>,
    /// A case passes if it passes now, and is as it was.
    pub cases: Vec<Case>,
}

operation!(Compare, "audit.compare", Agents, async |this, call| -> Comparison {
    let read = |id| Audited::read(notes::all(&call.host.ledger, &topic(id))?.collect::<Result<_>>()?);
    Ok(read(&this.current)?.compare(&read(&this.reference)?, &this.tolerance))
});

/// An audit with its recordings.
pub struct Audited {
    audit: Audit,
    recordings: HashMap<RecordId, (Recording, Vec<u8>)>,
}

impl Audited {
    /// The latest audit among these notes.
    pub fn read(notes: Vec<Note>) -> Result<Self> {
        let absent =
            || Error::new("unknown_audit", "there is no finished audit here", "Use what `sendonce audit` gave.");
        let audit: Audit = notes::content(notes.iter().rfind(|note| note.kind == SUMMARY).ok_or_else(absent)?)?;
        let mut recordings = HashMap::new();
        for note in notes.iter().filter(|note| audit.cases.iter().any(|case| case.recording == note.id)) {
            let picture = note.payloads.iter().skip(1).map(|it| it.content()).rfind(|picture| !picture.is_empty());
            recordings.insert(note.id, (notes::content(note)?, picture.unwrap_or_default().into()));
        }
        Ok(Self { audit, recordings })
    }

    fn same_as(&self, other: &Case) -> Option<&Case> {
        self.audit
            .cases
            .iter()
            .find(|case| (&case.scenario, &case.environment) == (&other.scenario, &other.environment))
    }

    /// The last picture of that scenario in that environment, or nothing.
    pub fn picture(&self, case: &Case) -> &[u8] {
        self.same_as(case).and_then(|own| self.recordings.get(&own.recording)).map_or(&[], |(_, picture)| picture)
    }

    pub fn compare(&self, reference: &Self, tolerance: &Tolerance) -> Comparison {
        let differs =
            |case: &Case, how: &str| Case { status: Status::Failed, changes: vec![how.into()], ..case.clone() };
        let compare = |now: &Case| match reference.same_as(now) {
            Some(was) => self.compare_case(now, reference, was, tolerance),
            None => differs(now, "it is not in the reference"),
        };
        let gone = reference.audit.cases.iter().filter(|was| self.same_as(was).is_none());
        let gone = gone.map(|was| differs(was, "it is only in the reference"));
        let cases: Vec<_> = self.audit.cases.iter().map(compare).chain(gone).collect();
        let (name, verdict) = (self.audit.name.clone(), Status::of(&cases));
        Comparison {
            name,
            verdict,
            reference: reference.audit.project.clone(),
            current: self.audit.project.clone(),
            cases,
        }
    }

    fn compare_case(&self, case: &Case, reference: &Self, was: &Case, tolerance: &Tolerance) -> Case {
        let both = reference.recordings.get(&was.recording).zip(self.recordings.get(&case.recording));
        let error = self.recordings.get(&case.recording).and_then(|(now, _)| now.report.error.clone());
        let is_whole = |(before, now): &(&(Recording, _), &(Recording, _))| {
            let went_unseen = |case: &Case, it: &Recording| case.status == Status::Passed && it.seen.contains(&None);
            ![was.status, case.status].contains(&Status::Incomplete)
                && !went_unseen(was, &before.0)
                && !went_unseen(case, &now.0)
        };
        let Some(((before, old_picture), (now, picture))) = both.filter(is_whole) else {
            let lacking = Error::new("not_comparable", "a run is incomplete, unseen or erased", "Audit again.");
            return Case {
                status: case.status.max(Status::Incomplete),
                error: error.or(Some(lacking)),
                ..case.clone()
            };
        };
        let mut changes = Vec::new();
        changed(&mut changes, "the result", was.status, case.status);
        changed(&mut changes, "the environment", json(&was.options), json(&case.options));
        let status = |it: &Recording| json(&it.report.response.as_ref().map(|answer| answer.status));
        changed(&mut changes, "the answer's status", status(before), status(now));
        if let (Some(old), Some(new)) = (&before.request, &now.request) {
            let anywhere = |request: &Request| Request { scope: path(&request.scope), ..request.clone() };
            let difference = anywhere(old).difference(&anywhere(new), &now.spec.vary);
            changes
                .extend(difference.map(|it| format!("in the request, {} was {} and is {}", it.what, it.was, it.now)));
        }
        // What changed at one step is usually still so at the next, and is told once.
        let mut told = BTreeSet::new();
        for (pair, step) in before.seen.iter().zip(&now.seen).zip(1..) {
            let (Some(old), Some(new)) = pair else { continue };
            let fresh = differences(old, new, &tolerance.ignore).into_iter().filter(|it| told.insert(it.clone()));
            changes.extend(fresh.map(|change| format!("step {step}: {change}")));
        }
        changed(&mut changes, "the number of steps", before.seen.len(), now.seen.len());
        let fails = !changes.is_empty() || (tolerance.pixels && old_picture != picture);
        if changes.len() > MOST_CHANGES {
            let more = changes.split_off(MOST_CHANGES).len();
            changes.push(format!("and {more} more"));
        }
        changes.extend((old_picture != picture).then(|| "the picture differs".into()));
        Case { status: if fails { Status::Failed } else { case.status }, error, changes, ..case.clone() }
    }
}

fn changed<T: PartialEq + std::fmt::Display>(changes: &mut Vec<String>, what: &str, was: T, now: T) {
    changes.extend((was != now).then(|| format!("{what} was {was} and is {now}")));
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Two audits of one app often reach it at different hosts or ports.
fn path(url: &str) -> String {
    Url::parse(url).map_or_else(|_| url.into(), |url| url[Position::BeforePath..].into())
}

fn differences(old: &Sight, new: &Sight, ignore: &[String]) -> Vec<String> {
    let lines = |sight: &Sight| -> Vec<String> {
        let head = [format!("url {}", text::quote(&path(&sight.url))), format!("title {}", text::quote(&sight.title))];
        let all = head.into_iter().chain(sight.lines().map(|line| line.trim_start().into()));
        all.filter(|line| !ignore.iter().any(|pattern| glob(pattern, line))).collect()
    };
    let (old, new) = (lines(old), lines(new));
    let only_in = |these: &[String], those: &[String], sign: char| {
        let mut spare = HashMap::<&String, isize>::new();
        those.iter().for_each(|line| *spare.entry(line).or_default() += 1);
        let unmatched = these.iter().filter(|line| *spare.entry(line).and_modify(|left| *left -= 1).or_insert(-1) < 0);
        unmatched.map(|line| format!("{sign} {line}")).collect::<Vec<_>>()
    };
    let found = [only_in(&old, &new, '-'), only_in(&new, &old, '+')].concat();
    if found.is_empty() && old != new { vec!["the same elements are in another order".into()] } else { found }
}
