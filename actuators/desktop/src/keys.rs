//! The names of keys.

use sendonce_core::{Error, Result, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Char(char),
    F(u8),
    Shift,
    Control,
    Alt,
    Super,
    Enter,
    Escape,
    Backspace,
    Tab,
    Delete,
    Insert,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
}

/// The modifier of an app's shortcuts, so that one procedure serves every platform.
const COMMAND: Key = if cfg!(target_os = "macos") { Key::Super } else { Key::Control };

/// A key's first name is the one that a recording uses.
pub const NAMES: [(&str, Key); 20] = [
    ("shift", Key::Shift),
    ("ctrl control", Key::Control),
    ("alt option", Key::Alt),
    ("super win meta", Key::Super),
    ("cmd command", COMMAND),
    ("enter return", Key::Enter),
    ("escape esc", Key::Escape),
    ("backspace", Key::Backspace),
    ("tab", Key::Tab),
    ("space", Key::Char(' ')),
    ("delete del", Key::Delete),
    ("insert", Key::Insert),
    ("up arrowup", Key::Up),
    ("down arrowdown", Key::Down),
    ("left arrowleft", Key::Left),
    ("right arrowright", Key::Right),
    ("home", Key::Home),
    ("end", Key::End),
    ("pageup pgup", Key::PageUp),
    ("pagedown pgdn", Key::PageDown),
];

impl Key {
    pub fn named(name: &str) -> Result<Self> {
        let (lower, mut letters) = (name.to_lowercase(), name.chars());
        let single = letters.next().filter(|c| letters.next().is_none() && !c.is_control()).map(Self::Char);
        let function = || lower.strip_prefix('f')?.parse().ok().filter(|n| (1..=24).contains(n)).map(Self::F);
        let listed = || NAMES.iter().find(|(names, _)| names.split(' ').any(|own| own == lower)).map(|(_, key)| *key);
        single.or_else(function).or_else(listed).ok_or_else(|| {
            let hint = format!("Use one character, f1 to f24, or one of: {}.", NAMES.map(|(names, _)| names).join(" "));
            Error::new("bad_key", format!("{} is not a key", text::quote(&text::clip(name))), hint)
        })
    }

    pub fn chord(names: &[impl AsRef<str>]) -> Result<Vec<Self>> {
        if names.is_empty() || names.len() > 8 {
            return Err(Error::new("bad_key", "a chord has from 1 to 8 keys", "Write it as in [ctrl, s]."));
        }
        names.iter().map(|name| Self::named(name.as_ref())).collect()
    }

    /// Reads `Control+a`.
    pub fn joined(chord: &str) -> Result<Vec<Self>> {
        Self::chord(&Self::names_in(chord))
    }

    pub fn names_in(chord: &str) -> Vec<String> {
        match chord.strip_suffix("++").or(chord.strip_prefix('+').filter(|rest| rest.is_empty())) {
            Some(rest) => rest.split_terminator('+').chain(["+"]).map(Into::into).collect(),
            None => chord.split('+').map(Into::into).collect(),
        }
    }

    /// The keys that type the text.
    pub fn typing(text: &str) -> Result<Vec<Self>> {
        let key = |c: char| match c {
            '\n' => Ok(Self::Enter),
            '\t' => Ok(Self::Tab),
            _ if c.is_control() => {
                Err(Error::new("bad_key", "the text has a control character", "Use `hotkey` for it."))
            }
            _ => Ok(Self::Char(c)),
        };
        text.replace("\r\n", "\n").chars().map(key).collect()
    }
}
