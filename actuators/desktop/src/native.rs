//! macOS and Windows, through xa11y. Its selectors act on the first match, so only its providers are used.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use sendonce_core::node::{Node, State};
use sendonce_core::step::desktop::Button;
use sendonce_core::{Error, Result};
use xa11y::input::InputProvider;
use xa11y::{ElementData, MouseButton, Role, Toggled};

use crate::backend::{App, Area, Backend, Control, Focus, Point, unsupported};
use crate::keys::Key;
use crate::tree::{Element, MOST_ELEMENTS, Tree};

#[derive(Default)]
pub struct Native {
    /// The apps and elements that were last read, by handle.
    known: HashMap<String, ElementData>,
}

fn failed(why: xa11y::Error) -> Error {
    let hint = "On macOS, allow this program under Privacy & Security, in Accessibility and in Screen Recording.";
    Error::new("no_accessibility", why.to_string(), hint)
}

fn provider() -> Result<Arc<dyn xa11y::Provider>> {
    xa11y::provider().map_err(failed)
}

impl Native {
    fn remember(&mut self, data: ElementData) -> String {
        let handle = data.handle.to_string();
        self.known.insert(handle.clone(), data);
        handle
    }

    fn data(&self, handle: &str) -> Result<&ElementData> {
        self.known
            .get(handle)
            .ok_or_else(|| Error::new("target_not_found", "the element has gone", "Look again.").retryable())
    }
}

impl Backend for Native {
    fn apps(&mut self, _: Duration) -> Result<Vec<App>> {
        let app = |data: ElementData| {
            Some(App { name: data.name.clone()?, pid: data.pid?, answers: true, handle: self.remember(data) })
        };
        Ok(provider()?.list_apps().map_err(failed)?.into_iter().filter_map(app).collect())
    }

    fn read(&mut self, app: &App) -> Result<Tree> {
        let (provider, mut tree) = (provider()?, Tree::new(app));
        let mut stack = vec![(None, self.data(&app.handle)?.clone())];
        while let Some((parent, data)) = stack.pop() {
            if tree.elements.len() == MOST_ELEMENTS {
                return Err(crate::tree::too_large());
            }
            let children = provider.get_children(Some(&data)).map_err(failed)?;
            let element = element(&data, parent.is_none());
            let at = tree.push(parent, Element { handle: self.remember(data), ..element });
            stack.extend(children.into_iter().rev().map(|child| (Some(at), child)));
        }
        Ok(tree)
    }

    fn areas(&mut self, _: &App, elements: &[&Element]) -> Result<Vec<Option<Area>>> {
        elements.iter().map(|element| self.data(&element.handle).map(area)).collect()
    }

    fn focus(&mut self) -> Result<Focus> {
        Ok(Focus { pid: provider()?.focused_app().map_err(failed)?.pid, follows_pointer: false })
    }

    /// The frontmost app's windows lie over all others.
    fn owner_at(&mut self, point: Option<Point>) -> Result<Option<u32>> {
        let app = provider()?.focused_app().map_err(failed)?;
        let Some((x, y)) = point.map(|(x, y)| (i32::from(x), i32::from(y))) else { return Ok(app.pid) };
        let windows = provider()?.app_windows(&app).map_err(failed)?;
        Ok(app.pid.filter(|_| windows.iter().filter_map(area).any(|area| area.holds(x, y))))
    }

    fn screenshot(&mut self, area: Option<Area>) -> Result<Vec<u8>> {
        let rect = |Area { x, y, width, height }| xa11y::Rect {
            x,
            y,
            width: width.unsigned_abs(),
            height: height.unsigned_abs(),
        };
        area.map(rect)
            .map_or_else(xa11y::screenshot, xa11y::screenshot_region)
            .and_then(|it| it.to_png())
            .map_err(failed)
    }

    fn launcher(&self, name: &str) -> Result<Command> {
        let mut command = Command::new(if cfg!(target_os = "macos") { "open" } else { name });
        if cfg!(target_os = "macos") {
            command.args(["-a", name]);
        }
        Ok(command)
    }

    fn control(&mut self) -> Result<Option<Box<dyn Control>>> {
        Ok(Some(Box::new(Hold {
            input: xa11y::input_sim().map_err(failed)?.backend().clone(),
            at: (0, 0),
            down: Vec::new(),
        })))
    }

    fn revoke(&mut self) -> Result<bool> {
        Err(unsupported("revoking control", "Cancel the run instead."))
    }

    fn press(&mut self, tree: &Tree, at: usize) -> Result<()> {
        provider()?.press(self.data(&tree.elements[at].handle)?).map_err(failed)
    }

    fn set_value(&mut self, tree: &Tree, at: usize, value: &str) -> Result<()> {
        let data = self.data(&tree.elements[at].handle)?;
        let set = match value.parse() {
            Ok(number) if data.role == Role::Slider => provider()?.set_numeric_value(data, number),
            _ => provider()?.set_value(data, value),
        };
        set.map_err(failed)
    }

    fn give_focus(&mut self, tree: &Tree, at: usize) -> Result<()> {
        provider()?.focus(self.data(&tree.elements[at].handle)?).map_err(failed)
    }

    fn activate(&mut self, app: &App) -> Result<()> {
        let windows = provider()?.app_windows(self.data(&app.handle)?).map_err(failed)?;
        let none = || Error::new("no_window", "the app has no window", "Open one.").retryable();
        provider()?.activate(windows.first().ok_or_else(none)?).map_err(failed)
    }
}

