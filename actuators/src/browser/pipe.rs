//! The DevTools protocol over Chromium's pipe: JSON messages that end in NUL, with flat sessions.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use chromiumoxide::Command;
use parking_lot::Mutex;
use sendonce_core::{Error, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::{mpsc, oneshot};

use super::errors;

/// How long Chromium may take over one command.
pub const ANSWER_TIME: Duration = Duration::from_secs(30);

/// Hears each event before any later answer is handed out, so state built from events is never behind an answer.
pub trait Listener: Send + Sync {
    fn hear(&self, from: &Session, method: &str, params: &str);
}

/// The browser itself, or one of its tabs or out-of-process frames.
#[derive(Clone)]
pub struct Session {
    pipe: Arc<Pipe>,
    id: Option<String>,
}

struct Pipe {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    calls: Mutex<Calls>,
    listeners: Mutex<Vec<Weak<dyn Listener>>>,
}

#[derive(Default)]
struct Calls {
    last: u64,
    waiting: HashMap<u64, Call>,
    closed: bool,
}

struct Call {
    session: Option<String>,
    reply: oneshot::Sender<Result<Box<RawValue>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outgoing<'a, C> {
    id: u64,
    method: &'a str,
    params: C,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Incoming<'a> {
    id: Option<u64>,
    session_id: Option<String>,
    method: Option<&'a str>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    result: Option<Box<RawValue>>,
    error: Option<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    message: String,
}

impl Session {
    pub fn connect(mut to_chromium: Sender, from_chromium: Receiver) -> Self {
        let (outgoing, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        // One writer, so that a cancelled caller never leaves half a message.
        tokio::spawn(async move {
            while let Some(message) = queue.recv().await
                && to_chromium.write_all(&message).await.is_ok()
            {}
        });
        let root =
            Self { pipe: Arc::new(Pipe { outgoing, calls: Mutex::default(), listeners: Mutex::default() }), id: None };
        tokio::spawn(root.clone().read(from_chromium));
        root
    }

    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    pub fn sibling(&self, id: &str) -> Self {
        Self { pipe: self.pipe.clone(), id: Some(id.into()) }
    }

    pub fn is_open(&self) -> bool {
        !self.pipe.calls.lock().closed
    }

    pub fn listen(&self, listener: Weak<dyn Listener>) {
        let mut listeners = self.pipe.listeners.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(listener);
    }

    /// Sends the command now, in order, whether or not the answer is awaited.
    pub fn call<C: Command>(&self, command: C) -> impl Future<Output = Result<C::Response>> + use<C> {
        self.call_as(command)
    }

    pub fn tell(&self, command: impl Command) {
        drop(self.call_as::<IgnoredAny, _>(command));
    }

    /// For answers whose generated type would refuse the values that a newer Chromium adds.
    pub fn call_as<T: DeserializeOwned, C: Command>(&self, command: C) -> impl Future<Output = Result<T>> + use<T, C> {
        let (reply, answer) = oneshot::channel();
        let method = command.identifier();
        let mut calls = self.pipe.calls.lock();
        calls.last += 1;
        let id = calls.last;
        if !calls.closed
            && let Ok(mut message) =
                serde_json::to_vec(&Outgoing { id, method: &method, params: command, session_id: self.id() })
        {
            message.push(0);
            if self.pipe.outgoing.send(message).is_ok() {
                calls.waiting.insert(id, Call { session: self.id.clone(), reply });
            }
        }
        async move {
            let answer = tokio::time::timeout(ANSWER_TIME, answer).await.map_err(|_| errors::unresponsive())?;
            let result = answer.map_err(|_| errors::exited())??;
            serde_json::from_str(result.get()).map_err(|why| errors::protocol(&why.to_string()).at(method))
        }
    }

    /// Fails the calls that this session will now never answer.
    pub fn abandon(&self, error: &Error) {
        for (_, call) in self.pipe.calls.lock().waiting.extract_if(|_, call| call.session == self.id) {
            let _ = call.reply.send(Err(error.clone()));
        }
    }

    async fn read(self, from_chromium: Receiver) {
        let mut reader = BufReader::with_capacity(1 << 16, from_chromium);
        let mut message = Vec::new();
        while reader.read_until(0, &mut message).await.is_ok() && message.pop() == Some(0) {
            mend_surrogates(&mut message);
            match serde_json::from_str(&String::from_utf8_lossy(&message)) {
                Ok(incoming) => self.deliver(incoming),
                Err(why) => tracing::warn!(category = ?why.classify(), "Chromium sent a message that is not JSON"),
            }
            message.clear();
        }
        *self.pipe.calls.lock() = Calls { closed: true, ..Calls::default() };
        self.announce(&self, CLOSED, "{}");
    }

    fn deliver(&self, incoming: Incoming) {
        if let (Some(method), Some(params)) = (incoming.method, incoming.params) {
            self.announce(&Self { pipe: self.pipe.clone(), id: incoming.session_id }, method, params.get());
        } else if let Some(call) = incoming.id.and_then(|id| self.pipe.calls.lock().waiting.remove(&id)) {
            let failure = || errors::protocol(&incoming.error.map(|error| error.message).unwrap_or_default());
            let _ = call.reply.send(incoming.result.ok_or_else(failure));
        }
    }

    fn announce(&self, from: &Self, method: &str, params: &str) {
        let listeners: Vec<_> = self.pipe.listeners.lock().iter().filter_map(Weak::upgrade).collect();
        listeners.iter().for_each(|listener| listener.hear(from, method, params));
    }
}

/// The event that listeners hear when Chromium is gone.
pub const CLOSED: &str = "closed";

/// JavaScript strings may hold half a surrogate pair, which no JSON parser here accepts. Each becomes U+FFFD.
pub fn mend_surrogates(json: &mut [u8]) {
    let unit = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(skipped) = json.get(at..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\')) {
        at += skipped;
        match unit(json, at) {
            Some(0xD800..0xDC00) if matches!(unit(json, at + 6), Some(0xDC00..0xE000)) => at += 6,
            Some(0xD800..0xE000) => json[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
        at += 2;
    }
}
