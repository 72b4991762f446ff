//! The runs in a pack, read with no ledger, browser or network.

use std::collections::HashMap;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use sendonce_core::evidence::Rehearsal;
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::record::{Event, Payload, Stored, Subject};
use sendonce_core::spec::Files;
use sendonce_core::verify::{Demands, Verdict, verify_each};
use sendonce_core::world::Recording;
use sendonce_core::{Error, Result};
use sendonce_ledger::Note;

use super::store::RECORDING;
use crate::files;

/// All of it is held in memory.
const LARGEST_PACK: u64 = 1 << 30;

pub struct Packed {
    /// `verified`, or `incomplete` with no trust file.
    pub verdict: Verdict,
    records: Vec<(Stored, Vec<Payload>)>,
    /// As the verifier has them, which takes in denials and later checks.
    outcomes: HashMap<EffectId, Option<Outcome>>,
}

/// A run with a picture for each step, empty where there is none.
pub struct Shown {
    /// The topic that it was recorded under, if any.
    pub topic: Option<String>,
    pub recording: Recording,
    pub pictures: Vec<Vec<u8>>,
}

impl Packed {
    /// Gives nothing of a pack that is rejected. It must be from the host of one of the trust files, if there are any.
    pub fn read(pack: &Path, trusted: &[PathBuf]) -> Result<Self> {
        let mut others = trusted.iter().map(|path| files::read_trust(path)).collect::<Result<Vec<_>>>()?;
        if pack.metadata().is_ok_and(|about| about.len() > LARGEST_PACK) {
            let hint = "Ask for a pack of the effects, world or audit that you need.";
            return Err(Error::new("bad_file", format!("{} is over 1 GiB", pack.display()), hint));
        }
        loop {
            let (demands, mut records) = (Demands { trust: others.pop(), ..Demands::default() }, Vec::new());
            let keep = |stored, payloads| records.push((stored, payloads));
            let mut report = verify_each(BufReader::new(files::open(pack)?), &demands, keep);
            match report.findings.pop() {
                Some(finding) if finding.code == "another_host" && !others.is_empty() => {}
                Some(finding) if report.verdict == Verdict::Rejected => {
                    let message = format!("{} is rejected: {finding}", pack.display());
                    return Err(Error::new("pack_rejected", message, finding.hint));
                }
                _ => {
                    let outcomes = report.effects.into_iter().map(|effect| (effect.id, effect.outcome)).collect();
                    return Ok(Self { verdict: report.verdict, records, outcomes });
                }
            }
        }
    }

    /// Those that have their content.
    pub fn notes(self) -> Vec<Note> {
        let note = |(Stored { id, record, .. }, payloads): (Stored, Vec<Payload>)| match record.event {
            Event::Noted { kind, .. } if !payloads.is_empty() => Some(Note { id, at: record.at, kind, payloads }),
            _ => None,
        };
        self.records.into_iter().filter_map(note).collect()
    }

    /// Every recording, then every effect that has none. Runs whose content was erased or left out are not among them.
    pub fn runs(&self) -> Result<Vec<Shown>> {
        let (mut recorded, mut plain) = (Vec::new(), Vec::<Shown>::new());
        let mut places = HashMap::<&EffectId, usize>::new();
        for (Stored { record, .. }, payloads) in &self.records {
            let Some((content, attached)) = payloads.split_first() else { continue };
            let id = match (&record.subject, &record.event) {
                (Subject::Topic(topic), Event::Noted { kind, .. }) if kind == RECORDING => {
                    let pictures = attached.iter().map(|picture| picture.content().into()).collect();
                    recorded.push(Shown { topic: Some(topic.clone()), recording: content.decode()?, pictures });
                    continue;
                }
                (Subject::Effect(id), Event::Prepared { .. }) => {
                    let outcome = self.outcomes.get(id).copied().flatten();
                    let recording = Recording { outcome, ..Recording::new(content.decode()?, &Files::new()) };
                    places.insert(id, plain.len());
                    plain.push(Shown { topic: None, pictures: vec![Vec::new(); recording.seen.len()], recording });
                    continue;
                }
                (Subject::Effect(id), _) => id,
                _ => continue,
            };
            if let Some(&place) = places.get(id) {
                plain[place].take_in(&record.event, content, attached.last())?;
            }
        }
        let is_own = |(place, run): &(usize, Shown)| {
            let id = &run.recording.spec.id;
            places.get(id) == Some(place) && recorded.iter().all(|known| known.recording.spec.id != *id)
        };
        let plain: Vec<_> = plain.into_iter().enumerate().filter(is_own).map(|(_, run)| run).collect();
        Ok(recorded.into_iter().chain(plain).collect())
    }
}

impl Shown {
    /// An effect's own records have a picture from just before its write, and one from its end unless it was confirmed.
    fn take_in(&mut self, event: &Event, content: &Payload, picture: Option<&Payload>) -> Result<()> {
        let Recording { spec, request, report, .. } = &mut self.recording;
        let step = match event {
            Event::Rehearsed { .. } => {
                (*request, *report) = (Some(content.decode::<Rehearsal>()?.request), Default::default());
                spec.steps.iter().rposition(|step| step.acts()).and_then(|last| last.checked_sub(1))
            }
            Event::Finished { outcome, .. } => {
                *report = content.decode()?;
                spec.steps.len().checked_sub(1).filter(|_| outcome.follows_a_lease())
            }
            _ => None,
        };
        if let Some((slot, picture)) = step.and_then(|step| self.pictures.get_mut(step)).zip(picture) {
            *slot = picture.content().into();
        }
        Ok(())
    }
}
