use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, client_async};
use tokio_util::either::Either;

use super::Rig;
use crate::upstream::test_server::{KINDS, Kind, until};

async fn open(rig: &Rig, path: &str) -> Result<WebSocketStream<impl AsyncRead + AsyncWrite + Unpin + use<>>, Error> {
    let (scheme, io) = match rig.server.base.scheme() {
        "https" => ("wss", Either::Left(rig.tls_tunnel("http/1.1").await)),
        _ => ("ws", Either::Right(rig.tunnel().await)),
    };
    let mut request = format!("{scheme}://{}{path}", rig.host()).into_client_request()?;
    for (name, value) in
        [("cookie", "id=1"), ("sec-websocket-protocol", "chat"), ("sec-websocket-extensions", "permessage-deflate")]
    {
        request.headers_mut().insert(name, value.parse().unwrap());
    }
    let socket = client_async(request, io).await?.0;
    assert_eq!(rig.clerk.asked.lock()[0].url.scheme(), scheme);
    Ok(socket)
}

#[tokio::test]
async fn only_messages_that_the_judge_passes_reach_the_server() {
    for kind in KINDS {
        let rig = Rig::start(kind).await;
        let mut socket = open(&rig, "/socket").await.unwrap();
        let handshake = rig.server.last();
        assert_eq!(handshake.headers()["cookie"], "id=1");
        assert_eq!(handshake.headers()["sec-websocket-protocol"], "chat");
        assert!(!handshake.headers().contains_key("sec-websocket-extensions"));

        let stopped = [Message::text("pay 1"), Message::binary("pay 2"), Message::Pong("data".into())];
        for message in stopped.into_iter().chain([Message::Ping("data".into()), Message::text("hello")]) {
            socket.send(message).await.unwrap();
        }
        assert_eq!(socket.next().await.unwrap().unwrap(), Message::Pong("data".into()));
        assert_eq!(socket.next().await.unwrap().unwrap(), Message::text("hello"));
        socket.close(Some(CloseFrame { code: 4321.into(), reason: "data".into() })).await.unwrap();
        assert!(socket.next().await.unwrap().unwrap().is_close());

        until(|| rig.server.seen.messages.lock().iter().any(Message::is_close)).await;
        let close = Message::Close(Some(CloseFrame { code: 1000.into(), reason: "".into() }));
        assert_eq!(*rig.server.seen.messages.lock(), [Message::text("hello"), close]);
    }
}

#[tokio::test]
async fn a_refused_socket_opens_no_connection_and_a_servers_refusal_is_passed_on() {
    let rig = Rig::start(Kind::Plain).await;
    for (path, status, connections) in [("/forbidden", 403, 0), ("/status/401", 401, 1)] {
        let Err(Error::Http(response)) = open(&rig, path).await else { panic!("{path} was not refused") };
        assert_eq!((response.status().as_u16(), rig.server.connections()), (status, connections));
    }
}

#[tokio::test]
async fn dropping_the_gate_ends_its_sockets() {
    let rig = Rig::start(Kind::Plain).await;
    let mut socket = open(&rig, "/socket").await.unwrap();
    drop(rig.gate);
    assert!(socket.next().await.unwrap().is_err());
}
