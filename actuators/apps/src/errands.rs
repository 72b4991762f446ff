//! The effects that an app asks for while it answers a call: its writes, and its calls to siblings.

use std::collections::HashSet;
use std::time::Duration;

use sendonce_core::Error;
use sendonce_core::effect::Stage;
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_ledger::Ledger;
use tokio::sync::broadcast::{self, error::TryRecvError};
use tokio_util::sync::CancellationToken;

/// How long an errand may wait for an approver without using up its call's time.
pub const HELD_TIME: Duration = Duration::from_secs(3600);
const TICK: Duration = Duration::from_millis(100);
/// As many as a gate holds at once.
const MOST_OPEN: usize = 256;
const MOST_NAMED: usize = 5;

#[derive(Clone)]
struct Errand {
    id: EffectId,
    /// The app no longer waits for it.
    gone: CancellationToken,
}

#[derive(Clone)]
pub struct Errands(broadcast::Sender<Errand>);

/// One call's view. Calls that run side by side in one app each see the errands of all.
pub struct Watch<'a> {
    ledger: &'a Ledger,
    news: broadcast::Receiver<Errand>,
    seen: Vec<Errand>,
}

impl Default for Errands {
    fn default() -> Self {
        Self(broadcast::Sender::new(4 * MOST_OPEN))
    }
}

impl Errands {
    pub fn tell(&self, id: &EffectId, gone: &CancellationToken) {
        let _ = self.0.send(Errand { id: id.clone(), gone: gone.clone() });
    }

    pub fn watch<'a>(&self, ledger: &'a Ledger) -> Watch<'a> {
        Watch { ledger, news: self.0.subscribe(), seen: Vec::new() }
    }
}

impl Watch<'_> {
    /// Returns once the app has had that much time of its own.
    pub async fn outlast(&mut self, limit: Duration) {
        let (mut left, mut spare) = (limit, HELD_TIME);
        while !left.is_zero() {
            let tick = left.min(TICK);
            tokio::time::sleep(tick).await;
            match spare.checked_sub(tick).filter(|_| self.is_held()) {
                Some(rest) => spare = rest,
                None => left -= tick,
            }
        }
    }

    /// A call that failed after something left must not be taken for one that did nothing.
    pub fn explain(mut self, error: &mut Error) {
        self.catch_up();
        let mut ids = HashSet::new();
        let effects = self.seen.iter().filter(|it| ids.insert(&it.id));
        let effects = effects.filter_map(|it| Some((&it.id, self.ledger.effect(&it.id).ok()?)));
        let mut sent: Vec<_> = effects.filter(|(_, effect)| effect.lease.is_some()).collect();
        sent.sort_by_key(|(_, effect)| effect.outcome().is_some_and(|it| it != Outcome::OutcomeUnknown));
        let Some((first, _)) = sent.first() else { return };
        let named = sent.iter().take(MOST_NAMED);
        let mut named: Vec<_> = named.map(|(id, it)| format!("{id} ({})", it.stage().or(it.outcome()))).collect();
        named.extend((sent.len() > MOST_NAMED).then(|| format!("{} more", sent.len() - MOST_NAMED)));
        error.message += &format!(". Meanwhile it sent {}", named.join(", "));
        error.hint = format!("Do not repeat the call until you know what that did: sendonce show {first}");
        error.retryable = false;
    }

    fn is_held(&mut self) -> bool {
        self.catch_up();
        let waits = |it: &Errand| self.ledger.effect(&it.id).is_ok_and(|it| it.stage() == Stage::WaitingApproval);
        self.seen.iter().rev().take(MOST_OPEN).filter(|it| !it.gone.is_cancelled()).any(waits)
    }

    fn catch_up(&mut self) {
        loop {
            match self.news.try_recv() {
                Ok(errand) => self.seen.push(errand),
                Err(TryRecvError::Lagged(_)) => {}
                Err(_) => return,
            }
        }
    }
}
