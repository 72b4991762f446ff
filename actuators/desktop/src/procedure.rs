//! Procedure files.

use std::path::Path;

use sendonce_core::document::Document;
use sendonce_core::expect::Expect;
use sendonce_core::id::EffectId;
use sendonce_core::spec::{Parameters, read};
use sendonce_core::step::desktop::{Common, DesktopStep, Kind, Mode, Return, Text};
use sendonce_core::step::{Step, Typed};
use sendonce_core::template::{Template, missing_parameter};
use sendonce_core::{Error, Result, text};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Procedure {
    pub id: Option<EffectId>,
    #[serde(default, alias = "purpose")]
    pub description: String,
    /// They end with the one that returns the result.
    pub steps: Vec<Step>,
    pub expect: Option<Expect>,
    verify_mode: Option<Mode>,
    requires_user_action: Option<Typed<bool>>,
    user_action_prompt: Option<String>,
}

impl Procedure {
    /// Whether the document is a procedure rather than an effect.
    pub fn is_one(document: &Document) -> bool {
        let own = ["description", "verify_mode", "return", "requires_user_action"];
        let is_on_the_desktop = |step: &Document| {
            ["sensor", "verify"].iter().any(|key| step.get(key).is_some())
                || step.pointer("/target/app").is_some()
                || step.get("target").is_none()
                    && step
                        .get("action")
                        .and_then(Document::scalar)
                        .is_some_and(|action| !["open", "http", "call", "wait"].contains(&action))
        };
        let steps = if let Some(Document::List(steps)) = document.get("steps") { &steps[..] } else { &[] };
        let is_for_the_web = |step: &Document| ["url", "export"].iter().any(|key| step.get(key).is_some());
        !steps.iter().any(is_for_the_web)
            && (own.iter().any(|key| document.get(key).is_some())
                || document.get("id").is_none() && steps.iter().any(is_on_the_desktop))
    }

    /// `mode` is for verifiers where neither they nor the file give one.
    pub fn read(document: &Document, parameters: &Parameters, mode: Option<Mode>) -> Result<Self> {
        let mut parameters = parameters.clone();
        if let Some(name) =
            parameters.get("filepath").and_then(|path| Path::new(path).file_name()?.to_str()).map(String::from)
        {
            parameters.entry("clip_basename".into()).or_insert(name);
        }
        let Document::Map(mut keys) = document.clone() else {
            return Err(Error::new("bad_effect", "a procedure is an object with `steps`", "See docs/desktop.md."));
        };
        let mut saved = Vec::new();
        keys.retain(|(key, _)| !["return", "$schema"].contains(&key.as_str()));
        for (key, value) in &mut keys {
            match (key.as_str(), value) {
                ("steps", Document::List(steps)) => steps.iter_mut().for_each(|step| defer(step, &mut saved)),
                // Descriptions name parameters to explain them.
                ("description", Document::Bare(text) | Document::Text(text)) => *text = text.replace("${", "${$}{"),
                _ => {}
            }
        }
        let mut procedure: Self = read(&Document::Map(keys), &parameters).map_err(|error| {
            match saved.iter().find(|name| error.message.contains(&missing_parameter(name).message)) {
                Some(name) => too_late(name),
                None if error.code == "bad_effect" => {
                    Error { hint: "docs/desktop.md lists every key and step.".into(), ..error }
                }
                None => error,
            }
        })?;
        let mode = procedure.verify_mode.or(mode);
        for step in &mut procedure.steps {
            if let Step::Desktop(step) = step
                && let Kind::Verify(_) = step.kind
            {
                step.common.mode = step.common.mode.or(mode);
            }
        }
        let result = document.get("return").map_or(r#"{"success":true}"#.into(), Document::to_json);
        let kind = Kind::Return(Return {
            r#return: result_text(&result, &saved, &parameters).map_err(|error| error.at("return"))?,
        });
        procedure.steps.push(Step::Desktop(DesktopStep { kind, common: Common::default() }.into()));
        Step::check_all(&procedure.steps)?;
        procedure.expect.iter().try_for_each(|expect| expect.check(true))?;
        Ok(procedure)
    }

    /// What a person must do before the steps run.
    pub fn prompt(&self) -> Option<&str> {
        let prompt = self.user_action_prompt.as_deref().unwrap_or("Get the app ready for this procedure.");
        (self.requires_user_action == Some(Typed(true))).then_some(prompt)
    }
}

fn too_late(name: &str) -> Error {
    let hint =
        "An approver must know the app, keys and place. Use it in `text`, `value`, `return` or an element's title.";
    Error::new("bad_effect", format!("what a sensor saves as {} cannot be used there", text::quote(name)), hint)
}

/// Keeps saved names in a step's text from being taken for parameters, and notes the name that the step saves.
fn defer(step: &mut Document, saved: &mut Vec<String>) {
    let Document::Map(keys) = step else { return };
    for (key, value) in keys {
        match (key.as_str(), value) {
            ("text" | "value", value) => *value = in_parts(value, saved).unwrap_or_else(|| value.clone()),
            ("element_ref", Document::Map(keys)) => {
                let describing = keys.iter().filter(|(key, _)| ["title", "title_contains", "value"].contains(&&**key));
                let later: Vec<_> =
                    describing.filter_map(|(key, it)| Some((key.clone(), in_parts(it, saved)?))).collect();
                keys.retain(|(key, _)| later.iter().all(|(moved, _)| moved != key));
                keys.extend((!later.is_empty()).then(|| ("later".into(), Document::Map(later))));
            }
            _ => {}
        }
    }
    saved.extend(step.get("save_as").and_then(Document::scalar).map(Into::into));
}

/// `None` if the text holds no saved name.
fn in_parts(text: &Document, saved: &[String]) -> Option<Document> {
    let part = |part: Part| match part {
        Part::Source(source) => Document::Text(source.into()),
        Part::Saved(name) => Document::Map(vec![("saved".into(), Document::Text(name.into()))]),
    };
    let parts = split(text.scalar()?, saved);
    (parts.len() > 1).then(|| Document::List(parts.into_iter().map(part).collect()))
}

fn result_text(json: &str, saved: &[String], parameters: &Parameters) -> Result<Text> {
    let escaped =
        |name: &str, _: &str| parameters.get(name).map(|value| in_json(value)).ok_or_else(|| missing_parameter(name));
    let part = |part| match part {
        Part::Source(source) => Template::parse(source, escaped).map(Text::Known),
        Part::Saved(name) => Ok(Text::Saved { saved: name.into() }),
    };
    let mut parts = split(json, saved).into_iter().map(part).collect::<Result<Vec<_>>>()?;
    Ok(if parts.len() == 1 { parts.remove(0) } else { Text::Joined(parts) })
}

/// The text as it stands between a JSON string's quotes.
pub(crate) fn in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

enum Part<'a> {
    Source(&'a str),
    Saved(&'a str),
}

fn split<'a>(source: &'a str, saved: &[String]) -> Vec<Part<'a>> {
    let (mut parts, mut from) = (Vec::new(), 0);
    for (at, _) in source.match_indices("${") {
        let is_it = |name: &&String| source[at + 2..].strip_prefix(*name).is_some_and(|rest| rest.starts_with('}'));
        if let Some(name) = saved.iter().find(is_it).filter(|_| at >= from) {
            parts.extend([Part::Source(&source[from..at]), Part::Saved(&source[at + 2..][..name.len()])]);
            from = at + name.len() + 3;
        }
    }
    parts.push(Part::Source(&source[from..]));
    parts
}
