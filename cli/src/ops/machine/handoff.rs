//! Hands a session to another ledger as a pack of its topics. No effect's records are in it, and so no grant.

use std::collections::HashSet;
use std::io::BufReader;
use std::path::Path;

use sendonce_core::pack::Scope;
use sendonce_core::proof::Trust;
use sendonce_core::record::{Payload, Stored, Subject};
use sendonce_core::verify::{Demands, Verdict, verify_each};
use sendonce_core::{Error, Result};
use sendonce_ledger::{Ledger, random};
use serde::{Deserialize, Serialize};

use super::chunks::{self, Digest, Manifest};
use super::custody::{self, Computed};
use super::revision::{Content, Name, Origin, Revision};
use super::session::Session;
use crate::files;
use crate::output::progress;

const COVER: &str = "handoff/";

/// Says what a handoff holds.
#[derive(Serialize, Deserialize)]
struct Cover {
    name: Name,
    effects: Vec<Computed>,
}

pub fn export(ledger: &Ledger, name: Name, out: &Path) -> Result<Session> {
    name.head(ledger)?;
    files::write(out, |out| {
        let cover = format!("{COVER}{}", hex::encode(random::<16>()));
        let topics = [name.topic(), name.chunks_topic(), cover.clone()].map(Subject::Topic);
        ledger.note(&cover, "handoff", &Cover { effects: custody::give(ledger, &name)?, name: name.clone() }, &[])?;
        ledger.pack(Scope::Subjects(topics.into()), out, progress("Packing"))
    })?;
    Session::of(ledger, name)
}

/// Adds the revisions that this ledger lacks. Nothing is written before all of the pack is verified.
pub fn import(ledger: &Ledger, pack: &Path, trust: &Trust, name: Option<Name>) -> Result<Session> {
    let Handoff { cover, revisions } = Handoff::read(pack, trust)?;
    let name = name.unwrap_or(cover.name);
    let here = name.revisions(ledger)?;
    if here.iter().zip(&revisions).any(|(ours, (theirs, _))| ours.identity() != theirs.identity()) {
        let message = format!("the session {name} here has revisions that the handoff lacks");
        return Err(Error::new("session_diverged", message, "Import it under another `name`."));
    }
    let new = revisions.get(here.len()..).unwrap_or_default();

    // The file is read again. Only chunks with the digests of the first reading are taken, in case it has changed.
    let (wanted, mut store, mut stored) = (digests(new), name.store(ledger)?, Ok(()));
    verified(pack, trust, |_, payloads| {
        let chunks = payloads.iter().map(|chunk| (Digest::of(chunk.content()), chunk.content()));
        if stored.is_ok() {
            stored = store.put(chunks.filter(|(digest, _)| wanted.contains(digest)));
        }
    })?;
    stored?;
    // These come first, so that the session is never here without them.
    custody::take(ledger, &name, &cover.effects)?;
    let mut head = here.last().map(|it| it.revision);
    for (revision, manifest) in new {
        let origin = revision.content.origin.or(Some(Origin { ledger: trust.ledger, revision: revision.revision }));
        let manifest = store.manifest(manifest.iter().map(|(digest, _)| *digest))?;
        head = Some(name.append(ledger, head, &Content { origin, ..revision.content.clone() }, &manifest)?.revision);
    }
    Session::of(ledger, name)
}

struct Handoff {
    cover: Cover,
    revisions: Vec<(Revision, Manifest)>,
}

impl Handoff {
    fn read(path: &Path, trust: &Trust) -> Result<Self> {
        let (mut covers, mut records, mut chunks) = (Vec::new(), Vec::new(), HashSet::new());
        verified(path, trust, |stored, payloads| match &stored.record.subject {
            Subject::Topic(topic) if topic.starts_with(COVER) => covers.extend(payloads.into_iter().take(1)),
            Subject::Topic(topic) if topic.starts_with(Name::PREFIX) => records.push((stored, payloads)),
            _ => chunks.extend(payloads.iter().map(|chunk| Digest::of(chunk.content()))),
        })?;
        let no_handoff = || {
            let message = format!("{} is a pack, but not the handoff of one session", path.display());
            Error::new("not_a_handoff", message, "Make one with `sendonce session export`.")
        };
        let [cover] = &covers[..] else { return Err(no_handoff()) };
        let cover: Cover = cover.decode()?;
        let own = records.iter().filter(|(stored, _)| stored.record.subject == Subject::Topic(cover.name.topic()));
        let revisions =
            own.map(|(stored, payloads)| Revision::decode(&cover.name, stored.id, stored.record.at, payloads));
        let revisions = revisions.collect::<Result<Vec<_>>>()?;
        match (revisions.is_empty(), digests(&revisions).is_subset(&chunks)) {
            (true, _) => Err(no_handoff()),
            (_, false) => Err(chunks::damaged()),
            _ => Ok(Self { cover, revisions }),
        }
    }
}

fn digests(revisions: &[(Revision, Manifest)]) -> HashSet<Digest> {
    revisions.iter().flat_map(|(_, manifest)| manifest).map(|(digest, _)| *digest).collect()
}

fn verified(path: &Path, trust: &Trust, visit: impl FnMut(Stored, Vec<Payload>)) -> Result<()> {
    let demands = Demands { trust: Some(trust.clone()), ..Demands::default() };
    let verification = verify_each(BufReader::new(files::open(path)?), &demands, visit);
    if verification.verdict == Verdict::Verified {
        return Ok(());
    }
    let findings: Vec<String> = verification.findings.iter().map(Error::to_string).collect();
    let message = format!("{} is refused: {}", path.display(), findings.join("; "));
    Err(Error::new("handoff_rejected", message, "Check the trust file, or ask for a fresh export."))
}
