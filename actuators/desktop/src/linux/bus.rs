//! A D-Bus connection that sends many calls in one write, since a tree costs round trips and little else.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::{Duration, Instant};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use zbus::address::transport::{Transport, UnixSocket};
use zbus::message::{PrimaryHeader, Type as Kind};
use zbus::{Address, DynamicType, Message};

/// Few enough to fit the socket's buffer, so that neither side blocks while the other is writing.
const AT_ONCE: usize = 256;
pub const DAEMON: (&str, &str, &str) = ("org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus");

pub struct Bus(BufReader<UnixStream>);

/// `None` is silence.
pub struct Reply(Option<Message>);

pub fn call<B>((to, path, interface): (&str, &str, &str), method: &str, body: &B) -> io::Result<Message>
where
    B: serde::Serialize + DynamicType,
{
    Message::method_call(path, method).destination(to).interface(interface).build(body).map_err(io::Error::other)
}

impl Bus {
    /// To one app, with no daemon between.
    pub fn direct(address: &Address, patience: Duration) -> io::Result<Self> {
        let Transport::Unix(unix) = address.transport() else {
            return Err(io::Error::other("it is not a local socket"));
        };
        let mut socket = UnixStream::connect_addr(&match unix.path() {
            UnixSocket::File(path) => SocketAddr::from_pathname(path)?,
            UnixSocket::Abstract(name) => SocketAddr::from_abstract_name(name.as_encoded_bytes())?,
            _ => return Err(io::Error::other("it is an address to listen on")),
        })?;
        socket.set_write_timeout(Some(patience))?;
        socket.set_read_timeout(Some(patience))?;
        socket.write_all(b"\0AUTH EXTERNAL\r\nDATA\r\nNEGOTIATE_UNIX_FD\r\n")?;
        let (mut socket, mut answers) = (BufReader::with_capacity(1 << 16, socket), String::new());
        for _ in 0..3 {
            socket.by_ref().take(512).read_line(&mut answers)?;
        }
        if !answers.contains("\nOK ") {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "this user is not admitted"));
        }
        socket.get_mut().write_all(b"BEGIN\r\n")?;
        Ok(Self(socket))
    }

    pub fn join(address: &Address, patience: Duration) -> io::Result<Self> {
        let mut bus = Self::direct(address, patience)?;
        bus.0.get_mut().write_all(call(DAEMON, "Hello", &())?.data())?;
        Ok(bus)
    }

    /// The reply to each call. It stops waiting once none has come for `patience`.
    pub fn ask(&mut self, calls: &[Message], patience: Duration) -> io::Result<Vec<Reply>> {
        let mut replies = Vec::with_capacity(calls.len());
        for calls in calls.chunks(AT_ONCE) {
            replies.extend(self.ask_until(calls, calls.len(), patience)?);
            if replies.last().is_some_and(Reply::is_silence) {
                break;
            }
        }
        replies.resize_with(calls.len(), || Reply(None));
        Ok(replies)
    }

    pub fn ask_one(&mut self, call: Message, patience: Duration) -> io::Result<Reply> {
        Ok(self.ask(&[call], patience)?.remove(0))
    }

    /// Returns as soon as `enough` replies have come.
    pub fn ask_until(&mut self, calls: &[Message], enough: usize, patience: Duration) -> io::Result<Vec<Reply>> {
        self.send(calls)?;
        let mut waiting: HashMap<_, _> = calls.iter().map(|call| call.primary_header().serial_num()).zip(0..).collect();
        let (mut replies, mut end) = (calls.iter().map(|_| Reply(None)).collect::<Vec<_>>(), Instant::now() + patience);
        self.0.get_ref().set_read_timeout(Some(patience))?;
        while calls.len() - waiting.len() < enough && Instant::now() < end {
            match self.0.fill_buf() {
                Err(why) if why.kind() == io::ErrorKind::WouldBlock => break,
                Err(why) if why.kind() == io::ErrorKind::Interrupted => continue,
                other => other?,
            };
            let message = self.receive()?;
            if let Some(at) = message.header().reply_serial().and_then(|serial| waiting.remove(&serial)) {
                let at: usize = at;
                (replies[at], end) = (Reply(Some(message)), Instant::now() + patience);
            }
        }
        Ok(replies)
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.0.get_ref().as_fd()
    }

    fn send(&mut self, calls: &[Message]) -> io::Result<()> {
        let bytes = calls.iter().map(|call| call.data().bytes()).collect::<Vec<_>>().concat();
        let files: Vec<_> = calls.iter().flat_map(|call| call.data().fds()).map(AsFd::as_fd).collect();
        let mut sent = 0;
        if !files.is_empty() {
            let rights = SendAncillaryMessage::ScmRights(&files);
            let mut space = vec![MaybeUninit::uninit(); rights.size()];
            let mut beside = SendAncillaryBuffer::new(&mut space);
            beside.push(rights);
            sent = sendmsg(self.socket(), &[IoSlice::new(&bytes)], &mut beside, SendFlags::NOSIGNAL)?;
        }
        self.0.get_mut().write_all(&bytes[sent..])
    }

    fn receive(&mut self) -> io::Result<Message> {
        let mut bytes = vec![0; 16];
        self.0.read_exact(&mut bytes)?;
        let (_, length) = PrimaryHeader::parse_with_len(&bytes).map_err(io::Error::other)?;
        bytes.resize(length.max(16), 0);
        self.0.read_exact(&mut bytes[16..])?;
        Message::from_parts(bytes, &mut Vec::new()).map_err(io::Error::other)
    }
}

impl Reply {
    pub fn is_silence(&self) -> bool {
        self.0.is_none()
    }

    /// `None` for silence, an error, or a value of another type.
    pub fn value<T: serde::de::DeserializeOwned + zbus::Type>(&self) -> Option<T> {
        self.0.as_ref().filter(|message| message.message_type() == Kind::MethodReturn)?.body().deserialize().ok()
    }

    /// The value of a property.
    pub fn property<T: TryFrom<zbus::OwnedVariant>>(&self) -> Option<T> {
        self.value::<zbus::OwnedVariant>()?.try_into().ok()
    }

    pub fn is_success(&self) -> bool {
        self.0.as_ref().is_some_and(|message| message.message_type() == Kind::MethodReturn)
    }
}
