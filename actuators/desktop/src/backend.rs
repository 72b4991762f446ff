//! What each platform provides. Targets, policy and leases are the same on all of them, and are not here.

use std::time::Duration;

use sendonce_core::step::desktop::Button;
use sendonce_core::{Error, Result, text};

use crate::keys::Key;
use crate::tree::{Element, Tree};

pub type Point = (i16, i16);

#[derive(Clone, Debug)]
pub struct App {
    pub name: String,
    pub pid: u32,
    /// The backend's own way to it.
    pub handle: String,
    /// If not, `name` is only its process's.
    pub answers: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Area {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

impl Area {
    pub fn holds(&self, x: i32, y: i32) -> bool {
        (self.x..self.x + self.width).contains(&x) && (self.y..self.y + self.height).contains(&y)
    }
}

/// Which process would get a key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Focus {
    pub pid: Option<u32>,
    /// No window holds the focus, and keys go to whichever is under the pointer.
    pub follows_pointer: bool,
}

pub trait Backend: Send {
    fn apps(&mut self, patience: Duration) -> Result<Vec<App>>;
    /// The app's own element comes first, and the rest in document order.
    fn read(&mut self, app: &App) -> Result<Tree>;
    /// `None` for an element that is not on the screen.
    fn areas(&mut self, app: &App, elements: &[&Element]) -> Result<Vec<Option<Area>>>;
    fn focus(&mut self) -> Result<Focus>;
    /// The process whose window is on top at that point.
    fn owner_at(&mut self, point: Option<Point>) -> Result<Option<u32>>;
    /// A PNG of the area, or of the screen.
    fn screenshot(&mut self, area: Option<Area>) -> Result<Vec<u8>>;
    /// How to start the app.
    fn launcher(&self, name: &str) -> Result<std::process::Command>;
    /// Takes the mouse and keyboard, unless another run has them.
    fn control(&mut self) -> Result<Option<Box<dyn Control>>>;
    /// Ends the control of whichever run has it. `false` if none has.
    fn revoke(&mut self) -> Result<bool>;

    fn press(&mut self, tree: &Tree, at: usize) -> Result<()>;
    fn set_value(&mut self, tree: &Tree, at: usize, value: &str) -> Result<()>;
    fn give_focus(&mut self, tree: &Tree, at: usize) -> Result<()>;
    /// Asks for the app to be brought to the front.
    fn activate(&mut self, app: &App) -> Result<()>;
}

/// One run's hold on the mouse and keyboard. Dropping it releases whatever it holds down.
pub trait Control: Send {
    /// Fails from the moment that it is revoked, or a person touches either device.
    fn check(&mut self) -> Result<()>;
    /// Presses the keys in order, and releases them all.
    fn chord(&mut self, keys: &[Key]) -> Result<()>;
    fn move_to(&mut self, point: Point) -> Result<()>;
    fn button(&mut self, button: Button, down: bool) -> Result<()>;
    fn wheel(&mut self, up: bool) -> Result<()>;
    /// Returns once the app has taken in what was sent.
    fn settle(&mut self, app: &App) -> Result<()>;
}

/// How long an app may take over one answer.
pub fn patience() -> Duration {
    let given = std::env::var("CASE_SDK_STEP_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
    given
        .map_or(Duration::from_secs(10), |sendonce_core::step::desktop::Seconds(limit)| limit)
        .max(Duration::from_millis(10))
}

pub fn hung(app: &str) -> Error {
    let message = format!("{} gave no answer in {:?}", text::quote(app), patience());
    Error::new("app_hung", message, "See whether it is frozen. CASE_SDK_STEP_TIMEOUT sets the limit, in seconds.")
        .retryable()
}

pub fn unsupported(what: &str, instead: &str) -> Error {
    Error::new("unsupported", format!("{what} is not available on {}", std::env::consts::OS), instead)
}
