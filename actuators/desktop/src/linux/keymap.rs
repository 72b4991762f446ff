//! Keys as X11's symbols, and where the keyboard has them.

use x11rb::connection::Connection;
use x11rb::protocol::xproto::{ConnectionExt as _, Keycode, Keysym};

use super::display::{Display, Fault};
use crate::keys::{Key, NAMES};

pub const CAPS_LOCK: Keysym = 0xffe5;
const UNICODE: Keysym = 0x0100_0000;
const F1: Keysym = 0xffbe;

pub fn symbol(key: Key) -> Keysym {
    match key {
        Key::Char(c @ ..='\u{ff}') => c.into(),
        Key::Char(c) => UNICODE + u32::from(c),
        Key::F(number) => F1 + u32::from(number) - 1,
        Key::Shift => 0xffe1,
        Key::Control => 0xffe3,
        Key::Alt => 0xffe9,
        Key::Super => 0xffeb,
        Key::Enter => 0xff0d,
        Key::Escape => 0xff1b,
        Key::Backspace => 0xff08,
        Key::Tab => 0xff09,
        Key::Delete => 0xffff,
        Key::Insert => 0xff63,
        Key::Home => 0xff50,
        Key::Left => 0xff51,
        Key::Up => 0xff52,
        Key::Right => 0xff53,
        Key::Down => 0xff54,
        Key::PageUp => 0xff55,
        Key::PageDown => 0xff56,
        Key::End => 0xff57,
    }
}

pub fn key(of: Keysym) -> Option<Key> {
    match of {
        0x20..=0xff => char::from_u32(of).map(Key::Char),
        UNICODE..=0x0110_ffff => char::from_u32(of - UNICODE).map(Key::Char),
        F1..=0xffd5 => Some(Key::F((of - F1) as u8 + 1)),
        _ => NAMES.iter().map(|(_, key)| *key).find(|key| symbol(*key) == of),
    }
}

pub struct Keymap {
    first: Keycode,
    /// Each key's symbols: plain, shifted, and then those of other layouts and levels.
    keys: Vec<Vec<Keysym>>,
}

impl Keymap {
    pub fn read(display: &Display) -> Result<Self, Fault> {
        let (first, last) = (display.x.setup().min_keycode, display.x.setup().max_keycode);
        let map = display.x.get_keyboard_mapping(first, last - first + 1)?.reply()?;
        Ok(Self { first, keys: map.keysyms.chunks(map.keysyms_per_keycode.max(1).into()).map(Vec::from).collect() })
    }

    fn codes(&self) -> impl Iterator<Item = (Keycode, &Vec<Keysym>)> {
        (self.first..=Keycode::MAX).zip(&self.keys)
    }

    /// Its key in the first layout, and whether that needs Shift.
    pub fn find(&self, symbol: Keysym) -> Option<(Keycode, bool)> {
        let at = |level: usize| {
            self.codes().find(|(_, own)| own.get(level) == Some(&symbol)).map(|(code, _)| (code, level == 1))
        };
        at(0).or_else(|| at(1))
    }

    pub fn unused(&self) -> Vec<Keycode> {
        self.codes()
            .filter(|(code, own)| *code > self.first && own.iter().all(|symbol| *symbol == 0))
            .map(|(code, _)| code)
            .collect()
    }

    pub fn symbol_at(&self, code: Keycode, level: usize) -> Keysym {
        let own = self.codes().find(|(own, _)| *own == code).map_or(&[][..], |(_, own)| own);
        own.get(level).filter(|symbol| **symbol != 0).or(own.first()).copied().unwrap_or(0)
    }
}
