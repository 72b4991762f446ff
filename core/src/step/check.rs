//! Mistakes in desktop steps that can be found before anything runs.

use super::desktop::{Action, DesktopStep, ElementRef, Kind, Text, Verifier};
use super::{Step, Target};
use crate::spec::require;
use crate::{Result, text};

impl Step {
    /// Whether it is a desktop step, or its target names an app.
    pub fn is_on_the_desktop(&self) -> bool {
        matches!(self, Self::Desktop(_)) || self.target().is_some_and(|target| target.app().is_some())
    }

    /// Once one step is on the desktop, all are.
    pub fn check_for_the_desktop(steps: &[Self]) -> Result<()> {
        if !steps.iter().any(Self::is_on_the_desktop) {
            return Ok(());
        }
        let mut saved = Vec::new();
        let mut check = |step: &Self| match step {
            Self::Desktop(step) => step.check(&saved).map(|()| saved.extend(step.common.save_as.clone())),
            step => step.check_fits_the_desktop(),
        };
        steps.iter().zip(1..).try_for_each(|(step, n)| check(step).map_err(|error| error.at(format!("step {n}"))))
    }

    pub fn check_fits_the_desktop(&self) -> Result<()> {
        let is_shared =
            matches!(self, Self::Click { .. } | Self::Fill { .. } | Self::Check { .. } | Self::Uncheck { .. })
                || matches!(self, Self::Press { .. } | Self::Wait { .. } | Self::Screenshot {} | Self::Desktop(_));
        let hint = "On a page, type with `fill` and `press`. docs/desktop.md lists the steps for a window.";
        require(is_shared, "it is for a page, and another step is for the desktop", hint)?;
        let mut targets = std::iter::successors(self.target(), |target| target.within.as_deref());
        require(targets.all(|target| target.css.is_none()), "a window has no `css`", "Use a role and a name.")
    }
}

impl Target {
    /// The app that it, or a target around it, names.
    pub fn app(&self) -> Option<&str> {
        self.app.as_deref().or_else(|| self.within.as_ref()?.app())
    }
}

impl DesktopStep {
    fn check(&self, saved: &[String]) -> Result<()> {
        let [acts, senses, verifies] = [
            matches!(self.kind, Kind::Action(_)),
            matches!(self.kind, Kind::Sensor(_)),
            matches!(self.kind, Kind::Verify(_)),
        ];
        require(senses || self.common.save_as.is_none(), "only a sensor has `save_as`", "Remove it.")?;
        require(verifies || self.common.mode.is_none(), "only a verifier has `mode`", "Remove it.")?;
        if let Some(element) = self.element_ref() {
            let says_something = ElementRef { app: None, ..element.clone() } != ElementRef::default();
            require(says_something, "`element_ref` is empty", "Give it a role, title, title_contains, value or path.")?;
        }
        let describing = self.element_ref().into_iter().flat_map(|element| element.later.values());
        let texts = describing.map(|text| (text, false)).chain(self.text().map(|text| (text, acts)));
        for (part, takes_secrets) in texts.flat_map(|(text, takes)| text.parts().into_iter().map(move |it| (it, takes)))
        {
            match part {
                Text::Known(template) if !takes_secrets => drop(template.plain()?),
                Text::Saved { saved: name } => {
                    let message = format!("no earlier sensor saves {}", text::quote(name));
                    require(saved.contains(name), message, "Give a sensor that `save_as`.")?;
                }
                _ => {}
            }
        }
        match &self.kind {
            Kind::Action(Action::OpenApp { name }) => require(
                !name.is_empty() && !name.starts_with('-') && !name.contains(['/', '\\']),
                format!("{} is not an app's name", text::quote(name)),
                "Name the program as a shell would find it, with no folder.",
            ),
            Kind::Action(Action::MenuClick { path, script }) => require(
                path.as_ref().is_some_and(|path| !path.is_empty()) != script.is_some(),
                "`menu_click` takes either `path` or `script`",
                "Give the menu's titles, as in path: [File, Save].",
            ),
            Kind::Verify(
                Verifier::FileExists { path } | Verifier::FileContains { path, .. } | Verifier::Snapshot { path, .. },
            ) => require(
                path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(|part| !["", ".", ".."].contains(&part))),
                format!("{} is not a full path", text::quote(path)),
                "Start it with `/`, and leave out `.` and `..`: the policy reads it as it is written.",
            ),
            _ => Ok(()),
        }
    }
}
