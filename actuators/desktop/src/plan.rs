//! Steps with their apps settled: what the policy decides on and the approver reads.

use sendonce_core::expect::{Condition, Expect};
use sendonce_core::request::{Field, Place, Request};
use sendonce_core::step::Step;
use sendonce_core::step::desktop::{Action, Common, DesktopStep, Kind, Sensor, Text, Verifier};
use sendonce_core::{Error, Result, text};
use serde_json::Value;

use crate::desk::{Desk, is_same_name};
use crate::keys::Key;

pub struct Plan {
    pub(crate) steps: Vec<Planned>,
    /// With the app of each condition.
    pub(crate) expect: Option<(Expect, Vec<String>)>,
    current: Option<String>,
    /// An app that a step opens keeps the name that the step gives it, whether or not it is running.
    opened: Vec<String>,
}

pub(crate) struct Planned {
    pub step: Step,
    /// The action and the scope of its capability, if it needs one.
    pub needs: Option<(&'static str, String)>,
}

/// What a step touches.
enum Scope<'a> {
    App,
    Other(&'a str),
}

impl Plan {
    /// `current` is the app of steps that name none. Only the names of running apps are read.
    pub fn new(desk: &mut Desk, steps: &[Step], expect: Option<&Expect>, current: Option<String>) -> Result<Self> {
        let mut plan = Self { steps: Vec::new(), expect: None, current, opened: Vec::new() };
        for (step, number) in steps.iter().zip(1..) {
            let needs = plan.settle(desk, step).map_err(|error| error.at(format!("step {number}")))?;
            plan.steps.push(Planned { step: step.clone(), needs });
        }
        if let Some(expect) = expect {
            let mut app = |condition: &Condition| match condition.target() {
                Some(target) => plan.app(desk, target.app()),
                None => Err(Error::new(
                    "bad_effect",
                    "the desktop has no response or URL",
                    "Expect appears, disappears or state.",
                )),
            };
            let apps = expect.conditions().map(&mut app).collect::<Result<_>>()?;
            plan.expect = Some((expect.clone(), apps));
        }
        Ok(plan)
    }

    /// The app that a further step would be in.
    pub fn current(&self) -> Option<&str> {
        self.current.as_deref()
    }

    pub fn acts(&self) -> bool {
        self.steps.iter().any(|planned| planned.step.acts())
    }

    /// Whether any of it needs a capability, as waiting does not.
    pub fn touches_anything(&self) -> bool {
        self.expect.is_some() || self.steps.iter().any(|planned| planned.needs.is_some())
    }

    pub fn request(&self) -> Request {
        let (acting, reading): (Vec<_>, Vec<_>) = self.steps.iter().partition(|planned| planned.step.acts());
        let acted_in = |app: &&String| acting.iter().flat_map(|it| &it.needs).any(|(_, scope)| scope == *app);
        let watched = self.expect.iter().flat_map(|(_, apps)| apps).filter(|app| !acted_in(app));
        let watched = watched.map(|app| ("read", app.clone()));
        let mut needs = acting.iter().chain(&reading).filter_map(|planned| planned.needs.clone()).chain(watched);
        let (action, scope) = needs.next().unwrap_or(("read", "nothing".into()));
        let also = needs.filter(|other| (other.0, &other.1) != (action, &scope));
        let also: std::collections::BTreeSet<_> =
            also.map(|(action, scope)| format!("desktop:{action}:{scope}")).collect();
        let field =
            |(planned, number): (&Planned, u32)| Field::new(Place::Step, number.to_string(), planned.describe());
        let fields = self.steps.iter().zip(1..).map(field).collect();
        Request { namespace: "desktop".into(), action: action.into(), scope, fields, also: also.into_iter().collect() }
    }

    fn settle(&mut self, desk: &mut Desk, step: &Step) -> Result<Option<(&'static str, String)>> {
        step.check_fits_the_desktop()?;
        check_keys(step)?;
        if let Step::Desktop(step) = step
            && let Kind::Action(Action::OpenApp { name }) = &step.kind
        {
            self.opened.insert(0, name.clone());
        }
        Ok(match capability(step) {
            None => None,
            Some((action, Scope::Other(scope))) => Some((action, scope.into())),
            Some((action, Scope::App)) => {
                // Reading another app does not move the keyboard there.
                let app = self.app(desk, named_app(step))?;
                if step.acts() || self.current.is_none() {
                    self.current = Some(app.clone());
                }
                Some((action, app))
            }
        })
    }

