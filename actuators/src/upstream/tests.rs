use std::io::Read;
use std::time::Duration;

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use http::Version;
use http_body_util::BodyExt;
use sendonce_core::address::Reach::{Anywhere, PublicOnly};
use sendonce_core::{Error, Result};

use super::test_server::{KINDS, Kind, Server};
use super::{Answer, Outgoing, Upstream};

async fn send(upstream: &Upstream, request: Outgoing) -> Result<Answer> {
    upstream.connect(&request.url, Anywhere).await?.write_once(request).await
}

async fn refusal(upstream: &Upstream, url: &url::Url) -> Error {
    upstream.connect(url, Anywhere).await.err().expect("it connected")
}

fn all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

#[tokio::test]
async fn a_write_arrives_once_and_as_given() {
    for kind in KINDS {
        let server = Server::start(kind).await;
        let mut request = server.request("POST", "/pay?to=a%20b#note", "amount=120.00");
        request.url.set_host(Some("shop.localhost")).unwrap();
        request.headers.insert("x-note", "kept".parse().unwrap());
        request.headers.insert("accept-encoding", "br, gzip, zstd".parse().unwrap());
        let answer = send(&server.upstream(), request).await.unwrap();
        assert_eq!((answer.status.as_u16(), &answer.body[..]), (200, &b"ok"[..]));
        let seen = server.last();
        assert_eq!((server.count("/pay"), seen.version()), (1, Version::HTTP_11));
        assert_eq!(seen.uri(), "/pay?to=a%20b");
        assert_eq!(seen.body(), "amount=120.00");
        assert_eq!(seen.headers()["host"], format!("shop.localhost:{}", server.base.port().unwrap()));
        assert_eq!(seen.headers()["x-note"], "kept");
        assert_eq!(seen.headers()["accept-encoding"], "gzip");
    }
}

#[tokio::test]
async fn a_write_is_never_repeated_whatever_the_server_does() {
    for kind in KINDS {
        let server = Server::start(kind).await;
        let upstream = server.upstream();
        for path in ["/drop", "/cut"] {
            assert_eq!(send(&upstream, server.request("POST", path, "x")).await.unwrap_err().code, "answer_lost");
            assert_eq!(server.count(path), 1);
        }
        for status in [307, 408, 421, 503] {
            let path = format!("/status/{status}");
            assert_eq!(send(&upstream, server.request("POST", &path, "")).await.unwrap().status, status);
            assert_eq!(server.last().headers()["content-length"], "0");
        }
        assert_eq!(server.seen.requests.lock().len(), 6);
    }
}

#[tokio::test]
async fn a_silent_server_loses_the_answer() {
    let server = Server::start(Kind::Plain).await;
    let mut fresh = server.upstream().connect(&server.base, Anywhere).await.unwrap();
    fresh.patience.silence = Duration::from_millis(50);
    let error = fresh.write_once(server.request("POST", "/hang", "x")).await.unwrap_err();
    assert_eq!(error.code, "answer_lost");
    assert!(error.message.contains("sent nothing"), "{error}");
}

