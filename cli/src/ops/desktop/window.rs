//! An app's windows as a surface.

use std::sync::{Arc, Weak};

use futures::FutureExt;
use futures::future::BoxFuture;
use sendonce_actuators::live::{Act, Acted, Ended};
use sendonce_core::node::{Node, Observation};
use sendonce_core::step::{Step, Target};
use sendonce_core::{Error, Result};
use sendonce_desktop::{Memory, Plan, Run, Tree, pin};
use sendonce_ledger::cancelled;
use tokio_util::sync::CancellationToken;

use super::run::Wanted;
use super::{at_the_desk, may_read, permitted_tree, terms};
use crate::host::{Call, Host};
use crate::ops::surface::Surface;

struct Window {
    /// The host holds its surfaces.
    host: Weak<Host>,
    app: String,
}

/// The surface, and its URL.
pub async fn open_window(call: &Call, app: &str) -> Result<(Arc<dyn Surface>, String)> {
    let tree = permitted_tree(terms(&call.host, &call.cancel)?, Some(app.into())).await?;
    Ok((Arc::new(Window { host: Arc::downgrade(&call.host), app: tree.app().into() }), tree.observation().url))
}

impl Window {
    async fn tree(&self) -> Result<Tree> {
        let host = self.host.upgrade().ok_or_else(cancelled)?;
        permitted_tree(terms(&host, &CancellationToken::new())?, Some(self.app.clone())).await
    }

    async fn perform(
        &self,
        Act { id, purpose, mut steps, expect, send, follow_ups, asked_by, cancel, .. }: Act,
    ) -> Result<Ended> {
        if send.is_some() || !follow_ups.is_empty() {
            return Err(Error::new("bad_effect", "a window makes no requests", "Remove `send` and `follow_ups`."));
        }
        let call = Call::new(self.host.upgrade().ok_or_else(cancelled)?, asked_by, &cancel);
        // A reference alone would tell an approver nothing.
        let is_a_reference = |target: &&mut Target| target.reference.is_some();
        let mut references = steps.iter_mut().filter_map(Step::target_mut).filter(is_a_reference).peekable();
        if references.peek().is_some() {
            let tree = self.tree().await?;
            for target in references {
                if let [node] = &tree.matches(target)[..] {
                    (target.role, target.name) = (Some(node.role.clone()), Some(node.name.clone()));
                }
            }
        }
        let steps = pin(steps, Some(&self.app))?;
        if steps.iter().any(Step::acts) {
            let ran = Wanted { id, purpose, steps, expect }.carry_out(&call, 0).await?;
            return Ok(ran
                .effect
                .map_or(Ended::NoWrite { outcome: ran.outcome, error: ran.error }, |it| Ended::Effect(it.id)));
        }
        let (terms, app) = (terms(&call.host, &cancel)?, self.app.clone());
        at_the_desk(move |desk| {
            let plan = Plan::new(desk, &steps, expect.as_ref(), Some(app))?;
            if plan.touches_anything() {
                may_read(terms.policy.decide(&plan.request())?)?;
            }
            let done = Run::new(desk, &plan, &terms, Memory::default()).perform(None);
            Ok(Ended::NoWrite {
                outcome: (expect.is_some() || done.error.is_some()).then_some(done.outcome),
                error: done.error,
            })
        })
        .await
    }
}

impl Surface for Window {
    fn observe(&self) -> BoxFuture<'_, Result<Observation>> {
        async { Ok(self.tree().await?.observation()) }.boxed()
    }

    fn find<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<Vec<Node>>> {
        async { Ok(self.tree().await?.matches(target)) }.boxed()
    }

    fn act(&self, act: Act) -> BoxFuture<'_, Result<Acted>> {
        async { self.perform(act).await.map(Acted::from) }.boxed()
    }
}
