//! The control lease: one run's hold on the mouse and keyboard.
//!
//! It is the ownership of an X selection. So a display has one at a time whatever the ledger, any process can revoke it,
//! and it ends with its owner.

use std::time::{Duration, Instant};

use sendonce_core::step::desktop::Button;
use sendonce_core::{Error, Result};
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xinput::{self, ConnectionExt as _, XIEventMask};
use x11rb::protocol::xproto::{
    BUTTON_PRESS_EVENT, BUTTON_RELEASE_EVENT, ChangeWindowAttributesAux, ClientMessageEvent, ConnectionExt as _,
    CreateWindowAux, EventMask, KEY_PRESS_EVENT, KEY_RELEASE_EVENT, Keycode, Keysym, MOTION_NOTIFY_EVENT, MapState,
    ModMask, WindowClass,
};
use x11rb::protocol::xtest::ConnectionExt as _;
use x11rb::{CURRENT_TIME, NONE};

use super::display::{Display, Fault, attempt};
use super::keymap::{CAPS_LOCK, Keymap, symbol};
use crate::backend::{App, Control, Point, hung, patience};
use crate::keys::Key;

const SELECTION: &str = "_SENDONCE_CONTROL";
const MASTER_POINTER: u16 = 2;
const ALL_MASTERS: u16 = 1;
/// What an app that cannot be asked is given, to take in its input.
const UNASKED: Duration = Duration::from_millis(100);

pub struct Hold {
    display: Display,
    /// The devices through which programs, not people, give input.
    synthetic: Vec<u16>,
    lost: Option<&'static str>,
    keymap: Keymap,
    /// The layout in use is not the one whose keys `keymap` finds.
    in_another_layout: bool,
    caps_were_locked: bool,
    /// Unused keys, lent to characters that the keyboard lacks.
    lent: Vec<(Keycode, Keysym)>,
    pings: u32,
    answered: u32,
}

pub fn revoke(display: &Display) -> Result<bool> {
    attempt(|| {
        let selection = display.atom(SELECTION)?;
        let was_held = display.x.get_selection_owner(selection)?.reply()?.owner != NONE;
        display.x.set_selection_owner(NONE, selection, CURRENT_TIME)?.check()?;
        Ok(was_held)
    })
}

fn lost(why: &str) -> Error {
    Error::new("control_lost", why, "Leave the mouse and keyboard alone while a procedure runs.")
}

impl Hold {
    pub fn take(display: Display) -> Result<Option<Self>> {
        attempt(|| {
            let (x, root, selection) = (&display.x, display.root, display.atom(SELECTION)?);
            let window = x.generate_id()?;
            x.create_window(0, window, root, 0, 0, 1, 1, 0, WindowClass::INPUT_ONLY, 0, &CreateWindowAux::new())?;
            x.grab_server()?;
            if x.get_selection_owner(selection)?.reply()?.owner != NONE {
                return Ok(None);
            }
            x.set_selection_owner(window, selection, CURRENT_TIME)?;
            x.ungrab_server()?;

            // A release is left out: the Enter that started this program may still be on its way up.
            let touches = XIEventMask::RAW_KEY_PRESS
                | XIEventMask::RAW_BUTTON_PRESS
                | XIEventMask::RAW_MOTION
                | XIEventMask::RAW_TOUCH_BEGIN;
            x.xinput_xi_query_version(2, 2)?.reply()?;
            x.xinput_xi_select_events(root, &[xinput::EventMask { deviceid: ALL_MASTERS, mask: vec![touches] }])?
                .check()?;
            // GTK answers a ping under one of these masks, and Qt under the other.
            let answers = EventMask::SUBSTRUCTURE_NOTIFY | EventMask::STRUCTURE_NOTIFY;
            x.change_window_attributes(root, &ChangeWindowAttributesAux::new().event_mask(answers))?;
            let devices = x.xinput_xi_query_device(0u16)?.reply()?.infos;
            let synthetic =
                devices.iter().filter(|it| it.name.windows(5).any(|part| part == b"XTEST")).map(|it| it.deviceid);
            let state = x.xinput_xi_query_pointer(root, MASTER_POINTER)?.reply()?;
            if state.mods.base != 0 {
                return Err(lost("a modifier key is being held down").retryable().into());
            }
            let hold = Self {
                synthetic: synthetic.collect(),
                lost: None,
                keymap: Keymap::read(&display)?,
                in_another_layout: state.group.effective != 0,
                caps_were_locked: state.mods.locked & u32::from(ModMask::LOCK) != 0,
                lent: Vec::new(),
                pings: 0,
                answered: 0,
                display,
            };
            // A run that was killed could not let go.
            hold.release_buttons()?;
            hold.toggle_caps()?;
            Ok(Some(hold))
        })
    }

    fn fake(&self, kind: u8, detail: u8, (x, y): Point) -> Result<(), Fault> {
        self.display.x.xtest_fake_input(kind, detail, CURRENT_TIME, self.display.root, x, y, 0)?;
        Ok(())
    }

    /// The keys go down and up in one write, so not even a kill leaves one down.
    fn strike(&self, codes: &[Keycode]) -> Result<(), Fault> {
        codes.iter().try_for_each(|code| self.fake(KEY_PRESS_EVENT, *code, (0, 0)))?;
        codes.iter().rev().try_for_each(|code| self.fake(KEY_RELEASE_EVENT, *code, (0, 0)))?;
        self.sync()
    }

    fn sync(&self) -> Result<(), Fault> {
        self.display.x.get_input_focus()?.reply()?;
        Ok(())
    }