#[tokio::test]
async fn a_connection_carries_no_request_for_another_origin() {
    let (server, other) = (Server::start(Kind::Plain).await, Server::start(Kind::Plain).await);
    let fresh = server.upstream().connect(&server.base, Anywhere).await.unwrap();
    assert!(fresh.write_once(other.request("POST", "/pay", "x")).await.is_err());
    assert_eq!(server.count("/pay") + other.count("/pay"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_early_refusal_of_a_large_upload_is_read() {
    for kind in [Kind::Plain, Kind::Tls] {
        let server = Server::start(kind).await;
        let answer = send(&server.upstream(), server.request("POST", "/refuse-early", vec![0; 32 << 20])).await;
        assert_eq!(answer.unwrap().status, 413);
    }
}

#[tokio::test]
async fn compressed_answers_are_decoded_and_damaged_ones_are_lost() {
    let server = Server::start(Kind::Plain).await;
    let upstream = server.upstream();
    let (text, level) = (&b"paid in full, paid in full"[..], Compression::fast());
    for (path, coded) in [
        ("/coded/gzip", all(GzEncoder::new(text, level))),
        ("/coded/deflate", all(ZlibEncoder::new(text, level))),
        ("/coded/deflate", all(DeflateEncoder::new(text, level))),
    ] {
        let half = coded[..coded.len() / 2].to_vec();
        let answer = send(&upstream, server.request("POST", path, coded)).await.unwrap();
        assert_eq!((&answer.body[..], answer.truncated), (text, false));
        assert!(!answer.headers.contains_key("content-encoding") && !answer.headers.contains_key("content-length"));
        assert_eq!(send(&upstream, server.request("POST", path, half)).await.unwrap_err().code, "answer_lost");
    }
}

#[tokio::test]
async fn an_answer_is_truncated_at_64_mib_after_decoding() {
    let server = Server::start(Kind::Plain).await;
    let mebibyte = all(GzEncoder::new(&vec![0; 1 << 20][..], Compression::fast()));
    for (path, body) in [("/coded/gzip", mebibyte.repeat(65)), ("/coded/identity", vec![0; 65 << 20])] {
        let answer = send(&server.upstream(), server.request("POST", path, body)).await.unwrap();
        assert_eq!((answer.body.len(), answer.truncated), (64 << 20, true));
        assert!(answer.into_response().collect().await.is_err(), "a client would take it for the whole");
    }
}

#[tokio::test]
async fn reads_share_connections() {
    for kind in KINDS {
        let server = Server::start(kind).await;
        let upstream = server.upstream();
        let reads = (0..100).map(|_| upstream.fetch(server.request("GET", "/script", ""), Anywhere));
        futures::future::try_join_all(reads).await.unwrap();
        assert_eq!(server.count("/script"), 100);
        assert!(server.connections() < 30, "{kind:?} took {} connections", server.connections());
        assert_eq!(server.last().version() == Version::HTTP_2, kind == Kind::TlsWithH2);
    }
}

#[tokio::test]
async fn long_polls_do_not_block_an_origin() {
    let server = Server::start(Kind::Plain).await;
    let upstream = server.upstream();
    let polls = futures::future::join_all((0..6).map(|_| upstream.read(server.request("GET", "/hang", ""), Anywhere)));
    tokio::select! {
        biased;
        _ = polls => panic!("the polls ended"),
        answer = upstream.fetch(server.request("GET", "/", ""), Anywhere) => assert_eq!(answer.unwrap().body, "ok"),
    }
}

#[tokio::test]
async fn only_a_get_on_a_reused_socket_is_retried() {
    for kind in KINDS {
        let server = Server::start(kind).await;
        let upstream = server.upstream();
        let fetch = |method, path| upstream.fetch(server.request(method, path, ""), Anywhere);
        assert_eq!(fetch("GET", "/drop").await.unwrap_err().code, "answer_lost");
        assert_eq!(server.count("/drop"), 1);

        fetch("GET", "/warm").await.unwrap();
        let before = server.connections();
        assert_eq!(fetch("POST", "/drop").await.unwrap_err().code, "answer_lost");
        assert_eq!((server.count("/drop"), server.connections()), (2, before + 1));

        assert_eq!(fetch("GET", "/drop-if-reused").await.unwrap().body, "ok");
        assert_eq!(server.count("/drop-if-reused"), 2);
    }
}

#[tokio::test]
async fn public_only_reaches_no_private_address_even_with_a_warm_pool() {
    let server = Server::start(Kind::Plain).await;
    let upstream = server.upstream();
    upstream.fetch(server.request("GET", "/", ""), Anywhere).await.unwrap();
    for host in ["127.0.0.1", "localhost", "shop.localhost.", "[::ffff:127.0.0.1]"] {
        let mut request = server.request("GET", "/", "");
        request.url.set_host(Some(host)).unwrap();
        assert_eq!(upstream.connect(&request.url, PublicOnly).await.err().unwrap().code, "private_address");
        assert_eq!(upstream.fetch(request, PublicOnly).await.unwrap_err().code, "private_address");
    }
    assert_eq!((server.count("/"), server.connections()), (1, 1));
}

#[tokio::test]
async fn a_self_signed_certificate_counts_only_as_given_named_and_in_date() {
    let server = Server::start(Kind::Tls).await;
    let twin = Server::start(Kind::Tls).await;
    let expired = Server::with_certificate(Kind::Tls, |it| it.not_after = rcgen::date_time_ymd(2001, 1, 1)).await;
    let misnamed = Server::with_certificate(Kind::Tls, |it| drop(it.subject_alt_names.remove(0))).await;
    for (upstream, server) in [
        (Upstream::new(&[]).unwrap(), &server),
        (twin.upstream(), &server),
        (expired.upstream(), &expired),
        (misnamed.upstream(), &misnamed),
    ] {
        let error = refusal(&upstream, &server.base).await;
        assert_eq!((error.code.as_str(), error.retryable), ("unreachable", true));
        assert!(error.message.contains("certificate") && error.hint.contains("--ca"), "{error}");
    }
}

#[tokio::test]
async fn what_cannot_be_sent_fails_while_connecting() {
    let upstream = Upstream::new(&[]).unwrap();
    let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url: url::Url = format!("http://{}/", not_listening.local_addr().unwrap()).parse().unwrap();
    let error = refusal(&upstream, &url).await;
    assert!(error.code == "unreachable" && error.message.contains("refused"), "{error}");
    assert_eq!(refusal(&upstream, &url.join(&"x".repeat(70_000)).unwrap()).await.code, "bad_url");
}

#[test]
fn a_file_with_no_certificate_is_refused() {
    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    for pem in ["", "hello", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", &key] {
        assert_eq!(Upstream::new(&[pem.into()]).err().unwrap().code, "bad_certificate");
    }
}
