//! Which element a target, an `element_ref` or a menu path means. It is one, or an error.

use sendonce_core::Result;
use sendonce_core::node::{Candidate, Node, exactly_one, fold, matching};
use sendonce_core::step::desktop::{ElementRef, Segment};
use sendonce_core::step::{Target, Typed};

use crate::tree::{Element, Tree};

#[derive(Clone, Copy)]
pub enum Locator<'a> {
    Target(&'a Target),
    Ref(&'a ElementRef),
    Menu(&'a [String]),
}

impl Tree {
    /// Every match that is on the screen, or in a closed menu if `or_in_menus` and none is.
    pub(crate) fn all(&self, locator: Locator, or_in_menus: bool) -> Vec<usize> {
        let among = |usable: fn(&Element) -> bool| match locator {
            Locator::Target(target) => self.targeted(target, usable),
            Locator::Ref(wanted) => self.referred_to(wanted, usable),
            Locator::Menu(titles) => self.in_menus(titles),
        };
        match among(|element| element.showing) {
            none if none.is_empty() && or_in_menus => among(|element| element.showing || element.is_in_a_menu()),
            found => found,
        }
    }

    pub(crate) fn one(&self, locator: Locator) -> Result<usize> {
        let found = self.all(locator, true);
        if let [only] = found[..] {
            return Ok(only);
        }
        let is_near = |at: &usize| match (found.is_empty(), locator) {
            (true, Locator::Menu(_)) => self.elements[*at].is_in_a_menu(),
            (true, _) => self.elements[*at].showing,
            (false, _) => found.iter().take(20).any(|&one| self.ancestors(one).any(|above| above == *at)),
        };
        let around: Vec<Node> =
            (0..self.elements.len()).filter(is_near).map(|at| self.elements[at].node.clone()).collect();
        let matches: Vec<_> = found.iter().map(|&at| self.candidate(at)).collect();
        exactly_one(&self.as_target(locator), &matches, &around).map(|_| found[0]).map_err(|mut error| {
            if !found.is_empty() && !matches!(locator, Locator::Target(_)) {
                error.hint =
                    "Tell them apart by `role`, `title`, `value` or `path`; `sendonce find` gives each one's.".into();
            }
            error
        })
    }

    /// Every element on the screen that the target means.
    pub fn matches(&self, target: &Target) -> Vec<Node> {
        self.all(Locator::Target(target), false).into_iter().map(|at| self.elements[at].node.clone()).collect()
    }

    fn candidate(&self, at: usize) -> Candidate {
        let ancestors = self.ancestors(at).map(|above| self.elements[above].node.id.clone()).collect();
        Candidate { node: self.elements[at].node.clone(), ancestors, ..Candidate::default() }
    }

    fn targeted(&self, target: &Target, usable: fn(&Element) -> bool) -> Vec<usize> {
        let containers = target.within.iter().flat_map(|within| self.targeted(within, usable));
        let containers: Vec<_> = containers.map(|at| self.candidate(at)).collect();
        let ax_role = target.role.as_deref().filter(|role| role.starts_with("AX"));
        let offered = |at: &usize| {
            let element = &self.elements[*at];
            usable(element)
                && ax_role.is_none_or(|role| role == element.ax_role)
                && target.reference.as_ref().is_none_or(|id| *id == element.node.id)
        };
        let candidate = |at| {
            let mut candidate = self.candidate(at);
            candidate.node.role = ax_role.map_or(candidate.node.role, str::to_lowercase);
            candidate
        };
        let offered: Vec<_> = (0..self.elements.len()).filter(offered).collect();
        let found = matching(target, offered.iter().copied().map(candidate).collect(), &containers);
        let ids: std::collections::HashSet<_> = found.iter().map(|found| &found.node.id).collect();
        offered.into_iter().filter(|&at| ids.contains(&self.elements[at].node.id)).collect()
    }

    /// The other keys hold beside a path, so that a path that has shifted finds nothing.
    fn referred_to(&self, wanted: &ElementRef, usable: fn(&Element) -> bool) -> Vec<usize> {
        let follow = |from: Vec<usize>, segment: &Segment| {
            let children = from.iter().flat_map(|&at| self.elements[at].children.iter().copied().enumerate());
            let fits = |(position, at): &(usize, usize)| match segment {
                Segment::Index(index) => index.0 == *position,
                Segment::Child { index, role, title, value } => {
                    let (role, title, value) = (role.clone(), title.clone(), value.clone());
                    index.is_none_or(|index| index == Typed(*position))
                        && self.elements[*at].fits(&ElementRef { role, title, value, ..ElementRef::default() })
                }
            };
            children.filter(fits).map(|(_, at)| at).collect()
        };
        let mut found: Vec<_> = match &wanted.path {
            Some(path) => path.iter().fold(vec![0], follow),
            None => (0..self.elements.len()).collect(),
        };
        found.retain(|&at| usable(&self.elements[at]) && self.elements[at].fits(wanted));
        found
    }

    fn in_menus(&self, titles: &[String]) -> Vec<usize> {
        let bare = |title: &str| fold(title).trim_end_matches(['.', '…']).to_owned();
        let titles: Vec<_> = titles.iter().rev().map(|title| bare(title)).collect();
        let is_it = |&at: &usize| {
            let upwards = || std::iter::once(at).chain(self.ancestors(at)).map(|at| &self.elements[at]);
            // Qt and macOS put a menu's items in a second element, which has the same title or none.
            let is_wrapper = |element: &Element| {
                element.ax_role == "AXMenu"
                    && element.parent.is_some_and(|at| self.elements[at].ax_role.ends_with("Item"))
            };
            let own = upwards().take_while(|element| element.is_in_a_menu()).filter(|element| !is_wrapper(element));
            !is_wrapper(&self.elements[at])
                && own
                    .map(|element| bare(&element.node.name))
                    .filter(|title| !title.is_empty())
                    .eq(titles.iter().cloned())
                && !self.elements[at].node.name.is_empty()
        };
        (0..self.elements.len()).filter(is_it).collect()
    }

    /// For messages.
    fn as_target(&self, locator: Locator) -> Target {
        let app = Some(self.app.name.clone());
        match locator {
            Locator::Target(target) => Target { app, ..target.clone() },
            Locator::Menu(titles) => Target { app, name: Some(titles.join(" > ")), ..Target::default() },
            Locator::Ref(ElementRef { role, title, title_contains, value, path, .. }) => Target {
                app,
                role: role.clone(),
                name: title.clone(),
                name_contains: title_contains.clone(),
                value: value.clone(),
                reference: path.as_ref().map(|_| "its path".into()),
                ..Target::default()
            },
        }
    }
}

impl Element {
    pub(crate) fn fits(&self, wanted: &ElementRef) -> bool {
        let has = |part: &String| self.node.name.to_lowercase().contains(&fold(part).to_lowercase());
        wanted.role.as_ref().is_none_or(|role| role == self.ax_role || *role == self.node.role)
            && wanted.title.as_ref().is_none_or(|title| fold(title) == self.node.name)
            && wanted.title_contains.as_ref().is_none_or(has)
            && wanted.value.as_deref().is_none_or(|value| self.ax_value() == Some(value))
    }
}
