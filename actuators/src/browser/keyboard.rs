//! The keyboard: keys, chords and typed text.

use chromiumoxide::cdp::browser_protocol::input::{DispatchKeyEventParams, DispatchKeyEventType, InsertTextParams};
use chromiumoxide::keys::{USKEYBOARD_LAYOUT, get_key_definition};
use futures::future::try_join_all;
use sendonce_core::node::{Node, State, shows_secret};
use sendonce_core::step::Target;
use sendonce_core::template::Template;
use sendonce_core::{Error, Result};
use url::Url;

use super::context::Context;
use super::errors;
use super::locate::{Element, Reach};
use super::pipe::{ANSWER_TIME, Session};
use super::pointer::Purpose;
use super::world::{Description, NOTHING};

/// The protocol's bit for each modifier.
const MODIFIERS: [(&str, i64); 4] = [("Alt", 1), ("Control", 2), ("Meta", 4), ("Shift", SHIFT)];
const SHIFT: i64 = 8;
/// Keys that leave or submit a field without changing or copying its content.
const HARMLESS: [&str; 3] = ["Enter", "Tab", "Escape"];

/// The keys of a chord, in the order that they go down.
struct Chord(Vec<Key>);

struct Key {
    name: String,
    code: &'static str,
    key_code: i64,
}

impl Key {
    fn parse(name: &str) -> Option<Self> {
        let name = match name.to_lowercase().as_str() {
            "ctrl" => "Control",
            "cmd" => "Meta",
            "esc" => "Escape",
            "return" => "Enter",
            "space" => " ",
            _ => name,
        };
        let single = name.chars().count() == 1;
        let loosely = || USKEYBOARD_LAYOUT.iter().find(|key| !single && key.key.eq_ignore_ascii_case(name));
        // The table lists the keypad first, and a bare digit or sign means the main key.
        let main = USKEYBOARD_LAYOUT.iter().find(|key| key.key == name && !key.code.starts_with("Numpad"));
        match main.or_else(|| get_key_definition(name)).or_else(loosely) {
            Some(key) => Some(Self { name: key.key.into(), code: key.code, key_code: key.key_code }),
            None => single.then(|| Self { name: name.into(), code: "", key_code: 0 }),
        }
    }

    fn modifier(&self) -> i64 {
        MODIFIERS.iter().find(|(name, _)| *name == self.name).map_or(0, |(_, bit)| *bit)
    }

    fn event(&self, kind: DispatchKeyEventType, modifiers: i64) -> DispatchKeyEventParams {
        let single = self.name.chars().count() == 1;
        let name = if single && modifiers & SHIFT != 0 { self.name.to_uppercase() } else { self.name.clone() };
        let text = if name == "Enter" { Some("\r".into()) } else { single.then(|| name.clone()) };
        DispatchKeyEventParams {
            text: text.filter(|_| kind == DispatchKeyEventType::KeyDown && modifiers & !SHIFT == 0),
            key: Some(name),
            code: Some(self.code.into()),
            windows_virtual_key_code: Some(self.key_code),
            modifiers: Some(modifiers),
            ..DispatchKeyEventParams::new(kind)
        }
    }
}

impl Chord {
    fn parse(text: &str) -> Result<Self> {
        // The last key may be the plus sign itself.
        let split = text.char_indices().rev().skip(1).find(|(_, c)| *c == '+').map(|(at, _)| at);
        let held = split.into_iter().flat_map(|at| text[..at].split('+'));
        let held = held.map(|name| Key::parse(name).filter(|key| key.modifier() != 0));
        let keys: Option<_> = held.chain([Key::parse(&text[split.map_or(0, |at| at + 1)..])]).collect();
        let hint =
            "Use a character or a name such as Enter, Tab or ArrowDown, after any of Control+, Shift+, Alt+, Meta+.";
        keys.map(Self).ok_or_else(|| Error::new("bad_key", format!("{text:?} is no key"), hint))
    }

