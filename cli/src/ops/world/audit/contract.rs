//! What a repository asks of its pages: scenarios, and the environments to run them in.

use std::collections::BTreeSet;

use sendonce_actuators::browser::{ColorScheme, Options};
use sendonce_core::document::Document;
use sendonce_core::expect::Expect;
use sendonce_core::spec::{Parameters, Spec, read};
use sendonce_core::step::{Step, Typed};
use sendonce_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::ops::world::store::Name;

const MOST_CASES: usize = 1000;

#[derive(Serialize)]
pub struct Contract {
    pub name: Name,
    pub environments: Vec<(Name, Options)>,
    pub scenarios: Vec<Scenario>,
}

#[derive(Serialize)]
pub struct Scenario {
    pub name: Name,
    /// Whether it is an effect. If not, its writes are stopped.
    pub writes: bool,
    pub spec: Spec,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Head {
    name: Name,
    #[serde(default)]
    environments: Vec<Environment>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Environment {
    name: Name,
    width: Option<Typed<u32>>,
    height: Option<Typed<u32>>,
    locale: Option<String>,
    color_scheme: Option<ColorScheme>,
}

#[derive(Deserialize)]
struct Label {
    name: Name,
    writes: Option<Typed<bool>>,
}

impl Contract {
    /// `only` names the environments to keep, or is empty for all.
    pub fn read(document: &Document, parameters: &Parameters, only: &[Name]) -> Result<Self> {
        let Some(Document::List(scenarios)) = document.get("scenarios") else {
            return Err(refuse("it has no list of `scenarios`"));
        };
        let Head { name, environments } = read(&without(document, &["scenarios"]), parameters).map_err(as_contract)?;
        let mut environments: Vec<_> = environments.into_iter().map(Environment::options).collect();
        if environments.is_empty() {
            environments.push(("default".parse()?, Options::default()));
        }
        let scenario =
            |(document, n)| Scenario::read(document, parameters).map_err(|it| it.at(format!("scenario {n}")));
        let scenarios = scenarios.iter().zip(1..).map(scenario).collect::<Result<Vec<_>>>()?;
        if !(1..=MOST_CASES).contains(&(scenarios.len() * environments.len())) {
            return Err(refuse(format!("scenarios times environments must be 1 to {MOST_CASES}")));
        }
        distinct(environments.iter().map(|(name, _)| name))?;
        distinct(scenarios.iter().map(|scenario| &scenario.name))?;
        if let Some(absent) = only.iter().find(|wanted| environments.iter().all(|(name, _)| name != *wanted)) {
            return Err(refuse(format!("it has no environment {absent}")));
        }
        environments.retain(|(name, _)| only.is_empty() || only.contains(name));
        Ok(Self { name, environments, scenarios })
    }

    pub fn uploads(&self) -> BTreeSet<&str> {
        self.scenarios.iter().flat_map(|scenario| scenario.spec.uploads()).collect()
    }
}

impl Environment {
    fn options(self) -> (Name, Options) {
        let usual = Options::default();
        let options = Options {
            width: self.width.map_or(usual.width, |width| width.0),
            height: self.height.map_or(usual.height, |height| height.0),
            locale: self.locale,
            color_scheme: self.color_scheme.unwrap_or(usual.color_scheme),
        };
        (self.name, options)
    }
}

impl Scenario {
    fn read(document: &Document, parameters: &Parameters) -> Result<Self> {
        let Label { name, writes } = read(document, parameters).map_err(as_contract)?;
        let (Document::Map(mut keys), None) = (without(document, &["name", "writes"]), document.get("id")) else {
            return Err(refuse("a scenario has a `name`, and no `id`"));
        };
        keys.push(("id".into(), Document::Text(name.to_string())));
        let spec = Spec::from_document(&Document::Map(keys), parameters)?;
        let writes = writes.is_some_and(|writes| writes.0);
        let plain = Spec::new(spec.id.clone(), spec.purpose.clone(), spec.steps.clone());
        let asks_for_an_answer = spec.expect.iter().flat_map(Expect::conditions).any(|it| !it.needs_a_page());
        let gets_an_answer = matches!(spec.steps.iter().rfind(|step| step.acts()), Some(Step::Http(_)));
        if spec.expect.is_none() {
            Err(refuse("it has no `expect`, so it could not fail"))
        } else if !writes && (Spec { expect: spec.expect.clone(), ..plain }) != spec {
            Err(refuse("without `writes: true` it may have only `name`, `purpose`, `steps` and `expect`"))
        } else if !writes && asks_for_an_answer && !gets_an_answer {
            Err(refuse("`response` needs `writes: true`, or an `http` step at the end"))
        } else {
            Ok(Self { name, writes, spec })
        }
    }
}

fn without(document: &Document, keys: &[&str]) -> Document {
    let Document::Map(entries) = document else { return document.clone() };
    Document::Map(entries.iter().filter(|(key, _)| !keys.contains(&key.as_str())).cloned().collect())
}

fn distinct<'a>(mut names: impl Iterator<Item = &'a Name>) -> Result<()> {
    let mut met = BTreeSet::new();
    names.find(|name| !met.insert(*name)).map_or(Ok(()), |name| Err(refuse(format!("{name} is named twice"))))
}

fn refuse(message: impl Into<String>) -> Error {
    Error::new("bad_contract", message, "docs/audits.md lists every key.")
}

fn as_contract(error: Error) -> Error {
    if error.code == "bad_effect" { refuse(error.message) } else { error }
}
