//! Runs an act's steps, and finds out whether they cause a write.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sendonce_core::expect::Condition;
use sendonce_core::node::Node;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::Spec;
use sendonce_core::step::Step;
use sendonce_core::{Error, Result};
use sendonce_ledger::cancelled;
use tokio::sync::oneshot;

use super::holds::REPEAT;
use super::{Act, Acted, Done, Ended, Page};
use crate::browser::Asking;
use crate::web::{CALM_AFTER_FETCH, EARLY, Watch, Write, choose, competes, patience, unmet};

/// How long after a write others may come, and compete with it.
const RIVALS_TIME: Duration = Duration::from_millis(60);
/// A click still has its button to release when its write arrives.
const INPUT_TIME: Duration = Duration::from_millis(250);
/// How long a request that the input began is waited for. A read may be a long poll.
const READ_TIME: Duration = Duration::from_secs(1);
const WRITE_TIME: Duration = Duration::from_secs(10);
const LOAD_TIME: Duration = Duration::from_secs(5);
/// How long a script gets to go on after an answer.
const AFTERMATH: Duration = Duration::from_millis(30);
/// For how long after its answer an act still gets a write.
const LATE_TIME: Duration = Duration::from_secs(5);
const MOST_RIVALS: usize = 20;

/// One act under way.
pub(super) struct Run<'a> {
    pub page: &'a Page,
    pub act: &'a Act,
    pub spec: &'a Spec,
    /// The index of the last step that acts.
    last: Option<usize>,
    done: Mutex<Vec<Done>>,
}

enum Found {
    Write(Box<Write>),
    Nothing(Ended),
}

impl Page {
    /// Answers, and then stays as the holder of the act's write.
    pub(super) async fn conduct(self: Arc<Self>, spec: Spec, act: Act, answer: oneshot::Sender<Acted>) {
        let last = act.steps.iter().rposition(Step::acts);
        let run = Run { page: &self, act: &act, spec: &spec, last, done: Mutex::default() };
        let reply = |ended| {
            let (done, screenshots) = (run.done.lock().clone(), self.session.take_screenshots());
            let _ = answer.send(Acted { done, screenshots, ended });
        };
        let (heir, late) = oneshot::channel();
        let tried = tokio::select! {
            biased;
            () = act.cancel.cancelled() => Err(cancelled()),
            () = self.closed.cancelled() => Err(Error::new("surface_closed", "the surface was closed", "Open another.")),
            tried = run.catch(heir) => tried,
        };
        match tried {
            Err(error) => reply(self.session.filter.means.secrets.redact_error(error).into()),
            Ok((watch, Found::Write(write))) => run.keep(*write, watch, reply).await,
            Ok((watch, Found::Nothing(ended))) => {
                reply(ended);
                match self.closed.run_until_cancelled(tokio::time::timeout(LATE_TIME, late)).await {
                    Some(Ok(Ok(write))) if competes(&spec, &write.request) => run.keep(write, watch, drop).await,
                    Some(Ok(Ok(write))) => write.stop(NOT_PICKED),
                    _ => {}
                }
            }
        }
    }
}

