//! Decides the system calls that a filter cannot, because the answer lies in memory or changes with time.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{pid_t, seccomp_notif, seccomp_notif_resp};

use super::checked;
use crate::jail::Jail;

pub struct Broker {
    pub listener: OwnedFd,
    pub jail: Jail,
    pub group: pid_t,
    pub may_fork: Arc<AtomicBool>,
}

impl Broker {
    /// Returns when the jail is empty.
    pub fn serve(self) {
        loop {
            let mut ready = libc::pollfd { fd: self.listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: the pointer is to one local, and all zeroes are an empty notification.
            let (polled, mut call) = unsafe { (libc::poll(&raw mut ready, 1, -1), std::mem::zeroed()) };
            if polled > 0 && ready.revents & libc::POLLIN == 0 {
                return;
            }
            // Either fails only if the caller has died in the meantime.
            if polled > 0 && self.ask(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).is_ok() {
                let _ = self.ask(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut self.decide(&call));
            }
        }
    }

    fn decide(&self, call: &seccomp_notif) -> seccomp_notif_resp {
        let answer = |error: i32, flags| seccomp_notif_resp { id: call.id, val: 0, error: -error, flags };
        let permitted = match call.data.nr.into() {
            libc::SYS_connect => {
                return answer(self.connect(call).err().map_or(0, |why| why.raw_os_error().unwrap_or(libc::EPERM)), 0);
            }
            libc::SYS_kill | libc::SYS_tkill | libc::SYS_tgkill => self.holds(call.data.args[0] as pid_t),
            _ => self.jail.processes || self.may_fork.swap(false, Ordering::SeqCst),
        };
        if permitted { answer(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32) } else { answer(libc::EPERM, 0) }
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
        // The caller is still waiting, so its id has not passed to another process.
        self.ask(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id })?;
        // SAFETY: the length is the address's own.
        checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _) }).map(drop)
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
