//! Holds a jail to its share of the processors, with no cgroup.
//!
//! It is pinned to as many cores as its share touches. For a part of a core, it is also stopped once it has used that.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use libc::{cpu_set_t, pid_t};

use super::{checked, tasks};

const PERIOD: Duration = Duration::from_millis(50);
const CORE: u32 = 1000;

#[derive(Clone, Copy)]
pub struct Share {
    millicores: u32,
    cores: u32,
    set: cpu_set_t,
}

impl Share {
    /// Successive jails, and those of different hosts, get different cores.
    pub fn new(millicores: u32) -> io::Result<Self> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        // SAFETY: all zeroes are an empty set, and each index is within its size.
        unsafe {
            let (mut ours, mut set) = std::mem::zeroed::<(cpu_set_t, cpu_set_t)>();
            checked(libc::sched_getaffinity(0, size_of::<cpu_set_t>(), &raw mut ours))?;
            let all: Vec<_> = (0..libc::CPU_SETSIZE as usize).filter(|core| libc::CPU_ISSET(*core, &ours)).collect();
            let cores = all.len().min(millicores.div_ceil(CORE) as usize);
            let first = NEXT.fetch_add(cores, Ordering::Relaxed) + std::process::id() as usize;
            (first..first + cores).for_each(|place| libc::CPU_SET(all[place % all.len()], &mut set));
            Ok(Self { millicores, cores: cores as u32, set })
        }
    }

    /// For the new process. Its filter keeps it from undoing this.
    pub fn pin(&self) -> io::Result<()> {
        // SAFETY: the size is the set's own.
        checked(unsafe { libc::sched_setaffinity(0, size_of::<cpu_set_t>(), &raw const self.set) }).map(drop)
    }

    pub fn needs_pacing(&self) -> bool {
        self.millicores < self.cores * CORE
    }

    /// `forks` hears of each new process. It returns when nothing can tell of one any more.
    pub fn pace(&self, group: pid_t, forks: &Receiver<()>) {
        let (mut before, mut since, mut debt) =
            (BTreeMap::from([(group, Duration::ZERO)]), Instant::now(), Duration::ZERO);
        let mut has_forked = false;
        loop {
            std::thread::sleep(PERIOD);
            let is_forking = match forks.try_recv() {
                Err(TryRecvError::Disconnected) => return,
                heard => heard.is_ok(),
            };
            has_forked |= is_forking;
            let members = if has_forked { tasks::members(group).collect() } else { vec![group] };
            let now: BTreeMap<_, _> = members.into_iter().filter_map(|it| Some((it, time_used(it)?))).collect();
            let passed = std::mem::replace(&mut since, Instant::now()).elapsed();
            let by_clocks = now.values().sum::<Duration>().saturating_sub(before.values().sum());
            // A process that ends takes its clock with it, so a period with comings and goings counts in full.
            let is_steady = now.keys().eq(before.keys()) && !is_forking;
            let used = if is_steady { by_clocks } else { passed * self.cores };
            let was_stopped = !debt.is_zero();
            (before, debt) = (now, (debt + used).saturating_sub(passed * self.millicores / CORE));
            if was_stopped || !debt.is_zero() {
                // SAFETY: it takes no pointer.
                unsafe { libc::killpg(group, if debt.is_zero() { libc::SIGCONT } else { libc::SIGSTOP }) };
            }
        }
    }
}

fn time_used(process: pid_t) -> Option<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both pointers are to locals.
    let read = unsafe {
        libc::clock_getcpuclockid(process, &raw mut clock) == 0 && libc::clock_gettime(clock, &raw mut time) == 0
    };
    read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
