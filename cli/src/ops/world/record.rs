//! Recording a run, and replaying one.

use schemars::JsonSchema;
use sendonce_actuators::browser::Options;
use sendonce_actuators::web::ending;
use sendonce_core::effect::Stage;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::outcome::Outcome;
use sendonce_core::request::Request;
use sendonce_core::spec::Spec;
use sendonce_core::step::Step;
use sendonce_core::world::{Recording, START, World, not_recorded};
use sendonce_core::{Error, Result};
use sendonce_ledger::{Answer, EffectView, Submission};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::camera::{Camera, ended_as};
use super::store::{self, Name};
use crate::host::Call;
use crate::ops::params::with_an_effect;
use crate::ops::{effect, operation};

with_an_effect! {
    /// Replays an effect in a recorded world. Nothing live is reached, and no effect is recorded.
    pub struct Run {
        pub world: Name,
        ..effect,
        /// How long a recording waits for an approver.
        #[serde(default)]
        pub wait_ms: u64,
    }
}

impl Run {
    pub fn new(world: Name, effect::Run { effect, params, files, wait_ms }: effect::Run) -> Self {
        Self { world, effect, params, files, wait_ms }
    }

    fn submission(self, call: &Call) -> Result<(Name, Submission)> {
        let Self { world, effect, params, files, wait_ms } = self;
        Ok((world, effect::Run { effect, params, files, wait_ms }.submission(call)?))
    }
}

/// Runs an effect for real, as `effect.run` does. Once it is sent, what was seen is kept in the world.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Record(pub Run);

operation!(Record, "world.record", Agents, async |Record(run), call| -> EffectView {
    let (host, wait_ms) = (&call.host, run.wait_ms);
    let (world, submission) = run.submission(call)?;
    store::room(&host.ledger, &world)?;
    let camera = Camera::new(&submission.spec);
    let actuator = host.actuator_with(&submission.spec, camera.actuator(&host.web, Options::default()));
    let effect = effect::run(call, &submission, &*actuator, wait_ms).await?;
    let is_known = || match store::load(&host.ledger, &world) {
        Err(error) if error.code == "unknown_world" => Ok(false),
        loaded => loaded.map(|world| world.recordings.values().any(|known| known.spec.id == effect.id)),
    };
    if effect.outcome.is_some_and(Outcome::follows_a_lease) && (camera.has_filmed() || !is_known()?) {
        let (spec, files) = host.ledger.prepared(&effect.id)?;
        let mut recording = ended_as(Recording::new(spec, &files), &effect);
        // A replay runs no `check`, so it ends as the send itself did.
        recording.outcome = effect.settled.as_ref().map(|settled| settled.was).or(effect.outcome);
        let pictures = camera.develop(&mut recording);
        store::enlist(&host.ledger, &world)?;
        store::keep(&host.ledger, &store::topic(&world), std::slice::from_ref(&effect.id), &recording, &pictures)?;
    }
    Ok(effect)
});

/// How an effect would end, going by a recording.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    /// The replay's own, which is no effect's.
    pub id: String,
    pub world: Name,
    pub state: Stage,
    pub outcome: Outcome,
    /// Always null: a replay proves nothing.
    pub receipt: (),
    pub response: Option<Answer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Value>")]
    pub result: Option<Box<RawValue>>,
    pub error: Option<Error>,
    pub purpose: String,
    pub request: Option<Request>,
    /// The real effect whose recording was used.
    pub recorded_as: Option<EffectId>,
}

operation!(Run, "world.run", Agents, async |this, call| -> Replay {
    let (name, Submission { spec, files, .. }) = this.submission(call)?;
    let world = store::load(&call.host.ledger, &name)?;
    let wanted = Recording::new(spec, &files);
    let id = format!("replay-{:.12}", call.host.ledger.fingerprint(&(&name, &wanted)).to_string());
    let ended = replay(&world, &wanted).unwrap_or_else(|error| {
        let mut unsent = wanted.clone();
        unsent.report.error = Some(error);
        unsent
    });
    let Recording { spec, request, outcome, report, .. } = ended;
    Ok(Replay {
        id,
        world: name,
        state: Stage::Finished,
        outcome: outcome.unwrap_or(Outcome::NotSent),
        receipt: (),
        response: report.response.map(Answer::from),
        result: report.result.and_then(|result| RawValue::from_string(result).ok()),
        error: report.error,
        purpose: wanted.spec.purpose,
        request,
        recorded_as: outcome.map(|_| spec.id),
    })
});

/// The latest recording of these steps that can answer, with its outcome judged anew.
fn replay(world: &World, wanted: &Recording) -> Result<Recording> {
    let recording = |note: RecordId| world.recordings.get(&note).filter(|it| it.spec.steps == wanted.spec.steps);
    let mut refusal = None;
    for recorded in world.follow(START, wanted.edges())?.into_iter().filter_map(|end| recording(end.sent?)) {
        match judge(recorded, &wanted.spec) {
            Ok(judged) => return Ok(judged),
            Err(error) => drop(refusal.get_or_insert(error)),
        }
    }
    Err(refusal.unwrap_or_else(|| not_recorded("these steps were recorded, but no run ended with them")))
}

fn judge(recorded: &Recording, spec: &Spec) -> Result<Recording> {
    let mut judged = recorded.clone();
    let Some(response) = &recorded.report.response else {
        // With no answer there is nothing to judge, so only what was asked then can be told again.
        let is_lost = recorded.outcome == Some(Outcome::OutcomeUnknown);
        recorded.judge(&Spec { expect: None, ..spec.clone() })?;
        let fits = is_lost || spec.expect == recorded.spec.expect;
        return if fits { Ok(judged) } else { Err(not_recorded("it was recorded with another `expect`")) };
    };
    let direct = matches!(spec.steps.iter().rfind(|step| step.acts()), Some(Step::Http(_)));
    let trouble = recorded.report.error.clone().filter(|error| error.code == "follow_up_failed");
    let ending = ending(response, recorded.judge(spec)?.as_ref(), direct, trouble);
    (judged.outcome, judged.report.error) = (Some(ending.outcome), ending.report.error);
    Ok(judged)
}
