//! A browser on a tiny server that is both its proxy and every site that it visits.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use sendonce_actuators::browser::{Browser, Context, Options, Performed};
use sendonce_actuators::secrets::Secrets;
use sendonce_core::Result;
use sendonce_core::node::{Node, outline};
use sendonce_core::step::Target;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, SemaphorePermit, watch};

pub const PASSWORD: &str = "Zq7-hörse &bat";
pub const PATIENCE: Duration = Duration::from_secs(60);
/// Browsers that compete for the processor make one another's steps run out of time.
static BROWSERS: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Debug)]
pub struct Seen {
    pub line: String,
    pub headers: http::HeaderMap,
    pub body: Bytes,
}

pub struct Site {
    pub browser: Browser,
    pub page: Context,
    pub proxy: SocketAddr,
    pub seen: watch::Sender<Vec<Seen>>,
    /// Each permit lets one request to `/held` have its answer.
    pub release: Arc<Semaphore>,
    _turn: SemaphorePermit<'static>,
}

impl Site {
    /// Opens a file of `pages/` on http://shop.test.
    pub async fn open(page: &str) -> Self {
        Self::open_with(page, Options::default()).await
    }

    pub async fn open_with(page: &str, options: Options) -> Self {
        let _turn = BROWSERS.acquire().await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (proxy, seen, release) =
            (listener.local_addr().unwrap(), watch::Sender::default(), Arc::new(Semaphore::new(0)));
        tokio::spawn(serve(listener, seen.clone(), release.clone()));
        let secrets = Secrets::new([("PW".into(), vec!["http://shop.test".into()], Some(PASSWORD.into()))]);
        let browser = Browser::launch("").await.unwrap();
        let context = browser.context_with(proxy, Arc::new(secrets), options).await.unwrap();
        let site = Self { browser, page: context, proxy, seen, release, _turn };
        site.step(json!({"action": "open", "url": format!("http://shop.test/{page}")})).await;
        site
    }

    pub async fn attempt(&self, step: Value) -> Result<Performed> {
        let files = BTreeMap::from([("scans/receipt.png".to_owned(), (0..=255).collect())]);
        sendable(self.page.perform(&serde_json::from_value(step).unwrap(), &files)).await
    }

    pub async fn step(&self, step: Value) -> Performed {
        self.attempt(step.clone()).await.unwrap_or_else(|error| panic!("{step}: {error}"))
    }

    pub async fn act(&self, action: &str, role: &str, name: &str) -> Performed {
        self.step(json!({"action": action, "target": {"role": role, "name": name}})).await
    }

    pub async fn click(&self, name: &str) -> Performed {
        self.step(json!({"action": "click", "target": {"name": name}})).await
    }

    pub async fn set(&self, action: &str, name: &str, value: &str) -> Result<Performed> {
        self.attempt(json!({"action": action, "target": {"name": name}, "value": value})).await
    }

    pub async fn find(&self, description: Value) -> Vec<Node> {
        sendable(self.page.find(&target(description))).await.unwrap()
    }

    pub async fn outline(&self) -> String {
        outline(&sendable(self.page.observe()).await.unwrap().entries, None).unwrap().text
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.page.evaluate(expression).await.unwrap()
    }

    /// Waits for that many POSTs, and returns all that have come.
    pub async fn posts(&self, count: usize) -> Vec<Seen> {
        let posts =
            |seen: &[Seen]| seen.iter().filter(|each| each.line.starts_with("POST")).cloned().collect::<Vec<_>>();
        let mut seen = self.seen.subscribe();
        let enough = tokio::time::timeout(PATIENCE, seen.wait_for(|seen| posts(seen).len() >= count)).await;
        posts(&enough.expect("too few POSTs").unwrap())
    }
}

pub fn target(description: Value) -> Target {
    serde_json::from_value(description).unwrap()
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.expect("the condition never held");
}

/// Hosts run these futures as tasks.
fn sendable<F: Future + Send>(future: F) -> F {
    future
}

async fn serve(listener: TcpListener, seen: watch::Sender<Vec<Seen>>, release: Arc<Semaphore>) {
    while let Ok((socket, _)) = listener.accept().await {
        let (seen, release) = (seen.clone(), release.clone());
        let service = hyper::service::service_fn(move |request| answer(request, seen.clone(), release.clone()));
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn answer(
    request: Request<Incoming>,
    seen: watch::Sender<Vec<Seen>>,
    release: Arc<Semaphore>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    seen.send_modify(|seen| {
        seen.push(Seen { line: format!("{} {}", head.method, head.uri), headers: head.headers, body })
    });
    let page = |name: &str| std::fs::read(format!("{}/tests/browser/pages/{name}.html", env!("CARGO_MANIFEST_DIR")));
    let html = Response::builder().header("content-type", "text/html; charset=utf-8");
    let attachment = || Response::builder().header("content-disposition", "attachment; filename=report.csv");
    let (response, body) = match head.uri.path().trim_start_matches('/') {
        "held" => {
            release.acquire().await.unwrap().forget();
            (html, page("done").unwrap())
        }
        "scriptless" => (html.header("content-security-policy", "sandbox allow-forms"), page("form").unwrap()),
        "worker.js" => {
            (Response::builder().header("content-type", "text/javascript"), b"self.postMessage?.(1)".to_vec())
        }
        "nothing" => (html.status(204), Vec::new()),
        "report" => (attachment(), b"a,b\n1,2\n".to_vec()),
        "huge" => (attachment(), vec![b'x'; 65 << 20]),
        name => match page(name) {
            Ok(body) => (html, body),
            Err(_) => (html.status(404), Vec::new()),
        },
    };
    Ok(response.body(body.into()).unwrap())
}
