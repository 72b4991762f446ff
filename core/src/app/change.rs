//! Which apps a ledger has: a fold over the notes of one topic. Each version's files are a topic of their own.
//!
//! The host runs [`Registry::check`] before it appends a change, and the verifier runs [`Registry::audit`] over a pack.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::version::{Version, digest_of};
use crate::capability::{Capability, Fit, Pattern};
use crate::id::RecordId;
use crate::policy::{Decision, Policy};
use crate::record::{Event, Payload, Stored, Subject};
use crate::rules::{Shared, require};
use crate::signature::{Namespace, Signed};
use crate::{Error, Result, statement, text};

pub const TOPIC: &str = "apps";
const CODE: &str = "app-code:";

pub fn code_topic(digest: &str) -> String {
    format!("{CODE}{digest}")
}

/// The content of one of the topic's notes.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// `None` removes it.
    pub app: Option<Version>,
    pub statement: String,
    pub signed: Vec<Signed>,
}

#[derive(Clone, Default)]
pub struct Registry {
    pub head: Option<RecordId>,
    pub changes: usize,
    pub apps: BTreeMap<String, Arc<Version>>,
    /// Each name that an app has had, and whether an approver ever signed for it.
    names: BTreeMap<String, bool>,
}

impl Registry {
    pub fn app(&self, name: &str) -> Result<&Arc<Version>> {
        self.apps.get(name).ok_or_else(|| {
            let message = format!("there is no app {}", text::quote(&text::clip(name)));
            Error::new("unknown_app", message, "`sendonce app list` shows them, and `sendonce app add DIR` adds one.")
        })
    }

    /// The change that adds `app` or else removes `name`, with no signature yet.
    pub fn propose(&self, shared: &Shared, name: &str, app: Option<Version>) -> Result<Entry> {
        let statement = self.statement(shared, name, app.as_ref())?;
        Ok(Entry { name: name.into(), app, statement, signed: Vec::new() })
    }

    /// How many approvers must sign a new change.
    pub fn needs(&self, shared: &Shared, entry: &Entry) -> usize {
        let takes_over = entry.app.as_ref().is_some_and(|app| self.takes_over(&shared.policy, app));
        if takes_over { shared.policy.needs_for_a_change() } else { self.least(shared, entry) }
    }

    /// Whether it would inherit the trust that an earlier app of its name had, from an approver or from the policy.
    pub fn takes_over(&self, policy: &Policy, app: &Version) -> bool {
        let rules = policy.rules.iter().filter(|rule| rule.decision < Decision::Approve).map(|rule| &rule.pattern);
        // A pattern for every app gives this name nothing that a new one lacks.
        let trusts = |pattern: &Pattern| {
            let mut calls = app.exports.iter().map(|export| Capability::export(&app.name, &export.name));
            !pattern.is_for_any_app() && calls.any(|call| pattern.matches(&call, Fit::Exact))
        };
        let mut patterns = rules.chain(policy.standing.iter().map(|standing| &standing.pattern));
        self.names.get(&app.name).is_some_and(|was_signed| *was_signed || patterns.any(trusts))
    }

    /// How many must have signed a recorded change. Stored ledgers hold unsigned takeovers, so those are not counted.
    fn least(&self, shared: &Shared, Entry { name, app, .. }: &Entry) -> usize {
        let loosens = self.governs(name) || app.as_ref().is_some_and(|app| !app.powers().is_empty());
        if loosens { shared.policy.needs_for_a_change() } else { 0 }
    }

    /// Whether the change may come next.
    pub fn check(&self, shared: &Shared, entry: &Entry) -> Result<()> {
        self.check_for(shared, entry, self.needs(shared, entry))
    }

    fn check_for(&self, shared: &Shared, entry: &Entry, needs: usize) -> Result<()> {
        let (Entry { name, app, statement, signed }, policy) = (entry, &shared.policy);
        require(app.as_ref().is_none_or(|app| app.name == *name), "app_misplaced", "the app is under another's name")?;
        statement::compare(statement, &self.statement(shared, name, app.as_ref())?)?;
        for signed in signed {
            signed.verify(Namespace::Policy, policy)?;
            require(signed.covers(statement.as_bytes()), "signature_invalid", "the signature is for another text")?;
        }
        let signers: BTreeSet<_> = signed.iter().map(|it| &it.approver).filter(|it| !policy.is_limited(it)).collect();
        if signers.len() < needs {
            let message = format!("this takes {needs} of the approvers without limits, and {} signed", signers.len());
            let hint = "Get the text with --print, have the others sign it, and pass each with --signature.";
            return Err(Error::new("signature_required", message, hint));
        }
        Ok(())
    }

    /// For a change that is known to have passed.
    pub fn take(&mut self, id: RecordId, Entry { name, app, signed, .. }: Entry) {
        *self.names.entry(name.clone()).or_default() |= !signed.is_empty();
        (self.head, self.changes) = (Some(id), self.changes + 1);
        self.apps.remove(&name);
        self.apps.extend(app.map(|app| (name, app.into())));
    }

    /// Checks and follows any record that is about apps. Content that is absent is for the caller to account for.
    pub fn audit(&mut self, shared: &Shared, Stored { id, record, .. }: &Stored, payloads: &[Payload]) -> Result<()> {
        let (Subject::Topic(topic), Event::Noted { about, .. }) = (&record.subject, &record.event) else {
            return Ok(());
        };
        let code = topic.strip_prefix(CODE);
        if topic != TOPIC && code.is_none() {
            return Ok(());
        }
        // Or the erasure of some effect would excuse a change that nobody can read.
        require(about.is_empty(), "app_misplaced", "a record of an app is made erasable")?;
        match (payloads.first(), code) {
            (Some(files), Some(digest)) => {
                require(digest_of(files.content()) == digest, "code_altered", "an app's files do not have their digest")
            }
            (Some(content), None) if self.head == record.prev => {
                let entry = content.decode()?;
                self.check_for(shared, &entry, self.least(shared, &entry)).map(|()| self.take(*id, entry))
            }
            _ => Ok(()),
        }
    }

    fn governs(&self, name: &str) -> bool {
        self.apps.get(name).is_some_and(|old| old.governs)
    }

    /// It names the topic's head, so that a signature serves once. Its wording never changes.
    fn statement(&self, shared: &Shared, name: &str, added: Option<&Version>) -> Result<String> {
        let (verb, app) = if let Some(app) = added { ("Add", app) } else { ("Remove", &**self.app(name)?) };
        let release = if app.version.is_empty() { String::new() } else { format!(" {}", app.version) };
        let mut lines = vec!["sendonce app change, version 1".into(), String::new()];
        lines.push(format!("{verb} the app {name}{release}."));
        lines.extend(self.governs(name).then(|| "The governor of that name stops being asked.".into()));
        let powers = added.map(Version::powers).unwrap_or_default();
        lines.extend((!powers.is_empty()).then(|| "It may:".into()));
        lines.extend(powers.iter().map(|power| format!("  {power}")));
        lines.extend([
            String::new(),
            format!("App: {}", app.digest()),
            format!("Ledger: {}", shared.ledger),
            format!("Policy: version {}", shared.version),
            format!("After: {}", self.head.map_or("nothing".into(), |head| head.to_string())),
        ]);
        Ok(lines.iter().map(|line| format!("{}\n", text::visible(line))).collect())
    }
}
