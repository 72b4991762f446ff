//! What a surface must do. Paging, queries, receipts, ownership and limits are the same for all.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use sendonce_actuators::live::{Act, Acted, Page};
use sendonce_core::node::{Node, Observation};
use sendonce_core::step::Target;
use sendonce_core::{Error, Result};

pub trait Surface: Send + Sync {
    fn observe(&self) -> BoxFuture<'_, Result<Observation>>;

    /// Every match, with no waiting.
    fn find<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<Vec<Node>>>;

    fn act(&self, act: Act) -> BoxFuture<'_, Result<Acted>>;

    /// The error that acting on the target's one match would end with.
    fn explain<'a>(&'a self, _target: &'a Target) -> BoxFuture<'a, Result<()>> {
        ready(Ok(())).boxed()
    }

    /// A PNG.
    fn screenshot(&self) -> BoxFuture<'_, Result<Vec<u8>>> {
        ready(Err(unsuitable("screenshots"))).boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }

    fn page(&self) -> Option<&Arc<Page>> {
        None
    }
}

pub fn unsuitable(what: &str) -> Error {
    Error::new("surface_unsuitable", format!("this surface has no {what}"), "Use a page, from `surface.open`.")
}

impl Surface for Arc<Page> {
    fn observe(&self) -> BoxFuture<'_, Result<Observation>> {
        unless_held(self, self.context().observe())
    }

    fn find<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<Vec<Node>>> {
        unless_held(self, self.context().find(target))
    }

    fn act(&self, act: Act) -> BoxFuture<'_, Result<Acted>> {
        Page::act(self, act).boxed()
    }

    fn explain<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<()>> {
        unless_held(self, async { self.context().explain(target).await.map(drop) })
    }

    fn screenshot(&self) -> BoxFuture<'_, Result<Vec<u8>>> {
        unless_held(self, self.context().screenshot())
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Page::close(self).boxed()
    }

    fn page(&self) -> Option<&Arc<Page>> {
        Some(self)
    }
}

fn unless_held<'a, T>(page: &'a Page, look: impl Future<Output = Result<T>> + Send + 'a) -> BoxFuture<'a, Result<T>> {
    let look = async {
        page.responsive().await?;
        tokio::select! { seen = look => seen, error = page.blocked() => Err(error) }
    };
    look.boxed()
}
