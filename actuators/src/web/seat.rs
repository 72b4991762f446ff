//! A page behind a gate of its own. Making one costs more than most runs do, so a profile's next run may get the last
//! one's, wiped of everything but the browser's cache.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use http::header::CACHE_CONTROL;
use http::{HeaderValue, Response, StatusCode};
use parking_lot::Mutex;
use sendonce_core::address::Reach;
use sendonce_core::{Error, Result};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use url::{Origin, Url};

use super::filter::is_navigation;
use super::{Filter, Web};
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

pub struct Seat {
    _gate: Gate,
    pub page: Context,
    switch: Arc<Switch>,
    made: Instant,
    runs: u32,
}

/// A seat on its way to being wiped, and the runs that it suits.
pub struct Spare {
    profile: String,
    /// Each version of the policy has its own.
    secrets: Arc<Secrets>,
    options: Options,
    runs: u32,
    wiped: JoinHandle<Option<Seat>>,
}

impl Web {
    /// A seat whose requests go to `filter`. With a `profile`, it may be one that was used before.
    pub(super) async fn seat(&self, filter: &Arc<Filter>, profile: Option<&str>) -> Result<Seat> {
        let (chromium, means) = (self.chromium().await?, &filter.means);
        let suits = |spare: &Spare| {
            profile == Some(&spare.profile)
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
            && seat.made.elapsed() < LIFETIME
        {
            *seat.switch.filter.lock() = Some(filter.clone());
            return Ok(seat);
        }
        let switch = Arc::new(Switch { filter: Some(filter.clone()).into(), visited: Mutex::default() });
        let address = (Ipv4Addr::LOCALHOST, 0).into();
        let gate = Gate::listen(address, chromium.authority.clone(), means.upstream.clone(), switch.clone()).await?;
        let page = chromium.browser.context_with(gate.address(), means.secrets.clone(), self.1.options.clone()).await?;
        Ok(Seat { _gate: gate, page, switch, made: Instant::now(), runs: 0 })
    }

    /// Keeps the seat for the profile's next run, if all that its pages stored is on one origin and so can be wiped.
    pub(super) async fn spare(&self, mut seat: Seat, profile: &str) {
        let filter = seat.switch.filter.lock().take();
        let origins: Vec<_> = seat.switch.visited.lock().iter().map(Origin::ascii_serialization).collect();
        let (Some(filter), [origin], Some(chromium)) = (filter, &origins[..], &*self.0.chromium.lock().await) else {
            return;
        };
        seat.runs += 1;
        let (origin, runs) = (origin.clone(), seat.runs);
        let wiped = tokio::spawn(async move {
            tokio::time::timeout(WIPE_TIME, seat.page.wipe(&origin, BLANK)).await.ok()?.ok()?;
            (seat.page.tab_count() == 1).then_some(seat)
        });
        let (secrets, options) = (filter.means.secrets.clone(), self.1.options.clone());
        let mut spares = chromium.spares.lock();
        if spares.len() == MOST_SPARES {
            spares.remove(0);
        }
        spares.push(Spare { profile: profile.into(), secrets, options, runs, wiped });
    }
}

/// Hands each request to the run that has the seat. Between runs nothing gets out.
struct Switch {
    filter: Mutex<Option<Arc<Filter>>>,
    /// The origins of its documents, counted up to two.
    visited: Mutex<HashSet<Origin>>,
}

impl Switch {
    fn filter(&self) -> Option<Arc<Filter>> {
        self.filter.lock().clone()
    }
}

impl Judge for Switch {
    fn request(self: Arc<Self>, request: Outgoing, gone: CancellationToken) -> BoxFuture<'static, Response<Body>> {
        let mut visited = self.visited.lock();
        if is_navigation(&request) && visited.len() < 2 {
            visited.insert(request.url.origin());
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
