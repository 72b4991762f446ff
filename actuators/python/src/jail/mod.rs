//! Runs a program that the kernel keeps from everything it was not given.
//!
//! Landlock guards files. Seccomp admits a fixed list of system calls, and refers `connect`, `fork`, `kill` and `chmod`
//! to the host. The jail's processes form one group that they cannot leave, and the kernel kills it when the host is gone.

#[cfg(target_os = "linux")]
mod linux;

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid};
use sendonce_core::{Error, Result};
use tokio::process::{Child, Command};

/// What a program may reach. The default is the system's shared libraries and nothing else.
#[derive(Clone, Debug, Default)]
pub struct Jail {
    /// Files and folders to read and run, the program among them. One that does not exist is left out.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Stays shut even inside a readable or writable folder. A path inside it opens only if it is listed itself.
    pub hidden: Vec<PathBuf>,
    /// TCP ports on 127.0.0.1 to connect to. Nothing in a jail may listen.
    pub ports: Vec<u16>,
    /// Unix sockets to connect to, spelled as the program will spell them. The peer that they see is the host.
    pub sockets: Vec<PathBuf>,
    /// More sockets, each as the path that the program spells and the one that the host connects to in its place.
    pub aliases: Vec<(PathBuf, PathBuf)>,
    /// Whether it may start processes. They stay in the jail. Threads need no leave.
    pub processes: bool,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For each process.
    pub memory_bytes: u64,
    /// The size of any one file that it writes.
    pub file_bytes: u64,
    pub open_files: u64,
    /// Processes and threads, in the whole jail.
    pub tasks: Option<u32>,
    /// Thousandths of a core, for the whole jail.
    pub millicores: Option<u32>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_bytes: 4 << 30, file_bytes: 1 << 30, open_files: 1024, tasks: None, millicores: None }
    }
}

/// A running program. Dropping this kills it and all that it started.
pub struct Jailed {
    pub child: Child,
    may_fork: Arc<AtomicBool>,
    _tether: [OwnedFd; 2],
}

impl Jail {
    /// The program gets only the variables set on `command`, and no descriptor but its three standard ones.
    /// Name it by its whole path, and set all three: by default they are the host's.
    pub fn spawn(&self, mut command: Command) -> Result<Jailed> {
        let set = |(name, value): (&std::ffi::OsStr, Option<&std::ffi::OsStr>)| Some((name.into(), value?.into()));
        let variables: Vec<(std::ffi::OsString, std::ffi::OsString)> =
            command.as_std().get_envs().filter_map(set).collect();
        command.env_clear().envs(variables);
        #[cfg(target_os = "linux")]
        return linux::spawn(self, command);
        #[cfg(not(target_os = "linux"))]
        Err(unavailable("this system is not Linux"))
    }
}

impl Jailed {
    /// Lets a jail with no `processes` fork once.
    pub fn permit_fork(&self) {
        self.may_fork.store(true, Ordering::SeqCst);
    }

    /// Does nothing unless that process is in this jail, so the id may come from inside.
    pub fn signal(&self, process: Pid, signal: Signal) {
        let group = self.child.id().map(|id| Pid::from_raw(id.cast_signed()));
        if process.as_raw() > 0 && group.is_some() && getpgid(Some(process)).ok() == group {
            let _ = kill(process, signal);
        }
    }
}

fn unavailable(why: impl std::fmt::Display) -> Error {
    let hint = "It takes Linux 5.13 or later with Landlock and seccomp turned on. Nothing runs outside a jail.";
    Error::new("jail_unavailable", format!("the jail cannot be set up: {why}"), hint)
}
