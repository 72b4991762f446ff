//! JSON and YAML as they were typed: `120.00` keeps its zeros, keys keep their order, and a repeated key is refused.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle};
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Error, Result, text};

pub const MAX_DEPTH: usize = 64;
/// Bounds what YAML aliases may expand to, in bytes.
const MAX_EXPANSION: usize = 32 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Document {
    /// A JSON number, `true`, `false` or `null`, or any unquoted YAML scalar.
    Bare(String),
    Text(String),
    List(Vec<Document>),
    Map(Vec<(String, Document)>),
}

impl Document {
    pub fn parse(source: &str) -> Result<Self> {
        // JSON is YAML but for tabs and surrogate pairs.
        match serde_json::from_str(source) {
            Ok(json) => Self::from_raw(json, 0),
            Err(_) if is_json_but_for_its_numbers(source) => {
                let hint = "Put a number or null there, or quotes around it if it is text.";
                Err(Error::new("bad_document", "JSON has no NaN or Infinity", hint))
            }
            Err(_) => Yaml::read(source),
        }
    }

    pub fn from_json(source: &str) -> Result<Self> {
        Self::from_raw(serde_json::from_str(source).map_err(syntax)?, 0)
    }

    /// Whether valid JSON is nested no deeper than a document may be.
    pub fn fits_depth(json: &str) -> bool {
        let (mut depth, mut quoted, mut escaped) = (0, false, false);
        json.bytes().all(|byte| {
            match byte {
                _ if std::mem::take(&mut escaped) => {}
                b'\\' => escaped = true,
                b'"' => quoted = !quoted,
                b'[' | b'{' if !quoted => depth += 1,
                b']' | b'}' if !quoted => depth -= 1,
                _ => {}
            }
            depth <= MAX_DEPTH
        })
    }

    fn from_raw(json: &RawValue, depth: usize) -> Result<Self> {
        check_depth(depth)?;
        let source = json.get();
        let inner = |json| Self::from_raw(json, depth + 1);
        match source.as_bytes().first() {
            Some(b'"') => serde_json::from_str(source).map(Self::Text).map_err(syntax),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(source).map_err(syntax)?;
                items.into_iter().map(inner).collect::<Result<_>>().map(Self::List)
            }
            Some(b'{') => {
                let mut reader = serde_json::Deserializer::from_str(source);
                let entries = serde::Deserializer::deserialize_map(&mut reader, Entries).map_err(syntax)?;
                Self::map(entries.into_iter().map(|(key, value)| Ok((key, inner(value)?))).collect::<Result<_>>()?)
            }
            _ => Ok(Self::Bare(source.into())),
        }
    }

    fn map(entries: Vec<(String, Self)>) -> Result<Self> {
        let mut seen = HashSet::new();
        match entries.iter().find(|(key, _)| !seen.insert(key)) {
            Some((key, _)) => {
                let message = format!("the key {} is repeated", text::quote(&text::clip(key)));
                Err(Error::new("bad_document", message, "Keep one: servers disagree on which of the two counts."))
            }
            None => Ok(Self::Map(entries)),
        }
    }

    pub fn scalar(&self) -> Option<&str> {
        match self {
            Self::Bare(text) | Self::Text(text) => Some(text),
            Self::List(_) | Self::Map(_) => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Map(entries) => entries.iter().find(|(name, _)| name == key).map(|(_, value)| value),
            Self::List(items) => items.get(key.parse::<usize>().ok()?),
            Self::Bare(_) | Self::Text(_) => None,
        }
    }

    pub fn pointer(&self, pointer: &str) -> Option<&Self> {
        pointer.split('/').skip(1).try_fold(self, |inner, key| inner.get(&key.replace("~1", "/").replace("~0", "~")))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Bare(text) if matches!(text.as_str(), "" | "~" | "null"))
    }

    /// Equality of JSON values: `120.00` is `120`, and the order of keys does not matter.
    pub fn means(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bare(a), Self::Bare(b)) => match (a.parse::<i128>(), b.parse::<i128>()) {
                (Ok(a), Ok(b)) => a == b,
                _ => a == b || a.parse::<f64>().is_ok_and(|a| b.parse() == Ok(a)),
            },
            (Self::List(a), Self::List(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.means(b)),
            (Self::Map(a), Self::Map(b)) => {
                a.len() == b.len() && a.iter().all(|(key, a)| other.get(key).is_some_and(|b| a.means(b)))
            }
            _ => self == other,
        }
    }

    pub fn to_json(&self) -> String {
        let joined = |parts: Vec<String>| parts.join(",");
        let string = |text: &str| serde_json::Value::from(text).to_string();
        match self {
            _ if self.is_null() => "null".into(),
            Self::Bare(text) if is_json_number(text) || text == "true" || text == "false" => text.clone(),
            Self::Bare(text) | Self::Text(text) => string(text),
            Self::List(items) => format!("[{}]", joined(items.iter().map(Self::to_json).collect())),
            Self::Map(entries) => {
                let entry = |(key, value): &(String, Self)| format!("{}:{}", string(key), value.to_json());
                format!("{{{}}}", joined(entries.iter().map(entry).collect()))
            }
        }
    }

    /// Its depth, and roughly its size in memory.
    fn measure(&self) -> (usize, usize) {
        let around = |(depth, size): (usize, usize), (inner, more): (usize, usize)| (depth.max(inner + 1), size + more);
        match self {
            Self::Bare(text) | Self::Text(text) => (0, 32 + text.len()),
            Self::List(items) => items.iter().map(Self::measure).fold((0, 32), around),
            Self::Map(entries) => {
                let keys: usize = entries.iter().map(|(key, _)| key.len()).sum();
                entries.iter().map(|(_, value)| value.measure()).fold((0, 32 + keys), around)
            }
        }
    }
}

