//! Counts a jail's processes and threads. The kernel's own count is by user or by cgroup, and a jail has neither to itself.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use libc::pid_t;

use super::calls::FORKS;

pub struct Tasks {
    group: pid_t,
    most: u64,
    /// How many more may start before the next count.
    room: u64,
    /// Threads that were let through, and whose child may not show yet.
    starting: HashSet<u32>,
}

impl Tasks {
    pub fn new(group: pid_t, most: u32) -> Self {
        Self { group, most: most.into(), room: 0, starting: HashSet::new() }
    }

    /// Whether this thread may start one more.
    pub fn admit(&mut self, caller: u32) -> bool {
        self.starting.remove(&caller);
        if self.room == 0 {
            // In this order, a child is counted at least once.
            self.starting.retain(|thread| may_be_starting(*thread));
            let threads = |process| fs::metadata(format!("/proc/{process}/task")).map_or(0, |it| it.nlink().max(3) - 2);
            let running: u64 = members(self.group).map(threads).sum();
            self.room = self.most.saturating_sub(running + self.starting.len() as u64);
        }
        let Some(room) = self.room.checked_sub(1) else { return false };
        self.room = room;
        self.starting.insert(caller)
    }
}

/// The processes of a group.
pub fn members(group: pid_t) -> impl Iterator<Item = pid_t> {
    let all = fs::read_dir("/proc").into_iter().flatten().flatten();
    // SAFETY: it takes no pointer.
    all.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(move |it| unsafe { libc::getpgid(*it) } == group)
}

/// False only if it has ended, or is seen to wait in some other call.
fn may_be_starting(thread: u32) -> bool {
    match fs::read_to_string(format!("/proc/{thread}/syscall")) {
        Ok(line) => {
            let call = line.split(' ').next().and_then(|number| number.parse().ok());
            call.is_none_or(|call| call == libc::SYS_clone || FORKS.contains(&call))
        }
        Err(why) => why.kind() != ErrorKind::NotFound,
    }
}
