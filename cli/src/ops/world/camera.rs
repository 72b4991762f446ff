//! Keeps what a page showed after each step of a run.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use sendonce_actuators::browser::{Context, Options};
use sendonce_actuators::web::{Session, Variation, Web, Witness};
use sendonce_core::evidence::{Report, Response};
use sendonce_core::expect::{Condition, Expect};
use sendonce_core::spec::Spec;
use sendonce_core::step::Step;
use sendonce_core::world::{Recording, Sight};
use sendonce_core::{Result, cbor};
use sendonce_ledger::{Actuator, Answer, Attempt, EffectView, Ending, Job, Reading, Rehearsed};

const CALM: Duration = Duration::from_millis(50);
const LONGEST_SETTLING: Duration = Duration::from_secs(1);
const LONGEST_LOOK: Duration = Duration::from_secs(10);
/// For one run's outlines and pictures together. Later steps go unseen.
const MOST_BYTES: usize = 64 << 20;

pub struct Camera {
    spec: Spec,
    film: Mutex<Film>,
}

#[derive(Default)]
struct Film {
    /// From before each step that was begun.
    frames: Vec<Frame>,
    end: Option<Frame>,
    bytes: usize,
}

#[derive(Clone, Default)]
pub struct Frame {
    pub sight: Option<Sight>,
    /// A PNG, or nothing.
    pub picture: Vec<u8>,
}

impl Camera {
    pub fn new(spec: &Spec) -> Arc<Self> {
        Arc::new(Self { spec: spec.clone(), film: Mutex::default() })
    }

    pub fn web(self: &Arc<Self>, web: &Web, options: Options) -> Web {
        web.with(Variation { options, witness: Some(self.clone()) })
    }

    /// The ordinary actuator, with its commits on film.
    pub fn actuator(self: &Arc<Self>, web: &Web, options: Options) -> Box<dyn Actuator> {
        let filmed = self.web(web, options.clone());
        Box::new(Filming { plain: web.with(Variation { options, witness: None }), filmed })
    }

    pub fn has_filmed(&self) -> bool {
        self.film.lock().end.is_some()
    }

    /// Puts what each step led to in the recording, and returns the pictures.
    pub fn develop(&self, recording: &mut Recording) -> Vec<Vec<u8>> {
        let Film { frames, end, .. } = std::mem::take(&mut *self.film.lock());
        // Steps that only wait are skipped after a lost answer.
        let skipped = &self.spec.steps[frames.len()..];
        let reached = frames.len() + if skipped.iter().any(Step::acts) { 0 } else { skipped.len() };
        let frames = frames.into_iter().skip(1).chain(std::iter::repeat(end.unwrap_or_default())).take(reached);
        let keep = |(seen, Frame { sight, picture }): (&mut Option<Sight>, Frame)| {
            *seen = sight;
            picture
        };
        recording.seen.iter_mut().zip(frames).map(keep).collect()
    }

    async fn look(&self, session: &Session, page: &Context) -> Result<Frame> {
        session.quiet(CALM, LONGEST_SETTLING).await;
        let mut sight = Sight::from(page.observe().await?);
        for target in self.spec.expect.iter().flat_map(Expect::conditions).filter_map(Condition::target) {
            sight.found.push((target.clone(), page.find(target).await?));
        }
        Ok(Frame { sight: Some(sight), picture: page.screenshot().await.unwrap_or_default() })
    }

    /// The steps of a `login` pass a witness too.
    fn wants(&self, next: Option<&Step>) -> bool {
        next.is_none() || next == self.spec.steps.get(self.film.lock().frames.len())
    }
}

impl Witness for Camera {
    fn see<'a>(&'a self, session: &'a Session, next: Option<&'a Step>) -> BoxFuture<'a, ()> {
        let see = async move {
            if !self.wants(next) {
                return;
            }
            let has_room = self.film.lock().bytes < MOST_BYTES;
            let frame = match session.page() {
                None => Frame { sight: Some(Sight::default()), picture: Vec::new() },
                Some(page) if has_room => {
                    let look = tokio::time::timeout(LONGEST_LOOK, self.look(session, page));
                    look.await.ok().and_then(Result::ok).unwrap_or_default()
                }
                Some(_) => Frame::default(),
            };
            let mut film = self.film.lock();
            film.bytes += frame.picture.len() + cbor::encode(&frame.sight).len();
            match next {
                Some(_) => film.frames.push(frame),
                None => film.end = Some(frame),
            }
        };
        see.boxed()
    }
}

struct Filming {
    plain: Web,
    filmed: Web,
}

impl Actuator for Filming {
    fn rehearse<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Rehearsed, Ending>> {
        self.plain.rehearse(job)
    }

    fn commit<'a>(&'a self, job: &'a Job, attempt: &'a Attempt) -> BoxFuture<'a, Ending> {
        self.filmed.commit(job, attempt)
    }

    fn check<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Option<Reading>> {
        self.plain.check(job)
    }
}

/// The recording, with the effect's request and how it ended.
pub fn ended_as(recording: Recording, effect: &EffectView) -> Recording {
    let response = |Answer { status, headers, body, truncated, .. }| Response { status, headers, body, truncated };
    let report = Report {
        response: effect.response.clone().map(response),
        result: effect.result.as_ref().map(|result| result.get().to_owned()),
        error: effect.error.clone(),
        traffic: effect.traffic.clone(),
    };
    Recording { request: effect.request.clone(), outcome: effect.outcome, report, ..recording }
}
