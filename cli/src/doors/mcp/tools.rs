//! The tools: one for each common operation, and two that reach all the others.

use std::sync::LazyLock;

use schemars::{JsonSchema, Schema, schema_for};
use sendonce_core::step::Step;
use sendonce_core::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::schema;
use crate::doors::wire::no_params;
use crate::ops::Audience;
use crate::ops::table::{Entry, TABLE};

/// Each of these costs a model its schema on every turn.
const COMMON: [&str; 9] = [
    "surface.open",
    "surface.observe",
    "surface.act",
    "surface.close",
    "effect.run",
    "effect.commit",
    "effect.show",
    "http.read",
    "machine.run",
];

/// Without a word to the contrary, a client must take a tool for destructive, and ask its user at each call.
const READ_ONLY: [&str; 3] = ["surface.observe", "effect.show", "describe"];

const GRAMMAR: &str = "A target matches exactly one element, by any of: ref (from surface_observe), role, name, \
    name_contains, value, css, within (a target). `expect` is {all or any: [ITEM], within_ms?}; an item is \
    {appears: target}, {disappears: target}, {state: {target, value?, checked?}}, {url: glob} or {response: {status?, body_contains?}}. For a password or \
    token write ${secret:NAME}, and the host fills it in (policy.show has the names). Example step: \
    {\"action\":\"fill\",\"target\":{\"role\":\"textbox\",\"name\":\"Amount\"},\"value\":\"12\"}";

pub static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let own = COMMON.iter().filter_map(|name| Entry::for_agents(name).ok()).map(Tool::of);
    let others: Vec<_> = offered().map(|entry| entry.name).filter(|name| !COMMON.contains(name)).collect();
    let general = format!("Calls another operation; `describe` gives its params. They are: {}.", others.join(", "));
    let about = "Gives the full schema of an operation or tool. With no method, says what each operation does.";
    own.chain([
        Tool::new("call", general, &schema_for!(Call), call),
        Tool::new("describe", about.into(), &schema_for!(Describe), describe),
    ])
    .collect()
});

type Translate = dyn Fn(&RawValue) -> Result<Work> + Send + Sync;

/// A tool is a definition, and a way to turn its arguments into work for the table of operations.
pub struct Tool {
    pub definition: rmcp::model::Tool,
    pub work: Box<Translate>,
    /// Turns the method's answer into the tool's.
    pub present: fn(&str, &RawValue) -> rmcp::model::CallToolResult,
}

pub enum Work {
    Perform { method: String, params: Box<RawValue> },
    Say(String),
}

impl Tool {
    pub fn new(
        name: &str,
        about: String,
        arguments: &Schema,
        work: impl Fn(&RawValue) -> Result<Work> + Send + Sync + 'static,
    ) -> Self {
        Self::with_schema(name, about, schema::plain(arguments.as_value()), work)
    }

    /// The schema goes to the client as it is.
    pub fn with_schema(
        name: &str,
        about: String,
        arguments: rmcp::model::JsonObject,
        work: impl Fn(&RawValue) -> Result<Work> + Send + Sync + 'static,
    ) -> Self {
        let mut definition = rmcp::model::Tool::new(tool_name(name), about, arguments);
        definition.annotations = READ_ONLY.contains(&name).then(|| rmcp::model::ToolAnnotations::new().read_only(true));
        Self { definition, work: Box::new(work), present: super::answer::result }
    }

    fn of(entry: &'static Entry) -> Self {
        let more = match entry.name {
            "effect.run" => {
                let actions = schema::actions(schema_for!(Step).as_value());
                format!(" A step is {{action, …fields}}: {actions}. {GRAMMAR}")
            }
            "surface.act" => " Steps, targets and `expect` are as told in effect_run.".into(),
            _ => String::new(),
        };
        Self::new(entry.name, entry.about() + &more, &(entry.params)(), |params| {
            Ok(Work::Perform { method: entry.name.into(), params: params.to_owned() })
        })
    }
}

/// Some clients refuse a dot in a tool's name.
fn tool_name(method: &str) -> String {
    method.replace('.', "_")
}

fn offered() -> impl Iterator<Item = &'static Entry> {
    TABLE.iter().filter(|entry| entry.audience == Audience::Agents)
}

/// A model may name an operation as it names tools.
fn method(name: String) -> String {
    offered().find(|entry| tool_name(entry.name) == name).map_or(name, |entry| entry.name.into())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Call {
    method: String,
    #[serde(default)]
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    params: Option<Box<RawValue>>,
}

fn call(arguments: &RawValue) -> Result<Work> {
    let Call { method: name, params } = read(arguments)?;
    Ok(Work::Perform { method: method(name), params: params.unwrap_or_else(|| no_params().to_owned()) })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Describe {
    method: Option<String>,
}

fn describe(arguments: &RawValue) -> Result<Work> {
    Ok(Work::Say(match read::<Describe>(arguments)?.method {
        Some(name) => (Entry::for_agents(&method(name))?.params)().as_value().to_string(),
        None => offered().map(|entry| format!("{}: {}", entry.name, entry.about())).collect::<Vec<_>>().join("\n"),
    }))
}

fn read<T: DeserializeOwned>(arguments: &RawValue) -> Result<T> {
    serde_json::from_str(arguments.get()).map_err(|why| Error::new("bad_arguments", why.to_string(), "Pass `method`."))
}
