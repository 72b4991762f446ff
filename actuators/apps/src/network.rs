//! An app's only way out: a gate of its own, which reaches the hosts that the app declares, under policy.

use std::net::Ipv4Addr;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use http::{Method, Response, StatusCode};
use sendonce_actuators::gate::{Authority, Gate, Judge, refusal};
use sendonce_actuators::live::Relay;
use sendonce_actuators::upstream::{Body, Outgoing};
use sendonce_actuators::web::Filter;
use sendonce_core::address::Reach;
use sendonce_core::capability::glob;
use sendonce_core::{Error, Result};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::Fleet;
use crate::call::as_caller;
use crate::cell::Cell;

const PROXY: &[&str] = &["BERTH_EGRESS_PROXY_URL", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
const TRUSTED: &[&str] = &["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Reads,
    All,
}

struct Declared {
    app: String,
    hosts: Vec<String>,
    access: Access,
    filter: Arc<Filter>,
}

impl Fleet {
    pub(crate) async fn open_gate(&self, cell: &mut Cell, hosts: Vec<String>, access: Access) -> Result<()> {
        if hosts.is_empty() {
            return Ok(());
        }
        let means = self.web.means(&*self.ledger.shared()?)?;
        let (app, authority) = (cell.app.clone(), Arc::new(Authority::ephemeral()?));
        let certificate = cell.provide("gate.pem", &authority.certificate_pem())?;
        let (filter, writes) = Filter::new(self.ledger.clone(), means.clone());
        let judge = Arc::new(Declared { app: app.name.clone(), hosts, access, filter: filter.clone() });
        let gate = Gate::listen((Ipv4Addr::LOCALHOST, 0).into(), authority, means.upstream, judge).await?;
        cell.jail.ports.push(gate.address().port());
        cell.set(PROXY, format!("http://{}", gate.address()));
        cell.set(TRUSTED, certificate.display());
        cell.set(&["NODE_USE_ENV_PROXY"], 1);
        let relay = Relay::new(self.ledger.clone(), self.holds.clone(), &format!("app-{}", app.name), as_caller(&app));
        let (stop, errands) = (cell.stop.clone(), cell.errands.clone());
        self.see_through(async move {
            relay.serve(&filter, writes, &stop, |id, gone| errands.tell(id, gone)).await;
            drop(gate);
        });
        Ok(())
    }
}

impl Declared {
    fn names(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        let has_port = |pattern: &str| pattern.rsplit_once(':').is_some_and(|(_, port)| !port.contains(']'));
        self.hosts.iter().any(|pattern| glob(pattern, if has_port(pattern) { &with_port } else { host }))
    }
}

impl Judge for Declared {
    fn request(self: Arc<Self>, request: Outgoing, gone: CancellationToken) -> BoxFuture<'static, Response<Body>> {
        let host = request.url.host_str().unwrap_or_default();
        let error = if !self.names(&request.url) {
            let message = format!("{} does not declare the host {host}", self.app);
            Error::new("host_undeclared", message, format!("Declare network:host:{host}, and add the app again."))
        } else if self.access == Access::Reads && ![Method::GET, Method::HEAD].contains(&request.method) {
            Error::new("write_stopped", "`on_install` may only download", "Make the write from an export.")
        } else {
            return self.filter.clone().request(request, gone);
        };
        ready(refusal(StatusCode::FORBIDDEN, &error)).boxed()
    }

    fn socket(&self, handshake: &Outgoing) -> Option<Reach> {
        (self.access == Access::All && self.names(&handshake.url)).then(|| self.filter.socket(handshake)).flatten()
    }

    fn message(&self, url: &Url, message: &[u8]) -> bool {
        self.filter.message(url, message)
    }

    fn refused(&self, error: Error) {
        self.filter.refused(error);
    }
}