fn area(data: &ElementData) -> Option<Area> {
    let bounds = data.bounds?;
    Some(Area {
        x: bounds.x,
        y: bounds.y,
        width: bounds.width.try_into().ok()?,
        height: bounds.height.try_into().ok()?,
    })
}

fn element(data: &ElementData, is_the_app: bool) -> Element {
    let (role, ax_role) = match data.role {
        Role::Application => ("application", "AXApplication"),
        Role::Window => ("window", "AXWindow"),
        Role::Dialog | Role::Alert => ("dialog", "AXWindow"),
        Role::Button => ("button", "AXButton"),
        Role::CheckBox | Role::Switch => ("checkbox", "AXCheckBox"),
        Role::RadioButton => ("radio", "AXRadioButton"),
        Role::Tab => ("tab", "AXRadioButton"),
        Role::TabGroup => ("tablist", "AXTabGroup"),
        Role::TextField => ("textbox", "AXTextField"),
        Role::TextArea => ("textbox", "AXTextArea"),
        Role::StaticText => ("text", "AXStaticText"),
        Role::ComboBox => ("combobox", "AXComboBox"),
        Role::Slider => ("slider", "AXSlider"),
        Role::SpinButton => ("spinbutton", "AXIncrementor"),
        Role::MenuBar => ("menubar", "AXMenuBar"),
        Role::Menu => ("menu", "AXMenu"),
        Role::MenuItem => ("menuitem", "AXMenuItem"),
        Role::List => ("list", "AXList"),
        Role::Table => ("table", "AXTable"),
        Role::ListItem | Role::TableRow | Role::TreeItem => ("row", "AXRow"),
        Role::TableCell => ("cell", "AXCell"),
        Role::Link => ("link", "AXLink"),
        Role::Image => ("img", "AXImage"),
        Role::Toolbar => ("toolbar", "AXToolbar"),
        _ => ("generic", "AXGroup"),
    };
    let states = [
        (State::Checked, data.states.checked == Some(Toggled::On)),
        (State::Selected, data.states.selected),
        (State::Expanded, data.states.expanded == Some(true)),
        (State::Disabled, !data.states.enabled),
        (State::Focused, data.states.focused || data.states.active),
        (State::Opaque, data.raw.values().any(|value| value == "AXSecureTextField")),
    ];
    let node = Node {
        id: format!("d{}", data.handle),
        role: role.into(),
        name: data.name.clone().unwrap_or_default(),
        value: data.value.clone().or((role == "textbox").then(String::new)),
        states: states.into_iter().filter(|(_, holds)| *holds).map(|(state, _)| state).collect(),
    };
    Element { node, ax_role, showing: data.states.visible || is_the_app, ..Element::default() }
}

struct Hold {
    input: Arc<dyn InputProvider>,
    at: Point,
    down: Vec<MouseButton>,
}

impl Control for Hold {
    /// xa11y does not report a person's input.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }

    fn chord(&mut self, keys: &[Key]) -> Result<()> {
        if let [Key::Char(c)] = keys {
            return self.input.type_text(&c.to_string()).map_err(failed);
        }
        let keys: Vec<_> = keys.iter().copied().map(native_key).collect();
        let pressed = keys.iter().try_for_each(|key| self.input.key_down(key));
        keys.iter().rev().map(|key| self.input.key_up(key)).fold(pressed, Result::and).map_err(failed)
    }

    fn move_to(&mut self, point: Point) -> Result<()> {
        self.at = point;
        self.input.pointer_move(xa11y::Point::new(point.0.into(), point.1.into())).map_err(failed)
    }

    fn button(&mut self, button: Button, down: bool) -> Result<()> {
        let button = [MouseButton::Left, MouseButton::Middle, MouseButton::Right][button as usize];
        self.down.retain(|other| *other != button);
        self.down.extend(down.then_some(button));
        if down { self.input.pointer_down(button) } else { self.input.pointer_up(button) }.map_err(failed)
    }

    fn wheel(&mut self, up: bool) -> Result<()> {
        let at = xa11y::Point::new(self.at.0.into(), self.at.1.into());
        self.input.pointer_scroll(at, xa11y::ScrollDelta::vertical(if up { -1 } else { 1 })).map_err(failed)
    }

    fn settle(&mut self, _: &App) -> Result<()> {
        std::thread::sleep(Duration::from_millis(50));
        Ok(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.down.iter().for_each(|button| drop(self.input.pointer_up(*button)));
    }
}

fn native_key(key: Key) -> xa11y::Key {
    use xa11y::Key as To;
    match key {
        Key::Char(' ') => To::Space,
        Key::Char(c) => To::Char(c.to_ascii_lowercase()),
        Key::F(number) => To::F(number),
        Key::Shift => To::Shift,
        Key::Control => To::Ctrl,
        Key::Alt => To::Alt,
        Key::Super => To::Meta,
        Key::Enter => To::Enter,
        Key::Escape => To::Escape,
        Key::Backspace => To::Backspace,
        Key::Tab => To::Tab,
        Key::Delete => To::Delete,
        Key::Insert => To::Insert,
        Key::Up => To::ArrowUp,
        Key::Down => To::ArrowDown,
        Key::Left => To::ArrowLeft,
        Key::Right => To::ArrowRight,
        Key::Home => To::Home,
        Key::End => To::End,
        Key::PageUp => To::PageUp,
        Key::PageDown => To::PageDown,
    }
}
