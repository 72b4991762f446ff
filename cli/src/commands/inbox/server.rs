//! HTTP for the inbox: the page's files, and the checks that keep other sites out.
//!
//! A session is a bearer token and no cookie. A browser would hand a cookie to every port of the same host.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use sendonce_core::{Error, Result};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::Inbox;

const MOST_CONNECTIONS: usize = 256;
const STRANGERS_BODY: usize = 16 << 10;
const APPROVERS_BODY: usize = 64 << 20;
const TO_SEND_HEADERS: Duration = Duration::from_secs(10);
const TO_SEND_A_BODY: Duration = Duration::from_secs(60);

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/api.js", SCRIPT, include_str!("page/api.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/list.js", SCRIPT, include_str!("page/list.js")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/passkey.js", SCRIPT, include_str!("page/passkey.js")),
    ("/policy.js", SCRIPT, include_str!("page/policy.js")),
    ("/review.js", SCRIPT, include_str!("page/review.js")),
];

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub async fn serve(inbox: Arc<Inbox>, listener: TcpListener) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let inbox = inbox.clone();
        let service = service_fn(move |request| respond(inbox.clone(), request));
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(TO_SEND_HEADERS).max_buf_size(64 << 10);
        connections.spawn(builder.serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(inbox: Arc<Inbox>, request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    let (status, kind, body) = match route(&inbox, request).await {
        Ok((kind, body)) => (StatusCode::OK, kind, body),
        Err(error) => (status_of(&error), "application/json", serde_json::json!({ "error": error }).to_string()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    for (name, value) in HEADERS.into_iter().chain([("content-type", kind)]) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

/// Gives the content type and the body.
async fn route(inbox: &Arc<Inbox>, request: Request<Incoming>) -> Result<(&'static str, String)> {
    let (head, body) = request.into_parts();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (address, path) = (&inbox.address, head.uri.path());
    if !header(HOST).eq_ignore_ascii_case(address.authority()) {
        let hint = format!("Open {address}. A proxy must pass the Host header on.");
        return Err(Error::new("wrong_host", "the inbox does not go by this name", hint));
    }
    let Some(name) = path.strip_prefix("/api/").filter(|_| head.method == Method::POST) else {
        let file = FILES.iter().find(|(at, ..)| *at == path && matches!(head.method, Method::GET | Method::HEAD));
        let absent = || Error::new("not_found", "there is no such page", format!("Open {address}."));
        return file.map(|&(_, kind, text)| (kind, text.into())).ok_or_else(absent);
    };
    if header(ORIGIN) != address.origin() || header(CONTENT_TYPE) != "application/json" {
        return Err(Error::new("wrong_origin", "only the inbox's own page may ask this", format!("Open {address}.")));
    }
    let token = header(AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default();
    // A session that has ended is told so, however much it sends.
    let most = if token.is_empty() { STRANGERS_BODY } else { inbox.holder(token).map(|_| APPROVERS_BODY)? };
    let body = tokio::time::timeout(TO_SEND_A_BODY, Limited::new(body, most).collect()).await.ok().and_then(Result::ok);
    let unread = || Error::new("too_large", format!("the request is cut off or over {most} bytes"), "Choose fewer.");
    Ok(("application/json", inbox.call(name.into(), token.into(), body.ok_or_else(unread)?.to_bytes()).await?))
}

fn status_of(error: &Error) -> StatusCode {
    match error.code.as_str() {
        "signed_out" => StatusCode::UNAUTHORIZED,
        "wrong_origin" => StatusCode::FORBIDDEN,
        "not_found" => StatusCode::NOT_FOUND,
        "too_large" => StatusCode::PAYLOAD_TOO_LARGE,
        "wrong_host" => StatusCode::MISDIRECTED_REQUEST,
        _ if error.is_bad_input() => StatusCode::BAD_REQUEST,
        _ => StatusCode::CONFLICT,
    }
}
