//! Turns a person's clicks and typing in one app into steps.
//!
//! A click often removes its own target, so each event is read against what the app showed just before it.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use sendonce_core::node::State;
use sendonce_core::template::Template;
use sendonce_core::{Error, Result};
use serde_json::{Value, json};
use x11rb::connection::Connection;
use x11rb::protocol::record::{CS, ConnectionExt as _, Range, Range8};
use x11rb::protocol::xproto::{BUTTON_PRESS_EVENT, KEY_PRESS_EVENT, KeyButMask, KeyPressEvent};
use x11rb::x11_utils::TryParse;

use super::display::{Display, attempt};
use super::keymap::{self, Keymap};
use crate::backend::{App, Area};
use crate::desk::Desk;
use crate::keys::{Key, NAMES};
use crate::tree::Tree;

/// A pause of this length is used to look at the app again.
const IDLE: Duration = Duration::from_millis(40);
const DOUBLE_CLICK_MS: u32 = 400;
const MOST_STEPS: usize = 990;

/// A key or a button going down. X11 lays both out alike.
type Press = KeyPressEvent;

struct View {
    tree: Tree,
    areas: Vec<(usize, Area)>,
    has_focus: bool,
}

struct Recorder<'a> {
    desk: &'a mut Desk,
    app: App,
    display: Display,
    redact: &'a dyn Fn(&str) -> String,
    presses: Receiver<Press>,
    waiting: VecDeque<Press>,
    view: View,
    /// Whether something that can move the focus has happened since `view`.
    is_stale: bool,
    /// Whether the last step stands for a password, so that more keys add nothing.
    in_a_secret: bool,
    secrets: usize,
    last_click: u32,
    steps: Vec<Value>,
}

/// Records until `stop` says so or the app ends. `started` is called once nothing can be missed.
pub fn record(
    name: &str,
    redact: &dyn Fn(&str) -> String,
    started: impl FnOnce(),
    stop: impl Fn() -> bool,
) -> Result<Value> {
    let desk = &mut Desk::open();
    let app = desk.choose(Some(name))?;
    let (view, display, presses) = (look(desk, &app)?, Display::connect()?, listen()?);
    let steps = vec![json!({ "action": "activate_app", "name": app.name })];
    let (waiting, is_stale, in_a_secret, secrets, last_click) = Default::default();
    let mut recorder = Recorder {
        desk,
        app,
        display,
        redact,
        presses,
        waiting,
        view,
        is_stale,
        in_a_secret,
        secrets,
        last_click,
        steps,
    };
    started();
    while recorder.steps.len() < MOST_STEPS {
        let ends = stop();
        match recorder.waiting.pop_front().map_or_else(|| recorder.presses.recv_timeout(IDLE), Ok) {
            Ok(press) => recorder.note(press)?,
            Err(RecvTimeoutError::Timeout) if !ends && (recorder.refresh(true)? || !recorder.waiting.is_empty()) => {}
            Err(_) => break,
        }
    }
    Ok(recorder.finish())
}

fn listen() -> Result<Receiver<Press>> {
    let (display, (sender, presses), (ready, is_ready)) = (Display::connect()?, channel(), channel());
    std::thread::spawn(move || {
        let ended = attempt(|| {
            let context = display.x.generate_id()?;
            let range = Range {
                device_events: Range8 { first: KEY_PRESS_EVENT, last: BUTTON_PRESS_EVENT },
                ..Range::default()
            };
            display.x.record_create_context(context, 0, &[CS::ALL_CLIENTS.into()], &[range])?.check()?;
            for reply in display.x.record_enable_context(context)? {
                let _ = ready.send(Ok(()));
                let data = reply?.data;
                let events = data.chunks(32).filter_map(|event| Some(Press::try_parse(event).ok()?.0));
                let mut down =
                    events.filter(|event| [KEY_PRESS_EVENT, BUTTON_PRESS_EVENT].contains(&event.response_type));
                if down.any(|press| sender.send(press).is_err()) {
                    break;
                }
            }
            Ok(())
        });
        let _ = ready.send(ended);
    });
    let silent =
        |_| Error::new("no_input", "the X server does not report input", "Start it with the RECORD extension.");
    is_ready.recv_timeout(crate::backend::patience()).map_err(silent)?.map(|()| presses)
}

