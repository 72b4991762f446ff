//! `surface.act`: steps on a surface, and their write as an effect.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use sendonce_actuators::live::{self, Acted, Ended};
use sendonce_core::capability::Pattern;
use sendonce_core::expect::Expect;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::outcome::Outcome;
use sendonce_core::step::Step;
use sendonce_core::{Error, Result};
use sendonce_ledger::{EffectView, Ledger};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::news::News;
use super::receipt::Receipt;
use crate::host::Call;
use crate::ops::params::as_in_an_effect;
use crate::ops::{Attachment, operation};

/// Performs steps. A write by the last one is held as an effect: once it is approved, `effect.commit` sends it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Act {
    pub surface: String,
    #[schemars(with = "Vec<Step>")]
    pub steps: Box<RawValue>,
    #[schemars(with = "Option<Expect>")]
    pub expect: Option<Box<RawValue>>,
    /// One id is sent at most once.
    pub id: Option<EffectId>,
    /// For the approver.
    pub purpose: Option<String>,
    /// Picks among several writes.
    pub send: Option<Pattern>,
    /// Further writes, each as `POST /path`.
    #[serde(default)]
    pub follow_ups: Vec<String>,
    /// The base64 of each upload.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    #[serde(flatten)]
    #[schemars(with = "Option<EffectView>")]
    pub result: Verdict,
    /// Whether a write has left, or may have.
    pub sent: bool,
    /// The record of this act.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub act_receipt: Option<RecordId>,
    #[serde(flatten)]
    pub news: News,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Verdict {
    Effect(Box<EffectView>),
    NoWrite { outcome: Option<Outcome>, error: Option<Error> },
}

operation!(Act, "surface.act", Agents, async |this, call| -> Answer {
    let (act, ledger) = (this.read(call)?, &call.host.ledger);
    // The first result stands even when its surface is gone.
    if let Some(id) = act.settled(ledger).await? {
        return Answer::of(Ended::Effect(id), ledger);
    }
    let open = call.host.surfaces.get(call, &this.surface)?;
    let receipt = Receipt::begin(&open, &act, ledger.now()).await;
    let acted = open.surface.act(act).await;
    open.seen.lock().outdate();
    let Acted { done, screenshots, ended } = acted?;
    let answer = Answer::of(ended, ledger)?;
    Ok(Answer {
        act_receipt: Some(receipt.record(&open, done, &answer, ledger)?),
        news: open.news(ledger).await?,
        attachments: screenshots.iter().map(|png| Attachment::new("image/png", png)).collect(),
        ..answer
    })
});

impl Answer {
    fn of(ended: Ended, ledger: &Ledger) -> Result<Self> {
        let (result, sent) = match ended {
            Ended::Effect(id) => (Verdict::Effect(ledger.show(&id)?.into()), ledger.effect(&id)?.lease.is_some()),
            Ended::NoWrite { outcome, error } => (Verdict::NoWrite { outcome, error }, false),
        };
        Ok(Self { result, sent, act_receipt: None, news: News::default(), attachments: Vec::new() })
    }
}

impl Act {
    fn read(&self, call: &Call) -> Result<live::Act> {
        #[derive(Deserialize)]
        struct Parts {
            steps: Vec<Step>,
            expect: Option<Expect>,
        }
        let expect = self.expect.as_deref().map(|expect| ("expect", expect));
        let Parts { steps, expect } = as_in_an_effect([("steps", &*self.steps)].into_iter().chain(expect))?;
        Step::check_all(&steps)?;
        expect.iter().try_for_each(|expect| expect.check(true).map_err(|error| error.at("expect")))?;
        self.follow_ups.iter().try_for_each(|source| Pattern::follow_up(source, "https://origin.invalid").map(drop))?;
        let uploads =
            steps.iter().filter_map(|step| if let Step::Upload { file, .. } = step { Some(&**file) } else { None });
        Ok(live::Act {
            files: call.files(uploads, &self.files)?,
            id: self.id.clone(),
            purpose: self.purpose.clone().unwrap_or_default(),
            steps,
            expect,
            send: self.send.clone(),
            follow_ups: self.follow_ups.clone(),
            asked_by: call.caller.clone(),
            cancel: call.cancel.clone(),
        })
    }
}
