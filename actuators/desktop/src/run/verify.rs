//! Verifiers: each is tried until it holds or its time is up, and its finding joins the result.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sendonce_core::capability::Capability;
use sendonce_core::expect::StateIs;
use sendonce_core::outcome::Outcome;
use sendonce_core::policy::Decision;
use sendonce_core::step::desktop::{Common, Mode, Verifier};
use sendonce_core::step::{Target, Typed};
use sendonce_core::{Error, Result, text};
use serde_json::{Value, json};

use super::Run;
use crate::find::Locator;
use crate::plan::Planned;
use crate::sqlite::{self, Snapshot};

pub const FAILED: &str = "E_VERIFY";
const WAIT: Duration = Duration::from_secs(5);
const LARGEST_FILE: u64 = 64 << 20;
/// The name of the latest snapshot.
const LAST: &str = "last";

fn unmet(reason: impl Into<String>) -> Error {
    Error::new(FAILED, reason, "Look at what the app did.").retryable()
}

fn require(holds: bool, reason: impl Into<String>) -> Result<Value> {
    if holds { Ok(json!({})) } else { Err(unmet(reason)) }
}

impl Run<'_> {
    pub(super) fn verify(&mut self, planned: &Planned, verifier: &Verifier, common: &Common) -> Result<()> {
        let name = serde_json::to_value(verifier).unwrap_or_default()["verify"].take();
        let mut finding = json!({ "verify": name, "step": self.number, "ok": true });
        let found = match self.poll(planned.patience().unwrap_or(WAIT), |run| run.try_once(planned, verifier)) {
            Err(error) if matches!(&*error.code, "cancelled" | "control_lost" | "policy_denied") => return Err(error),
            found => found,
        };
        match (&found, finding.as_object_mut()) {
            (Ok(Value::Object(details)), Some(keys)) => keys.extend(details.clone()),
            (Err(error), _) => (finding["ok"], finding["reason"]) = (false.into(), error.message.clone().into()),
            _ => {}
        }
        self.verified.push(finding.clone());
        self.done.result = Some(finding);
        let Err(error) = found else { return Ok(()) };
        let error = Error::new(FAILED, format!("{name} failed: {}", error.message), error.hint);
        if common.mode == Some(Mode::Hard) {
            return Err(error);
        }
        self.done.outcome = Outcome::NotObserved;
        self.done.error.get_or_insert(error.at(format!("step {}", self.number)));
        Ok(())
    }

    fn try_once(&mut self, planned: &Planned, verifier: &Verifier) -> Result<Value> {
        match verifier {
            Verifier::Exists { element_ref } | Verifier::Absent { element_ref } => {
                let (element, wanted) = (self.describe(element_ref)?, matches!(verifier, Verifier::Exists { .. }));
                let Some(tree) = self.tree_of(planned.scope())? else { return require(!wanted, "0 elements match") };
                match tree.all(Locator::Ref(&element), false).len() {
                    0 if tree.may_hide(element.role.as_deref()) => Err(unmet("a list is too long to be read")),
                    found => require((found > 0) == wanted, format!("{found} elements match")),
                }
            }
            Verifier::State { element_ref, value, checked, disabled, selected, expanded } => {
                let tree = self.tree_of(planned.scope())?.ok_or_else(|| unmet("the app is not running"))?;
                let element = &tree.elements[tree.one(Locator::Ref(&self.describe(element_ref)?))?];
                let value = value.as_ref().map(|value| self.expand(value, "", str::to_owned)).transpose()?;
                let (checked, disabled, selected, expanded) = (*checked, *disabled, *selected, *expanded);
                let states = StateIs { target: Target::default(), value: None, checked, disabled, selected, expanded };
                let holds = value.is_none_or(|value| element.ax_value() == Some(&value)) && states.holds(&element.node);
                require(holds, format!("it is {}", element.node))
            }
            Verifier::FileExists { path } => self.file(path).map(|_| json!({})),
            Verifier::FileContains { path, text } => {
                let mut bytes = Vec::new();
                let read = std::fs::File::open(self.file(path)?)
                    .and_then(|file| file.take(LARGEST_FILE).read_to_end(&mut bytes));
                read.map_err(|why| unmet(format!("the file cannot be read: {why}")))?;
                // Unredacted, a file would give up a secret to guesses, a letter at a time.
                let content = (self.terms.redact)(&String::from_utf8_lossy(&bytes));
                require(content.contains(&self.expand(text, "", str::to_owned)?), "the file does not have the text")
            }
            Verifier::Snapshot { path, r#as } => self.keep(Snapshot::take(&self.file(path)?, false)?, r#as.as_deref()),
            Verifier::ProjectSnapshot { r#as, project_hint } => {
                self.keep(Snapshot::take(&sqlite::project(project_hint.as_deref())?, true)?, r#as.as_deref())
            }
            Verifier::Delta { table: name, baseline, min_delta, max_delta }
            | Verifier::ProjectDelta { field: name, baseline, min_delta, max_delta, .. } => {
                self.delta(name, baseline.as_deref().unwrap_or(LAST), *min_delta, *max_delta)
            }
            Verifier::MediaPoolName { name, project_hint } => {
                let is_there = sqlite::has_clip_named(&sqlite::project(project_hint.as_deref())?, name)?;
                require(is_there, format!("no clip in the media pool has {} in its name", text::quote(name)))
            }
            Verifier::TimelineClips { limit, min_clips, project_hint } => {
                let clips =
                    sqlite::clips(&sqlite::project(project_hint.as_deref())?, limit.map_or(50, |limit| limit.0))?;
                require(
                    min_clips.is_none_or(|least| clips.len() >= least.0.into()),
                    format!("there are {} clips", clips.len()),
                )?;
                Ok(json!({ "count": clips.len(), "clips": clips }))
            }
        }
    }

    fn keep(&mut self, snapshot: Snapshot, name: Option<&str>) -> Result<Value> {
        let seen = json!({ "snapshot": snapshot.counts });
        self.done.memory.snapshots.extend(name.into_iter().chain([LAST]).map(|name| (name.into(), snapshot.clone())));
        Ok(seen)
    }

    fn delta(&self, name: &str, baseline: &str, least: Option<Typed<i64>>, most: Option<Typed<i64>>) -> Result<Value> {
        let no_baseline =
            || Error::new(FAILED, format!("there is no snapshot {}", text::quote(baseline)), "Take one first.");
        let delta = self.done.memory.snapshots.get(baseline).ok_or_else(no_baseline)?.growth(name)?;
        let least = least.or(most.is_none().then_some(Typed(1)));
        let holds = least.is_none_or(|least| delta >= least.0) && most.is_none_or(|most| delta <= most.0);
        require(holds, format!("{} changed by {delta}", text::word(name))).map(|_| json!({ "delta": delta }))
    }

    /// The plain file that a path leads to. A link gives no more than the policy gives for its far end.
    fn file(&self, path: &str) -> Result<PathBuf> {
        let real = Path::new(path).canonicalize().ok().filter(|real| real.is_file());
        let real = real.ok_or_else(|| unmet(format!("there is no file {}", text::quote(path))))?;
        let ledger = self.terms.ledger.canonicalize().unwrap_or_default();
        let rule = |path: &str| {
            Capability::new("desktop", "file", path).map(|it| self.terms.policy.rule_on(it, false).decision)
        };
        let allowed = rule(path)?.max(Decision::Allow);
        if [&ledger, Path::new("/proc"), Path::new("/sys")].iter().any(|private| real.starts_with(private))
            || rule(&real.to_string_lossy())? > allowed
        {
            let message = format!("{} leads to a file that a verifier may not read", text::quote(path));
            return Err(Error::new("policy_denied", message, "Name the app's own file, by its real path."));
        }
        Ok(real)
    }
}