fn look(desk: &mut Desk, app: &App) -> Result<View> {
    let tree = desk.0.read(app)?;
    let shown: Vec<_> = (1..tree.elements.len()).filter(|&at| tree.elements[at].showing).collect();
    let areas = desk.0.areas(app, &shown.iter().map(|&at| &tree.elements[at]).collect::<Vec<_>>())?;
    let areas = shown.into_iter().zip(areas).filter_map(|(at, area)| Some((at, area?))).collect();
    Ok(View { tree, areas, has_focus: desk.0.focus()?.pid == Some(app.pid) })
}

impl Recorder<'_> {
    /// Whether the app is still there. A view that later presses may have changed is not kept.
    fn refresh(&mut self, when_idle: bool) -> Result<bool> {
        let view = match look(self.desk, &self.app) {
            Err(error) if error.code == "app_not_found" => None,
            view => Some(view?),
        };
        self.waiting.extend(self.presses.try_iter());
        let is_there = view.is_some();
        let keymap = attempt(|| Keymap::read(&self.display))?;
        let only_types = |press: &Press| {
            !when_idle
                && matches!(keys(press, &keymap)[..], [] | [Key::Char(_)])
                && press.response_type == KEY_PRESS_EVENT
        };
        if let Some(view) = view.filter(|_| self.waiting.iter().all(only_types)) {
            (self.view, self.is_stale) = (view, false);
        }
        Ok(is_there)
    }

    fn note(&mut self, press: Press) -> Result<()> {
        if press.response_type == BUTTON_PRESS_EVENT {
            return self.click(press);
        }
        let keys = keys(&press, &attempt(|| Keymap::read(&self.display))?);
        if keys.is_empty() {
            return Ok(());
        }
        let is_there = !self.is_stale || self.refresh(false)?;
        let has_focus = if self.is_stale {
            !is_there || self.desk.0.focus()?.pid == Some(self.app.pid)
        } else {
            self.view.has_focus
        };
        // Where the focus is in doubt, and there is a password field, the typing is taken for a password.
        let is_opaque = |element: &crate::tree::Element| element.node.is(State::Opaque) && element.showing;
        let is_secret = match self.view.tree.focused().filter(|_| !self.is_stale) {
            Some(field) => is_opaque(field),
            None => self.view.tree.elements.iter().any(is_opaque),
        };
        match keys[..] {
            _ if !has_focus => {}
            [Key::Char(_) | Key::Backspace] if is_secret && self.in_a_secret => {}
            [Key::Char(_)] if is_secret => {
                self.secrets += 1;
                let number = if self.secrets == 1 { String::new() } else { format!("_{}", self.secrets) };
                self.push(json!({ "action": "type", "text": format!("${{secret:PASSWORD{number}}}") }));
                self.in_a_secret = true;
            }
            [Key::Char(c)] => match self.steps.last_mut().and_then(|step| step.get_mut("typed")) {
                Some(Value::String(text)) => text.push(c),
                _ => self.push(json!({ "action": "type", "typed": c })),
            },
            _ => {
                self.push(json!({ "action": "hotkey", "combo": keys.iter().map(name).collect::<Vec<_>>() }));
                self.is_stale = true;
            }
        }
        Ok(())
    }

    fn click(&mut self, press: Press) -> Result<()> {
        let (x, y) = (i32::from(press.root_x), i32::from(press.root_y));
        let under = self.view.areas.iter().filter(|(_, it)| it.holds(x, y));
        let tree = &self.view.tree;
        // An open menu lies over its window, and a later window over an earlier one.
        let height = |at: &usize| {
            let element = &tree.elements[*at];
            (
                element.is_in_a_menu(),
                tree.path(*at).first().copied(),
                element.node.is_control(),
                tree.ancestors(*at).count(),
            )
        };
        let top = under.map(|(at, _)| *at).max_by_key(height);
        let owner = self.desk.0.owner_at(Some((press.root_x, press.root_y)))?;
        let is_anothers = owner.is_some_and(|pid| pid != self.app.pid) && !self.view.has_focus;
        let step = match (top.filter(|_| !is_anothers), press.detail) {
            (None, _) => None,
            (Some(at), button @ 1..=3) => {
                let button = ["left", "middle", "right"][usize::from(button) - 1];
                Some(json!({ "action": "click_ref", "element_ref": tree.reference(at), "button": button, "clicks": 1 }))
            }
            (Some(_), wheel @ 4..=5) => {
                Some(json!({ "action": "scroll", "clicks": if wheel == 4 { 1 } else { -1 }, "x": x, "y": y }))
            }
            _ => None,
        };
        let is_quick = press.time.wrapping_sub(std::mem::replace(&mut self.last_click, press.time)) < DOUBLE_CLICK_MS;
        match (step, self.steps.last_mut()) {
            (Some(step), Some(last)) if is_quick && step == *last => {
                last["clicks"] = (2 * step["clicks"].as_i64().unwrap_or(1)).into()
            }
            (Some(step), _) => self.push(step),
            (None, _) => {}
        }
        self.is_stale = true;
        Ok(())
    }

    fn push(&mut self, step: Value) {
        self.in_a_secret = false;
        self.steps.push(step);
    }

    /// What was typed or shown stays text, even where it looks like a parameter.
    fn finish(mut self) -> Value {
        let literal = |text: &str| Value::from(String::from(Template::literal((self.redact)(text))));
        for step in self.steps.iter_mut().filter_map(Value::as_object_mut) {
            if let Some(Value::String(typed)) = step.shift_remove("typed") {
                step.insert("text".into(), literal(&typed));
            }
            if let Some(title) = step.get_mut("element_ref").and_then(|element| element.get_mut("title")) {
                *title = literal(title.as_str().unwrap_or_default());
            }
            step.retain(|key, value| !(key == "button" && value == "left"));
        }
        json!({ "description": format!("Recorded in {}", self.app.name), "steps": self.steps })
    }
}

