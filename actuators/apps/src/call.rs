//! A call as an effect: its request, its lease and its outcome.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use sendonce_core::app::Version;
use sendonce_core::document::Document;
use sendonce_core::effect::Stage;
use sendonce_core::evidence::{Rehearsal, Report, Response};
use sendonce_core::expect::{Condition, Expect, Findings};
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::policy::Decision;
use sendonce_core::request::{Field, Place, Request};
use sendonce_core::rules::Shared;
use sendonce_core::spec::{Files, Spec};
use sendonce_core::step::{CallStep, Step};
use sendonce_core::template::Template;
use sendonce_core::{Error, Result, capture, text};
use sendonce_ledger::{
    Actuator, Attempt, Dispatch, EffectView, Ending, Job, Rehearsed, Submission, cancelled, unknown,
};
use serde_json::json;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use crate::errands::Watch;
use crate::fleet::Turn;
use crate::process::{LONGEST_LINE, Process, is_readable};
use crate::{Fleet, governor, mcp};

const CALLER: &str = "app:";
const READS: &str = "app-reads";
/// How long a call that is cancelled after its lease may still take to answer.
const GRACE: Duration = Duration::from_secs(5);

/// A call as a caller hands it in.
pub struct Ask {
    pub step: CallStep,
    pub id: Option<EffectId>,
    pub purpose: String,
    pub asked_by: String,
}

pub enum Asked {
    /// To be run, with the fleet as its actuator.
    Effect(Box<Submission>),
    /// Policy calls it a read, so it is done already.
    Read(Box<EffectView>),
}

pub struct Call {
    pub app: Arc<Version>,
    digest: String,
    pub export: String,
    /// JSON on one line.
    pub input: String,
    /// The sibling that asks.
    pub caller: Option<String>,
}

/// What lets a call reach an app.
enum Leave {
    Leased { _dispatch: Dispatch },
    Read,
}

/// As the ledger records who asked.
pub fn as_caller(app: &Version) -> String {
    format!("{CALLER}{}", app.name)
}

impl Ask {
    pub fn step(app: String, export: String, input: Option<&RawValue>) -> Result<CallStep> {
        let input = input.map(|json| Document::from_json(json.get())).transpose()?;
        Ok(CallStep { app, export, input: input.map(|document| Template::literal(document.to_json())) })
    }
}

impl Call {
    fn request(&self) -> Result<Request> {
        let input = capture::json(&self.input).filter(|_| self.input.len() < LONGEST_LINE).ok_or_else(|| {
            Error::new("bad_input", "the input is not JSON that can be shown field by field", "Pass less than 8 MiB.")
        })?;
        let about = [
            ("app", Some(self.app.name.clone())),
            ("export", Some(self.export.clone())),
            ("caller", self.caller.clone()),
            ("code", Some(self.digest.clone())),
        ];
        let about = about.into_iter().filter_map(|(name, value)| Some(Field::new(Place::Header, name, value?)));
        let (scope, fields) = (format!("{}/{}", self.app.name, self.export), about.chain(input).collect());
        Ok(Request { namespace: "app".into(), action: "invoke".into(), scope, fields, also: Vec::new() })
    }
}

impl Fleet {
    pub async fn ask(&self, Ask { mut step, id, purpose, asked_by }: Ask, cancel: &CancellationToken) -> Result<Asked> {
        let shared = self.ledger.shared()?;
        let (policy, (call, request)) = (&shared.policy, self.call(&step, &asked_by, &shared)?);
        step.input = step.input.map(|_| Template::literal(&call.input));
        let is_given = id.is_some();
        let id = if is_given { id } else { self.unsettled(&call, &request)? };
        let is_known = id.as_ref().map_or(Ok(None), |id| self.ledger.find(id))?.is_some();
        if policy.decide(&request)?.decision == Decision::Read && !is_known {
            return self.read(&call, request, asked_by, cancel).await.map(|view| Asked::Read(view.into()));
        }
        let id = id.map_or_else(|| self.ledger.id_for(&request, "call"), Ok)?;
        // An equal call that is still open may have been worded another way.
        let equal =
            self.ledger.find(&id)?.filter(|_| !is_given).and_then(|it| Some((it.stage(), it.rehearsed?.record)));
        // Nobody should be asked to sign for a version that is gone.
        if let Some((Stage::WaitingApproval, record)) = equal
            && self.ledger.content::<Rehearsal>(&id, record)?.request != request
        {
            self.ledger.claim(&id, cancel).await?.rehearse(self, cancel).await?;
        }
        let spec =
            if equal.is_some() { self.ledger.spec(&id)? } else { Spec::new(id, purpose, vec![Step::Call(step)]) };
        Ok(Asked::Effect(Submission { spec, files: Files::new(), asked_by }.into()))
    }

