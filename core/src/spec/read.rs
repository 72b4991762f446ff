//! From a document to a typed value, with parameters filled in.
//!
//! Parameters are filled in after parsing, and escaped for where they land, so a value can never add a key, a path
//! segment or a secret.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::document::{Document, is_json_number};
use crate::template::{Template, missing_parameter};
use crate::{Error, Result, text};

pub type Parameters = BTreeMap<String, String>;

const URL_PART: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn read<T: DeserializeOwned>(document: &Document, parameters: &Parameters) -> Result<T> {
    let value = Filler(parameters).value(document, Place::Structure)?;
    serde_path_to_error::deserialize(value).map_err(|why| {
        // Serde lists every key that it knows, and this one is the host's alone.
        let message = why.inner().to_string().replace(", `held_by`", "");
        // One of our own errors comes through serde as text, with its code at the end.
        let coded = message.strip_suffix(')').and_then(|text| text.rsplit_once(" (bad_"));
        let message = coded.map_or(&*message, |(cause, _)| cause);
        let error = Error::new("bad_effect", message, "docs/effects.md lists every key and step.");
        if why.path().iter().len() == 0 { error } else { error.at(why.path()) }
    })
}

/// The parameters that a document uses.
pub fn parameter_names(document: &Document) -> BTreeSet<String> {
    let in_text = |source: &str| {
        let mut names = BTreeSet::new();
        let _ = Template::parse(source, |name, _| {
            names.insert(name.trim_start_matches("number:").to_owned());
            Ok(String::new())
        });
        names
    };
    match document {
        Document::Bare(text) | Document::Text(text) => in_text(text),
        Document::List(items) => items.iter().flat_map(parameter_names).collect(),
        Document::Map(entries) => {
            entries.iter().flat_map(|(key, value)| in_text(key).into_iter().chain(parameter_names(value))).collect()
        }
    }
}

/// Where in an effect a value stands, which decides how it is read.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Structure,
    Names,
    Shows,
    Show,
    /// A URL that can hold no secret.
    PlainUrl,
    Steps,
    Step,
    Response,
    Template,
    Url,
    JsonTemplate,
    Pointers,
    Json,
}

impl Place {
    fn inside(self, key: &str) -> Self {
        match (self, key) {
            (Self::Structure, "steps") => Self::Steps,
            (Self::Structure, "vary" | "follow_ups") => Self::Names,
            (Self::Structure, "response") => Self::Response,
            (Self::Structure, "shows") => Self::Shows,
            (Self::Shows, _) => Self::Show,
            (Self::Show, "url") => Self::PlainUrl,
            (Self::Steps, _) => Self::Step,
            (Self::Step, "url") => Self::Url,
            (Self::Step, "value" | "text" | "return" | "headers" | "form" | "body") | (Self::Template, _) => {
                Self::Template
            }
            (Self::Step, "json" | "input") => Self::JsonTemplate,
            (Self::Response, "json") => Self::Pointers,
            (Self::Pointers, _) => Self::Json,
            _ => Self::Structure,
        }
    }
}

struct Filler<'a>(&'a Parameters);

impl Filler<'_> {
    fn value(&self, document: &Document, place: Place) -> Result<Value> {
        Ok(match (document, place) {
            (_, Place::Json | Place::JsonTemplate) => self.json(document, place)?.to_json().into(),
            (Document::Bare(text) | Document::Text(text), Place::Names) => vec![self.text(text, place)?].into(),
            (Document::Bare(text) | Document::Text(text), _) => self.text(text, place)?.into(),
            (Document::List(items), _) => {
                items.iter().map(|item| self.value(item, place.inside(""))).collect::<Result<_>>()?
            }
            (Document::Map(entries), _) => {
                let is_data = |key| matches!(place, Place::Template | Place::Pointers) || key == "value";
                let given = entries.iter().filter(|(key, value)| is_data(key.as_str()) || !value.is_null());
                given.map(|(key, value)| Ok((key, self.value(value, place.inside(key))?))).collect::<Result<_>>()?
            }
        })
    }

    fn json(&self, document: &Document, place: Place) -> Result<Document> {
        Ok(match document {
            Document::Bare(text) | Document::Text(text) if text.contains("${") => {
                match text.strip_prefix("${number:").and_then(|rest| rest.strip_suffix('}')) {
                    Some(name) => Document::Bare(self.number(name)?),
                    None => Document::Text(self.text(text, place)?),
                }
            }
            Document::Bare(_) | Document::Text(_) => document.clone(),
            Document::List(items) => {
                Document::List(items.iter().map(|item| self.json(item, place)).collect::<Result<_>>()?)
            }
            Document::Map(entries) => {
                let entry = |(key, value): &(String, _)| Ok((self.text(key, place)?, self.json(value, place)?));
                Document::Map(entries.iter().map(entry).collect::<Result<_>>()?)
            }
        })
    }

    fn text(&self, source: &str, place: Place) -> Result<String> {
        let template = Template::parse(source, |name, before| {
            let value = self.parameter(name)?;
            let past_the_host = before.split_once("://").is_some_and(|(_, rest)| rest.contains(['/', '?']));
            match value {
                _ if !matches!(place, Place::Url | Place::PlainUrl) || !past_the_host => Ok(value.into()),
                "." | ".." => Err(bad_parameter(name, value, "a part of a URL")),
                _ => Ok(utf8_percent_encode(value, URL_PART).to_string()),
            }
        })?;
        if matches!(place, Place::Template | Place::Url | Place::JsonTemplate) {
            Ok(template.into())
        } else {
            template.plain()
        }
    }

    fn number(&self, name: &str) -> Result<String> {
        let value = self.parameter(name)?;
        if is_json_number(value) { Ok(value.into()) } else { Err(bad_parameter(name, value, "a JSON number")) }
    }

    fn parameter(&self, name: &str) -> Result<&str> {
        self.0.get(name).map(String::as_str).ok_or_else(|| missing_parameter(name))
    }
}

fn bad_parameter(name: &str, value: &str, wanted: &str) -> Error {
    let message = format!("the parameter `{name}` is {}, which cannot be {wanted}", text::quote(&text::clip(value)));
    Error::new("bad_parameter", message, "Correct the value.")
}
