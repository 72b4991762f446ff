//! What a long-running host tells Prometheus. Labels are names of ours, and never an id or any content.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use sendonce_core::outcome::Outcome;
use sendonce_core::record::Event;
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

const MOST_CONNECTIONS: usize = 16;
const TO_SCRAPE: Duration = Duration::from_secs(30);
/// After this a scrape gets the last values, as when the database is down.
const TO_READ: Duration = Duration::from_secs(5);
const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labelled<M> = Family<[(&'static str, String); 1], M>;

pub struct Metrics {
    registry: Registry,
    operations: Labelled<Histogram>,
    errors: Labelled<Counter>,
    disk: Histogram,
    /// The rest is read from the log at each scrape, from this position on.
    position: Mutex<u64>,
    outcomes: Labelled<Counter>,
    leases: Counter,
    grants: Counter,
    sending: Gauge,
    bytes: Gauge,
    on_hold: Gauge,
    up: Gauge,
}

/// From 0.1 ms to 105 s.
fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.0001, 4.0, 11))
}

impl Metrics {
    pub fn new(ledger: &Ledger) -> Result<Self> {
        let mut registry = Registry::with_prefix("sendonce");
        macro_rules! metric {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, metric.clone());
                metric
            }};
        }
        let timed = Labelled::<Histogram>::new_with_constructor(seconds);
        let this = Self {
            operations: metric!("operation_seconds", "How long this host's operations took", timed),
            errors: metric!("errors", "This host's operations that failed", Labelled::<Counter>::default()),
            disk: metric!("disk_wait_seconds", "How long answers waited for the disk", seconds()),
            outcomes: metric!("ledger_outcomes", "Attempts that ended, on any host", Labelled::<Counter>::default()),
            leases: metric!("ledger_leases", "Writes that were leased, on any host", <Counter>::default()),
            grants: metric!("ledger_grants", "Grants that were recorded, on any host", <Counter>::default()),
            sending: metric!("ledger_sending", "Effects with a lease and no outcome", <Gauge>::default()),
            bytes: metric!("ledger_bytes", "The length of the log", <Gauge>::default()),
            on_hold: metric!("ledger_on_hold", "1 from a restore until its hold is lifted", <Gauge>::default()),
            up: metric!("ledger_up", "1 if the log could be read just now", <Gauge>::default()),
            position: ledger.size()?.0.into(),
            registry,
        };
        // An alert on an increase would miss the first of a series that starts at 1.
        for outcome in [Outcome::OutcomeUnknown, Outcome::Ambiguous, Outcome::NotObserved, Outcome::Contradicted] {
            drop(this.outcomes.get_or_create(&[("outcome", outcome.to_string())]));
        }
        this.read(ledger).map(|()| this)
    }

    pub fn observe(&self, operation: &str, took: Duration, for_the_disk: Duration, error: Option<&Error>) {
        self.operations.get_or_create(&[("operation", operation.into())]).observe(took.as_secs_f64());
        self.disk.observe(for_the_disk.as_secs_f64());
        if let Some(error) = error {
            self.errors.get_or_create(&[("code", error.code.clone())]).inc();
        }
    }

    fn read(&self, ledger: &Ledger) -> Result<()> {
        ledger.recover()?;
        let mut position = self.position.lock();
        *position = ledger.follow(*position, |stored| match &stored.record.event {
            Event::Finished { outcome, .. } => {
                _ = self.outcomes.get_or_create(&[("outcome", outcome.to_string())]).inc()
            }
            Event::Leased { .. } | Event::FollowedUp { .. } => _ = self.leases.inc(),
            Event::Granted { .. } => _ = self.grants.inc(),
            _ => {}
        })?;
        let (bytes, sending) = ledger.size()?;
        self.bytes.set(bytes as i64);
        self.sending.set(sending as i64);
        self.on_hold.set(ledger.shared()?.policy.hold.is_some().into());
        Ok(())
    }

    async fn answer(self: Arc<Self>, is_for_metrics: bool, ledger: Ledger) -> Response<String> {
        let mut response = Response::new(String::new());
        if is_for_metrics {
            let this = self.clone();
            let read = tokio::time::timeout(TO_READ, tokio::task::spawn_blocking(move || this.read(&ledger))).await;
            self.up.set(matches!(read, Ok(Ok(Ok(())))).into());
            let _ = prometheus_client::encoding::text::encode(response.body_mut(), &self.registry);
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(FORMAT));
        } else {
            *response.status_mut() = StatusCode::NOT_FOUND;
        }
        response
    }

    /// Listens, and returns the work of answering.
    pub async fn serve(self: Arc<Self>, ledger: Ledger, address: SocketAddr) -> Result<impl Future<Output = ()>> {
        let refuse = |why| Error::new("cannot_listen", format!("{address}: {why}"), "Give --metrics another address.");
        let listener = TcpListener::bind(address).await.map_err(refuse)?;
        tracing::info!("Metrics are at http://{}/metrics", listener.local_addr().map_err(refuse)?);
        let service = service_fn(move |request: http::Request<_>| {
            self.clone().answer(request.uri().path() == "/metrics", ledger.clone()).map(Ok::<_, Infallible>)
        });
        Ok(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    Some(_) = connections.join_next() => {}
                    client = listener.accept(), if connections.len() < MOST_CONNECTIONS => match client {
                        Ok((stream, _)) => {
                            let scrape = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service.clone());
                            connections.spawn(tokio::time::timeout(TO_SCRAPE, scrape));
                        }
                        // Out of file descriptors: some come free as requests end.
                        Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                    },
                }
            }
        })
    }
}
