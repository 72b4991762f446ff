//! Actions through accessibility, and on whole apps.

use std::process::{Command, Stdio};
use std::time::Duration;

use sendonce_core::node::State;
use sendonce_core::step::Step;
use sendonce_core::step::desktop::{Action, Kind, Sensor, Text};
use sendonce_core::{Error, Result};

use super::fill::not_a_password_field;
use super::process::{finish, launch};
use super::{ELEMENT_WAIT, Run};
use crate::backend::App;
use crate::desk::is_same_name;
use crate::find::Locator;
use crate::keys::Key;
use crate::plan::Planned;

const LAUNCH_WAIT: Duration = Duration::from_secs(30);

/// The element that the step acts on.
pub fn locator(step: &Step) -> Option<Locator<'_>> {
    match step {
        _ if !step.acts() => None,
        Step::Desktop(step) => match &step.kind {
            Kind::Action(Action::MenuClick { path: Some(titles), .. }) => Some(Locator::Menu(titles)),
            _ => step.element_ref().map(Locator::Ref),
        },
        _ => step.target().map(Locator::Target),
    }
}

impl Run<'_> {
    pub(super) fn act(&mut self, planned: &Planned, action: &Action) -> Result<()> {
        match (action, locator(&planned.step)) {
            (Action::OpenApp { .. }, _) => self.open(planned),
            (Action::ActivateApp { settle_ms, .. }, _) => {
                let app = self.poll(planned.patience().unwrap_or(ELEMENT_WAIT), |run| run.app_of(planned))?;
                self.begin()?;
                self.activate(&app)?;
                self.pause(Duration::from_millis(settle_ms.map_or(0, |ms| ms.0).min(600_000).into()))
            }
            (Action::MenuClick { script: Some(script), .. }, _) => {
                let mut command = Command::new("osascript");
                self.withhold_secrets(command.arg("-e").arg(script).stdin(Stdio::null()));
                self.begin()?;
                finish(&mut command, planned.patience().unwrap_or(Duration::from_secs(5))).map(drop)
            }
            (Action::AxPress { .. } | Action::MenuClick { .. }, Some(locator)) => self.press(planned, locator, None),
            (Action::AxSetValue { value, .. }, Some(locator)) => self.set_value(planned, locator, value),
            _ => self.input(planned, action),
        }
    }

    /// A step that a page could also take.
    pub(super) fn targeted(&mut self, planned: &Planned) -> Result<()> {
        match (&planned.step, planned.step.target().map(Locator::Target)) {
            (Step::Click { .. }, Some(locator)) => self.press(planned, locator, None),
            (Step::Check { .. }, Some(locator)) => self.press(planned, locator, Some(true)),
            (Step::Uncheck { .. }, Some(locator)) => self.press(planned, locator, Some(false)),
            (Step::Fill { value, .. }, Some(locator)) => self.set_value(planned, locator, &Text::Known(value.clone())),
            (Step::Press { key, .. }, Some(locator)) => {
                let (tree, at) = self.locate(planned, locator)?;
                self.begin()?;
                self.activate(&tree.app)?;
                self.desk.0.give_focus(&tree, at)?;
                self.keys(&tree.app, &[Key::joined(key)?], Duration::ZERO)
            }
            (Step::Press { key, .. }, None) => self.chord(planned, Key::joined(key)?),
            (Step::Wait { .. }, Some(locator)) => self.locate(planned, locator).map(drop),
            (Step::Wait { .. }, None) => self.pause(planned.patience().unwrap_or_default()),
            (Step::Screenshot {}, _) => self.sense(planned, &Sensor::Screenshot { region: None }, None),
            _ => Err(Error::new(
                "bad_effect",
                "the desktop cannot take this step",
                "docs/desktop.md lists those it can.",
            )),
        }
    }

    fn press(&mut self, planned: &Planned, locator: Locator, checked: Option<bool>) -> Result<()> {
        let (tree, at) = self.locate(planned, locator)?;
        self.begin()?;
        if checked == Some(tree.elements[at].node.is(State::Checked)) { Ok(()) } else { self.desk.0.press(&tree, at) }
    }

    fn set_value(&mut self, planned: &Planned, locator: Locator, value: &Text) -> Result<()> {
        let (tree, at) = self.locate(planned, locator)?;
        let node = &tree.elements[at].node;
        if value.has_secret() && !node.is(State::Opaque) {
            return Err(not_a_password_field());
        }
        if node.is(State::Readonly) || (node.value.is_none() && !node.is(State::Opaque)) {
            return Err(Error::new(
                "target_not_editable",
                format!("{node} takes no value"),
                "Name a field or a slider.",
            ));
        }
        let value = self.expand(value, planned.scope(), str::to_owned)?;
        self.begin()?;
        self.desk.0.set_value(&tree, at, &value)
    }

    /// Brings it to the front if it is running.
    fn open(&mut self, planned: &Planned) -> Result<()> {
        let name = planned.scope();
        let app = match self.app_of(planned) {
            Err(error) if error.code == "app_not_found" => {
                let mut command = self.desk.0.launcher(name)?;
                self.withhold_secrets(&mut command);
                self.begin()?;
                let pid = launch(&mut command)?;
                self.poll(LAUNCH_WAIT, |run| {
                    run.desk.only(name, |app| app.pid == pid || is_same_name(&app.name, name))
                })?
            }
            running => running.and_then(|app| self.begin().map(|()| app))?,
        };
        self.opened.insert(name.into(), app.clone());
        self.poll(LAUNCH_WAIT, |run| run.desk.0.activate(&app))?;
        self.activate(&app)
    }

    fn activate(&mut self, app: &App) -> Result<()> {
        self.poll(ELEMENT_WAIT, |run| run.desk.0.activate(app))?;
        self.poll(ELEMENT_WAIT, |run| run.check_focus(app))?;
        self.hands()?.settle(app)
    }

    fn withhold_secrets(&self, command: &mut Command) {
        for name in self.terms.policy.secrets.keys() {
            command.env_remove(name);
        }
    }
}
