//! The accessibility bus: which apps are on it, and what can be done to their elements.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use sendonce_core::node::State;
use sendonce_core::{Error, Result, text};
use zbus::{Address, DynamicType, Fd, Message, OwnedObjectPath, Variant};

use super::bus::{Bus, DAEMON, Reply, call};
use crate::backend::{App, Area, hung, patience};
use crate::tree::{Element, Tree};

pub const ROOT: &str = "/org/a11y/atspi/accessible/root";
const ON_THE_SCREEN: u32 = 0;

/// An element's connection and path.
pub type Object = (String, OwnedObjectPath);

pub struct Atspi {
    bus: Bus,
    /// By the app's name on the bus. Qt offers no such connection.
    direct: HashMap<String, Option<(Address, Bus)>>,
}

fn no_bus(why: impl std::fmt::Display) -> Error {
    let hint = "Install at-spi2-core, and run in the desktop's session, or under `dbus-run-session`.";
    Error::new("no_accessibility", format!("the accessibility bus cannot be reached: {why}"), hint)
}

pub fn failed(app: &App, why: io::Error) -> Error {
    match why.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => hung(&app.name),
        _ => Error::new("app_not_found", format!("{} has gone: {why}", text::quote(&app.name)), "Start it again.")
            .retryable(),
    }
}

/// A call on one of the app's elements. `method` is such as `Action.DoAction`.
pub fn on(app: &App, path: &str, method: &str, body: &(impl serde::Serialize + DynamicType)) -> Result<Message> {
    let (interface, method) = method.split_once('.').unwrap_or_default();
    let interface = if interface == "Properties" {
        "org.freedesktop.DBus.Properties".into()
    } else {
        format!("org.a11y.atspi.{interface}")
    };
    call((&app.handle, path, &interface), method, body)
        .map_err(|why| Error::new("bad_value", why.to_string(), "Correct it."))
}

pub fn property(app: &App, path: &str, interface: &str, name: &str) -> Result<Message> {
    on(app, path, "Properties.Get", &(format!("org.a11y.atspi.{interface}"), name))
}

impl Atspi {
    pub fn connect() -> Result<Self> {
        let through_the_session = || {
            let mut session = Bus::join(&Address::session().map_err(io::Error::other)?, patience())?;
            let reply = session
                .ask_one(call(("org.a11y.Bus", "/org/a11y/bus", "org.a11y.Bus"), "GetAddress", &())?, patience())?;
            reply.value::<String>().ok_or_else(|| io::Error::other("the session does not offer it"))
        };
        let address = std::env::var("AT_SPI_BUS_ADDRESS").or_else(|_| through_the_session()).map_err(no_bus)?;
        let bus = Bus::join(&address.parse().map_err(no_bus)?, patience()).map_err(no_bus)?;
        Ok(Self { bus, direct: HashMap::new() })
    }

    pub fn apps(&mut self, limit: Duration) -> Result<Vec<App>> {
        let listing = call(("org.a11y.atspi.Registry", ROOT, "org.a11y.atspi.Accessible"), "GetChildren", &());
        let listed = listing.and_then(|listing| self.bus.ask_one(listing, patience())).map_err(no_bus)?;
        let listed: Vec<Object> = listed.value().ok_or_else(|| no_bus("its registry does not answer"))?;
        let apps: Vec<_> =
            listed.into_iter().map(|(handle, _)| App { name: String::new(), pid: 0, handle, answers: false }).collect();
        let pids: io::Result<Vec<_>> =
            apps.iter().map(|app| call(DAEMON, "GetConnectionUnixProcessID", &app.handle)).collect();
        let pids = pids.and_then(|calls| self.bus.ask(&calls, patience())).map_err(no_bus)?;
        let names = apps.iter().map(|app| property(app, ROOT, "Accessible", "Name")).collect::<Result<Vec<_>>>()?;
        let names = self.bus.ask(&names, limit).map_err(no_bus)?;
        let describe = |((app, pid), name): ((App, Reply), Reply)| {
            let (pid, answers) = (pid.value()?, !name.is_silence());
            let process = || Some(std::fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim().to_owned());
            let name = if answers { Some(name.property::<String>()?).filter(|name| !name.is_empty()) } else { None };
            Some(App { name: name.or_else(process)?, pid, answers, ..app })
        };
        Ok(apps.into_iter().zip(pids).zip(names).filter_map(describe).collect())
    }

    /// A reply to every call, by the shortest way to the app.
    pub fn ask(&mut self, app: &App, calls: &[Message]) -> Result<Vec<Reply>> {
        self.address(app)?;
        let direct = self.direct.get_mut(&app.handle).and_then(Option::as_mut);
        let replies =
            direct.map_or(&mut self.bus, |(_, bus)| bus).ask(calls, patience()).map_err(|why| failed(app, why))?;
        if replies.iter().any(Reply::is_silence) { Err(hung(&app.name)) } else { Ok(replies) }
    }

    fn address(&mut self, app: &App) -> Result<Option<Address>> {
        if !self.direct.contains_key(&app.handle) {
            let reply = self.bus.ask_one(on(app, ROOT, "Application.GetApplicationBusAddress", &())?, patience());
            let reply =
                Some(reply.map_err(no_bus)?).filter(|reply| !reply.is_silence()).ok_or_else(|| hung(&app.name))?;
            // A sandboxed app's socket may be out of reach, and then the bus serves.
            let address = reply.value::<String>().and_then(|address| address.parse().ok());
            let direct = address.and_then(|address| Bus::direct(&address, patience()).ok().map(|bus| (address, bus)));
            self.direct.insert(app.handle.clone(), direct);
        }
        Ok(self.direct[&app.handle].as_ref().map(|(address, _)| address.clone()))
    }

