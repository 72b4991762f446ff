//! `appspace.*`: a cooperating page's state, paired with Python's.

mod app;
pub mod effects;
pub mod space;

use schemars::JsonSchema;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::world::START;
use sendonce_core::{Error, Result, text};
use serde::{Deserialize, Serialize};

use self::app::{App, Identity};
use self::space::{Change, Pair, Space, id_of};
use super::store::Name;
use crate::host::Call;
use crate::ops::operation;

/// Checks that a surface's page cooperates, and lists its checkpoints and effects in a world.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    pub surface: String,
    pub world: Name,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Attached {
    pub app: Identity,
    pub active: Option<String>,
    pub checkpoints: Vec<Kept>,
    pub effects: Vec<EffectId>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Kept {
    /// Also a state of the world.
    pub checkpoint: String,
    pub from: String,
    pub label: String,
    /// The machine's checkpoint that it is paired with.
    pub python: Option<RecordId>,
}

impl Kept {
    fn of(id: &str, pair: &Pair) -> Self {
        Self { checkpoint: id.into(), from: pair.from.clone(), label: pair.label.clone(), python: pair.python }
    }
}

operation!(Attach, "appspace.attach", Agents, async |this, call| -> Attached {
    let app = App::on(call, &this.surface).await?.identity;
    let space = Space::read(&call.host.ledger, &this.world)?;
    let checkpoints = space.entries.iter().filter(|entry| entry.app == app).map(|entry| entry.kept.clone());
    Ok(Attached { checkpoints: checkpoints.collect(), effects: space.effects(&app), active: space.active.clone(), app })
});

/// Keeps the app's and Python's state as a candidate. The active checkpoint stays.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Branch {
    pub surface: String,
    pub world: Name,
    /// What was done since `parent`.
    #[serde(default)]
    pub label: String,
    /// The default is the active checkpoint.
    pub parent: Option<String>,
    /// Leave Python out.
    #[serde(default)]
    pub app_only: bool,
}

operation!(Branch, "appspace.branch", Agents, async |this, call| -> Kept { this.capture(call, false).await });

/// Keeps the app's and Python's state as the active checkpoint. Its `parent` must be the one that was active.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint(pub Branch);

operation!(Checkpoint, "appspace.checkpoint", Agents, async |Checkpoint(this), call| -> Kept {
    this.capture(call, true).await
});

impl Branch {
    async fn capture(self, call: &Call, adopted: bool) -> Result<Kept> {
        let (ledger, app) = (&call.host.ledger, App::on(call, &self.surface).await?);
        let space = Space::read(ledger, &self.world)?;
        let parent = self.parent.or(space.active.clone());
        let allowed = |space: &Space| {
            parent.iter().try_for_each(|parent| space.pair(parent, &app.identity).map(drop))?;
            if adopted { space.is_active(parent.as_deref()) } else { Ok(()) }
        };
        allowed(&space)?;
        drop(space);
        let state = app.save().await?;
        let python = if self.app_only { None } else { Some(call.host.machine.checkpoint(call).await?.checkpoint) };
        let sight = app.sight().await?;
        if app.save().await? != state {
            let hint = "Try again once the page is at rest, and keep clocks out of `save`.";
            return Err(Error::new("app_busy", "the app's state changed while it was being kept", hint).retryable());
        }
        let (from, label) = (parent.clone().unwrap_or(START.into()), text::clip(&self.label).into());
        let pair = Box::new(Pair { app: app.identity.clone(), from, label, state, python, sight });
        let kept = Kept::of("", &pair);
        let note = Space::change(ledger, &self.world, &Change::Captured { pair, adopted }, allowed)?;
        Ok(Kept { checkpoint: id_of(note), ..kept })
    }
}

/// Puts the app and Python back to a checkpoint, both or neither. Effects are neither undone nor repeated.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    pub surface: String,
    pub world: Name,
    pub checkpoint: String,
    /// Leave Python as it is.
    #[serde(default)]
    pub app_only: bool,
}

operation!(Restore, "appspace.restore", Agents, async |this, call| -> Kept {
    this.restore(call, &*Space::read(&call.host.ledger, &this.world)?).await
});

impl Restore {
    async fn restore(&self, call: &Call, space: &Space) -> Result<Kept> {
        let app = App::on(call, &self.surface).await?;
        let (pair, before) = (space.pair(&self.checkpoint, &app.identity)?, app.save().await?);
        let state = pair.state(&call.host.ledger, &self.world)?;
        // Python goes last, since its restore changes nothing when it fails.
        let both = async {
            app.load(&state).await?;
            app.tell(&call.host.ledger, &space.effects(&app.identity)).await?;
            match pair.kept.python.filter(|_| !self.app_only) {
                Some(checkpoint) => call.host.machine.restore(call, checkpoint).await,
                None => Ok(()),
            }
        };
        let Err(error) = both.await else { return Ok(pair.kept.clone()) };
        Err(match app.load(&before).await {
            Ok(()) => error.at("nothing was restored"),
            Err(again) => {
                let message = format!("{error}; and the app's earlier state could not be put back: {again}");
                Error::new("app_state_unknown", message, "Open the page afresh, and restore there.")
            }
        })
    }
}

/// Restores a checkpoint and makes it the active one, unless another has become active meanwhile.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Adopt {
    pub surface: String,
    pub world: Name,
    pub checkpoint: String,
    /// The checkpoint that you know to be active.
    pub active: Option<String>,
    /// Leave Python as it is.
    #[serde(default)]
    pub app_only: bool,
}

operation!(Adopt, "appspace.adopt", Agents, async |this, call| -> Kept {
    let (ledger, Adopt { surface, world, checkpoint, active, app_only }) = (&call.host.ledger, this);
    let (space, restore) = (Space::read(ledger, &world)?, Restore { surface, world, checkpoint, app_only });
    let allowed = |space: &Space| space.is_active(active.as_deref());
    allowed(&space)?;
    let kept = restore.restore(call, &space).await?;
    let adopted = Space::change(ledger, &restore.world, &Change::Adopted(restore.checkpoint), allowed);
    adopted.map(|_| kept).map_err(|error| error.at("it was restored, but not adopted"))
});
