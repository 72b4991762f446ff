//! A shop on loopback that counts its payments, and can lose an answer.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

#[derive(Default)]
pub struct Shop {
    pub url: String,
    payments: AtomicUsize,
    loses_answers: AtomicBool,
}

impl Shop {
    pub async fn start() -> io::Result<Arc<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let shop = Arc::new(Self { url: format!("http://{}", listener.local_addr()?), ..Self::default() });
        let served = shop.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let shop = served.clone();
                let service = service_fn(move |request| shop.clone().answer(request));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        Ok(shop)
    }

    pub fn payments(&self) -> usize {
        self.payments.load(Ordering::SeqCst)
    }

    pub fn lose_answers(&self) {
        self.loses_answers.store(true, Ordering::SeqCst);
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<String>> {
        let page = if request.method() == Method::POST {
            request.into_body().collect().await.map_err(io::Error::other)?;
            self.payments.fetch_add(1, Ordering::SeqCst);
            if self.loses_answers.load(Ordering::SeqCst) {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            "<p role=status>Paid</p>"
        } else {
            include_str!("shop.html")
        };
        Response::builder().header("content-type", "text/html").body(page.into()).map_err(io::Error::other)
    }
}
