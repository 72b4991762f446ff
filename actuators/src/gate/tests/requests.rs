use std::sync::atomic::Ordering;

use bytes::Bytes;
use http::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Rig;
use crate::upstream::test_server::{KINDS, Kind, until};

fn status(response: &str) -> &str {
    let last_head = response.lines().rfind(|line| line.starts_with("http/"));
    last_head.and_then(|line| line.split(' ').nth(1)).unwrap_or("none")
}

async fn exchange(mut tcp: TcpStream, bytes: &str) -> String {
    tcp.write_all(bytes.as_bytes()).await.unwrap();
    let mut response = String::new();
    tcp.read_to_string(&mut response).await.unwrap();
    response.to_lowercase()
}

#[tokio::test]
async fn the_judge_sees_a_whole_request_with_end_to_end_headers_only() {
    for kind in KINDS {
        let rig = Rig::start(kind).await;
        let hops = ["-H", "Connection: x-hop", "-H", "X-Hop: 1", "-H", "Expect: 100-continue", "-U", "proxy:password"];
        let options = [&hops[..], &["--http1.1", "-H", "Transfer-Encoding: chunked", "-d", "amount=1"]].concat();
        assert!(rig.curl("/pay?id=7", &options).await.ends_with("\r\n\r\nok"));
        let asked = rig.clerk.asked.lock()[0].clone();
        assert_eq!((asked.url, &asked.body[..]), (rig.server.url("/pay?id=7"), &b"amount=1"[..]));
        let mut names: Vec<_> = asked.headers.keys().map(|name| name.as_str()).collect();
        names.sort();
        assert_eq!(names, ["accept", "content-type", "user-agent"]);
        assert_eq!((rig.server.count("/pay"), rig.server.last().into_body()), (1, "amount=1".into()));
    }
}

#[tokio::test]
async fn h2_is_offered_and_its_split_cookies_are_rejoined() {
    let rig = Rig::start(Kind::Tls).await;
    let named = format!("https://shop.localhost:{}/", rig.server.base.port().unwrap());
    let response = rig.curl(&named, &["--http2", "-H", "Cookie: a=1", "-H", "Cookie: b=2"]).await;
    assert!(response.starts_with("http/2 200"), "{response}");
    assert_eq!(rig.server.last().headers()["cookie"], "a=1; b=2");
}

#[tokio::test]
async fn an_offer_to_switch_to_h2c_is_ignored() {
    let rig = Rig::start(Kind::Plain).await;
    let offer =
        "GET / HTTP/1.1\r\nConnection: close, upgrade, http2-settings\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n\r\n";
    assert_eq!(status(&exchange(rig.tunnel().await, offer).await), "200");
    assert!(["upgrade", "http2-settings"].iter().all(|name| !rig.server.last().headers().contains_key(*name)));
}

#[tokio::test]
async fn a_client_hears_nothing_that_invites_a_resend() {
    for kind in KINDS {
        let rig = Rig::start(kind).await;
        for path in ["/status/407", "/status/408", "/status/421", "/drop"] {
            let response = rig.curl(path, &["-d", "x"]).await;
            assert_eq!((status(&response), rig.server.count(path)), ("502", 1), "{response}");
            assert!(!response.contains("alt-svc"));
        }
        assert_eq!(status(&rig.curl("/panic", &["-d", "x"]).await), "502");
        assert_eq!(status(&rig.curl("/fails-at-once", &["--http1.1", "-d", "x"]).await), "200");
    }
}

#[tokio::test]
async fn a_request_that_names_another_host_is_refused() {
    for (kind, version) in [(Kind::Plain, "--http1.1"), (Kind::Tls, "--http1.1"), (Kind::Tls, "--http2")] {
        let rig = Rig::start(kind).await;
        let response = rig.curl("/", &[version, "-H", "Host: other.localhost", "-d", "x"]).await;
        assert_eq!(status(&response), "400");
        assert!(["application/json", "nosniff", "no-store", "host_mismatch"].iter().all(|it| response.contains(it)));
        assert_eq!(*rig.clerk.refused.lock(), ["host_mismatch"]);
        assert_eq!((rig.clerk.asked.lock().len(), rig.server.connections()), (0, 0));
    }
}

