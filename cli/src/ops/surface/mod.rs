//! `surface.*` and `http.read`: exploring, and acting on what is found.

mod act;
mod news;
mod observe;
mod read;
mod receipt;
mod registry;
mod room;
mod seam;
mod seen;

use std::sync::Arc;

use schemars::JsonSchema;
use sendonce_actuators::live::Page;
use sendonce_core::Error;
use sendonce_core::step::Step;
use sendonce_core::template::Template;
use sendonce_ledger::cancelled;
use serde::{Deserialize, Serialize};

pub use self::act::Act;
use self::news::News;
pub use self::news::topic_of;
pub use self::observe::Observe;
pub use self::read::Read;
pub use self::receipt::Receipts;
pub use self::registry::Surfaces;
use self::room::within;
pub use self::seam::Surface;
use super::{entries, operation};

entries!(Read, Open, Observe, Act, Close, Receipts);

/// Opens a page to observe and act on.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Open {
    pub url: String,
    /// Whose cookies to use and keep.
    pub profile: Option<String>,
    /// A name to close it by, with others.
    pub task: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Opened {
    pub surface: String,
    /// After any redirects.
    pub url: String,
    #[serde(flatten)]
    pub news: News,
}

operation!(Open, "surface.open", Agents, async |Open { url, profile, task }, call| -> Opened {
    if let Some(app) = url.strip_prefix("desktop:") {
        let (window, url) = super::desktop::open_window(call, app).await?;
        let surface = call.host.surfaces.add(call, window, task).await?.id.clone();
        return Ok(Opened { surface, url, news: News::default() });
    }
    let (host, step) = (&call.host, Step::Open { url: Template::literal(url) });
    Step::check_all(std::slice::from_ref(&step))?;
    let page = Page::new(&host.web, &host.ledger, &host.surfaces.holds, profile.as_deref()).await?;
    let open = host.surfaces.add(call, Arc::new(page.clone()) as Arc<dyn Surface>, task).await?;
    let visit = async {
        call.cancel.run_until_cancelled(page.visit(&step)).await.ok_or_else(cancelled)??;
        let url = within(&page.context().url().await?, 2000);
        Ok(Opened { surface: open.id.clone(), url, news: open.news(&host.ledger).await? })
    };
    let opened = visit.await;
    if opened.is_err() {
        host.surfaces.close_each(|other| other.id == open.id).await;
    }
    opened
});

/// Closes a surface, one of its tabs, or a task's surfaces. Their held writes are not sent.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Close {
    pub surface: Option<String>,
    pub tab: Option<u32>,
    pub task: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Closed {
    /// The surfaces that were open, and are no more.
    pub closed: Vec<String>,
    #[serde(flatten)]
    pub news: News,
}

operation!(Close, "surface.close", Agents, async |Close { surface, tab, task }, call| -> Closed {
    let surfaces = &call.host.surfaces;
    let news = match surface.as_ref().and_then(|id| surfaces.get(call, id).ok()).filter(|_| tab.is_none()) {
        Some(open) => News { held: Vec::new(), tabs: Vec::new(), ..open.news(&call.host.ledger).await? },
        None => News::default(),
    };
    let closed = match (surface, tab, task) {
        (Some(id), None, None) => surfaces.close_each(|open| open.id == id).await,
        (Some(id), Some(tab), None) => surfaces.page(call, &id)?.context().close_tab(tab).await.map(|()| Vec::new())?,
        (None, None, Some(task)) => surfaces.close_task(call, &task).await,
        _ => return Err(Error::new("bad_params", "it is unclear what to close", "Give `surface` or `task`.")),
    };
    Ok(Closed { closed, news })
});