    /// The same call, if it is in flight or unknown. Stored ledgers also hold calls with no `app` header, in three forms.
    fn unsettled(&self, call: &Call, request: &Request) -> Result<Option<EffectId>> {
        let mut narrow = request.clone();
        narrow.fields.retain(|field| !field.is_header("app"));
        let whole = Request { scope: call.app.name.clone(), ..narrow.clone() };
        let both = Request { also: vec![format!("app:invoke:{}", call.app.name)], ..narrow.clone() };
        [request, &whole, &narrow, &both].into_iter().find_map(|it| self.ledger.unsettled(it).transpose()).transpose()
    }

    fn call(
        &self,
        CallStep { app, export, input }: &CallStep,
        asked_by: &str,
        shared: &Shared,
    ) -> Result<(Call, Request)> {
        let app = self.registry()?.app(app)?.clone();
        let input = input.as_ref().map_or(Ok("null".into()), Template::plain)?;
        let input = self.web.means(shared)?.secrets.redact(&input);
        let (export, input) = (app.export(export)?.name.clone(), Document::from_json(&input)?.to_json());
        let call = Call {
            digest: self.digest(&app),
            app,
            export,
            input,
            caller: asked_by.strip_prefix(CALLER).map(Into::into),
        };
        call.request().map(|request| (call, request))
    }

    fn call_of(&self, spec: &Spec, shared: &Shared) -> Result<(Call, Request)> {
        let bare = Spec::new(spec.id.clone(), spec.purpose.clone(), spec.steps.clone());
        let is_plain = *spec == Spec { expect: spec.expect.clone(), compute: spec.compute.clone(), ..bare }
            && !spec.expect.iter().flat_map(Expect::conditions).any(Condition::needs_a_page);
        let ([Step::Call(step)], true) = (&spec.steps[..], is_plain) else {
            let hint = "Give it an effect of its own, with only `id`, `purpose` and an `expect` of its `response`.";
            return Err(Error::new("bad_effect", "a `call` step cannot be combined with the rest", hint));
        };
        self.call(step, &self.ledger.effect(&spec.id)?.asked_by, shared)
    }

    /// Everything that can fail with nothing sent.
    async fn approach(&self, call: &Call, cancel: &CancellationToken) -> Result<Turn, Ending> {
        if call.caller.is_none() {
            cancel.run_until_cancelled(self.wake()).await.ok_or_else(cancelled)??;
        }
        self.govern(call).await.map_err(|error| match &*error.code {
            governor::DENIED => Ending::new(Outcome::Rejected, Some(error)),
            _ => error.into(),
        })?;
        Ok(cancel.run_until_cancelled(self.turn(&call.app)).await.ok_or_else(cancelled)??)
    }

    async fn send(&self, job: &Job, attempt: &Attempt) -> Result<Ending, Ending> {
        let signed = || {
            let (call, request) = self.call_of(&job.spec, &*self.ledger.shared()?)?;
            attempt.rehearsal().difference(&request).map_or(Ok((call, request)), |difference| {
                Err(Error { hint: "Run it again to have the new request approved.".into(), ..difference.into() })
            })
        };
        let (call, request) = signed()?;
        let turn = self.approach(&call, &job.cancel).await?;
        // The app may have been replaced or removed during the wait.
        if !self.registry()?.app(&call.app.name).is_ok_and(|app| Arc::ptr_eq(app, &call.app)) {
            signed()?;
        }
        let leave = Leave::Leased { _dispatch: attempt.lease(&request).await? };
        Ok(expected(self.deliver(leave, turn, &call, &job.cancel).await, job.spec.expect.as_ref()))
    }

    /// A read is no effect: it is a note, shown in an effect's shape.
    async fn read(
        &self,
        call: &Call,
        request: Request,
        asked_by: String,
        cancel: &CancellationToken,
    ) -> Result<EffectView> {
        let Ending { outcome, report: Report { result, error, .. }, .. } = match self.approach(call, cancel).await {
            Ok(turn) => self.deliver(Leave::Read, turn, call, cancel).await,
            Err(ending) => ending,
        };
        // No erasure reaches a note, so it has neither the input nor the result.
        let fields = request.fields.iter().filter(|field| field.place == Place::Header).cloned().collect();
        let receipt =
            self.ledger.note(READS, "read", &(&asked_by, Request { fields, ..request.clone() }, outcome), &[])?;
        let view = json!({
            "id": format!("read-{:.12}", receipt.to_string()), "state": Stage::Finished, "outcome": outcome,
            "receipt": receipt, "error": error, "purpose": "", "asked_by": asked_by, "updated": self.ledger.now(),
            "request": request, "approved_by": [], "traffic": [],
        });
        let view = serde_json::from_str(&view.to_string())
            .map_err(|why| Error::new("internal", why.to_string(), "Report this."))?;
        Ok(EffectView { result: result.and_then(|json| RawValue::from_string(json).ok()), ..view })
    }

