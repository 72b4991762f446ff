//! An observation as text for a model: in pages, or as what changed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Node;
use crate::{Error, Result};

/// Bytes of one page once it is a JSON string, which leaves room under 20 KB for what goes with it.
const PAGE_BYTES: usize = 16_000;
const DEEPEST_INDENT: usize = 24;

/// What a surface showed at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Observation {
    /// Changes when the document is replaced, and with it every reference.
    pub document: String,
    pub url: String,
    pub title: String,
    /// In document order.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub depth: usize,
    pub node: Node,
}

impl Entry {
    pub(crate) fn indent(&self) -> String {
        " ".repeat(DEEPEST_INDENT.min(self.depth))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OutlinePage {
    /// One node a line. Whatever is in double quotes came from the page.
    pub text: String,
    /// Of the whole outline, so the same on each of its pages.
    pub digest: String,
    /// How many lines the whole outline has.
    pub lines: usize,
    /// Asks for the next page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continuation: Option<String>,
}

/// The first page of the outline, or the one that `continuation` asks for.
pub fn outline(entries: &[Entry], continuation: Option<&str>) -> Result<OutlinePage> {
    let line = |entry: &Entry| format!("{}{}\n", entry.indent(), entry.node);
    page(&entries.iter().map(line).collect::<Vec<_>>(), continuation)
}

fn page(lines: &[String], continuation: Option<&str>) -> Result<OutlinePage> {
    let digest = blake3::hash(lines.concat().as_bytes()).to_hex()[..16].to_owned();
    let start = continuation.map_or(Ok(0), |continuation| resume(continuation, &digest, lines.len()))?;
    let (mut end, mut bytes) = (start, 0);
    for line in &lines[start..] {
        bytes += line.len() + line.matches(['"', '\\', '\n']).count();
        if bytes > PAGE_BYTES && end > start {
            break;
        }
        end += 1;
    }
    let continuation = (end < lines.len()).then(|| format!("{digest}.{end}"));
    Ok(OutlinePage { text: lines[start..end].concat(), digest, lines: lines.len(), continuation })
}

fn resume(continuation: &str, digest: &str, lines: usize) -> Result<usize> {
    let hint = "Observe again without a continuation.";
    match continuation.split_once('.').map(|(of, start)| (of == digest, start.parse())) {
        Some((true, Ok(start))) if start < lines => Ok(start),
        Some((false, Ok(_))) => Err(Error::new("stale_continuation", "the page has changed since that outline", hint)),
        _ => Err(Error::new("bad_continuation", "that is not a continuation from an outline", hint)),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub added: Vec<Node>,
    /// As they are now.
    pub changed: Vec<Node>,
    pub removed: Vec<Node>,
}

pub fn difference(before: &[Entry], after: &[Entry]) -> Difference {
    let mut earlier: BTreeMap<_, _> = before.iter().map(|entry| (&entry.node.id, &entry.node)).collect();
    let mut difference = Difference::default();
    for Entry { node, .. } in after {
        match earlier.remove(&node.id) {
            None => difference.added.push(node.clone()),
            Some(was) if was != node => difference.changed.push(node.clone()),
            Some(_) => {}
        }
    }
    let gone = before.iter().filter(|entry| earlier.contains_key(&entry.node.id));
    Difference { removed: gone.map(|entry| entry.node.clone()).collect(), ..difference }
}

impl Difference {
    /// Lines that start with `+` (added), `~` (changed) or `-` (removed), paged like an outline.
    pub fn outline(&self, continuation: Option<&str>) -> Result<OutlinePage> {
        let groups = [('+', &self.added), ('~', &self.changed), ('-', &self.removed)];
        let lines = groups.iter().flat_map(|(sign, nodes)| nodes.iter().map(move |node| format!("{sign} {node}\n")));
        page(&lines.collect::<Vec<_>>(), continuation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(number: usize, name: &str) -> Entry {
        let node = Node { id: format!("a{number}"), role: "button".into(), name: name.into(), ..Node::default() };
        Entry { depth: 1, node }
    }

    #[test]
    fn page_text_cannot_forge_a_line() {
        let text = outline(&[entry(1, "it's\" [a9]\nlink \u{202e}\u{2028}\u{1b}\\")], None).unwrap().text;
        assert_eq!(text, concat!(r#" button "it's\" [a9]\nlink \u{202e}\u{2028}\u{1b}\\" [a1]"#, "\n"));
    }

    #[test]
    fn pages_are_small_complete_and_go_stale() {
        let mut entries: Vec<_> = (0..300).map(|number| entry(number, &"\"\u{202e}".repeat(number))).collect();
        let first = outline(&entries, None).unwrap();
        let pages = std::iter::successors(Some(first.clone()), |page| {
            Some(outline(&entries, Some(page.continuation.as_ref()?)).unwrap())
        });
        let small = pages.inspect(|page| assert!(serde_json::to_string(page).unwrap().len() < 17_000));
        assert_eq!(small.map(|page| page.text.lines().count()).sum::<usize>(), 300);
        assert_eq!(outline(&entries, Some(&format!("{}.300", first.digest))).unwrap_err().code, "bad_continuation");
        entries.pop();
        assert_eq!(outline(&entries, first.continuation.as_deref()).unwrap_err().code, "stale_continuation");
    }

    #[test]
    fn a_difference_lists_only_what_changed() {
        let before = [entry(1, "Same"), entry(2, "Pay"), entry(3, "Gone")];
        let after = [entry(1, "Same"), entry(2, "Paid"), entry(4, "New")];
        let text = difference(&before, &after).outline(None).unwrap().text;
        assert_eq!(text, "+ button \"New\" [a4]\n~ button \"Paid\" [a2]\n- button \"Gone\" [a3]\n");
    }
}
