//! Changes a file's mode or times for the jail, in its writable folders alone. Landlock has no say over either.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, seccomp_notif};

use super::checked;
use super::files::resolved;
use crate::jail::Jail;

/// A call, with all that it points to copied out of the caller.
pub struct Change {
    /// Held open, so that the file which is checked is the one which is changed.
    file: File,
    to: Wanted,
}

enum Wanted {
    Mode(u32),
    Times(Option<[u8; size_of::<[libc::timespec; 2]>()]>),
}

/// Where a jail may write.
pub struct Bounds {
    writable: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
}

impl Bounds {
    pub fn of(jail: &Jail) -> Self {
        Self { writable: resolved(&jail.writable), hidden: resolved(&jail.hidden) }
    }

    /// Not a writable folder itself, nor one that leads to something hidden.
    fn hold(&self, path: &Path) -> bool {
        let hides = |folder: &Path, hidden: &Path| {
            hidden.starts_with(path) || (path.starts_with(hidden) && hidden.starts_with(folder))
        };
        let is_inside = |folder: &&PathBuf| path.starts_with(folder) && path != *folder;
        self.writable.iter().filter(is_inside).any(|folder| !self.hidden.iter().any(|it| hides(folder, it)))
    }
}

impl Change {
    pub fn read(call: &seccomp_notif) -> io::Result<Self> {
        let ([first, second, third, fourth, ..], memory) =
            (call.data.args, File::open(format!("/proc/{}/mem", call.pid))?);
        let (from, name, flags, to) = match call.data.nr.into() {
            libc::SYS_fchmod => (first as RawFd, 0, 0, Wanted::Mode(second as u32)),
            libc::SYS_fchmodat => (first as RawFd, second, 0, Wanted::Mode(third as u32)),
            libc::SYS_utimensat => {
                let mut times = (third != 0).then_some([0; _]);
                times.iter_mut().try_for_each(|times| memory.read_exact_at(times, third))?;
                (first as RawFd, second, fourth as i32, Wanted::Times(times))
            }
            _ => (AT_FDCWD, first, 0, Wanted::Mode(second as u32)),
        };
        let from = if from == AT_FDCWD { "cwd".into() } else { format!("fd/{from}") };
        let mut file =
            File::options().read(true).custom_flags(libc::O_PATH).open(format!("/proc/{}/{from}", call.pid))?;
        if name != 0 {
            let mut bytes = [0; libc::PATH_MAX as usize];
            let length = memory.read_at(&mut bytes, name)?;
            let name = CStr::from_bytes_until_nul(&bytes[..length]).map_err(io::Error::other)?;
            file = find(&file, name, flags & libc::AT_SYMLINK_NOFOLLOW == 0)?;
        }
        Ok(Self { file, to })
    }

    pub fn make(self, bounds: &Bounds) -> io::Result<()> {
        let (handle, about) = (format!("/proc/self/fd/{}", self.file.as_raw_fd()), self.file.metadata()?);
        // SAFETY: it takes no pointer.
        if !bounds.hold(&fs::read_link(&handle)?) || about.uid() != unsafe { libc::geteuid() } {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        match self.to {
            Wanted::Mode(mode) => {
                // Nothing becomes set-user-id, and the host can still clear a folder away.
                let mode = mode & 0o777 | if about.is_dir() { 0o700 } else { 0 };
                fs::set_permissions(handle, fs::Permissions::from_mode(mode))
            }
            Wanted::Times(times) => {
                let (handle, times) =
                    (CString::new(handle)?, times.as_ref().map_or(std::ptr::null(), |it| it.as_ptr()));
                // SAFETY: only the kernel reads the times, which are null or as long as it expects.
                checked(unsafe { libc::syscall(libc::SYS_utimensat, AT_FDCWD, handle.as_ptr(), times, 0) }).map(drop)
            }
        }
    }
}

/// The links under `/proc/self` would lead to the host's own files, so they are not followed.
fn find(from: &File, name: &CStr, follow: bool) -> io::Result<File> {
    let flags = libc::O_PATH | libc::O_CLOEXEC | if follow { 0 } else { libc::O_NOFOLLOW };
    let how = [flags as u64, 0, libc::RESOLVE_NO_MAGICLINKS];
    // SAFETY: `how` has the layout of `open_how`, and the descriptor is new.
    unsafe {
        let found = libc::syscall(libc::SYS_openat2, from.as_raw_fd(), name.as_ptr(), how.as_ptr(), size_of_val(&how));
        checked(found).map(|new| File::from_raw_fd(new as RawFd))
    }
}
