//! A page that stays open between calls, and what becomes of the writes that no act is waiting for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sendonce_core::id::EffectId;
use sendonce_core::node::Node;
use sendonce_core::request::Request;
use sendonce_core::rules::Shared;
use sendonce_core::step::Step;
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::holds::{Holds, REPEAT};
use crate::browser::Context;
use crate::web::{Session, Web, Write};

/// How long a page that holds a write gets to show that it is not blocked on it.
const PING_TIME: Duration = Duration::from_secs(2);

pub struct Page {
    pub session: Session,
    pub(super) ledger: Ledger,
    pub(super) holds: Holds,
    /// The policy that gave the page its secrets.
    pub(super) opened_under: Arc<Shared>,
    /// One act at a time.
    pub(super) acting: tokio::sync::Mutex<()>,
    /// Whoever has this takes the page's writes.
    turn: tokio::sync::Mutex<()>,
    turn_wanted: Notify,
    /// Counts the acts that gave input.
    pub(super) inputs: AtomicU64,
    /// The last act, while it may yet get the write that it did not see.
    pub(super) heir: Mutex<Option<oneshot::Sender<Write>>>,
    pub(super) caught: Mutex<Vec<Arc<Caught>>>,
    pub(super) closed: CancellationToken,
}

/// A write that is held, or was sent not long ago.
pub(super) struct Caught {
    pub id: EffectId,
    pub request: Request,
    pub steps: Vec<Step>,
    /// The element that caused it.
    pub cause: Option<Node>,
    /// Takes the page's retries to the holder.
    pub retries: mpsc::Sender<Write>,
    /// Which of the page's inputs that was.
    pub input: u64,
    /// How many tabs were open.
    pub tabs: usize,
    /// Cancelled once the page no longer waits for it.
    pub gone: Mutex<CancellationToken>,
    pub is_navigation: bool,
    pub given_up: CancellationToken,
    /// Until when an equal write from another element is taken for the page's own retry. `None` while it is held.
    pub echoes_until: Mutex<Option<Instant>>,
}

impl Caught {
    fn is_held(&self) -> bool {
        self.echoes_until.lock().is_none()
    }
}

impl Page {
    /// A blank page. It lives until [`Self::close`].
    pub async fn new(web: &Web, ledger: &Ledger, holds: &Holds, profile: Option<&str>) -> Result<Arc<Self>> {
        let opened_under = ledger.shared()?;
        let session = Session::start(web, ledger, [].iter(), profile)?;
        session.open_page().await?.follow_requests();
        let page = Arc::new(Self {
            session,
            ledger: ledger.clone(),
            holds: holds.clone(),
            opened_under,
            acting: Default::default(),
            turn: Default::default(),
            turn_wanted: Notify::new(),
            inputs: AtomicU64::new(0),
            heir: Mutex::default(),
            caught: Mutex::default(),
            closed: CancellationToken::new(),
        });
        tokio::spawn(page.closed.clone().run_until_cancelled_owned(page.clone().tend()));
        Ok(page)
    }

    pub fn context(&self) -> &Context {
        self.session.page().expect("`new` opened it")
    }

    /// Goes to a first address. Whatever that page writes as it loads is stopped.
    pub async fn visit(&self, open: &Step) -> Result<()> {
        self.session.perform(open, &Default::default()).await.map(drop)
    }

    /// Does the host's own work on the page, between acts, so that no write from it becomes an act's.
    pub async fn aside<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _alone = self.acting.lock().await;
        self.heir.lock().take();
        self.responsive().await?;
        work.await
    }

    /// Takes the writes while nobody else wants to.
    async fn tend(self: Arc<Self>) {
        loop {
            let _turn = self.turn.lock().await;
            tokio::select! {
                biased;
                () = self.turn_wanted.notified() => {}
                write = self.session.write() => self.stray(write),
            }
        }
    }

    fn stray(&self, write: Write) {
        let Some(write) = self.unless_echo(write, None) else { return };
        let unwanted = match self.heir.lock().take() {
            Some(heir) => heir.send(write).err(),
            None => Some(write),
        };
        unwanted.into_iter().for_each(|write| write.stop("no act caused it"));
    }

    pub(super) async fn take_turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        let mut turn = std::pin::pin!(self.turn.lock());
        loop {
            // The lock is fair, so this is in the queue before `tend` hears of it. Another may be ahead.
            tokio::select! {
                biased;
                turn = &mut turn => return turn,
                () = async { self.turn_wanted.notify_one(); tokio::time::sleep(Duration::from_millis(20)).await } => {}
            }
        }
    }

    /// Keeps back a write that repeats a recent one, unless the same element was used to ask for it again.
    pub(super) fn unless_echo(&self, write: Write, cause: Option<&Node>) -> Option<Write> {
        let mut caught = self.caught.lock();
        caught.retain(|it| it.echoes_until.lock().is_none_or(|end| Instant::now() < end));
        let Some(first) = caught.iter().rfind(|it| it.request == write.request) else { return Some(write) };
        let is_meant =
            |now: &Node| first.cause.as_ref().is_none_or(|was| (&was.role, &was.name) == (&now.role, &now.name));
        if cause.is_some_and(is_meant) {
            return Some(write);
        }
        if let Err(refused) = first.retries.try_send(write) {
            refused.into_inner().stop(REPEAT);
        }
        None
    }

    /// The effects whose writes the page holds.
    pub fn held(&self) -> Vec<EffectId> {
        self.holding().iter().map(|it| it.id.clone()).collect()
    }

    pub(super) fn holding(&self) -> Vec<Arc<Caught>> {
        self.caught.lock().iter().filter(|it| it.is_held()).cloned().collect()
    }

    /// A page that merely stops waiting for its write has not left it: a slow server would have got it all the same.
    pub(super) fn has_left(&self, held: &Caught) -> bool {
        let context = self.context();
        let has_moved_on = self.inputs() != held.input || context.tab_count() < held.tabs || !context.is_showing();
        has_moved_on && held.gone.lock().is_cancelled()
    }

    pub(super) fn inputs(&self) -> u64 {
        self.inputs.load(Ordering::SeqCst)
    }

    /// Fails soon if the page waits for a held write, and so would answer nothing.
    pub async fn responsive(&self) -> Result<()> {
        let Some(latest) = self.holding().pop() else { return Ok(()) };
        tokio::select! {
            biased;
            error = self.blocked() => Err(error),
            answers = self.context().catches_up(PING_TIME) => answers.then_some(()).ok_or_else(|| waiting(&latest.id)),
        }
    }

    /// Comes true when the current tab's navigation is held.
    pub async fn blocked(&self) -> Error {
        loop {
            let is_undecided = |it: &&Arc<Caught>| self.ledger.effect(&it.id).is_ok_and(|effect| !effect.is_closed());
            if self.context().is_leaving()
                && let Some(held) = self.holding().iter().filter(|it| it.is_navigation).rfind(is_undecided)
            {
                return waiting(&held.id);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Lets go of every held write, waits for a send that is under way, and discards the page.
    pub async fn close(&self) {
        self.closed.cancel();
        let _turn = self.take_turn().await;
        if let Err(error) = self.session.save_profile().await {
            tracing::warn!("{error}");
        }
        self.context().close().await;
    }
}

fn waiting(id: &EffectId) -> Error {
    let hint = "Commit that effect once it is approved. To give it up, act with an `open` step or close the surface.";
    Error::new("page_waiting", format!("the page shows nothing while the write of {id} is held"), hint).retryable()
}
