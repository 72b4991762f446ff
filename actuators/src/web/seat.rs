//! A page behind a gate of its own. Making one costs more than most runs do, so a run may get an earlier one's, wiped.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use http::header::{AUTHORIZATION, CACHE_CONTROL};
use http::{HeaderValue, Response, StatusCode};
use parking_lot::Mutex;
use sendonce_core::address::Reach;
use sendonce_core::{Error, Result};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{Chromium, Filter, Web};
use crate::browser::{Context, Options};
use crate::gate::{Gate, Judge};
use crate::secrets::Secrets;
use crate::upstream::{Body, Outgoing, full};

/// Bounds both how old a cached page can be, and how much the browser gathers.
const LIFETIME: Duration = Duration::from_secs(60);
const WIPE_TIME: Duration = Duration::from_secs(5);
const SERIES: u32 = 4;
const MOST_SPARES: usize = 8;
/// The gate answers for it between runs, so the server never hears of it.
const BLANK: &str = "/.sendonce-blank";

/// Which seats a run can do with, and so what becomes of its own.
#[derive(Clone, PartialEq)]
pub enum Reuse {
    Never,
    Wiped,
    /// Wiped of all but the HTTP cache, among the runs of this profile.
    WithCacheOf(String),
}

pub struct Seat {
    _gate: Gate,
    pub page: Context,
    switch: Arc<Switch>,
    made: Instant,
    runs: u32,
}

/// A seat on its way to being wiped, and the runs that it suits.
pub struct Spare {
    reuse: Reuse,
    /// Each version of the policy has its own.
    secrets: Arc<Secrets>,
    options: Options,
    made: Instant,
    runs: u32,
    wiped: JoinHandle<Option<Seat>>,
}

impl Web {
    /// A seat whose requests go to `filter`.
    pub(super) async fn seat(&self, filter: &Arc<Filter>, reuse: &Reuse) -> Result<Seat> {
        let (chromium, means) = (self.chromium().await?, &filter.means);
        let suits = |spare: &Spare| {
            *reuse == spare.reuse
                && spare.made.elapsed() < LIFETIME
                && Arc::ptr_eq(&spare.secrets, &means.secrets)
                && spare.options == self.1.options
        };
        let spare = {
            let mut spares = chromium.spares.lock();
            let suitable: Vec<usize> = (0..spares.len()).filter(|at| suits(&spares[*at])).collect();
            match suitable[..] {
                // In a long series a second seat pays for itself: one is wiped while the other is used.
                [only] if spares[only].runs >= SERIES && !spares[only].wiped.is_finished() => None,
                _ => suitable.first().map(|at| spares.remove(*at)),
            }
        };
        if let Some(spare) = spare
            && let Ok(Some(seat)) = spare.wiped.await
        {
            *seat.switch.filter.lock() = Some(filter.clone());
            return Ok(seat);
        }
        let switch = Arc::new(Switch { filter: Some(filter.clone()).into(), ..Switch::default() });
        let address = (Ipv4Addr::LOCALHOST, 0).into();
        let gate = Gate::listen(address, chromium.authority.clone(), means.upstream.clone(), switch.clone()).await?;
        let page = chromium.browser.context_with(gate.address(), means.secrets.clone(), self.1.options.clone()).await?;
        Ok(Seat { _gate: gate, page, switch, made: Instant::now(), runs: 0 })
    }

    /// Keeps the seat for a later run, if all that its pages left in it can be wiped.
    pub(super) async fn spare(&self, mut seat: Seat, reuse: Reuse) {
        let filter = seat.switch.filter.lock().take();
        let (Some(filter), Some(chromium)) = (filter, &*self.0.chromium.lock().await) else { return };
        if reuse == Reuse::Never || seat.switch.knows_a_password.load(Ordering::Relaxed) {
            return;
        }
        seat.runs += 1;
        let (made, runs, keeps_cache) = (seat.made, seat.runs, reuse != Reuse::Wiped);
        let wiped = tokio::spawn(async move {
            let wiped = tokio::time::timeout(WIPE_TIME, seat.page.wipe(BLANK, keeps_cache)).await;
            matches!(wiped, Ok(Ok(true))).then_some(seat)
        });
        let (secrets, options) = (filter.means.secrets.clone(), self.1.options.clone());
        let mut spares = chromium.spares.lock();
        if spares.len() == MOST_SPARES {
            spares.remove(0);
        }
        spares.push(Spare { reuse, secrets, options, made, runs, wiped });
        tokio::spawn(discard_when_old(Arc::downgrade(chromium), made));
    }
}

/// So that an idle host keeps no pages.
async fn discard_when_old(chromium: Weak<Chromium>, made: Instant) {
    tokio::time::sleep_until((made + LIFETIME).into()).await;
    if let Some(chromium) = chromium.upgrade() {
        chromium.spares.lock().retain(|spare| spare.made.elapsed() < LIFETIME);
    }
}

/// Hands each request to the run that has the seat. Between runs nothing gets out.
#[derive(Default)]
struct Switch {
    filter: Mutex<Option<Arc<Filter>>>,
    /// The browser remembers one that it has answered a challenge with, and no command makes it forget.
    knows_a_password: AtomicBool,
}

impl Switch {
    fn filter(&self) -> Option<Arc<Filter>> {
        self.filter.lock().clone()
    }
}

impl Judge for Switch {
    fn request(self: Arc<Self>, request: Outgoing, gone: CancellationToken) -> BoxFuture<'static, Response<Body>> {
        if request.headers.get(AUTHORIZATION).is_some_and(|it| !it.as_bytes().starts_with(b"Bearer ")) {
            self.knows_a_password.store(true, Ordering::Relaxed);
        }
        if let Some(filter) = self.filter() {
            return filter.request(request, gone);
        }
        let mut response = Response::new(full("<!doctype html>"));
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        if request.url.path() != BLANK {
            *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        }
        ready(response).boxed()
    }

    fn socket(&self, handshake: &Outgoing) -> Option<Reach> {
        self.filter()?.socket(handshake)
    }

    fn message(&self, url: &Url, message: &[u8]) -> bool {
        self.filter().is_some_and(|filter| filter.message(url, message))
    }

    fn refused(&self, error: Error) {
        if let Some(filter) = self.filter() {
            filter.refused(error);
        }
    }
}
