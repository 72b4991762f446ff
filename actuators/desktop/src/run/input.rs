//! The mouse and the keyboard. Just before each event, the app that the step is for must be the one that would get it.

use std::time::Duration;

use sendonce_core::node::State;
use sendonce_core::step::Typed;
use sendonce_core::step::desktop::{Action, Button, Text};
use sendonce_core::{Error, Result, text};

use super::fill::not_a_password_field;
use super::{ELEMENT_WAIT, Run};
use crate::backend::{App, Control, Point};
use crate::find::Locator;
use crate::keys::Key;
use crate::plan::Planned;

const DRAG_TICK: Duration = Duration::from_millis(16);

impl Run<'_> {
    pub(super) fn input(&mut self, planned: &Planned, action: &Action) -> Result<()> {
        match action {
            Action::Hotkey { combo } => self.chord(planned, Key::chord(combo)?),
            Action::FnKey { key } => self.chord(planned, vec![Key::named(key)?]),
            Action::Type { text, interval } => self.typing(planned, text, interval.map_or(Duration::ZERO, |it| it.0.0)),
            Action::ClickRef { element_ref, button, clicks } => {
                let (tree, at) = self.locate(planned, Locator::Ref(element_ref))?;
                let element = &tree.elements[at];
                let area = self.desk.0.areas(&tree.app, &[element])?.pop().flatten().filter(|_| element.showing);
                let centre = area.and_then(|it| {
                    Some(((it.x + it.width / 2).try_into().ok()?, (it.y + it.height / 2).try_into().ok()?))
                });
                let hint = "Open its menu or scroll to it first, or use `ax_press`.";
                let hidden = || Error::new("target_hidden", format!("{} is not on the screen", element.node), hint);
                self.click(planned, centre.ok_or_else(hidden)?, *button, *clicks)
            }
            Action::Click { x, y, button, clicks } => self.click(planned, (x.0, y.0), *button, *clicks),
            Action::MouseDown { x, y, button } | Action::MouseUp { x, y, button } => {
                let down = matches!(action, Action::MouseDown { .. });
                let app = self.point(planned, Some((x.0, y.0)))?;
                self.hands()?.button(button.unwrap_or_default(), down)?;
                self.hands()?.settle(&app)
            }
            Action::Scroll { clicks, x, y } => {
                let app = self.point(planned, x.zip(*y).map(|(x, y)| (x.0, y.0)))?;
                for _ in 0..clicks.0.unsigned_abs() {
                    self.check_pointer(&app, None)?;
                    self.hands()?.wheel(clicks.0 > 0)?;
                }
                self.hands()?.settle(&app)
            }
            Action::Drag { start_x, start_y, end_x, end_y, duration_ms, button } => {
                let ticks = (u128::from(duration_ms.map_or(500, |ms| ms.0)) / DRAG_TICK.as_millis()).max(2) as i64;
                self.drag(planned, (start_x.0, start_y.0), (end_x.0, end_y.0), ticks, button.unwrap_or_default())
            }
            _ => Err(Error::new("bad_effect", "the step names no element", "docs/desktop.md lists each step's keys.")),
        }
    }

    fn typing(&mut self, planned: &Planned, text: &Text, interval: Duration) -> Result<()> {
        let keys = Key::typing(&self.expand(text, planned.scope(), str::to_owned)?)?;
        let app = self.focused_app(planned)?;
        // Tab or Enter would take what follows to another field, so beside a secret they may only come last.
        let leaves_the_field = keys.iter().rev().skip(1).any(|key| matches!(key, Key::Tab | Key::Enter));
        if text.has_secret()
            && (leaves_the_field || !self.read(&app)?.focused().is_some_and(|field| field.node.is(State::Opaque)))
        {
            return Err(not_a_password_field());
        }
        self.begin()?;
        self.keys(&app, &keys.into_iter().map(|key| vec![key]).collect::<Vec<_>>(), interval)
    }

    pub(super) fn chord(&mut self, planned: &Planned, keys: Vec<Key>) -> Result<()> {
        let app = self.focused_app(planned)?;
        self.begin()?;
        self.keys(&app, &[keys], Duration::ZERO)
    }

    pub(super) fn keys(&mut self, app: &App, chords: &[Vec<Key>], interval: Duration) -> Result<()> {
        for chord in chords {
            self.check_focus(app)?;
            self.hands()?.chord(chord)?;
            // These may close the window, and what follows must not go to the one behind it.
            if matches!(chord[..], [Key::Enter | Key::Tab]) {
                self.hands()?.settle(app)?;
            }
            self.pause(interval)?;
        }
        self.hands()?.settle(app)
    }

    fn click(
        &mut self,
        planned: &Planned,
        point: Point,
        button: Option<Button>,
        clicks: Option<Typed<u8>>,
    ) -> Result<()> {
        let app = self.point(planned, Some(point))?;
        for _ in 0..clicks.map_or(1, |clicks| clicks.0) {
            self.check_pointer(&app, None)?;
            self.hands()?.button(button.unwrap_or_default(), true)?;
            self.hands()?.button(button.unwrap_or_default(), false)?;
        }
        self.hands()?.settle(&app)
    }

    fn drag(&mut self, planned: &Planned, from: Point, to: Point, ticks: i64, button: Button) -> Result<()> {
        let app = self.app_of(planned)?;
        self.poll(ELEMENT_WAIT, |run| run.check_pointer(&app, Some(to)))?;
        self.point(planned, Some(from))?;
        self.hands()?.button(button, true)?;
        for tick in 1..=ticks {
            let between =
                |from: i16, to: i16| (i64::from(from) + (i64::from(to) - i64::from(from)) * tick / ticks) as i16;
            self.pause(DRAG_TICK)?;
            self.hands()?.move_to((between(from.0, to.0), between(from.1, to.1)))?;
        }
        self.hands()?.button(button, false)?;
        self.hands()?.settle(&app)
    }

    /// Begins a step of the pointer, and takes the pointer there.
    fn point(&mut self, planned: &Planned, point: Option<Point>) -> Result<App> {
        let aimed = |run: &mut Self| run.app_of(planned).and_then(|app| run.check_pointer(&app, point).map(|()| app));
        let app = self.poll(planned.patience().unwrap_or(ELEMENT_WAIT), aimed)?;
        self.begin()?;
        if let Some(point) = point {
            self.hands()?.move_to(point)?;
        }
        self.check_pointer(&app, None).map(|()| app)
    }

    fn focused_app(&mut self, planned: &Planned) -> Result<App> {
        let focused = |run: &mut Self| run.app_of(planned).and_then(|app| run.check_focus(&app).map(|()| app));
        self.poll(planned.patience().unwrap_or(ELEMENT_WAIT), focused)
    }

    pub(super) fn check_focus(&mut self, app: &App) -> Result<()> {
        if self.desk.0.focus()?.pid == Some(app.pid) { Ok(()) } else { Err(unfocused(app)) }
    }

    fn check_pointer(&mut self, app: &App, point: Option<Point>) -> Result<()> {
        let focus = self.desk.0.focus()?;
        if !focus.follows_pointer && focus.pid != Some(app.pid) {
            return Err(unfocused(app));
        }
        if self.desk.0.owner_at(point)? == Some(app.pid) {
            return Ok(());
        }
        let place = point.map_or("under the pointer".into(), |(x, y)| format!("at {x},{y}"));
        let message = format!("the window {place} is not one of {}", text::quote(&app.name));
        Err(Error::new("target_covered", message, "Check the place, or put `activate_app` before the step.")
            .retryable())
    }

    /// The only way to the devices: it takes the ledger's dispatch, and a control that still stands.
    pub(super) fn hands(&mut self) -> Result<&mut dyn Control> {
        self.go_on()?;
        match (&self.dispatch, &mut self.control) {
            (Some(_), Some(control)) => Ok(&mut **control),
            _ => Err(Error::new("internal", "input was tried without a lease", "Report this.")),
        }
    }
}

fn unfocused(app: &App) -> Error {
    let message = format!("{} does not have the focus", text::quote(&app.name));
    Error::new("focus_lost", message, "Put `activate_app` before the step.").retryable()
}
