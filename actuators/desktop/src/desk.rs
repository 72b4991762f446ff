//! The desktop, for reading.

use std::time::Duration;

use sendonce_core::{Error, Result, text};

use crate::backend::{App, Backend, hung, patience};
use crate::tree::Tree;

/// One frozen app delays work on the others by no more than this.
const GLANCE: Duration = Duration::from_millis(500);

pub struct Desk(pub(crate) Box<dyn Backend>);

impl Desk {
    /// Connects to each service when it is first needed.
    pub fn open() -> Self {
        #[cfg(target_os = "linux")]
        return Self(Box::new(crate::linux::Linux::default()));
        #[cfg(not(target_os = "linux"))]
        return Self(Box::new(crate::native::Native::default()));
    }

    /// The running app that has this name or, failing that, has it in its own. With no name, the frontmost one.
    pub fn name_of(&mut self, name: Option<&str>) -> Result<String> {
        self.choose(name).map(|app| app.name)
    }

    /// `permit` gets the app's real name before anything is read.
    pub fn tree(&mut self, name: Option<&str>, permit: impl FnOnce(&str) -> Result<()>) -> Result<Tree> {
        let app = self.choose(name)?;
        permit(&app.name)?;
        self.0.read(&app)
    }

    pub fn running(&mut self) -> Result<Vec<String>> {
        Ok(self.0.apps(GLANCE)?.into_iter().map(|app| app.name).collect())
    }

    /// Fails where the mouse and keyboard cannot be driven.
    pub fn check_input(&mut self) -> Result<()> {
        self.0.focus().map(drop)
    }

    /// Takes the mouse and keyboard from the run that has them. `false` if none has.
    pub fn revoke(&mut self) -> Result<bool> {
        self.0.revoke()
    }

    pub(crate) fn choose(&mut self, name: Option<&str>) -> Result<App> {
        let Some(name) = name else { return self.frontmost() };
        let part = name.to_lowercase();
        match self.named(name) {
            Err(error) if error.code == "app_not_found" && !name.is_empty() => {
                self.only(name, |app| app.name.to_lowercase().contains(&part))
            }
            found => found,
        }
    }

    /// The app with just this name, in any letter case.
    pub(crate) fn named(&mut self, name: &str) -> Result<App> {
        self.only(name, |app| is_same_name(&app.name, name))
    }

    fn frontmost(&mut self) -> Result<App> {
        let pid = self.0.focus()?.pid;
        self.only("the frontmost app", |app| pid.is_none_or(|pid| pid == app.pid)).map_err(|error| match &*error.code {
            "app_not_found" | "app_ambiguous" => Error::new(
                "no_frontmost_app",
                "no app is in front",
                "Name one with `app`, or begin with `activate_app`.",
            ),
            _ => error,
        })
    }

    pub(crate) fn only(&mut self, name: &str, fits: impl Fn(&App) -> bool) -> Result<App> {
        let mut apps = self.0.apps(GLANCE.min(patience()))?;
        if apps.iter().any(|app| fits(app) && !app.answers) {
            apps = self.0.apps(patience())?;
        }
        apps.retain(fits);
        match &apps[..] {
            [only] if only.answers => Ok(only.clone()),
            [only] => Err(hung(&only.name)),
            [] => {
                let hint =
                    "Start it; `sendonce doctor` lists the apps. A Qt app needs QT_LINUX_ACCESSIBILITY_ALWAYS_ON=1.";
                Err(Error::new("app_not_found", format!("no running app is {}", text::quote(name)), hint).retryable())
            }
            _ => {
                let message = format!("{} running apps match {}", apps.len(), text::quote(name));
                Err(Error::new("app_ambiguous", message, "Give the whole name, or close all but one."))
            }
        }
    }
}

pub fn is_same_name(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}