pub fn is_json_number(text: &str) -> bool {
    text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        && serde_json::from_str::<&RawValue>(text).is_ok_and(|json| json.get() == text)
}

/// Python writes these into JSON, and YAML would read them as text.
fn is_json_but_for_its_numbers(source: &str) -> bool {
    source.trim_start().starts_with('{')
        && serde_json::from_str::<&RawValue>(&source.replace("NaN", "0").replace("Infinity", "0")).is_ok()
}

fn syntax(why: impl std::fmt::Display) -> Error {
    let hint = "Fix the syntax there. Inside YAML's { } and [ ], put quotes around URLs and ${…}.";
    Error::new("bad_document", format!("not valid JSON or YAML: {why}"), hint)
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::new("bad_document", format!("nested deeper than {MAX_DEPTH} levels"), "Flatten it."));
    }
    Ok(())
}

struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

struct Yaml<'a> {
    events: Parser<'a, saphyr_parser::StrInput<'a>>,
    anchors: HashMap<usize, Document>,
    expanded: usize,
}

impl Yaml<'_> {
    fn read(source: &str) -> Result<Document> {
        let mut yaml = Yaml { events: Parser::new_from_str(source), anchors: HashMap::new(), expanded: 0 };
        let first = yaml.node(0)?.ok_or_else(|| Error::new("bad_document", "the file is empty", "Add its content."))?;
        match yaml.node(0)? {
            Some(second) if !second.is_null() => Err(syntax("there is a second document after `---`")),
            _ => Ok(first),
        }
    }

    /// The next node, or `None` at the end of what holds it.
    fn node(&mut self, depth: usize) -> Result<Option<Document>> {
        check_depth(depth)?;
        let Some((event, span)) = self.events.next_event().transpose().map_err(syntax)? else { return Ok(None) };
        let (node, anchor) = match event {
            Event::Nothing | Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {
                return self.node(depth);
            }
            Event::StreamEnd | Event::SequenceEnd | Event::MappingEnd => return Ok(None),
            Event::Scalar(text, ScalarStyle::Plain, anchor, None) => (Document::Bare(text.into()), anchor),
            Event::Scalar(text, _, anchor, _) => (Document::Text(text.into()), anchor),
            Event::Alias(anchor) => {
                let node =
                    self.anchors.get(&anchor).ok_or_else(|| syntax("an alias is inside its own anchor"))?.clone();
                self.count(&node, depth)?;
                (node, 0)
            }
            Event::SequenceStart(anchor, _) => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose()).collect::<Result<_>>()?;
                (Document::List(items), anchor)
            }
            Event::MappingStart(anchor, _) => {
                let line = format!("in the mapping at line {}", span.start.line());
                let mut entries = Vec::new();
                while let Some(key) = self.node(depth + 1)? {
                    let key = key.scalar().ok_or_else(|| syntax(format!("a key {line} is not text")))?.to_owned();
                    entries.extend(self.node(depth + 1)?.map(|value| (key, value)));
                }
                (Document::map(entries).map_err(|error| error.at(line))?, anchor)
            }
        };
        if anchor != 0 {
            self.count(&node, depth)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn count(&mut self, copy: &Document, depth: usize) -> Result<()> {
        let (inner, size) = copy.measure();
        self.expanded += size;
        if self.expanded > MAX_EXPANSION {
            return Err(Error::new("bad_document", "its aliases expand past 32 MiB", "Use fewer aliases."));
        }
        check_depth(depth + inner)
    }
}
