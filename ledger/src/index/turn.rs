//! sled lets one process at a time into its folder, so processes take turns.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use sendonce_core::{Error, Result};

use crate::folder::open_private;
use crate::log::disk_error;

/// Long enough for another process to rebuild the index of a very large ledger.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Turn {
    lock: File,
    /// Held by whoever is next, which is how the current holder learns to let go.
    queue: File,
}

impl Turn {
    pub fn wait(dir: &Path) -> Result<Self> {
        let turn =
            Self { lock: open_private(&dir.join("index.lock"))?, queue: open_private(&dir.join("index.queue"))? };
        let deadline = Instant::now() + PATIENCE;
        for file in [&turn.queue, &turn.lock] {
            while file.try_lock().is_err() {
                if Instant::now() > deadline {
                    let hint = "Resume or end the other sendonce process, then try again.";
                    return Err(
                        Error::new("ledger_busy", "another process will not let go of the index", hint).retryable()
                    );
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        turn.queue.unlock().map_err(disk_error)?;
        Ok(turn)
    }

    pub fn is_wanted(&self) -> bool {
        self.queue.try_lock().is_err() || self.queue.unlock().is_err()
    }

    /// Whether a process died while it was opening sled, as damage there can make it do.
    pub fn was_fatal(&self) -> bool {
        let mut flag = [0];
        self.lock.read_at(&mut flag, 0).is_ok() && flag == [1]
    }

    pub fn set_opening(&self, opening: bool) {
        let _ = self.lock.write_at(&[opening.into()], 0);
    }
}
