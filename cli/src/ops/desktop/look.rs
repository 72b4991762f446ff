//! What there is: an app's elements, and the procedures in the packs.

use schemars::JsonSchema;
use sendonce_core::document::Document;
use sendonce_core::spec::MAX_FILE;
use sendonce_core::step::desktop::ElementRef;
use sendonce_desktop::{Found, Limits, Listed, Query, catalogue};
use serde::{Deserialize, Serialize};

use super::{permitted_tree, terms};
use crate::files;
use crate::ops::operation;

/// Lists an app's accessibility tree.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
#[group(skip)]
pub struct Tree {
    /// Its name, or a part of it. The default is the frontmost app.
    pub app: Option<String>,
    /// Default 12.
    #[arg(long, alias = "depth")]
    pub max_depth: Option<usize>,
    /// Of each element. Default 80.
    #[arg(long)]
    pub max_children: Option<usize>,
    /// Default 2,500.
    #[arg(long)]
    pub max_nodes: Option<usize>,
    /// Only these, such as AXButton, and what leads to them.
    #[serde(default)]
    #[arg(long, value_delimiter = ',')]
    pub roles: Vec<String>,
}

impl Tree {
    pub fn limits(&self) -> Limits {
        Limits {
            depth: self.max_depth.unwrap_or(12),
            children: self.max_children.unwrap_or(80),
            nodes: self.max_nodes.unwrap_or(2500),
            roles: self.roles.clone(),
        }
    }
}

operation!(Tree, "desktop.tree", Agents, async |this, call| -> Listed {
    Ok(permitted_tree(terms(&call.host, &call.cancel)?, this.app.clone()).await?.list(&this.limits()))
});

/// Finds an app's elements, and gives an `element_ref` for each.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Find {
    /// Its name, or a part of it. The default is the frontmost app.
    pub app: Option<String>,
    /// Such as AXButton.
    #[arg(long)]
    pub role: Option<String>,
    /// The whole title.
    #[arg(long)]
    pub title: Option<String>,
    /// A part of the title, in any letter case.
    #[arg(long)]
    pub title_contains: Option<String>,
    /// The whole value.
    #[arg(long)]
    pub value: Option<String>,
    /// The default is any depth.
    #[arg(long, alias = "depth")]
    pub max_depth: Option<usize>,
    /// Default 20.
    #[arg(long)]
    pub max_results: Option<usize>,
}

impl Find {
    pub fn query(self) -> Query {
        let Self { role, title, title_contains, value, max_depth, max_results, .. } = self;
        let wanted = ElementRef { role, title, title_contains, value, ..ElementRef::default() };
        Query { wanted, depth: max_depth.unwrap_or(usize::MAX), results: max_results.unwrap_or(20).min(1000) }
    }
}

operation!(Find, "desktop.find", Agents, async |this, call| -> Found {
    Ok(permitted_tree(terms(&call.host, &call.cancel)?, this.app.clone()).await?.find(&this.query()))
});

/// Lists the procedures that can be run by name.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Procedures {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Catalogue {
    pub procedures: Vec<Listing>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    pub name: String,
    pub description: String,
    pub requires_user_action: bool,
    pub user_action_prompt: Option<String>,
}

impl Procedures {
    pub fn list() -> Catalogue {
        let describe = |(name, path): (String, std::path::PathBuf)| {
            let document = files::read_text(&path, MAX_FILE).and_then(|source| Document::parse(&source)).ok();
            let text = |key| document.as_ref()?.get(key)?.scalar().map(String::from);
            Listing {
                name,
                description: document
                    .as_ref()
                    .map_or("(it cannot be read)".into(), |_| text("description").unwrap_or_default()),
                requires_user_action: text("requires_user_action").is_some_and(|it| it == "true"),
                user_action_prompt: text("user_action_prompt"),
            }
        };
        Catalogue { procedures: catalogue().into_iter().map(describe).collect() }
    }
}

operation!(Procedures, "desktop.procedures", Agents, async |_, _call| -> Catalogue { Ok(Procedures::list()) });
