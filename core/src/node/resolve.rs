//! Which nodes a target means, and what to say when that is not exactly one.

use std::collections::BTreeSet;

use super::{Node, fold, quote};
use crate::step::Target;
use crate::text::clip_to;
use crate::{Error, Result};

/// How a redacted secret starts.
const MASK: &str = "${secret:";
const LISTED: usize = 5;
const DEEPEST_WITHIN: usize = 8;

/// A node that a surface offers for a target, with its secrets redacted and its name folded.
///
/// The surface applies `css` and `ref` itself. It may leave out nodes that cannot match.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    pub node: Node,
    /// The name before a style changed its case, by which the node also goes.
    pub written: Option<String>,
    /// Ids, nearest first.
    pub ancestors: Vec<String>,
    /// The ids of the nodes whose text gives this one its name.
    pub labels: Vec<String>,
}

/// Refuses a target that would match everything.
pub fn check_target(target: &Target) -> Result<()> {
    for (depth, part) in std::iter::successors(Some(target), |part| part.within.as_deref()).enumerate() {
        if depth > DEEPEST_WITHIN {
            let message = format!("`within` is nested more than {DEEPEST_WITHIN} deep");
            return Err(Error::new("bad_target", message, "Name the nearest container that is unique."));
        }
        if (Target { within: None, ..part.clone() }) == Target::default() {
            let hint = "Give it a role, name, name_contains, value, css or ref.";
            return Err(Error::new("bad_target", format!("the target {part} describes nothing"), hint));
        }
    }
    Ok(())
}

/// One spelling for the roles that ARIA has two of.
pub fn canonical_role(role: &str) -> String {
    match role.trim().to_lowercase().as_str() {
        "image" => "img".into(),
        "presentation" => "none".into(),
        role => role.into(),
    }
}

/// Whether the text has a redacted secret in it.
pub fn shows_secret(text: &str) -> bool {
    text.contains(MASK)
}

/// The candidates that the target means. `containers` are the matches of its `within`.
pub fn matching(target: &Target, mut candidates: Vec<Candidate>, containers: &[Candidate]) -> Vec<Candidate> {
    let role = target.role.as_deref().map(canonical_role);
    let [name, part, value] =
        [&target.name, &target.name_contains, &target.value].map(|text| text.as_deref().map(fold));
    let containers = ids(containers.iter());
    candidates.retain(|Candidate { node, written, ancestors, .. }| {
        let names = || written.iter().chain([&node.name]);
        role.as_ref().is_none_or(|role| *role == node.role)
            && name.as_ref().is_none_or(|name| names().any(|own| own == name))
            && part.as_ref().is_none_or(|part| names().any(|own| contains(own, part)))
            && value.as_ref().is_none_or(|value| node.value.as_deref().map(fold).as_ref() == Some(value))
            && (target.within.is_none() || ancestors.iter().any(|id| containers.contains(id)))
    });
    if role.is_none() && target.css.is_none() {
        keep_one_for_each_text(&mut candidates);
    }
    candidates
}

/// A mask's own letters match nothing: a surface narrows by the real text, so they would tell what the secret holds.
fn contains(name: &str, part: &str) -> bool {
    if shows_secret(part) {
        return name.contains(part);
    }
    let mut pieces = name.split(MASK);
    pieces.next().is_some_and(|first| first.contains(part))
        || pieces.any(|piece| piece.split_once('}').map_or(piece, |(_, after)| after).contains(part))
}

/// One piece of text is shared by its element, that element's ancestors and the control that it labels.
fn keep_one_for_each_text(matches: &mut Vec<Candidate>) {
    let controls = ids(matches.iter().filter(|each| each.node.is_control()));
    matches.retain(|each| each.node.is_control() || !each.ancestors.iter().any(|id| controls.contains(id)));
    let outer: BTreeSet<String> = matches.iter().flat_map(|each| &each.ancestors).cloned().collect();
    matches.retain(|each| !outer.contains(&each.node.id));
    let labels: BTreeSet<String> = matches.iter().flat_map(|each| &each.labels).cloned().collect();
    let is_label = |each: &Candidate| each.ancestors.iter().chain([&each.node.id]).any(|id| labels.contains(id));
    matches.retain(|each| each.node.is_control() || !each.labels.is_empty() || !is_label(each));
}