    async fn deliver(&self, leave: Leave, turn: Turn, call: &Call, cancel: &CancellationToken) -> Ending {
        let mut watch = turn.process.errands.watch(&self.ledger);
        let mut ending = answer(&turn.process, &mut watch, call, cancel).await;
        if let Some(error) = &mut ending.report.error {
            if matches!(leave, Leave::Read) && ending.outcome == Outcome::OutcomeUnknown {
                (error.hint, error.retryable) = ("It was only a read. Run it again.".into(), true);
            }
            watch.explain(error);
        }
        ending
    }
}

async fn answer(process: &Process, watch: &mut Watch<'_>, call: &Call, cancel: &CancellationToken) -> Ending {
    let (name, limit) = (&call.app.name, call.app.timeout());
    let given_up = |why: String| {
        // It must not act on the call later, or be left behind on its queue.
        process.kill(&why);
        Err(why)
    };
    let answer = tokio::select! {
        answer = process.invoke(&call.export, &call.input, call.caller.as_deref()) => answer,
        () = watch.outlast(limit) => given_up(format!("it was stopped after {limit:?}")),
        () = cancel.cancelled().then(|()| tokio::time::sleep(GRACE)) => given_up("its caller gave up".into()),
    };
    let failed = |said: &str| {
        let message = match said {
            "" => format!("{name} answered with an error that has no text, as Python does when it passes `memory_mb`"),
            _ => format!("{name} answered with the error {}", text::quote(&text::clip_to(said, 4000))),
        };
        Ending::new(Outcome::Contradicted, Some(Error::new("app_error", message, "Correct the input, and call again.")))
    };
    match answer {
        Err(why) => Ending::new(Outcome::OutcomeUnknown, Some(unknown(&format!("{name} did not answer: {why}")))),
        Ok(Err(said)) => failed(&said),
        Ok(Ok(result)) if !is_readable(&result) => {
            let message = format!("{name} answered, but not with JSON of up to 64 levels");
            Ending::new(
                Outcome::NotObserved,
                Some(Error::new("result_unreadable", message, "Look for NaN in its result.")),
            )
        }
        Ok(Ok(result)) => {
            let complaint = call.app.is_server().then(|| mcp::complaint(&result)).flatten();
            let mut ending = complaint.map_or(Ending::new(Outcome::Confirmed, None), |said| failed(&said));
            ending.report.result = Some(result.replace('\r', " "));
            ending
        }
    }
}

/// To `expect`, a result is the body of a 200.
fn expected(mut ending: Ending, expect: Option<&Expect>) -> Ending {
    if let (Some(expect), Some(result), Outcome::Confirmed) = (expect, &ending.report.result, ending.outcome) {
        let response = Response { status: 200, headers: [].into(), body: result.clone(), truncated: false };
        let holds = expect.conditions().map(|it| matches!(it, Condition::Response(wanted) if wanted.holds(&response)));
        if !(Findings { expect, holds: holds.collect() }).met() {
            let error = Error::new(
                "not_observed",
                "the result does not meet `expect`",
                "Read `result`. It will not be sent again.",
            );
            (ending.outcome, ending.report.error) = (Outcome::NotObserved, Some(error));
        }
    }
    ending
}

impl Actuator for Fleet {
    fn rehearse<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Rehearsed, Ending>> {
        let rehearse = async move {
            let shared = self.ledger.shared()?;
            let (_, request) = self.call_of(&job.spec, &shared)?;
            if shared.policy.decide(&request)?.decision <= Decision::Stage {
                let hint = "Make a read with `sendonce app call`, or change the rule to `allow`.";
                return Err(Error::new("no_write", format!("by policy, {request} is no effect"), hint).into());
            }
            Ok(Rehearsed { rehearsal: Rehearsal::new(job.spec.purpose.clone(), request), screenshots: Vec::new() })
        };
        rehearse.boxed()
    }

    fn commit<'a>(&'a self, job: &'a Job, attempt: &'a Attempt) -> BoxFuture<'a, Ending> {
        self.send(job, attempt).map(|(Ok(ending) | Err(ending))| ending).boxed()
    }
}
