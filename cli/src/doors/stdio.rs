//! Standard input and output for a door.
//!
//! tokio's own hand each read and write to another thread, which takes as long as a small request does. A pipe can be
//! polled instead. It is opened anew for that, since its old description, and so its blocking mode, may be shared.

use tokio::io::{AsyncRead, AsyncWrite, Stdin, Stdout};
use tokio::net::unix::pipe::{OpenOptions, Receiver, Sender};
use tokio_util::either::Either;

pub fn input() -> impl AsyncRead + Send + Unpin {
    let polled = pipe(0).and_then(|path| OpenOptions::new().open_receiver(path).ok());
    polled.map_or_else(|| Either::<Receiver, Stdin>::Right(tokio::io::stdin()), Either::Left)
}

pub fn output() -> impl AsyncWrite + Send + Unpin {
    let polled = pipe(1).and_then(|path| OpenOptions::new().open_sender(path).ok());
    polled.map_or_else(|| Either::<Sender, Stdout>::Right(tokio::io::stdout()), Either::Left)
}

/// Not a named pipe, whose end would never show if its writer had already gone.
fn pipe(descriptor: u8) -> Option<String> {
    let path = format!("/proc/self/fd/{descriptor}");
    std::fs::read_link(&path).ok()?.to_str()?.starts_with("pipe:").then_some(path)
}
