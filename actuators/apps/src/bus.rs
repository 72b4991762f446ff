//! The context bus: each frame is a four-byte length and a protobuf envelope. Events reach whoever is listening now.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use sendonce_actuators::secrets::Secrets;
use sendonce_core::Result;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::cell::Cell;
use crate::process::is_readable;

const SOCKET: &str = "/tmp/berth-context-bus.sock";
const LARGEST_FRAME: u32 = 1 << 20;
/// How far behind a subscriber may be before it misses events, in bytes.
const BACKLOG: usize = 4 << 20;
/// What a queued frame costs beside its bytes.
const OVERHEAD: usize = 128;
const MOST_TOPICS: usize = 1024;
const LONGEST_TOPIC: usize = 1024;

/// Registering is left out: the socket says who an app is.
#[derive(Message)]
struct Envelope {
    #[prost(message, optional, tag = "2")]
    publish: Option<Event>,
    #[prost(message, optional, tag = "3")]
    subscribe: Option<Event>,
    #[prost(message, optional, tag = "4")]
    unsubscribe: Option<Event>,
    #[prost(message, optional, tag = "5")]
    event: Option<Event>,
    #[prost(message, optional, tag = "6")]
    ack: Option<Ack>,
}

#[derive(Message)]
struct Event {
    #[prost(string, tag = "1")]
    topic: String,
    #[prost(bytes = "vec", tag = "2")]
    payload: Vec<u8>,
}

#[derive(Message)]
struct Ack {
    #[prost(bool, tag = "1")]
    ok: bool,
    #[prost(string, tag = "2")]
    error: String,
}

#[derive(Clone, Default)]
pub struct Bus(Arc<Mutex<HashMap<[u8; 16], Member>>>);

struct Member {
    app: String,
    topics: HashSet<String>,
    queue: mpsc::UnboundedSender<(Arc<[u8]>, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    has_missed: bool,
    was_refused: bool,
}

impl Member {
    fn offer(&mut self, frame: &Arc<[u8]>) {
        match self.room.clone().try_acquire_many_owned((frame.len() + OVERHEAD).try_into().unwrap_or(u32::MAX)) {
            Ok(room) => drop(self.queue.send((frame.clone(), room))),
            Err(_) if std::mem::replace(&mut self.has_missed, true) => {}
            Err(_) => tracing::warn!("{} reads the bus too slowly, and misses events", self.app),
        }
    }
}

impl Bus {
    pub fn connect(&self, cell: &mut Cell) -> Result<()> {
        let (bus, app, secrets) = (self.clone(), cell.app.name.clone(), cell.log.secrets.clone());
        cell.set(&["BERTH_CONTEXT_BUS_SOCKET"], SOCKET);
        cell.listen(SOCKET, move |stream| bus.clone().serve(stream, app.clone(), secrets.clone()))
    }

    async fn serve(self, stream: UnixStream, app: String, secrets: Arc<Secrets>) {
        let (id, (queue, mut queued)) = (sendonce_ledger::random(), mpsc::unbounded_channel());
        let member = Member {
            app,
            topics: HashSet::new(),
            queue,
            room: Semaphore::new(BACKLOG).into(),
            has_missed: false,
            was_refused: false,
        };
        self.0.lock().retain(|_, member| !member.queue.is_closed());
        self.0.lock().insert(id, member);
        let (input, mut output) = stream.into_split();
        let reading = async {
            let mut input = BufReader::new(input);
            while let Some(envelope) = read(&mut input).await {
                self.handle(id, envelope, &secrets);
            }
        };
        let writing = async {
            while let Some((frame, _room)) = queued.recv().await {
                let _ = output.write_all(&frame).await;
            }
        };
        tokio::select! { () = reading => {}, () = writing => {} }
    }

    fn handle(&self, from: [u8; 16], Envelope { publish, subscribe, unsubscribe, .. }: Envelope, secrets: &Secrets) {
        let event = publish.map(|event| outgoing(event, secrets));
        let mut members = self.0.lock();
        let Some(member) = members.get_mut(&from) else { return };
        let mut refusal = "";
        match (subscribe, unsubscribe) {
            (Some(it), _) if it.topic.len() > LONGEST_TOPIC || member.topics.len() >= MOST_TOPICS => {
                refusal = "a connection has at most 1,024 topics of 1,024 bytes";
            }
            (Some(it), _) => drop(member.topics.insert(it.topic)),
            (_, Some(it)) => drop(member.topics.remove(&it.topic)),
            _ => {}
        }
        if matches!(event, Some(None)) {
            refusal = "a payload is JSON of up to 64 levels";
        }
        if !refusal.is_empty() && !std::mem::replace(&mut member.was_refused, true) {
            tracing::warn!("the bus refused {}: {refusal}", member.app);
        }
        let ack = Ack { ok: refusal.is_empty(), error: refusal.into() };
        member.offer(&frame(&Envelope { ack: Some(ack), ..Envelope::default() }));
        if let Some((topic, frame)) = event.flatten() {
            let listeners = members.iter_mut().filter(|(id, member)| **id != from && member.topics.contains(&topic));
            listeners.for_each(|(_, member)| member.offer(&frame));
        }
    }
}

/// An event's topic and frame. `None` unless its payload is JSON: the SDK stops listening at the first that is not.
fn outgoing(Event { topic, payload }: Event, secrets: &Secrets) -> Option<(String, Arc<[u8]>)> {
    let payload = secrets.redact_bytes(&payload);
    if !payload.is_empty() && !str::from_utf8(&payload).is_ok_and(is_readable) {
        return None;
    }
    let event = Event { topic: topic.clone(), payload };
    Some((topic, frame(&Envelope { event: Some(event), ..Envelope::default() })))
}

/// `None` ends the connection, as a frame that is too large or no envelope does.
async fn read(input: &mut (impl AsyncRead + Unpin)) -> Option<Envelope> {
    tokio::task::consume_budget().await;
    let mut frame = vec![0; input.read_u32().await.ok().filter(|size| *size <= LARGEST_FRAME)? as usize];
    input.read_exact(&mut frame).await.ok()?;
    Envelope::decode(&*frame).ok()
}

fn frame(envelope: &Envelope) -> Arc<[u8]> {
    let body = envelope.encode_to_vec();
    [&(body.len() as u32).to_be_bytes(), &body[..]].concat().into()
}
