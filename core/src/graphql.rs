//! What a request asks of a GraphQL server. Whatever cannot be read with certainty is `graphql:unknown`.

use std::collections::{BTreeSet, HashMap, HashSet};

use graphql_parser::query::{Definition, OperationDefinition, Selection, SelectionSet, parse_query};
use url::Url;

use crate::document::Document;

const KEYS: [&str; 4] = ["query", "variables", "operationName", "extensions"];
const LONGEST_DOCUMENT: usize = 1 << 20;
const MOST_FIELDS: usize = 200;

/// An operation's kind and one of its root fields.
type Asked = BTreeSet<(&'static str, String)>;

/// Whether the path says that a GraphQL server is there. Elsewhere a body that looks like a query proves nothing:
/// `POST /orders/7/confirm` confirms the order whatever it carries.
pub fn is_endpoint(url: &Url) -> bool {
    let path = url.path().trim_end_matches('/').to_ascii_lowercase();
    let last = path.rsplit('/').next().unwrap_or_default();
    matches!(last, "graphql" | "gql" | "graphql.json" | "graphql.php") && !path.contains(';')
}

/// The request's `graphql:` capabilities. `body` is `None` if it is not text.
pub fn capabilities(method: &str, url: &Url, content_type: &str, body: Option<&str>) -> Vec<String> {
    let in_url: Vec<_> = url.query_pairs().collect();
    // A key can be spelled with escapes.
    let may_name_one = |body: &str| ["query", "\\u007", "\\u0065", "%7", "%65"].iter().any(|it| body.contains(it));
    // A GET passes by default, so one that no parser here can follow must not be taken for a plain one.
    let looks_like_one = in_url.iter().any(|(name, value)| match &**name {
        "query" => value.contains("mutation") && value.contains('{'),
        name => name == "extensions" && value.contains("persistedQuery"),
    });
    let carries_one =
        looks_like_one || in_url.iter().any(|(name, _)| name == "query") || body.is_some_and(may_name_one);
    let is_bare_read = in_url.is_empty() && body == Some("") && method != "POST";
    if method == "OPTIONS"
        || is_bare_read
        || !(carries_one || is_endpoint(url) || content_type == "application/graphql")
    {
        return Vec::new();
    }
    let envelope = |pairs: &[(std::borrow::Cow<str>, std::borrow::Cow<str>)]| {
        Document::Map(pairs.iter().map(|(name, value)| (name.to_string(), Document::Text(value.to_string()))).collect())
    };
    let mut envelopes = match (body, content_type) {
        (Some(""), _) => Vec::new(),
        (Some(body), "application/graphql") => vec![envelope(&[("query".into(), body.into())])],
        (Some(body), "application/x-www-form-urlencoded") => {
            vec![envelope(&url::form_urlencoded::parse(body.as_bytes()).collect::<Vec<_>>())]
        }
        (body, _) => match body.and_then(|body| Document::from_json(body).ok()) {
            Some(Document::List(batch)) => batch,
            other => vec![other.unwrap_or(Document::List(Vec::new()))],
        },
    };
    // Servers differ on whether the URL or the body wins, so where both speak, every operation counts.
    let steers = |name: &str| KEYS.contains(&name) || name.to_ascii_lowercase().ends_with("id");
    let mixed = !envelopes.is_empty() && in_url.iter().any(|(name, _)| steers(name));
    let labels_only = mixed
        && in_url.iter().all(|(name, value)| {
            !steers(name)
                || (name == "operationName"
                    && envelopes.iter().all(|it| it.get(name).and_then(Document::scalar) == Some(value)))
        });
    if envelopes.is_empty() || (mixed && !labels_only) {
        envelopes.push(envelope(&in_url));
    }
    let mut asked = Asked::new();
    let certain = envelopes.iter().filter(|envelope| !read(envelope, mixed && !labels_only, &mut asked)).count() == 0;
    let place = &url[..url::Position::AfterPath];
    let mut all: Vec<_> =
        asked.iter().take(MOST_FIELDS).map(|(kind, field)| format!("graphql:{kind}:{place}#{field}")).collect();
    if (!certain || all.is_empty() || asked.len() > MOST_FIELDS)
        && (is_endpoint(url) || looks_like_one || !all.is_empty())
    {
        all.push(format!("graphql:unknown:{place}"));
    }
    all
}

/// Adds what one request of a batch asks. `false` if it may ask more than that.
fn read(envelope: &Document, every_operation: bool, asked: &mut Asked) -> bool {
    let Document::Map(entries) = envelope else { return false };
    let persisted = envelope.get("extensions").is_some_and(|more| more.to_json().to_lowercase().contains("persisted"));
    let once = |key: &String| entries.iter().filter(|(other, _)| other == key).count() == 1;
    let plain = !persisted && entries.iter().all(|(key, _)| KEYS.contains(&key.as_str()) && once(key));
    let name = envelope
        .get("operationName")
        .filter(|name| plain && !every_operation && !name.is_null())
        .and_then(Document::scalar);
    let sources = entries.iter().filter(|(key, _)| key == "query").map(|(_, source)| source.scalar());
    let parsed: Vec<_> = sources.map(|source| source.and_then(|source| operations(source, name, asked))).collect();
    plain && parsed == [Some(())]
}

fn operations(source: &str, name: Option<&str>, asked: &mut Asked) -> Option<()> {
    let document = parse_query::<&str>(Some(source).filter(|source| source.len() <= LONGEST_DOCUMENT)?).ok()?;
    let (mut operations, mut fragments) = (Vec::new(), HashMap::new());
    for definition in &document.definitions {
        match definition {
            Definition::Operation(OperationDefinition::SelectionSet(set)) => operations.push(("query", None, set)),
            Definition::Operation(OperationDefinition::Query(it)) => {
                operations.push(("query", it.name, &it.selection_set))
            }
            Definition::Operation(OperationDefinition::Mutation(it)) => {
                operations.push(("mutation", it.name, &it.selection_set))
            }
            Definition::Operation(OperationDefinition::Subscription(it)) => {
                operations.push(("subscription", it.name, &it.selection_set))
            }
            Definition::Fragment(it) if fragments.insert(it.name, &it.selection_set).is_some() => return None,
            Definition::Fragment(_) => {}
        }
    }
    if name.is_some() && operations.iter().any(|(_, own, _)| *own == name) {
        operations.retain(|(_, own, _)| *own == name);
    }
    let mut spread = HashSet::new();
    for (kind, _, set) in operations {
        let mut sets: Vec<&SelectionSet<&str>> = vec![set];
        while let Some(set) = sets.pop() {
            for selection in &set.items {
                match selection {
                    Selection::Field(field) if kind == "mutation" && field.name == "__typename" => {}
                    Selection::Field(field) => drop(asked.insert((kind, field.name.into()))),
                    Selection::InlineFragment(inline) => sets.push(&inline.selection_set),
                    Selection::FragmentSpread(it) if spread.insert((kind, it.fragment_name)) => {
                        sets.push(fragments.get(it.fragment_name)?)
                    }
                    Selection::FragmentSpread(_) => {}
                }
            }
        }
    }
    Some(())
}
