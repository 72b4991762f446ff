//! The system calls that a jail may make, as seccomp filters. The strictest answer of the three wins.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::RawFd;

use libc::*;
use seccompiler::SeccompAction::{Allow, Errno, Trace};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::checked;

/// Any other call is unknown, so that libraries fall back to one of these.
#[rustfmt::skip]
const KNOWN: &[c_long] = &[
    // Files, which Landlock guards.
    SYS_openat, SYS_close, SYS_close_range, SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_write, SYS_writev,
    SYS_pwrite64, SYS_pwritev, SYS_lseek, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat,
    SYS_faccessat2, SYS_readlinkat, SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_mkdirat, SYS_unlinkat,
    SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_ftruncate, SYS_fsync, SYS_fdatasync, SYS_flock, SYS_umask, SYS_fcntl,
    SYS_ioctl, SYS_dup, SYS_dup3, SYS_pipe2,
    // Memory.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_membarrier,
    // Waiting, and the time.
    SYS_futex, SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_eventfd2, SYS_nanosleep,
    SYS_clock_nanosleep, SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_getitimer, SYS_setitimer,
    SYS_timerfd_create, SYS_timerfd_settime, SYS_sched_yield, SYS_restart_syscall,
    // Itself.
    SYS_execve, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_set_tid_address, SYS_set_robust_list, SYS_rseq,
    SYS_prctl, SYS_prlimit64, SYS_getrusage, SYS_times, SYS_getpid, SYS_gettid, SYS_getppid, SYS_getpgid, SYS_getuid,
    SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups, SYS_capget, SYS_uname,
    SYS_sysinfo, SYS_getrandom, SYS_getcpu, SYS_getpriority, SYS_sched_getaffinity, SYS_sched_getparam,
    SYS_sched_getscheduler, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending,
    SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_sigaltstack,
    // Sockets that are connected already.
    SYS_socket, SYS_socketpair, SYS_sendto, SYS_sendmsg, SYS_recvfrom, SYS_recvmsg, SYS_shutdown, SYS_getsockname,
    SYS_getpeername, SYS_getsockopt, SYS_setsockopt,
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const KNOWN_HERE: &[c_long] = &[
    SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_rename, SYS_renameat,
    SYS_link, SYS_symlink, SYS_dup2, SYS_pipe, SYS_poll, SYS_select, SYS_epoll_create, SYS_epoll_wait, SYS_pause,
    SYS_alarm, SYS_time, SYS_getpgrp, SYS_getrlimit, SYS_arch_prctl, SYS_creat,
];
/// `renameat`, which the `libc` crate does not name everywhere.
#[cfg(not(target_arch = "x86_64"))]
const KNOWN_HERE: &[c_long] = &[38];

#[cfg(target_arch = "x86_64")]
pub const FORKS: &[c_long] = &[SYS_fork, SYS_vfork];
#[cfg(not(target_arch = "x86_64"))]
pub const FORKS: &[c_long] = &[];

/// They change a file's mode or times.
pub const ATTRIBUTES: &[c_long] = &[
    SYS_fchmod,
    SYS_fchmodat,
    SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    SYS_chmod,
];

/// Programs that copy files go on only if told that there are no extended attributes.
pub const EXTENDED: &[c_long] =
    &[SYS_listxattr, SYS_llistxattr, SYS_flistxattr, SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr];

/// The host decides these, the three lists above, and `clone`.
const REFERRED: &[c_long] = &[SYS_connect, SYS_kill, SYS_tkill, SYS_tgkill];

/// Refused outright, where "unknown" would mislead.
const FORBIDDEN: &[c_long] = &[SYS_bind, SYS_listen, SYS_setsid, SYS_setpgid, SYS_fchown, SYS_fchownat];

const F_SETOWN_EX: c_int = 15;
const TCGETS2: c_int = 0x802C_542A_u32.cast_signed();
const NAMESPACES: [c_int; 7] =
    [CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET, CLONE_NEWIPC, CLONE_NEWUTS, CLONE_NEWCGROUP];

/// Holds for a call when all its tests do, each on one argument.
type Case = Vec<(u8, SeccompCmpOp, c_int)>;

fn has(argument: u8, flags: c_int) -> Case {
    vec![masked(argument, flags, flags)]
}

fn masked(argument: u8, mask: c_int, value: c_int) -> (u8, SeccompCmpOp, c_int) {
    (argument, MaskedEq(mask.cast_unsigned().into()), value)
}

fn none_of(argument: u8, values: &[c_int]) -> Case {
    values.iter().map(|value| (argument, Ne, *value)).collect()
}

fn refused() -> Vec<(c_long, Vec<Case>)> {
    // A datagram names its own destination, and so does a message with `MSG_FASTOPEN`.
    let no_stream = || (0..16).filter(|kind| *kind != SOCK_STREAM).map(|kind| vec![masked(1, 15, kind)]);
    let foreign = [none_of(0, &[AF_UNIX, AF_INET]), none_of(2, &[0, IPPROTO_TCP])];
    // Older Landlock lets a file that is opened for reading be emptied.
    let empties =
        |flags| [O_RDONLY, O_ACCMODE].map(|mode| vec![masked(flags, O_ACCMODE | O_TRUNC, mode | O_TRUNC)]).into();
    let harmless = [FIONBIO, FIONREAD, FIOCLEX, FIONCLEX, TCGETS, TIOCGWINSZ].map(|request| request as c_int);
    let mut refused = vec![
        (SYS_socket, no_stream().chain(foreign).collect()),
        (SYS_socketpair, no_stream().chain([none_of(0, &[AF_UNIX])]).collect()),
        (SYS_sendto, vec![has(3, MSG_FASTOPEN)]),
        (SYS_sendmsg, vec![has(2, MSG_FASTOPEN)]),
        (SYS_openat, empties(2)),
        #[cfg(target_arch = "x86_64")]
        (SYS_open, empties(1)),
        (SYS_ioctl, vec![none_of(1, &[&harmless[..], &[TCGETS2]].concat())]),
        // A descriptor's owner is sent signals.
        (SYS_fcntl, [F_SETOWN, F_SETOWN_EX, F_SETLEASE, F_NOTIFY].map(|command| vec![(1, Eq, command)]).into()),
        (SYS_prlimit64, vec![none_of(0, &[0])]),
        // The limit on memory counts neither, and forks would share the first.
        (SYS_mmap, vec![has(3, MAP_SHARED | MAP_ANONYMOUS), has(3, MAP_GROWSDOWN)]),
        (SYS_clone, NAMESPACES.iter().chain(&[CLONE_PARENT]).map(|flag| has(0, *flag)).collect()),
    ];
    refused.extend(always(FORBIDDEN));
    refused
}

fn always(calls: &[c_long]) -> Vec<(c_long, Vec<Case>)> {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

pub struct Filters {
    referring: BpfProgram,
    refusing: BpfProgram,
    admitting: BpfProgram,
}

impl Filters {
    /// A new thread is referred only where threads are counted.
    pub fn compile(counts_threads: bool) -> Result<Self, BackendError> {
        let for_the_host = [REFERRED, FORKS, ATTRIBUTES, EXTENDED].concat();
        let mut referred = always(&for_the_host);
        referred.push((SYS_clone, if counts_threads { Vec::new() } else { vec![vec![masked(0, CLONE_THREAD, 0)]] }));
        // seccompiler has no action for a listener, so another stands in for it.
        let mut referring = compile(referred, Trace(0), Allow)?;
        for step in referring.iter_mut().filter(|it| u32::from(it.code) == BPF_RET && it.k == SECCOMP_RET_TRACE) {
            step.k = SECCOMP_RET_USER_NOTIF;
        }
        let known = always(&[KNOWN, KNOWN_HERE, &for_the_host, FORBIDDEN, &[SYS_clone]].concat());
        Ok(Self {
            referring,
            refusing: compile(refused(), Errno(EPERM.cast_unsigned()), Allow)?,
            admitting: compile(known, Allow, Errno(ENOSYS.cast_unsigned()))?,
        })
    }

    /// Returns the descriptor on which the referred calls arrive.
    pub fn apply(&self) -> io::Result<RawFd> {
        let listener = install(&self.referring, SECCOMP_FILTER_FLAG_NEW_LISTENER)?;
        install(&self.refusing, 0)?;
        install(&self.admitting, 0)?;
        Ok(listener as RawFd)
    }
}

fn compile(
    calls: Vec<(c_long, Vec<Case>)>,
    hit: SeccompAction,
    miss: SeccompAction,
) -> Result<BpfProgram, BackendError> {
    let test = |(argument, compare, value): (u8, SeccompCmpOp, c_int)| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, compare, value.cast_unsigned().into())
    };
    let rule = |case: Case| SeccompRule::new(case.into_iter().map(test).collect::<Result<_, _>>()?);
    let mut rules = BTreeMap::new();
    for (call, cases) in calls {
        rules.insert(call, cases.into_iter().map(rule).collect::<Result<_, _>>()?);
    }
    SeccompFilter::new(rules, miss, hit, std::env::consts::ARCH.try_into()?)?.try_into()
}

fn install(program: &BpfProgram, flags: c_ulong) -> io::Result<c_long> {
    let program = sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    // SAFETY: seccompiler's instructions have the kernel's layout, and the kernel only reads them.
    checked(unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &raw const program) })
}