    /// Sends every event at once, so that no key can be left down.
    fn strike(&self, input: &Session) -> impl Future<Output = Result<impl Sized + use<>>> + use<> {
        let mut modifiers = 0;
        let mut sent = Vec::new();
        for key in &self.0 {
            modifiers |= key.modifier();
            sent.push(input.call(key.event(DispatchKeyEventType::KeyDown, modifiers)));
        }
        for key in self.0.iter().rev() {
            modifiers &= !key.modifier();
            sent.push(input.call(key.event(DispatchKeyEventType::KeyUp, modifiers)));
        }
        try_join_all(sent)
    }
}

/// Part of a secret would not be redacted, so a field that holds one is replaced whole or left alone.
pub fn refuse_secret_field(node: &Node) -> Result<()> {
    if node.is(State::Opaque) || node.value.as_deref().is_some_and(shows_secret) {
        let hint = "Use `fill` to replace its content. Enter, Tab and Escape work in it.";
        return Err(Error::new(
            "secret_refused",
            format!("{node} holds a secret, which cannot be edited or copied"),
            hint,
        ));
    }
    Ok(())
}

impl Context {
    pub(super) async fn press(&self, key: &str, target: Option<&Target>) -> Result<Option<Node>> {
        let chord = Chord::parse(key)?;
        if let Some(target) = target {
            let focus = |element: Element, _| async move { element.call::<()>("focusOn", [element.number]).await };
            self.ready(target, Reach::Exposed, focus).await?;
        } else {
            self.main_world().await?;
            self.until(ANSWER_TIME, |tabs| !tabs.is_arriving()).await;
        }
        let focused = self.look(|documents| async move {
            let mut focused = (documents[0].world.clone(), Vec::new());
            for world in documents.into_iter().map(|document| document.world) {
                let node = world.call::<Option<Description>, _>(&self.secrets, "focusedNode", NOTHING);
                if let Some(node) = self.in_frame(&world, node).await? {
                    focused.1.push(super::locate::shorten(world.node(node, &self.secrets)));
                    focused.0 = world;
                }
            }
            Ok(focused)
        });
        let (world, mut nodes) = focused.await?;
        if !chord.0.last().is_some_and(|key| HARMLESS.contains(&key.name.as_str())) {
            nodes.iter().try_for_each(refuse_secret_field)?;
        }
        self.deliver(&world, chord.strike(&self.tab()?.session)).await?;
        Ok(nodes.pop())
    }

    pub(super) async fn fill(&self, target: &Target, value: &Template) -> Result<Element> {
        if value.has_secret() {
            return self.fill_secret(target, value).await;
        }
        let text = &value.plain()?;
        let prepare = |field: Element, attempt| async move {
            field.aim(Purpose::Type, attempt).await?;
            field.call("readyField", (field.number, text)).await
        };
        let (field, typed): (_, bool) = self.ready(target, Reach::Exposed, prepare).await?;
        let world = &field.document.world;
        if !typed {
            self.deliver(world, field.call::<()>("setValue", (field.number, text))).await?;
        } else if text.is_empty() {
            self.deliver(world, Chord::parse("Delete")?.strike(&field.input)).await?;
        } else {
            self.deliver(world, field.input.call(InsertTextParams::new(text))).await?;
        }
        Ok(field)
    }

    async fn fill_secret(&self, target: &Target, value: &Template) -> Result<Element> {
        let prepare = |field: Element, attempt| async move {
            field.aim(Purpose::Type, attempt).await?;
            field.call("passwordOrigin", [field.number]).await
        };
        let (field, origin): (_, String) = self.ready(target, Reach::Exposed, prepare).await?;
        let nowhere = |_| field.blame(errors::refusal("secret_refused", "is in a frame that has no origin", &[]));
        let secret = self.secrets.reveal(value, &Url::parse(&origin).map_err(nowhere)?)?;
        field.call::<()>("setSecret", (field.number, secret)).await?;
        self.deliver(&field.document.world, async { Ok(()) }).await?;
        Ok(field)
    }
}
