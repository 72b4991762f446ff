//! Checks an `expect` against the page: once before the write, and then until it holds.

use std::time::{Duration, Instant};

use sendonce_core::Result;
use sendonce_core::evidence::Response;
use sendonce_core::expect::{Condition, Expect, Findings, url_holds};
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::Files;
use sendonce_core::step::Step;
use tokio_util::sync::CancellationToken;

use super::Session;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(40);
/// How long a page gets to show success beside an answer that already rules it out.
const CALM_AFTER_REFUSAL: Duration = Duration::from_millis(500);

pub struct Watch<'a> {
    session: &'a Session,
    expect: Option<&'a Expect>,
    /// For each condition, whether its target was there before the write.
    was_there: Vec<bool>,
    /// Whether to wait out `within_ms` on a page that has gone quiet.
    patient: bool,
}

impl<'a> Watch<'a> {
    /// Must come before the `last` step: a page does not answer while its navigation is held.
    pub async fn start(session: &'a Session, expect: Option<&'a Expect>, last: &Step) -> Result<Self> {
        let mut watch = Self { session, expect, was_there: Vec::new(), patient: true };
        let compares = |condition: &Condition| matches!(condition, Condition::Appears(_) | Condition::Disappears(_));
        if expect.is_some_and(|expect| expect.conditions().any(compares)) && !matches!(last, Step::Open { .. }) {
            session.quiet(Duration::ZERO, Duration::from_secs(1)).await;
        }
        for condition in expect.into_iter().flat_map(Expect::conditions) {
            let target = condition.target().filter(|_| compares(condition));
            watch.was_there.push(if let Some(target) = target {
                !session.find(target).await?.is_empty()
            } else {
                false
            });
        }
        Ok(watch)
    }

    /// A check has no before: `appears` means present, and `disappears` absent.
    pub(crate) fn for_check(session: &'a Session, expect: &'a Expect, patient: bool) -> Self {
        let was_there = expect.conditions().map(|condition| matches!(condition, Condition::Disappears(_))).collect();
        Self { session, expect: Some(expect), was_there, patient }
    }

    /// Runs the steps that only wait and look, and watches meanwhile.
    pub async fn finish(self, response: &Response, after: &[Step], cancel: &CancellationToken) -> Option<Findings<'a>> {
        let is_unknown = Outcome::OutcomeUnknown.fits(response.status);
        let steps = async {
            for step in after.iter().filter(|_| !is_unknown) {
                let _ = self.session.perform(step, &Files::new()).await;
            }
        };
        let watching = async {
            let expect = self.expect?;
            Some(if is_unknown { self.nothing(expect) } else { self.find(expect, Some(response), cancel).await })
        };
        tokio::join!(cancel.run_until_cancelled(steps), watching).1
    }

    fn nothing(&self, expect: &'a Expect) -> Findings<'a> {
        Findings { expect, holds: vec![false; self.was_there.len()] }
    }

    /// What holds once `expect` is met, or its time is up.
    pub async fn find(
        &self,
        expect: &'a Expect,
        response: Option<&Response>,
        cancel: &CancellationToken,
    ) -> Findings<'a> {
        let mut findings = self.nothing(expect);
        self.until_met(&mut findings, response, cancel).await;
        findings
    }

    pub async fn until_met(
        &self,
        findings: &mut Findings<'_>,
        response: Option<&Response>,
        cancel: &CancellationToken,
    ) {
        let expect = findings.expect;
        for (holds, condition) in findings.holds.iter_mut().zip(expect.conditions()) {
            *holds = matches!((condition, response), (Condition::Response(is), Some(response)) if is.holds(response));
        }
        let hoped =
            expect.conditions().zip(&findings.holds).map(|(condition, holds)| *holds || condition.needs_a_page());
        let hopeless = !self.patient
            || !Findings { expect, holds: hoped.collect() }.met()
            || response.is_some_and(|it| it.status >= 400);
        let (deadline, mut pause) = (Instant::now() + expect.within(), FIRST_PAUSE);
        let watch = async {
            while expect.conditions().any(Condition::needs_a_page) {
                let is_last = Instant::now() >= deadline || (hopeless && self.session.is_quiet(CALM_AFTER_REFUSAL));
                self.look(findings, is_last).await;
                if findings.met() || is_last || !self.session.has_browser() {
                    break;
                }
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        };
        // The last look may itself be slow, on a page that hangs.
        cancel.run_until_cancelled(tokio::time::timeout(expect.within() + Duration::from_secs(3), watch)).await;
    }

    async fn look(&self, findings: &mut Findings<'_>, is_last: bool) {
        let Some(page) = self.session.page() else { return };
        for ((holds, condition), was_there) in
            findings.holds.iter_mut().zip(findings.expect.conditions()).zip(&self.was_there)
        {
            *holds = match condition {
                Condition::Response(_) => *holds,
                // A message that fades has still appeared.
                Condition::Appears(target) => {
                    *holds || (!was_there && self.session.find(target).await.is_ok_and(|all| !all.is_empty()))
                }
                // Everything is absent from an error page, and from one that is half loaded.
                Condition::Disappears(target) => {
                    let is_whole = || !page.is_loading() || (is_last && page.is_parsed());
                    *was_there
                        && is_whole()
                        && self.session.find(target).await.is_ok_and(|all| all.is_empty())
                        && is_whole()
                        && !self.session.shows_an_error().await
                }
                Condition::State(is) => {
                    self.session.find(&is.target).await.is_ok_and(|all| matches!(&all[..], [node] if is.holds(node)))
                }
                Condition::Url(pattern) => page.url().await.is_ok_and(|url| url_holds(pattern, &url)),
            };
        }
    }
}
