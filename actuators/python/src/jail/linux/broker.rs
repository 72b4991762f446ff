//! Decides the system calls that a filter cannot, because the answer lies in memory or changes with time.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;

use libc::{pid_t, seccomp_notif, seccomp_notif_resp};

use super::attributes::{Bounds, Change};
use super::calls::{ATTRIBUTES, EXTENDED};
use super::checked;
use super::tasks::Tasks;
use crate::jail::Jail;

pub struct Broker {
    pub listener: OwnedFd,
    pub jail: Jail,
    pub group: pid_t,
    pub may_fork: Arc<AtomicBool>,
    pub bounds: Bounds,
    pub tasks: Option<Tasks>,
    /// Told of new processes.
    pub forks: SyncSender<()>,
}

impl Broker {
    /// Returns when the jail is empty.
    pub fn serve(mut self) {
        loop {
            let mut ready = libc::pollfd { fd: self.listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: the pointer is to one local, and all zeroes are an empty notification.
            let (polled, mut call) = unsafe { (libc::poll(&raw mut ready, 1, -1), std::mem::zeroed()) };
            if polled > 0 && ready.revents & libc::POLLIN == 0 {
                return;
            }
            // Either fails only if the caller has died in the meantime.
            if polled > 0 && self.ask(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).is_ok() {
                let mut answer = self.decide(&call);
                let _ = self.ask(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer);
            }
        }
    }

    fn decide(&mut self, call: &seccomp_notif) -> seccomp_notif_resp {
        // What the host does in the caller's place is over. Anything else that it permits goes on in the kernel.
        let (done, goes_on) = (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
        let (result, flags) = match call.data.nr.into() {
            libc::SYS_connect => (self.connect(call), done),
            libc::SYS_kill | libc::SYS_tkill | libc::SYS_tgkill => {
                (require(self.holds(call.data.args[0] as pid_t), libc::EPERM), goes_on)
            }
            number if ATTRIBUTES.contains(&number) => (self.change(call), done),
            number if EXTENDED.contains(&number) => (require(false, libc::ENOTSUP), done),
            _ => (self.start(call), goes_on),
        };
        let (error, flags) = result.map_or_else(|why| (why.raw_os_error().unwrap_or(libc::EPERM), 0), |()| (0, flags));
        seccomp_notif_resp { id: call.id, val: 0, error: -error, flags }
    }

    /// A process or a thread.
    fn start(&mut self, call: &seccomp_notif) -> io::Result<()> {
        if libc::c_long::from(call.data.nr) != libc::SYS_clone || call.data.args[0] & libc::CLONE_THREAD as u64 == 0 {
            require(self.jail.processes || self.may_fork.swap(false, Ordering::SeqCst), libc::EPERM)?;
            let _ = self.forks.try_send(());
        }
        require(self.tasks.as_mut().is_none_or(|tasks| tasks.admit(call.pid)), libc::EAGAIN)
    }

    fn change(&self, call: &seccomp_notif) -> io::Result<()> {
        let change = Change::read(call)?;
        self.still_waits(call).and_then(|()| change.make(&self.bounds))
    }

    /// While it does, its id has not passed to another process.
    fn still_waits(&self, call: &seccomp_notif) -> io::Result<()> {
        self.ask(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id })
    }

    fn holds(&self, target: pid_t) -> bool {
        // SAFETY: it takes no pointer.
        target == 0 || target == -self.group || (target > 0 && unsafe { libc::getpgid(target) } == self.group)
    }

    /// Connects the caller's socket to a copy of the address, as another thread could change the original once checked.
    fn connect(&self, call: &seccomp_notif) -> io::Result<()> {
        let [socket, pointer, length, ..] = call.data.args;
        let mut address = vec![0; (length as u32 as usize).min(size_of::<libc::sockaddr_un>())];
        File::open(format!("/proc/{}/mem", call.pid))?.read_exact_at(&mut address, pointer)?;
        if let Some(real) = self.behind_alias(&address) {
            address = real;
        } else if !self.permits(&address) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let socket = borrow(call.pid, socket as RawFd)?;
        self.still_waits(call)?;
        // SAFETY: the length is the address's own.
        match checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _) }) {
            // A signal makes the caller ask again, though the first request was carried out.
            Err(why) if why.raw_os_error() == Some(libc::EISCONN) => Ok(()),
            connected => connected.map(drop),
        }
    }

    fn behind_alias(&self, address: &[u8]) -> Option<Vec<u8>> {
        let family = (libc::AF_UNIX as u16).to_ne_bytes();
        let path = address.strip_prefix(&family)?.split(|byte| *byte == 0).next()?;
        let (_, real) = self.jail.aliases.iter().find(|(alias, _)| alias.as_os_str().as_bytes() == path)?;
        Some([&family, real.as_os_str().as_bytes()].concat())
    }

    fn permits(&self, address: &[u8]) -> bool {
        let Some((family, rest)) = address.split_first_chunk() else { return false };
        match (u16::from_ne_bytes(*family).into(), rest) {
            (libc::AF_INET, [high, low, host @ ..]) => {
                host.starts_with(&Ipv4Addr::LOCALHOST.octets())
                    && self.jail.ports.contains(&u16::from_be_bytes([*high, *low]))
            }
            (libc::AF_UNIX, path) => {
                let path = path.split(|byte| *byte == 0).next();
                self.jail.sockets.iter().any(|socket| Some(socket.as_os_str().as_bytes()) == path)
            }
            _ => false,
        }
    }

    fn ask<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        // SAFETY: each request above is paired with the type that it reads or fills.
        checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), request, std::ptr::from_mut(argument)) }).map(drop)
    }
}

fn require(holds: bool, error: i32) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::from_raw_os_error(error)) }
}

/// A descriptor of our own for a thread's open file.
fn borrow(thread: u32, descriptor: RawFd) -> io::Result<OwnedFd> {
    let status = std::fs::read_to_string(format!("/proc/{thread}/status"))?;
    let process = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse::<pid_t>().ok());
    // SAFETY: each call returns a new descriptor, which nothing else owns.
    unsafe {
        let owned = |result| checked(result).map(|new| OwnedFd::from_raw_fd(new as RawFd));
        let process = owned(libc::syscall(libc::SYS_pidfd_open, process.ok_or(io::ErrorKind::NotFound)?, 0))?;
        owned(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0))
    }
}
