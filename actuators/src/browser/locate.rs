//! Finds a target's elements in every frame of the current tab.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use sendonce_core::node::{Candidate, Node, canonical_role, check_target, exactly_one, matching, shows_secret};
use sendonce_core::step::Target;
use sendonce_core::text::clip_to;
use sendonce_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::context::{Context, LONGEST_TEXT};
use super::errors::{self, PAGE_CHANGED, STALE};
use super::pipe::{ANSWER_TIME, Session};
use super::tabs::Tabs;
use super::world::{Description, World};
use crate::secrets::Secrets;

/// How many ambiguous matches have their surroundings described.
const DESCRIBED: usize = 5;

/// Which elements a search considers.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Exposed,
    /// Also file inputs that are hidden.
    Uploads,
    /// Also what is inert, `aria-hidden` or behind a modal dialog.
    Concealed,
}

/// See `page/query.js`.
#[derive(Clone, Serialize)]
struct Query<'a> {
    role: Option<String>,
    name: Option<&'a str>,
    part: Option<&'a str>,
    valued: bool,
    css: Option<&'a str>,
    only: Option<Vec<u32>>,
    scopes: Option<Vec<u32>>,
    reach: Reach,
}

#[derive(Default, Deserialize)]
struct Offers {
    offers: Vec<Offer>,
    attributes: Vec<String>,
}

#[derive(Deserialize)]
struct Offer {
    node: Description,
    ancestors: Vec<u32>,
    labels: Vec<u32>,
}

/// A document that shows in the current tab.
#[derive(Clone)]
pub struct Document {
    pub world: World,
    /// The frame elements that it shows through, innermost first.
    pub frames: Vec<(World, u32)>,
    ancestors: Vec<String>,
}

/// The one element that a target meant.
#[derive(Clone)]
pub struct Element {
    pub node: Node,
    pub number: u32,
    pub document: Document,
    /// The tab's session, which takes the input for all its frames.
    pub input: Session,
    pub secrets: Arc<Secrets>,
}

impl Element {
    pub async fn call<T: DeserializeOwned>(&self, function: &str, arguments: impl Serialize) -> Result<T> {
        self.document.world.call(&self.secrets, function, arguments).await.map_err(|error| self.blame(error))
    }

    /// Puts the element before a refusal's reason.
    pub fn blame(&self, error: Error) -> Error {
        let about_it = ["target_", "bad_", "secret_"].iter().any(|family| error.code.starts_with(family));
        if about_it { Error { message: format!("{} {}", self.node, error.message), ..error } } else { error }
    }
}

impl Context {
    /// The visible matches as they are now. While the tab is between two documents, that is those of the next.
    pub async fn find(&self, target: &Target) -> Result<Vec<Node>> {
        check_target(target)?;
        let found = self.look(|documents| async move { self.search(&documents, target, Reach::Exposed).await }).await;
        Ok(found.map_err(|error| self.clean_error(error))?.into_iter().map(|each| shorten(each.node)).collect())
    }