/// The character that a press types, or else its chord. Empty for a modifier alone.
fn keys(press: &Press, keymap: &Keymap) -> Vec<Key> {
    let held = |mask| press.state.contains(mask);
    let modifiers = [(KeyButMask::CONTROL, Key::Control), (KeyButMask::MOD1, Key::Alt), (KeyButMask::MOD4, Key::Super)];
    let mut chord: Vec<_> = modifiers.into_iter().filter(|(mask, _)| held(*mask)).map(|(_, key)| key).collect();
    let at = |level| keymap::key(keymap.symbol_at(press.detail, level));
    match at(0) {
        None | Some(Key::Shift | Key::Control | Key::Alt | Key::Super) => Vec::new(),
        Some(Key::Char(plain)) if chord.is_empty() => {
            let is_shifted = held(KeyButMask::SHIFT) != (held(KeyButMask::LOCK) && plain.is_alphabetic());
            at(usize::from(is_shifted) + if held(KeyButMask::MOD5) { 4 } else { 0 }).into_iter().collect()
        }
        Some(key) => {
            chord.extend(held(KeyButMask::SHIFT).then_some(Key::Shift).into_iter().chain([key]));
            chord
        }
    }
}

fn name(key: &Key) -> String {
    match (key, NAMES.iter().find(|(_, own)| own == key).and_then(|(names, _)| names.split(' ').next())) {
        (_, Some(name)) => name.into(),
        (Key::F(number), _) => format!("f{number}"),
        (Key::Char(c), _) => c.to_string(),
        _ => String::new(),
    }
}