    /// The server ignores the release of a button that is not down.
    fn release_buttons(&self) -> Result<(), Fault> {
        (1..=3).try_for_each(|button| self.fake(BUTTON_RELEASE_EVENT, button, (0, 0)))?;
        self.sync()
    }

    fn toggle_caps(&self) -> Result<(), Fault> {
        self.keymap.find(CAPS_LOCK).filter(|_| self.caps_were_locked).map_or(Ok(()), |(code, _)| self.strike(&[code]))
    }

    fn code(&mut self, key: Key) -> Result<(Keycode, bool), Fault> {
        let wanted = symbol(key);
        let own = self.keymap.find(wanted).filter(|_| !(self.in_another_layout && matches!(key, Key::Char(_))));
        if let Some(found) = own.or(self.lent.iter().find(|(_, to)| *to == wanted).map(|(code, _)| (*code, false))) {
            return Ok(found);
        }
        let unused = self.keymap.unused();
        if self.lent.len() >= unused.len() {
            self.take_back()?;
        }
        let full = || {
            Error::new("no_input", "the keyboard has no unused key to type that character with", "Use `ax_set_value`.")
        };
        let code = *unused.get(self.lent.len()).ok_or_else(full)?;
        self.display.x.change_keyboard_mapping(1, code, 2, &[wanted, wanted])?.check()?;
        self.lent.push((code, wanted));
        Ok((code, false))
    }

    /// An app reads the map when it gets to a key, so the map must stay until then.
    fn take_back(&mut self) -> Result<(), Fault> {
        let settled = if self.lent.is_empty() { Ok(()) } else { self.ping("the frontmost app") };
        for (code, _) in std::mem::take(&mut self.lent) {
            self.display.x.change_keyboard_mapping(1, code, 2, &[0, 0])?.check()?;
        }
        settled
    }

    fn take_events(&mut self) -> Result<(), Fault> {
        while let Some(event) = self.display.x.poll_for_event()? {
            let source = match event {
                Event::XinputRawKeyPress(event) => event.sourceid,
                Event::XinputRawButtonPress(event) | Event::XinputRawMotion(event) => event.sourceid,
                Event::XinputRawTouchBegin(event) => event.sourceid,
                Event::SelectionClear(_) => {
                    self.lost.get_or_insert("control of the mouse and keyboard was revoked");
                    continue;
                }
                Event::ClientMessage(event) if event.data.as_data32()[3..] == [std::process::id(), self.pings] => {
                    self.answered = self.pings;
                    continue;
                }
                _ => continue,
            };
            if !self.synthetic.contains(&source) {
                self.lost.get_or_insert("a person touched the mouse or keyboard");
            }
        }
        Ok(())
    }

    /// An app answers a ping in its turn, after the input that came before it.
    fn ping(&mut self, name: &str) -> Result<(), Fault> {
        let (mut window, _) = self.display.key_window()?;
        let (protocols, ping) = (self.display.atom("WM_PROTOCOLS")?, self.display.atom("_NET_WM_PING")?);
        while !self.display.numbers(window, "WM_PROTOCOLS")?.contains(&ping) {
            match self.display.x.query_tree(window)?.reply() {
                Ok(family) if family.parent != NONE => window = family.parent,
                _ => {
                    std::thread::sleep(UNASKED);
                    return Ok(());
                }
            }
        }
        self.pings += 1;
        let message = ClientMessageEvent::new(
            32,
            window,
            protocols,
            [ping, CURRENT_TIME, window, std::process::id(), self.pings],
        );
        self.display.x.send_event(false, window, EventMask::NO_EVENT, message)?;
        let end = Instant::now() + patience();
        while self.display.x.get_window_attributes(window)?.reply().is_ok_and(|it| it.map_state == MapState::VIEWABLE) {
            self.take_events()?;
            if self.answered == self.pings {
                break;
            }
            if Instant::now() > end {
                return Err(hung(name).into());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}

impl Control for Hold {
    fn check(&mut self) -> Result<()> {
        attempt(|| self.sync().and_then(|()| self.take_events()))?;
        self.lost.map_or(Ok(()), |why| Err(lost(why)))
    }

    fn chord(&mut self, keys: &[Key]) -> Result<()> {
        attempt(|| {
            if keys.len() > 1 && self.lent.len() + keys.len() > self.keymap.unused().len() {
                self.take_back()?;
            }
            let mut codes = Vec::new();
            for key in keys {
                let (code, shifted) = self.code(*key)?;
                codes.extend(shifted.then(|| self.code(Key::Shift)).transpose()?.map(|(shift, _)| shift));
                codes.push(code);
            }
            self.strike(&codes)
        })
    }

    fn move_to(&mut self, point: Point) -> Result<()> {
        attempt(|| self.fake(MOTION_NOTIFY_EVENT, 0, point).and_then(|()| self.sync()))
    }

    fn button(&mut self, button: Button, down: bool) -> Result<()> {
        let kind = if down { BUTTON_PRESS_EVENT } else { BUTTON_RELEASE_EVENT };
        attempt(|| self.fake(kind, button as u8 + 1, (0, 0)).and_then(|()| self.sync()))
    }

    fn wheel(&mut self, up: bool) -> Result<()> {
        let turn = |kind| self.fake(kind, if up { 4 } else { 5 }, (0, 0));
        attempt(|| [BUTTON_PRESS_EVENT, BUTTON_RELEASE_EVENT].into_iter().try_for_each(turn).and_then(|()| self.sync()))
    }

    fn settle(&mut self, app: &App) -> Result<()> {
        attempt(|| self.ping(&app.name))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let _ = (self.release_buttons(), self.take_back(), self.toggle_caps());
    }
}