impl<'a> Run<'a> {
    /// The steps that only wait and look, after the last that acts.
    pub fn after(&self) -> &'a [Step] {
        &self.act.steps[self.last.map_or(0, |last| last + 1)..]
    }

    /// The element that the last input went to. With no target, it is one with no role.
    pub fn cause(&self) -> Option<Node> {
        let done = self.done.lock();
        done.get(self.last?).map(|done| done.target.clone().unwrap_or_default())
    }

    async fn perform(&self, steps: std::ops::Range<usize>) -> Result<()> {
        let session = &self.page.session;
        for (step, index) in self.act.steps[steps.clone()].iter().zip(steps) {
            let performed = session.perform(step, &self.act.files).await;
            let target = performed.map_err(|error| session.blame(error).at(format!("step {}", index + 1)))?.target;
            self.done.lock().push(Done { step: index + 1, target, at: self.page.ledger.now() });
        }
        Ok(())
    }

    async fn catch(&self, heir: oneshot::Sender<Write>) -> Result<(Watch<'a>, Found)> {
        let (page, session, expect) = (self.page, &self.page.session, self.spec.expect.as_ref());
        let Some(last) = self.last else {
            // With no input there is no before, so `appears` means present.
            let watch = match expect {
                Some(expect) => Watch::for_check(session, expect, true),
                None => Watch::start(session, None, &Step::Screenshot {}).await?,
            };
            let looked =
                tokio::select! { looked = self.look(&watch) => looked?, error = page.blocked() => Err(error)? };
            return Ok((watch, Found::Nothing(looked.unwrap_or(NOTHING))));
        };
        let _turn = page.take_turn().await;
        page.heir.lock().take();
        page.inputs.fetch_add(1, Ordering::SeqCst);
        let approach = async {
            let (began, was_loading) = (Instant::now(), page.context().is_loading());
            self.perform(0..last).await?;
            // What earlier steps set going must be over, or it would count as the last one's.
            while page.context().asking(began) == Asking::Writes && began.elapsed() < WRITE_TIME {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            Ok::<_, Error>((Watch::start(session, expect, &self.act.steps[last]).await?, was_loading))
        };
        let stop_early = async {
            loop {
                page.unless_echo(session.write().await, None).into_iter().for_each(|write| session.stop_early(write));
            }
        };
        let (watch, was_loading) = tokio::select! { ready = approach => ready?, never = stop_early => never };
        session.filter.take_refusal();
        let found = self.strike(last, &watch, was_loading).await?;
        *page.heir.lock() = matches!(found, Found::Nothing(_)).then_some(heir);
        Ok((watch, found))
    }

    /// Gives the last input, and ends with its write or with the page at rest.
    async fn strike(&self, last: usize, watch: &Watch<'a>, was_loading: bool) -> Result<Found> {
        let (session, began) = (&self.page.session, Instant::now());
        let mut writeless = std::pin::pin!(async {
            self.perform(last..last + 1).await?;
            let looked = self.look(watch).await?;
            self.settle(began, was_loading).await;
            Ok::<_, Error>(looked)
        });
        let mut over = None;
        loop {
            let first = match over {
                Some(looked) => return self.no_write(looked?).map(Found::Nothing),
                None => tokio::select! {
                    biased;
                    write = session.write() => write,
                    looked = &mut writeless => { over = Some(looked); continue }
                },
            };
            let gather = self.gather(first, last);
            let writes = tokio::select! {
                biased;
                writes = gather => writes,
                never = async { over = Some(writeless.as_mut().await); std::future::pending().await } => never,
            };
            if let Some(write) = self.pick(writes)? {
                return Ok(Found::Write(write.into()));
            }
        }
    }

    /// The writes that come together with this one.
    async fn gather(&self, first: Write, last: usize) -> Vec<Write> {
        let (began, mut writes) = (Instant::now(), vec![first]);
        let is_delivered = || self.done.lock().len() > last || matches!(self.act.steps[last], Step::Open { .. });
        while began.elapsed() < if is_delivered() { RIVALS_TIME } else { INPUT_TIME } && writes.len() < MOST_RIVALS {
            writes.extend(tokio::time::timeout(Duration::from_millis(5), self.page.session.write()).await);
        }
        writes
    }

    /// Stops every write but the act's own.
    fn pick(&self, writes: Vec<Write>) -> Result<Option<Write>> {
        let (cause, mut rivals) = (self.cause().unwrap_or_default(), Vec::<Write>::new());
        for write in writes.into_iter().filter_map(|write| self.page.unless_echo(write, Some(&cause))) {
            match rivals.iter().any(|rival| rival.request == write.request) {
                true => write.stop(REPEAT),
                false if competes(self.spec, &write.request) => rivals.push(write),
                false => write.stop(NOT_PICKED),
            }
        }
        if rivals.is_empty() {
            return Ok(None);
        }
        let chosen = choose(self.spec, rivals.iter().map(Write::captured).collect(), None);
        let own = rivals.iter().position(|write| chosen.as_ref().is_ok_and(|it| it.request == write.request));
        let own = own.map(|at| rivals.remove(at));
        rivals.into_iter().for_each(|write| write.stop("one of several writes"));
        chosen.map(|_| own)
    }

    /// Runs the steps that only wait and look, and then says whether `expect` held.
    async fn look(&self, watch: &Watch<'a>) -> Result<Option<Ended>> {
        let all = self.act.steps.len();
        self.perform(all - self.after().len()..all).await?;
        let Some(expect) = &self.spec.expect else { return Ok(None) };
        let findings = watch.find(expect, None, &self.act.cancel).await;
        if findings.met() {
            return Ok(Some(Ended::NoWrite { outcome: Some(Outcome::Confirmed), error: None }));
        }
        let message = format!("no write was made, and this did not hold: {}", unmet(&findings));
        Ok(Some(Error::new("expect_unmet", message, "Observe the page to see what it shows.").into()))
    }

    /// Waits for the requests that the input began. With none, that is at once, unless the act speaks of a write.
    async fn settle(&self, began: Instant, was_loading: bool) {
        let (session, page) = (&self.page.session, self.page.context());
        let expected = self.spec.expect.iter().flat_map(|expect| expect.conditions());
        if self.spec.send.is_some() || !expected.into_iter().all(Condition::needs_a_page) {
            session.quiet(patience(&[]), 2 * patience(&[])).await;
        } else if self.act.id.is_some() && self.spec.expect.is_none() {
            session.quiet(CALM_AFTER_FETCH, patience(&[])).await;
        }
        let settling = Instant::now();
        let is_busy = || match page.asking(began) {
            Asking::Writes => settling.elapsed() < WRITE_TIME,
            _ if page.is_leaving() || (page.is_loading() && !was_loading) => settling.elapsed() < LOAD_TIME,
            Asking::Reads => settling.elapsed() < READ_TIME,
            Asking::Nothing => false,
        };
        while is_busy() {
            while is_busy() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            tokio::time::sleep(AFTERMATH).await;
            page.catches_up(READ_TIME).await;
        }
    }

    fn no_write(&self, looked: Option<Ended>) -> Result<Ended> {
        let session = &self.page.session;
        let early = Error::new("write_stopped", "", "");
        match (looked, session.filter.take_refusal()) {
            (Some(met @ Ended::NoWrite { error: None, .. }), _) => Ok(met),
            (_, Some(refusal)) => Err(refusal),
            _ if session.filter.last_stopped(EARLY).is_some() => Err(session.blame(early)),
            (looked, None) => Ok(looked.unwrap_or(NOTHING)),
        }
    }
}

const NOTHING: Ended = Ended::NoWrite { outcome: None, error: None };
const NOT_PICKED: &str = "`send` does not pick it";
