//! The filter as a gate's judge: what a browser or another client hears of each ruling.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::ACCEPT;
use http::{Method, Response, StatusCode};
use sendonce_core::address::Reach;
use sendonce_core::capability::{Capability, Scope};
use sendonce_core::capture::Author;
use sendonce_core::evidence::Fate;
use sendonce_core::policy::Decision;
use sendonce_core::{Error, Result};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{Filter, Routed};
use crate::gate::{Judge, refusal};
use crate::upstream::{Answer, Body, Outgoing};

impl Filter {
    async fn serve(self: &Arc<Self>, request: Outgoing, gone: CancellationToken) -> Result<Response<Body>> {
        let (request, reach) = match self.route(request, Author::Client, None, gone).await? {
            Routed::Passes(request, reach) => (request, reach),
            Routed::Answered(answer) => return Ok(answer.into_response()),
        };
        let _reading = self.activity.read();
        let is_picture = request.headers.get(ACCEPT).is_some_and(|it| it.as_bytes().starts_with(b"image/"));
        let url = (!is_picture).then(|| request.url.clone());
        let response = self.means.upstream.read(request, reach).await;
        if let Some(url) = url {
            self.notes.lock().read(url, response.as_ref().ok().map(|it| it.status().as_u16()));
        }
        response
    }
}

impl Judge for Filter {
    fn request(self: Arc<Self>, request: Outgoing, gone: CancellationToken) -> BoxFuture<'static, Response<Body>> {
        let (page, is_get) = (request.is_navigation().then(|| request.url.clone()), request.method == Method::GET);
        let answer = async move {
            let error = match self.serve(request, gone).await {
                Ok(response) => {
                    self.notes.lock().dead_end.take_if(|(url, _)| Some(&*url) == page.as_ref());
                    return response;
                }
                Err(error) => self.means.secrets.redact_error(error),
            };
            // A 204 leaves a page as it is. To a script it would read as success.
            let leave_the_page = || Answer::new(StatusCode::NO_CONTENT, "").into_response();
            let status = match &*error.code {
                "write_stopped" if page.is_some() => return leave_the_page(),
                "policy_denied" if page.is_some() && !is_get => return leave_the_page(),
                "write_stopped" => StatusCode::SERVICE_UNAVAILABLE,
                "policy_denied" | "secret_refused" | "private_address" | "bad_url" => StatusCode::FORBIDDEN,
                _ => StatusCode::BAD_GATEWAY,
            };
            if let Some(page) = page {
                self.notes.lock().dead_end = Some((page, error.clone()));
            }
            refusal(status, &error)
        };
        answer.boxed()
    }

    fn socket(&self, handshake: &Outgoing) -> Option<Reach> {
        let (_, ruling) = self.rule(handshake, Author::Client).ok()?;
        (ruling.decision == Decision::Read).then_some(ruling.reach)
    }

    fn message(&self, url: &Url, message: &[u8]) -> bool {
        self.activity.touch();
        let Ok(shared) = self.ledger.shared() else { return false };
        let capability = Capability { namespace: "ws".into(), action: "send".into(), scope: Scope::Url(url.clone()) };
        let mut ruling = shared.policy.rule_on(capability, false);
        if ruling.decision != Decision::Read {
            ruling.decision = Decision::Deny;
        }
        let mut home = url.clone();
        let _ = home.set_scheme(if url.scheme() == "wss" { "https" } else { "http" });
        self.admit(&ruling, [message].into_iter(), &home)
            .inspect(|()| self.note(&ruling.capability, Fate::Read, ""))
            .is_ok()
    }

    fn refused(&self, error: Error) {
        if error.code == "request_too_large" {
            self.notes.lock().refusal = Some(error);
        }
    }
}
