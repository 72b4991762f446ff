//! From a step to its running app and its element.

use sendonce_core::capability::Capability;
use sendonce_core::node::State;
use sendonce_core::policy::Decision;
use sendonce_core::step::Step;
use sendonce_core::step::desktop::Kind;
use sendonce_core::{Error, Result};

use super::{ELEMENT_WAIT, Run, act};
use crate::backend::App;
use crate::find::Locator;
use crate::plan::Planned;
use crate::tree::Tree;

impl Run<'_> {
    /// Looks for the first action's app and element, where nothing before that step could bring them about.
    ///
    /// Whether the element is there is a reading of the window, so that part takes `may_read`.
    pub fn look(mut self, may_read: bool) -> Result<()> {
        let is_a_sensor = |step: &Step| matches!(step, Step::Desktop(it) if matches!(it.kind, Kind::Sensor(_)));
        let first = self.plan.steps.iter().zip(1..).find(|(planned, _)| !is_a_sensor(&planned.step));
        let Some((first, number)) = first.filter(|(planned, _)| planned.step.acts()) else { return Ok(()) };
        let is_known = |it: &Locator| !matches!(it, Locator::Ref(element) if !element.later.is_empty());
        let found = match (&first.needs, act::locator(&first.step).filter(is_known)) {
            (Some(("open" | "script", _)), _) => Ok(()),
            (_, Some(locator)) if may_read => self.locate(first, locator).map(drop),
            _ => self.poll(first.patience().unwrap_or(ELEMENT_WAIT), |run| run.app_of(first)).map(drop),
        };
        found.map_err(|error| error.at(format!("step {number}")))
    }

    /// What a name turns out to mean must not be held back more than the name was.
    fn permit(&self, action: &str, planned: &str, real: &str) -> Result<()> {
        let rule = |scope| Capability::new("desktop", action, scope).map(|it| self.terms.policy.rule_on(it, false));
        let (planned, real) = (rule(planned)?, rule(real)?);
        match real.decision {
            Decision::Deny => Err(real.denial()),
            Decision::Approve if planned.decision < Decision::Approve && real.rule.is_some() => Err(real.denial()),
            _ => Ok(()),
        }
    }

    pub(super) fn app(&mut self, action: &str, name: &str) -> Result<App> {
        let app = match self.opened.get(name).map(|app| app.pid) {
            Some(pid) => self.desk.only(name, |app| app.pid == pid)?,
            None => self.desk.named(name)?,
        };
        self.permit(action, name, &app.name).map(|()| app)
    }

    pub(super) fn app_of(&mut self, planned: &Planned) -> Result<App> {
        self.app(planned.needs.as_ref().map_or("read", |(action, _)| action), planned.scope())
    }

    pub(super) fn read(&mut self, app: &App) -> Result<Tree> {
        let mut tree = self.desk.0.read(app)?;
        tree.redact(&self.terms.redact);
        Ok(tree)
    }

    pub(super) fn locate(&mut self, planned: &Planned, locator: Locator) -> Result<(Tree, usize)> {
        let described = if let Locator::Ref(element) = locator { Some(self.describe(element)?) } else { None };
        let locator = described.as_ref().map_or(locator, Locator::Ref);
        self.poll(planned.patience().unwrap_or(ELEMENT_WAIT), |run| {
            let app = run.app_of(planned)?;
            let tree = run.read(&app)?;
            let at = tree.one(locator)?;
            let node = &tree.elements[at].node;
            if planned.step.acts() && node.is(State::Disabled) {
                return Err(Error::new("target_disabled", format!("{node} is disabled"), "Do what enables it first.")
                    .retryable());
            }
            Ok((tree, at))
        })
    }
}
