//! The socket to one Python process. What comes back is the user's code speaking, so it is bounded and never trusted.
//!
//! A request is one byte, which may carry a descriptor, then a length and JSON. An answer is a length and JSON.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;

use crate::descriptor;

const MOST_ANSWER: u32 = 32 << 20;

#[derive(Serialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Request<'a> {
    /// The files' bytes follow.
    Run {
        code: &'a str,
        files: Vec<(&'a str, usize)>,
    },
    /// The child answers, on the channel that comes with this.
    Fork {
        throwaway: bool,
    },
    Save,
    Load,
}

pub struct Channel(UnixStream);

impl Channel {
    /// Our end, and the end for a process.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((Self(UnixStream::from_std(ours)?), theirs.into()))
    }

    pub async fn ask(&mut self, request: &Request<'_>, with: Option<OwnedFd>) -> io::Result<()> {
        let json = serde_json::to_vec(request)?;
        let length = u32::try_from(json.len()).map_err(io::Error::other)?.to_be_bytes();
        if let Some(with) = &with {
            self.0.async_io(Interest::WRITABLE, || descriptor::send(self.0.as_raw_fd(), with.as_raw_fd())).await?;
        }
        let mark: &[u8] = if with.is_some() { &[] } else { &[0] };
        self.write(&[mark, &length, &json].concat()).await
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).await
    }

    pub async fn answer<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let length = self.0.read_u32().await?;
        if length > MOST_ANSWER {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut json = vec![0; length as usize];
        self.0.read_exact(&mut json).await?;
        Ok(serde_json::from_slice(&json)?)
    }
}
