//! Puts a new process in its jail, between `fork` and `exec`.

mod attributes;
mod broker;
mod calls;
mod cpu;
mod files;
mod tasks;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use sendonce_core::{Error, Result};
use tokio::process::Command;

use self::attributes::Bounds;
use self::broker::Broker;
use self::calls::Filters;
use self::cpu::Share;
use self::tasks::Tasks;
use super::{Jail, Jailed, Limits, unavailable};
use crate::descriptor;

const F_SETSIG: libc::c_int = 10;
const CAPABILITY_VERSION: u32 = 0x2008_0522;
const STACK_BYTES: u64 = 8 << 20;

pub fn spawn(jail: &Jail, mut command: Command) -> Result<Jailed> {
    let (rules, bounds, limits) = (files::rules(jail)?, Bounds::of(jail), jail.limits);
    let filters = Filters::compile(limits.tasks.is_some()).map_err(unavailable)?;
    let share = limits.millicores.map(Share::new).transpose().map_err(unavailable)?;
    let (ours, theirs) = UnixStream::pair().map_err(unavailable)?;
    let tether = io::pipe().map(|(read, write)| [OwnedFd::from(read), write.into()]).map_err(unavailable)?;
    let ends = tether.each_ref().map(AsRawFd::as_raw_fd);
    // SAFETY: the closure makes system calls and nothing else.
    unsafe {
        command.pre_exec(move || {
            tie(ends)?;
            limit(limits)?;
            share.iter().try_for_each(Share::pin)?;
            confine(rules.as_raw_fd())?;
            descriptor::send(theirs.as_raw_fd(), filters.apply()?)
        });
    }
    // The listener is sent last, so it tells a jail that failed from a program that did.
    let spawned = command.spawn();
    let (child, listener) = match (spawned, descriptor::receive(ours.as_raw_fd())) {
        (Ok(child), Ok(listener)) => (child, listener),
        (Err(why), Ok(_)) => {
            let message = format!("{} cannot be started: {why}", command.as_std().get_program().display());
            return Err(Error::new("start_failed", message, "Check that it exists and that the jail may read it."));
        }
        (Err(why), Err(_)) | (_, Err(why)) => return Err(unavailable(why)),
    };
    let may_fork = Arc::default();
    let group = child.id().unwrap_or_default().cast_signed();
    // When memory runs out, the kernel should pick from the jail and spare the host.
    std::fs::write(format!("/proc/{group}/oom_score_adj"), "1000").ok();
    let (tasks, (forks, forked)) = (limits.tasks.map(|most| Tasks::new(group, most)), std::sync::mpsc::sync_channel(1));
    let broker = Broker { listener, jail: jail.clone(), group, may_fork: Arc::clone(&may_fork), bounds, tasks, forks };
    let thread = || std::thread::Builder::new().name("jail".into());
    thread().spawn(move || broker.serve()).map_err(unavailable)?;
    if let Some(share) = share.filter(Share::needs_pacing) {
        thread().spawn(move || share.pace(group, &forked)).map_err(unavailable)?;
    }
    Ok(Jailed { child, may_fork, _tether: tether })
}

/// The host holds both ends of a pipe. When either closes, for whatever reason, the other sends the group SIGKILL.
fn tie(ends: [RawFd; 2]) -> io::Result<()> {
    // SAFETY: these calls take no pointers.
    unsafe {
        let group = checked(libc::setsid())?;
        // Orphans stay with the program, as a container may have nobody else to bury them.
        checked(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))?;
        for end in ends {
            checked(libc::fcntl(end, libc::F_SETOWN, -group))?;
            checked(libc::fcntl(end, F_SETSIG, libc::SIGKILL))?;
            checked(libc::fcntl(end, libc::F_SETFL, libc::O_ASYNC))?;
        }
    }
    Ok(())
}

fn limit(limits: Limits) -> io::Result<()> {
    for (resource, most) in [
        (libc::RLIMIT_DATA, limits.memory_bytes),
        (libc::RLIMIT_STACK, STACK_BYTES),
        (libc::RLIMIT_FSIZE, limits.file_bytes),
        (libc::RLIMIT_NOFILE, limits.open_files),
        (libc::RLIMIT_CORE, 0),
    ] {
        let mut was = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: both pointers are to locals.
        unsafe {
            checked(libc::getrlimit(resource, &raw mut was))?;
            let most = most.min(was.rlim_max);
            checked(libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most }))?;
        }
    }
    Ok(())
}

/// Gives up root's powers, the descriptors that the host itself inherited, and the files outside the rules.
fn confine(rules: RawFd) -> io::Result<()> {
    let (mut header, no_capabilities) = ([CAPABILITY_VERSION, 0], [0u32; 6]);
    // SAFETY: the arrays have the layouts that `capset` reads.
    unsafe {
        checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))?;
        checked(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), no_capabilities.as_ptr()))?;
        checked(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
        checked(libc::syscall(libc::SYS_landlock_restrict_self, rules, 0)).map(drop)
    }
}

fn checked<T: Copy + Into<i64>>(result: T) -> io::Result<T> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
