//! Unix sockets at paths of any length, with their permissions set before anyone can connect.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::Gid;
use sendonce_core::{Error, Result};
use tokio::net::{UnixListener, UnixSocket, UnixStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::route::Route;
use super::rpc;
use crate::host::{Call, caller};

const MAX_CLIENTS: usize = 256;

pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
    inode: u64,
}

/// A short name for a path, good while the file is open. A socket's address holds only 107 bytes.
fn shorten(path: &Path) -> io::Result<(File, PathBuf)> {
    let file = OpenOptions::new().read(true).custom_flags(nix::libc::O_PATH).open(path)?;
    let short = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok((file, short.into()))
}

pub async fn connect(path: &Path) -> io::Result<UnixStream> {
    let (_open, short) = shorten(path)?;
    UnixStream::connect(short).await
}

impl Listener {
    /// Takes the place of a socket that nobody listens on. Only this user, and `group`, may connect.
    pub async fn bind(path: &Path, group: Option<Gid>) -> Result<Self> {
        let refuse = |why: &dyn std::fmt::Display| {
            let hint = "Name another path with --socket. For --group, this user must be in that group.";
            Error::new("cannot_listen", format!("cannot listen on {}: {why}", path.display()), hint)
        };
        if fs::symlink_metadata(path).is_ok_and(|about| !about.file_type().is_socket()) {
            return Err(refuse(&"something else is there"));
        }
        match connect(path).await.map_err(|why| why.kind()) {
            Err(io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {}
            _ => return Err(refuse(&"another program listens there")),
        }
        Self::put_in_place(path, group).map_err(|why| refuse(&why))
    }

    /// The socket gets its name last, so whoever sees it can connect.
    fn put_in_place(path: &Path, group: Option<Gid>) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let (_open, folder) = shorten(path.parent().unwrap_or(&path))?;
        let socket = UnixSocket::new_stream()?;
        let draft = tempfile::Builder::new().make_in(folder, |draft| socket.bind(draft))?.into_temp_path();
        std::os::unix::fs::chown(&draft, None, group.map(Gid::as_raw))?;
        fs::set_permissions(&draft, Permissions::from_mode(if group.is_some() { 0o660 } else { 0o600 }))?;
        let (socket, inode) = (socket.listen(1024)?, fs::metadata(&draft)?.ino());
        draft.persist(&path)?;
        Ok(Self { socket, path, inode })
    }

    /// Serves clients until `closing`, then answers what they have sent. `held` is let go once the path is free.
    pub async fn serve(self, call: Call, closing: CancellationToken, held: Option<File>) {
        let mut clients = JoinSet::new();
        loop {
            tokio::select! {
                () = closing.cancelled() => break,
                Some(_) = clients.join_next() => {}
                client = self.socket.accept(), if clients.len() < MAX_CLIENTS => match client {
                    Ok((stream, _)) => drop(clients.spawn(attend(stream, call.clone(), closing.clone()))),
                    // Out of file descriptors: some come free as requests end.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
            }
        }
        if fs::symlink_metadata(&self.path).is_ok_and(|about| about.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
        drop(held);
        if let Ok(socket) = self.socket.into_std() {
            let late = socket.incoming().map_while(io::Result::ok);
            for stream in
                late.flat_map(|stream| stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream)))
            {
                clients.spawn(attend(stream, call.clone(), closing.clone()));
            }
        }
        while clients.join_next().await.is_some() {}
    }
}

async fn attend(mut stream: UnixStream, host: Call, closing: CancellationToken) -> io::Result<()> {
    let call = Call::new(host.host, caller("socket", stream.peer_cred()?.uid()), &host.cancel);
    let same = std::os::unix::net::UnixStream::from(stream.as_fd().try_clone_to_owned()?);
    let (input, output) = stream.split();
    let mut conversation = std::pin::pin!(rpc::converse(Route::here(call), input, output));
    if closing.run_until_cancelled(&mut conversation).await.is_none() {
        // What has arrived is still read. A later write fails, so its sender knows that it was not delivered.
        let _ = same.shutdown(Shutdown::Read);
        conversation.await;
    }
    Ok(())
}