    /// Reads the current tab's documents, and again if the tab moved on meanwhile.
    pub(super) async fn look<T, F>(&self, read: impl Fn(Vec<Document>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        // Chromium itself holds back calls during a tab's navigation, but not between the request and the start.
        let steady = |tabs: &Tabs| {
            let main = tabs.current().ok().and_then(|tab| tabs.frame(&tab.target));
            main.is_none_or(|frame| frame.world.is_some() && !frame.is_about_to_navigate())
        };
        let started = Instant::now();
        while started.elapsed() < ANSWER_TIME && self.until(ANSWER_TIME, steady).await {
            let departures = self.read(|tabs| tabs.departures);
            match async { read(self.documents().await?).await }.await {
                Err(error) if error.code == PAGE_CHANGED => tokio::time::sleep(Duration::from_millis(2)).await,
                _ if self.read(|tabs| tabs.departures) != departures => {}
                result => return result,
            }
        }
        Err(errors::unresponsive())
    }

    /// The main document first. Frames that are hidden, or on their way to another document, are left out.
    async fn documents(&self) -> Result<Vec<Document>> {
        let tab = self.tab()?.target;
        let frames: Vec<_> = self.read(|tabs| tabs.frames.iter().filter(|frame| frame.tab == tab).cloned().collect());
        let main = frames.first().and_then(|frame| frame.world.clone()).ok_or_else(errors::page_changed)?;
        let mut documents = vec![Document { world: main, frames: Vec::new(), ancestors: Vec::new() }];
        for frame in frames.into_iter().filter(|frame| !frame.is_leaving()) {
            let parent = documents.iter().find(|document| Some(&document.world.frame) == frame.parent.as_ref());
            let (Some(parent), Some(world)) = (parent, frame.world) else { continue };
            let place = async {
                let owner = world.owner(&parent.world).await?;
                parent.world.call::<Option<Vec<u32>>, _>(&self.secrets, "framePlace", [owner]).await
            };
            let place = match self.in_frame(&parent.world, place).await {
                Err(error) if error.code == STALE => None,
                place => place?,
            };
            if let Some(line @ [owner, ..]) = place.as_deref() {
                let frames = [&[(parent.world.clone(), *owner)], &parent.frames[..]].concat();
                let ancestors = line.iter().map(|number| parent.world.reference(*number));
                let ancestors = ancestors.chain(parent.ancestors.iter().cloned()).collect();
                documents.push(Document { world, frames, ancestors });
            }
        }
        Ok(documents)
    }

    /// Gives up on a call when its frame starts to navigate, since the answer could then take minutes.
    pub(super) async fn in_frame<T>(&self, world: &World, call: impl Future<Output = Result<T>>) -> Result<T> {
        let left =
            |tabs: &Tabs| tabs.frame(&world.frame).is_none_or(|frame| frame.parent.is_some() && frame.is_leaving());
        tokio::select! {
            biased;
            result = call => result,
            true = self.until(ANSWER_TIME, left) => Err(errors::page_changed()),
        }
    }

    async fn search(&self, documents: &[Document], target: &Target, reach: Reach) -> Result<Vec<Candidate>> {
        let parts: Vec<_> = std::iter::successors(Some(target), |part| part.within.as_deref()).collect();
        let mut found = Vec::new();
        for part in parts.into_iter().rev() {
            if let Some(reference) = &part.reference
                && !documents.iter().any(|document| document.world.number(reference).is_some())
            {
                return Err(errors::refusal(STALE, "is not from the page that is showing", &[]).at(part));
            }
            let offers = documents.iter().map(|document| self.candidates(document, part, &found, reach));
            let candidates = try_join_all(offers).await?.concat();
            found = matching(part, candidates, &found);
        }
        Ok(found)
    }

    async fn candidates(
        &self,
        Document { world, ancestors: outer, .. }: &Document,
        target: &Target,
        containers: &[Candidate],
        reach: Reach,
    ) -> Result<Vec<Candidate>> {
        let all_inside = target.within.is_none() || containers.iter().any(|each| outer.contains(&each.node.id));
        let query = Query {
            role: target.role.as_deref().map(canonical_role),
            // The page has the secret where the target has its mask.
            name: target.name.as_deref().filter(|name| !shows_secret(name)),
            part: target.name_contains.as_deref().filter(|part| !shows_secret(part)),
            valued: target.value.is_some(),
            css: target.css.as_deref(),
            only: target.reference.as_ref().map(|reference| world.number(reference).into_iter().collect()),
            scopes: (!all_inside).then(|| containers.iter().filter_map(|each| world.number(&each.node.id)).collect()),
            reach,
        };
        let Offers { offers, attributes } =
            match self.in_frame(world, world.call(&self.secrets, "offer", [query])).await {
                Err(error) if error.code == STALE && target.reference.is_none() => return Err(errors::page_changed()),
                Err(error) if error.code == STALE || error.is_bad_input() => return Err(error.at(target)),
                offers => offers?,
            };
        if attributes.iter().any(|value| self.secrets.redact(value) != *value) {
            let message = format!("{target} compares an attribute in which the page keeps a secret");
            return Err(Error::new("secret_refused", message, "Use a role and a name, or another attribute."));
        }
        let references = |numbers: Vec<u32>| numbers.into_iter().map(|number| world.reference(number));
        let candidate = |Offer { node, ancestors, labels }| Candidate {
            ancestors: references(ancestors).chain(outer.iter().cloned()).collect(),
            labels: references(labels).collect(),
            ..world.candidate(node, &self.secrets)
        };
        Ok(offers.into_iter().map(candidate).collect())
    }

    /// The target's one element, with no waiting.
    pub(super) async fn element(&self, target: &Target, reach: Reach) -> Result<Element> {
        self.look(|documents| async move {
            let matches = self.search(&documents, target, reach).await?;
            let around = if matches.len() > 1 { self.surroundings(&documents, &matches).await } else { Vec::new() };
            let node = shorten(exactly_one(target, &matches, &around)?);
            let home = documents.into_iter().find_map(|document| Some((document.world.number(&node.id)?, document)));
            let (number, document) = home.ok_or_else(errors::page_changed)?;
            Ok(Element { node, number, document, input: self.tab()?.session, secrets: self.secrets.clone() })
        })
        .await
    }

    /// The ancestors that could tell the first few matches apart.
    async fn surroundings(&self, documents: &[Document], matches: &[Candidate]) -> Vec<Node> {
        let mut nodes = Vec::new();
        for id in matches.iter().take(DESCRIBED).flat_map(|each| &each.ancestors) {
            if matches.iter().filter(|each| each.ancestors.contains(id)).count() == 1 {
                let target = Target { reference: Some(id.clone()), ..Target::default() };
                let found = self.search(documents, &target, Reach::Exposed).await;
                nodes.extend(found.into_iter().flatten().map(|each| each.node));
            }
        }
        nodes
    }
}

/// A nameless container goes by all its text, which can be the whole page.
pub fn shorten(node: Node) -> Node {
    Node { name: clip_to(&node.name, LONGEST_TEXT), ..node }
}
