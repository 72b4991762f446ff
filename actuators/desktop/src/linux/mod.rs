//! Linux: AT-SPI for accessibility, and X11 for input and the screen.

mod atspi;
mod bus;
mod control;
mod display;
mod keymap;
mod read;
pub mod record;
mod roles;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use sendonce_core::{Error, Result, text};

use self::atspi::Atspi;
use self::display::Display;
use crate::backend::{App, Area, Backend, Control, Focus, Point};
use crate::tree::{Element, Tree};

#[derive(Default)]
pub struct Linux {
    atspi: Option<Atspi>,
    display: Option<Display>,
}

fn connected<T>(slot: &mut Option<T>, connect: fn() -> Result<T>) -> Result<&mut T> {
    let connection = slot.take().map_or_else(connect, Ok)?;
    Ok(slot.insert(connection))
}

impl Linux {
    fn atspi(&mut self) -> Result<&mut Atspi> {
        connected(&mut self.atspi, Atspi::connect)
    }

    fn display(&mut self) -> Result<&mut Display> {
        connected(&mut self.display, Display::connect)
    }
}

impl Backend for Linux {
    fn apps(&mut self, patience: Duration) -> Result<Vec<App>> {
        self.atspi()?.apps(patience)
    }

    fn read(&mut self, app: &App) -> Result<Tree> {
        self.atspi()?.read(app)
    }

    fn areas(&mut self, app: &App, elements: &[&Element]) -> Result<Vec<Option<Area>>> {
        self.atspi()?.areas(app, elements)
    }

    fn focus(&mut self) -> Result<Focus> {
        self.display()?.focus()
    }

    fn owner_at(&mut self, point: Option<Point>) -> Result<Option<u32>> {
        self.display()?.owner_at(point)
    }

    fn screenshot(&mut self, area: Option<Area>) -> Result<Vec<u8>> {
        self.display()?.screenshot(area)
    }

    fn launcher(&self, name: &str) -> Result<Command> {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let mut folders = std::env::split_paths(&folders).filter(|folder| folder.is_absolute());
        let missing = || {
            let message = format!("no program {} is on PATH", text::quote(name));
            Error::new("app_not_found", message, "Install it, or check the name.")
        };
        let mut command = Command::new(folders.find_map(|it| which::which(it.join(name)).ok()).ok_or_else(missing)?);
        command.env("QT_LINUX_ACCESSIBILITY_ALWAYS_ON", "1").env_remove("NO_AT_BRIDGE").process_group(0);
        Ok(command)
    }

    fn control(&mut self) -> Result<Option<Box<dyn Control>>> {
        Ok(control::Hold::take(Display::connect()?)?.map(|hold| Box::new(hold) as _))
    }

    fn revoke(&mut self) -> Result<bool> {
        control::revoke(self.display()?)
    }

    fn press(&mut self, tree: &Tree, at: usize) -> Result<()> {
        self.atspi()?.press(tree, at)
    }

    fn set_value(&mut self, tree: &Tree, at: usize, value: &str) -> Result<()> {
        self.atspi()?.set_value(tree, at, value)
    }

    fn give_focus(&mut self, tree: &Tree, at: usize) -> Result<()> {
        self.atspi()?.give_focus(tree, at)
    }

    fn activate(&mut self, app: &App) -> Result<()> {
        self.display()?.activate(app)
    }
}