    /// The policy must see an app's whole name, not the part of it that a step gave.
    fn app(&self, desk: &mut Desk, named: Option<&str>) -> Result<String> {
        let Some(name) = named else { return self.current.clone().map_or_else(|| desk.name_of(None), Ok) };
        if let Some(known) = self.opened.iter().chain(&self.current).find(|known| is_same_name(known, name)) {
            return Ok(known.clone());
        }
        let opened = self.opened.iter().find(|opened| opened.to_lowercase().contains(&name.to_lowercase()));
        match opened.cloned().map_or_else(|| desk.name_of(Some(name)), Ok) {
            Err(error) if error.code == "app_not_found" => Ok(name.into()),
            other => other,
        }
    }
}

/// Writes the app into each step that names none, so that the steps mean the same wherever they are run from.
pub fn pin(mut steps: Vec<Step>, app: Option<&str>) -> Result<Vec<Step>> {
    for step in steps.iter_mut().filter(|step| named_app(step).is_none()) {
        if let Step::Press { key, target: None } = step {
            let kind = Kind::Action(Action::Hotkey { combo: Key::names_in(key) });
            *step = Step::Desktop(DesktopStep { kind, common: Common::default() }.into());
        }
        match step {
            Step::Desktop(step) => step.common.app = app.map(Into::into),
            step => step.target_mut().into_iter().for_each(|target| target.app = app.map(Into::into)),
        }
    }
    Step::check_all(&steps).map(|()| steps)
}

impl Planned {
    pub fn scope(&self) -> &str {
        self.needs.as_ref().map_or("", |(_, scope)| scope)
    }

    /// Whether it moves the pointer, the focus or a key, and so needs control of them.
    pub fn is_physical(&self) -> bool {
        matches!(self.needs, Some(("open" | "activate" | "pointer" | "type" | "key", _)))
    }

    /// Such as `type in mousepad: text="Hello"`.
    fn describe(&self) -> String {
        let Value::Object(mut keys) = without_nulls(serde_json::to_value(&self.step).unwrap_or_default()) else {
            return String::new();
        };
        let verb = ["action", "sensor", "verify"].into_iter().find_map(|key| Some((key, keys.shift_remove(key)?)));
        let mut line = match verb {
            Some(("action", Value::String(name))) => name,
            Some((kind, Value::String(name))) => format!("{kind} {name}"),
            _ => "finish".into(),
        };
        if let Some((_, Scope::App)) = capability(&self.step) {
            keys.shift_remove("app");
            line += &format!(" in {}", text::word(self.scope()));
        }
        let details: String = keys.iter().map(|(key, value)| format!(" {key}={value}")).collect();
        if details.is_empty() { line } else { format!("{line}:{details}") }
    }
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(keys) => keys
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

fn named_app(step: &Step) -> Option<&str> {
    let Step::Desktop(step) = step else { return step.target()?.app() };
    match &step.kind {
        Kind::Action(Action::OpenApp { name } | Action::ActivateApp { name, .. }) => Some(name),
        _ => step.element_ref().and_then(|element| element.app.as_deref()).or(step.common.app.as_deref()),
    }
}

fn capability(step: &Step) -> Option<(&'static str, Scope<'_>)> {
    let in_the_app = |action| Some((action, Scope::App));
    let kind = match step {
        Step::Desktop(step) => &step.kind,
        Step::Wait { target: None, .. } => return None,
        Step::Wait { .. } => return in_the_app("read"),
        Step::Screenshot {} => return Some(("screenshot", Scope::Other("screen"))),
        Step::Fill { .. } => return in_the_app("set_value"),
        Step::Press { .. } => return in_the_app("key"),
        _ => return in_the_app("press"),
    };
    match kind {
        Kind::Action(Action::OpenApp { .. }) => in_the_app("open"),
        Kind::Action(Action::ActivateApp { .. }) => in_the_app("activate"),
        // A script can do anything to any app, so no rule for one app covers it.
        Kind::Action(Action::MenuClick { script: Some(_), .. }) => Some(("script", Scope::Other("applescript"))),
        Kind::Action(Action::AxPress { .. } | Action::MenuClick { .. }) => in_the_app("press"),
        Kind::Action(Action::AxSetValue { .. }) => in_the_app("set_value"),
        Kind::Action(Action::Type { .. }) => in_the_app("type"),
        Kind::Action(Action::Hotkey { .. } | Action::FnKey { .. }) => in_the_app("key"),
        Kind::Action(_) => in_the_app("pointer"),
        Kind::Sensor(Sensor::Screenshot { .. }) => Some(("screenshot", Scope::Other("screen"))),
        Kind::Sensor(_) | Kind::Verify(Verifier::Exists { .. } | Verifier::Absent { .. } | Verifier::State { .. }) => {
            in_the_app("read")
        }
        Kind::Verify(
            Verifier::FileExists { path } | Verifier::FileContains { path, .. } | Verifier::Snapshot { path, .. },
        ) => Some(("file", Scope::Other(path))),
        // A delta reads the file that its snapshot was allowed to.
        Kind::Verify(Verifier::Delta { .. }) | Kind::Return(_) => None,
        Kind::Verify(_) => Some(("read", Scope::Other("DaVinci Resolve"))),
    }
}

fn check_keys(step: &Step) -> Result<()> {
    let check_text = |part: &&Text| match part {
        Text::Known(template) => Key::typing(&String::from(template.clone())).map(drop),
        _ => Ok(()),
    };
    match step {
        Step::Press { key, .. } => Key::joined(key).map(drop),
        Step::Desktop(step) => match &step.kind {
            Kind::Action(Action::Hotkey { combo }) => Key::chord(combo).map(drop),
            Kind::Action(Action::FnKey { key }) if !matches!(Key::named(key), Ok(Key::F(_))) => {
                Err(Error::new("bad_key", format!("{} is not a function key", text::quote(key)), "Use f1 to f24."))
            }
            Kind::Action(Action::Type { text, .. }) => text.parts().iter().try_for_each(check_text),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}
