//! Reads the values of a manifest, noting each fault with its place instead of stopping at the first.

use std::cell::RefCell;

use sendonce_core::document::Document;
use sendonce_core::text;

pub type Faults = RefCell<Vec<(Vec<String>, String)>>;

/// A value that may be absent.
#[derive(Clone)]
pub struct Node<'a> {
    value: Option<&'a Document>,
    path: Vec<String>,
    faults: &'a Faults,
}

impl<'a> Node<'a> {
    pub fn root(document: &'a Document, faults: &'a Faults) -> Self {
        Self { value: Some(document), path: Vec::new(), faults }
    }

    pub fn fault(&self, why: impl Into<String>) {
        self.faults.borrow_mut().push((self.path.clone(), why.into()));
    }

    pub fn get(&self, key: &str) -> Self {
        let value = self.value.and_then(|value| value.get(key)).filter(|value| !value.is_null());
        Self { value, path: [&self.path[..], &[key.into()]].concat(), faults: self.faults }
    }

    pub fn required(self) -> Self {
        if self.value.is_none() {
            self.fault("is missing");
        }
        self
    }

    pub fn keys(&self) -> Vec<&'a str> {
        let keys = |value: &'a Document| match value {
            Document::Map(entries) => Some(entries.iter().map(|(key, _)| &**key).collect()),
            _ => None,
        };
        self.read("a mapping", keys).unwrap_or_default()
    }

    /// A mistyped key would otherwise drop a limit or a governor without a word.
    pub fn only(&self, known: &[&str]) {
        for key in self.keys().into_iter().filter(|key| !known.contains(key)) {
            self.get(key).fault(format!("is not one of {}", known.join(", ")));
        }
    }

    pub fn items(&self) -> Vec<Self> {
        let length = self.read("a list", |value| if let Document::List(all) = value { Some(all.len()) } else { None });
        (0..length.unwrap_or(0)).map(|index| self.get(&index.to_string()).required()).collect()
    }

    pub fn text(&self, what: &str, fits: impl Fn(&str) -> bool) -> Option<&'a str> {
        self.read(what, |value| value.scalar().filter(|text| fits(text)))
    }

    pub fn flag(&self) -> bool {
        self.bare("true or false", |_| true).unwrap_or(false)
    }

    /// A number or a flag, with no quotes around it.
    pub fn bare<T: std::str::FromStr>(&self, what: &str, fits: impl Fn(&T) -> bool) -> Option<T> {
        self.read(what, |value| if let Document::Bare(text) = value { text.parse().ok().filter(fits) } else { None })
    }

    fn read<T>(&self, what: &str, read: impl FnOnce(&'a Document) -> Option<T>) -> Option<T> {
        let found = read(self.value?);
        if found.is_none() {
            self.fault(format!("must be {what}, not {}", text::clip(&self.value?.to_json())));
        }
        found
    }
}