#[tokio::test]
async fn a_tunnel_carries_nothing_that_the_gate_does_not_understand() {
    let rig = Rig::start(Kind::Plain).await;
    let nested = format!("CONNECT {} HTTP/1.1\r\nConnection: close\r\n\r\n", rig.host());
    for (bytes, wanted) in [
        ("SSH-2.0-client\r\n", "400"),
        (&nested, "400"),
        ("POST / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", "501"),
    ] {
        let mut tunnel = rig.tunnel().await;
        tunnel.write_all(bytes.as_bytes()).await.unwrap();
        let mut line = [0; 12];
        tunnel.read_exact(&mut line).await.unwrap();
        assert_eq!(&line[9..], wanted.as_bytes());
    }
    let direct = TcpStream::connect(rig.gate.address()).await.unwrap();
    let not_proxied = format!("GET / HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", rig.host());
    assert_eq!(status(&exchange(direct, &not_proxied).await), "400");
    until(|| rig.clerk.refused.lock().len() == 4).await;
    assert_eq!((rig.clerk.asked.lock().len(), rig.server.connections()), (0, 0));
}

#[tokio::test]
async fn an_oversized_body_is_answered_on_a_socket_that_stays_open() {
    let rig = Rig::start(Kind::Plain).await;
    let mut tunnel = rig.tunnel().await;
    let body = vec![0; (128 << 20) + 1];
    tunnel.write_all(format!("POST / HTTP/1.1\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes()).await.unwrap();
    tunnel.write_all(&body).await.unwrap();
    let responses = exchange(tunnel, "GET /next HTTP/1.1\r\nConnection: close\r\n\r\n").await;
    assert!(responses.starts_with("http/1.1 413") && responses.ends_with("ok"), "{responses}");
    assert_eq!(*rig.clerk.refused.lock(), ["request_too_large"]);
    assert_eq!(rig.clerk.asked.lock().len(), 1);
}

#[tokio::test]
async fn an_aborted_http1_upload_never_reaches_the_judge() {
    let rig = Rig::start(Kind::Plain).await;
    for framing in ["Content-Length: 10\r\n\r\nhalf", "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"] {
        let mut tunnel = rig.tunnel().await;
        tunnel.write_all(format!("POST / HTTP/1.1\r\n{framing}").as_bytes()).await.unwrap();
        tunnel.shutdown().await.unwrap();
        tunnel.read_to_end(&mut Vec::new()).await.unwrap();
    }
    assert_eq!(rig.clerk.asked.lock().len(), 0);
}

#[tokio::test]
async fn an_aborted_h2_upload_never_reaches_the_judge() {
    let rig = Rig::start(Kind::Tls).await;
    let (mut client, connection) = h2::client::handshake(rig.tls_tunnel("h2").await).await.unwrap();
    tokio::spawn(connection);
    let post = |path| Request::post(rig.server.url(path).as_str()).body(()).unwrap();
    for reason in [h2::Reason::CANCEL, h2::Reason::NO_ERROR] {
        let (_response, mut upload) = client.send_request(post("/aborted"), false).unwrap();
        upload.send_data(Bytes::from("half"), false).unwrap();
        // A later request's answer shows that the gate has read what came before it.
        client.send_request(post("/whole"), true).unwrap().0.await.unwrap();
        upload.send_reset(reason);
        client.send_request(post("/whole"), true).unwrap().0.await.unwrap();
    }
    assert_eq!((rig.clerk.asked.lock().len(), rig.server.count("/whole")), (4, 4));
}

#[tokio::test]
async fn the_judge_learns_that_a_client_has_gone_and_finishes_its_work() {
    for (kind, version) in [(Kind::Plain, "--http1.1"), (Kind::Tls, "--http1.1"), (Kind::Tls, "--http2")] {
        let rig = Rig::start(kind).await;
        let mut curl = rig.curl_command("/held", &[version, "-d", "x"]).spawn().unwrap();
        until(|| rig.clerk.held.load(Ordering::SeqCst) == 1).await;
        assert_eq!(rig.server.connections(), 0);
        curl.kill().await.unwrap();
        until(|| rig.server.count("/held") == 1).await;
    }
}

#[tokio::test]
async fn dropping_the_gate_ends_every_connection() {
    let rig = Rig::start(Kind::Tls).await;
    let mut idle = rig.tunnel().await;
    let mut curl = rig.curl_command("/held", &["--http2", "-d", "x"]).spawn().unwrap();
    until(|| rig.clerk.held.load(Ordering::SeqCst) == 1).await;
    let Rig { gate, clerk, .. } = rig;
    drop(gate);
    assert!(!curl.wait().await.unwrap().success());
    assert!(idle.read_u8().await.is_err());
    // The listener and every connection hold the judge.
    until(|| std::sync::Arc::strong_count(&clerk) == 1).await;
}
