//! Operations by name, for the doors that get JSON.

use std::sync::LazyLock;

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::{Schema, schema_for};
use sendonce_core::{Error, Result, text};
use serde_json::value::{RawValue, to_raw_value};

use super::{Audience, Operation, app, approval, desktop, effect, evidence, machine, storage, surface, world};
use crate::host::Call;

pub static TABLE: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    [
        effect::entries,
        surface::entries,
        machine::entries,
        world::entries,
        desktop::entries,
        app::entries,
        approval::entries,
        evidence::entries,
        storage::entries,
    ]
    .iter()
    .flat_map(|entries| entries())
    .collect()
});

type Perform = for<'a> fn(&'a Call, &'a RawValue) -> BoxFuture<'a, Result<Box<RawValue>>>;

pub struct Entry {
    pub name: &'static str,
    pub audience: Audience,
    pub params: fn() -> Schema,
    pub result: fn() -> Schema,
    pub perform: Perform,
}

impl Entry {
    pub fn of<O: Operation>() -> Self {
        Self {
            name: O::NAME,
            audience: O::AUDIENCE,
            params: || unwrapped(schema_for!(O)),
            result: || unwrapped(schema_for!(O::Output)),
            perform: |call, params| perform::<O>(call, params).boxed(),
        }
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        let unknown = || format!("there is no operation {}", text::quote(&text::clip(name)));
        let entry = TABLE.iter().find(|entry| entry.name == name);
        entry.ok_or_else(|| Error::new("bad_method", unknown(), "`sendonce operations` lists them."))
    }

    /// What a door offers this client.
    pub fn offered(name: &str, call: &Call) -> Result<&'static Self> {
        let is_approval = [approval::Statement::NAME, approval::Grant::NAME].contains(&name);
        if is_approval && call.takes_approvals { Self::named(name) } else { Self::for_agents(name) }
    }

    pub fn for_agents(name: &str) -> Result<&'static Self> {
        let entry = Self::named(name)?;
        if entry.audience != Audience::Agents {
            let hint = "Ask a person who can run `sendonce` on the host.";
            return Err(Error::new("bad_method", format!("{name} is only for operators"), hint));
        }
        Ok(entry)
    }

    pub fn about(&self) -> String {
        (self.params)().get("description").and_then(|text| text.as_str()).unwrap_or_default().replace('\n', " ")
    }
}

/// A type that wraps another has only a `$ref`. Clients look for its fields at the root.
fn unwrapped(mut schema: Schema) -> Schema {
    while let Some(path) = schema.remove("$ref") {
        let inner = path.as_str().and_then(|path| schema.pointer(path)?.as_object().cloned());
        for (key, value) in inner.into_iter().flatten() {
            schema.ensure_object().entry(key).or_insert(value);
        }
    }
    schema
}

async fn perform<O: Operation>(call: &Call, params: &RawValue) -> Result<Box<RawValue>> {
    let refuse =
        |why| Error::new("bad_params", format!("{}: {why}", O::NAME), "`sendonce operations --json` has the schemas.");
    let answer = call.perform(serde_json::from_str::<O>(params.get()).map_err(refuse)?).await?;
    to_raw_value(&answer)
        .map_err(|why| Error::new("internal", format!("the answer is not JSON: {why}"), "Report this."))
}
