//! Mistakes in an effect that can be found before anything runs.

use super::{Check, Login, Show, Spec};
use crate::capability::{Pattern, parse_url};
use crate::expect::{Condition, Expect};
use crate::step::{HttpStep, Step, Target};
use crate::{Error, Result, text};

const MAX_STEPS: usize = 1000;
const MAX_FOLLOW_UPS: usize = 16;
const MAX_WAIT_MS: u32 = 600_000;
/// These say how a message is framed or where it goes, which is the sender's job.
const RESERVED_HEADERS: [&str; 9] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "trailer", "expect", "keep-alive"];

pub(crate) fn require(holds: bool, message: impl Into<String>, hint: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new("bad_effect", message, hint)) }
}

fn check_pointer(pointer: &str) -> Result<()> {
    let message = format!("{} is no JSON Pointer", text::quote(pointer));
    require(pointer.is_empty() || pointer.starts_with('/'), message, "Start it with `/`, as in /order/state.")
}

/// A profile's name is also its file's.
pub fn check_profile_name(name: &str) -> Result<()> {
    let plain = (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "-_@.".contains(c));
    require(
        plain && !name.starts_with('.'),
        format!("{} cannot name a profile", text::quote(name)),
        "Use letters, digits and `-`.",
    )
}

impl Spec {
    pub fn check(&self) -> Result<()> {
        require(self.steps.iter().any(Step::acts), "`steps` has no step that acts", "Add the step that writes.")?;
        require(self.held_by.is_none(), "`held_by` is for the host to set", "Remove it.")?;
        Step::check_all(&self.steps)?;
        let opens_a_page = |steps: &[Step]| steps.iter().any(|step| step.acts() && !matches!(step, Step::Http(_)));
        let has_page = opens_a_page(&self.steps);
        if let Some(Check { steps, expect }) = &self.check {
            Step::check_all(steps)
                .and_then(|()| expect.check(opens_a_page(steps)))
                .map_err(|error| error.at("check"))?;
            require(!steps.is_empty(), "`check` has no steps", "Add the steps that read.")?;
        }
        if let Some(Login { when, steps }) = &self.login {
            when.check().and_then(|()| Step::check_all(steps)).map_err(|error| error.at("login"))?;
        }
        self.profile.iter().try_for_each(|name| check_profile_name(name))?;
        for (label, show) in &self.shows {
            let checked = match show {
                Show::Page(target) => {
                    require(has_page, "no step opens a page", "Use {url, pointer}.").and_then(|()| target.check())
                }
                Show::Json { url, pointer } => parse_url(url).and_then(|_| check_pointer(pointer)),
            };
            checked.map_err(|error| error.at(format!("shows {}", text::word(label))))?;
        }
        if let Some(expect) = &self.expect {
            expect.check(has_page).map_err(|error| error.at("expect"))?;
        }
        require(self.follow_ups.len() <= MAX_FOLLOW_UPS, "more than 16 follow-ups", "Split the effect.")?;
        self.follow_ups.iter().try_for_each(|source| Pattern::follow_up(source, "https://origin.invalid").map(drop))?;
        require(!self.vary.iter().any(String::is_empty), "`vary` has an empty name", "Name a field, header or pointer.")
    }
}

impl Step {
    pub fn check_all(steps: &[Self]) -> Result<()> {
        require(steps.len() <= MAX_STEPS, format!("more than {MAX_STEPS} steps"), "Split the effect.")?;
        Self::check_for_the_desktop(steps)?;
        steps.iter().zip(1..).try_for_each(|(step, n)| step.check().map_err(|error| error.at(format!("step {n}"))))
    }

    fn check(&self) -> Result<()> {
        match self {
            Self::Open { url } => parse_url(&url.plain()?).map(drop),
            Self::Http(step) => step.check(),
            Self::Select { target, value } => value.plain().and_then(|_| target.check()),
            Self::Drag { target, to } => target.check().and_then(|()| to.check()),
            Self::Click { target, .. }
            | Self::Fill { target, .. }
            | Self::Check { target }
            | Self::Uncheck { target }
            | Self::Upload { target, .. }
            | Self::Hover { target } => target.check(),
            Self::Press { target, .. } | Self::Scroll { target, .. } => target.iter().try_for_each(Target::check),
            Self::Wait { ms, target } => {
                require(ms.is_some() || target.is_some(), "`wait` has nothing to wait for", "Give `ms` or `target`.")?;
                require(ms.is_none_or(|ms| ms.0 <= MAX_WAIT_MS), "`ms` is over ten minutes", "Wait for less.")?;
                target.iter().try_for_each(Target::check)
            }
            Self::Call(call) => call.input.iter().try_for_each(|input| input.plain().map(drop)),
            Self::Screenshot {} | Self::Desktop(_) => Ok(()),
        }
    }
}

impl HttpStep {
    fn check(&self) -> Result<()> {
        let is_token = |text: &str| {
            !text.is_empty()
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'+-.^_`|~".contains(&byte))
        };
        parse_url(&self.url.masked())?;
        let method = self.method();
        let usable = is_token(&method) && method != "CONNECT" && method != "TRACE";
        require(
            usable,
            format!("{} is not a usable method", text::quote(&method)),
            "Use GET, POST, PUT, PATCH or DELETE.",
        )?;
        let bodies = [self.json.is_some(), self.form.is_some(), self.body.is_some()];
        require(
            bodies.iter().filter(|given| **given).count() < 2,
            "it has two bodies",
            "Keep one of json, form and body.",
        )?;
        self.headers.iter().try_for_each(|(name, value)| {
            let (lower, shown) = (name.to_ascii_lowercase(), text::quote(name));
            require(is_token(name), format!("{shown} is not a header name"), "Use letters, digits and `-`.")?;
            let reserved = RESERVED_HEADERS.contains(&lower.as_str()) || lower.starts_with("proxy-");
            require(!reserved, format!("a step may not set the header {shown}"), "Remove it: the sender sets it.")?;
            let one_line = !value.masked().contains(|c: char| c.is_ascii_control() && c != '\t');
            require(one_line, format!("the header {shown} has a control character"), "Keep its value on one line.")
        })
    }
}

impl Target {
    pub fn check(&self) -> Result<()> {
        let says_something = Self { within: None, app: None, ..self.clone() } != Self::default();
        require(says_something, "a target is empty", "Give it a role, name, name_contains, value or css.")?;
        self.within.iter().try_for_each(|within| within.check())
    }
}

impl Expect {
    pub fn check(&self, has_page: bool) -> Result<()> {
        require(self.conditions().next().is_some(), "it has no condition", "List conditions under `all` or `any`.")?;
        require(
            self.within_ms.is_none_or(|ms| ms.0 <= MAX_WAIT_MS),
            "`within_ms` is over ten minutes",
            "Wait for less.",
        )?;
        self.conditions().try_for_each(|condition| {
            require(
                has_page || !condition.needs_a_page(),
                "it looks at a page, but no step opens one",
                "Use `response`.",
            )?;
            if let Condition::Response(is) = condition {
                let says_something = is.status.is_some() || is.body_contains.is_some() || !is.json.is_empty();
                require(says_something, "`response` is empty", "Give status, body_contains or json.")?;
                is.json.keys().try_for_each(|pointer| check_pointer(pointer))?;
            }
            condition.target().into_iter().try_for_each(Target::check)
        })
    }
}