fn ids<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> BTreeSet<String> {
    candidates.map(|each| each.node.id.clone()).collect()
}

/// The only match. `around` improves the error: the surface's nodes if nothing matched, else the matches' ancestors.
pub fn exactly_one(target: &Target, matches: &[Candidate], around: &[Node]) -> Result<Node> {
    match matches {
        [only] => Ok(only.node.clone()),
        [] => Err(not_found(target, around)),
        _ => Err(ambiguous(target, matches, around)),
    }
}

fn not_found(target: &Target, nodes: &[Node]) -> Error {
    let wanted = pairs(target.name.as_ref().or(target.name_contains.as_ref()).map_or("", String::as_str));
    let role = target.role.as_deref().map(canonical_role);
    let nearness = |node: &Node| {
        let found = pairs(&node.name);
        let shared = 200 * wanted.intersection(&found).count() / (wanted.len() + found.len()).max(1);
        shared + 40 * usize::from(role.as_ref() == Some(&node.role)) + 10 * usize::from(node.is_control())
    };
    let mut nearest: Vec<_> = nodes.iter().map(|node| (nearness(node), node)).filter(|(near, _)| *near > 0).collect();
    nearest.sort_by_key(|(near, _)| std::cmp::Reverse(*near));
    let listed: Vec<_> = nearest.iter().take(LISTED).map(|(_, node)| node.to_string()).collect();
    let listed = if listed.is_empty() { String::new() } else { format!("; nearest: {}", listed.join(", ")) };
    let hint = "Use the role and name of an element that is there, or add a `wait` step if it comes later.";
    Error::new("target_not_found", format!("nothing matches {target}{listed}"), hint).retryable()
}

/// Neighbouring letters, of which similar names share many.
fn pairs(text: &str) -> BTreeSet<(char, char)> {
    let text = clip_to(text, 80).to_lowercase();
    text.chars().zip(text.chars().skip(1)).collect()
}

fn ambiguous(target: &Target, matches: &[Candidate], ancestors: &[Node]) -> Error {
    let describe = |one: &Candidate| {
        let others = || matches.iter().filter(|other| other.node.id != one.node.id);
        let own = |node: &&Node| {
            let twin = |other: &Node| other.id != node.id && (&other.role, &other.name) == (&node.role, &node.name);
            node.role != "generic"
                && !others().any(|other| other.ancestors.contains(&node.id))
                && !ancestors.iter().any(twin)
        };
        let container = one.ancestors.iter().filter_map(|id| ancestors.iter().find(|node| node.id == *id)).find(own);
        let within = container.map(|node| format!(" within {} {}", node.role, quote(&clip_to(&node.name, 80))));
        format!("{}{}", one.node, within.unwrap_or_default())
    };
    let listed: Vec<_> = matches.iter().take(LISTED).map(describe).collect();
    let differ = |field: fn(&Node) -> Option<&String>| {
        matches.iter().map(|each| field(&each.node)).collect::<BTreeSet<_>>().len() > 1
    };
    let fields = [
        ("`role`, ", differ(|node| Some(&node.role))),
        ("`name`, ", differ(|node| Some(&node.name))),
        ("`value`, ", differ(|node| node.value.as_ref())),
    ];
    let fields: String = fields.iter().filter(|(_, differs)| *differs).map(|(field, _)| *field).collect();
    let message = format!("{} elements match {target}: {}", matches.len(), listed.join(", "));
    Error::new("target_ambiguous", message, format!("Tell them apart by {fields}`within` or `css`."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_letters_of_a_mask_match_nothing() {
        let name = "Your password is ${secret:PW} today";
        assert!(contains(name, "password is") && contains(name, "today") && contains(name, "is ${secret:PW}"));
        assert!(!contains(name, "c") && !contains(name, "PW") && !contains(name, "is $") && !contains(name, "} t"));
    }

    #[test]
    fn a_target_that_describes_nothing_is_refused_at_any_depth() {
        let button = Target { role: Some("button".into()), ..Target::default() };
        assert!(check_target(&button).is_ok());
        assert_eq!(check_target(&Target { within: Some(Box::default()), ..button }).unwrap_err().code, "bad_target");
    }
}