    pub fn areas(&mut self, app: &App, elements: &[&Element]) -> Result<Vec<Option<Area>>> {
        let calls = elements.iter().map(|element| on(app, &element.handle, "Component.GetExtents", &ON_THE_SCREEN));
        let area = |reply: &Reply| {
            let (x, y, width, height) = reply.value::<(i32, i32, i32, i32)>()?;
            let is_real =
                [x, y, width, height].iter().all(|number| i16::try_from(*number).is_ok()) && width > 0 && height > 0;
            is_real.then_some(Area { x, y, width, height })
        };
        Ok(self.ask(app, &calls.collect::<Result<Vec<_>>>()?)?.iter().map(area).collect())
    }

    pub fn press(&mut self, tree: &Tree, at: usize) -> Result<()> {
        let (app, element) = (&tree.app, &tree.elements[at]);
        let (path, method, index) = self.way_to_press(tree, at)?;
        // A press that opens a modal dialog is not answered until that closes, and blocks its connection meanwhile.
        // So it has a connection of its own, or a second call whose answer shows that it is under way.
        let probe = on(app, ROOT, "Accessible.GetRole", &())?;
        let replies = match self.address(app)? {
            Some(address) => {
                // If that connection closes while the dialog is open, GTK 3 deadlocks at the next key. So the call
                // carries our end of it as a spare argument, which keeps it open until the app is done with the call.
                let mut own = Bus::direct(&address, patience()).map_err(|why| failed(app, why))?;
                // A descriptor that arrives with the end of the handshake is lost, so an answer must come first.
                if own.ask_one(probe, patience()).map_err(|why| failed(app, why))?.is_silence() {
                    return Err(hung(&app.name));
                }
                let press = on(app, path, method, &(index, Fd::from(own.socket())))?;
                own.ask_until(&[press], 1, patience())
            }
            None => self.bus.ask_until(&[on(app, path, method, &index)?, probe], 1, patience()),
        };
        match &replies.map_err(|why| failed(app, why))?[..] {
            replies if replies.iter().all(Reply::is_silence) => Err(hung(&app.name)),
            [press, ..] if press.is_silence() => Ok(()),
            replies => accepted(&replies[0], element),
        }
    }

    /// The element to call, the method and its argument.
    fn way_to_press<'a>(&mut self, tree: &'a Tree, at: usize) -> Result<(&'a str, &'static str, i32)> {
        let (app, Element { handle, node, .. }) = (&tree.app, &tree.elements[at]);
        let asked = [property(app, handle, "Action", "NActions")?, on(app, handle, "Action.GetName", &0i32)?];
        let count = self.ask(app, &asked[..1])?[0].property::<i32>().unwrap_or(0);
        // GTK's cells all have this as their first action, and report success where there is nothing to expand.
        let does_nothing = count > 0
            && node.role == "cell"
            && !(node.is(State::Collapsed) || node.is(State::Expanded))
            && self.ask(app, &asked[1..])?[0].value::<String>().is_some_and(|name| name == "expand or contract");
        // A tab or a row is chosen through what holds it. A cell may be inside another.
        let mut line = std::iter::once(at).chain(tree.ancestors(at)).zip(tree.ancestors(at));
        let held = line.find(|(_, holder)| !does_nothing || tree.elements[*holder].node.role != "cell");
        let Some((chosen, holder)) = held.filter(|_| count < 1 || does_nothing) else {
            return Ok((handle, "Action.DoAction", 0));
        };
        let (chosen, holder) = (&tree.elements[chosen].handle, &tree.elements[holder].handle);
        let mut calls = vec![on(app, chosen, "Accessible.GetIndexInParent", &())?];
        // `SelectChild` adds to a selection, where a click on a row replaces it.
        calls.extend(does_nothing.then(|| on(app, holder, "Selection.ClearSelection", &())).transpose()?);
        Ok((holder, "Selection.SelectChild", self.ask(app, &calls)?[0].value().unwrap_or(-1)))
    }

    pub fn set_value(&mut self, tree: &Tree, at: usize, value: &str) -> Result<()> {
        let (app, element) = (&tree.app, &tree.elements[at]);
        let set = match (element.node.role.as_str(), value.trim().parse::<f64>()) {
            ("slider" | "spinbutton", Ok(number)) => on(
                app,
                &element.handle,
                "Properties.Set",
                &("org.a11y.atspi.Value", "CurrentValue", Variant::from(number)),
            )?,
            _ => on(app, &element.handle, "EditableText.SetTextContents", &value)?,
        };
        accepted(&self.ask(app, &[set])?[0], element)
    }

    pub fn give_focus(&mut self, tree: &Tree, at: usize) -> Result<()> {
        let element = &tree.elements[at];
        accepted(&self.ask(&tree.app, &[on(&tree.app, &element.handle, "Component.GrabFocus", &())?])?[0], element)
    }
}

fn accepted(reply: &Reply, element: &Element) -> Result<()> {
    if reply.is_success() && reply.value() != Some(false) {
        return Ok(());
    }
    Err(Error::new("action_refused", format!("{} did not take the action", element.node), "Try `click_ref` or `type`."))
}
