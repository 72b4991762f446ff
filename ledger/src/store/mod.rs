//! Where the log's bytes are kept: in a file for one machine, or in PostgreSQL for several.

pub mod file;
pub mod postgres;

use sendonce_core::Result;

use crate::log::Frame;

/// How far a log goes.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Frames that start before this must be whole.
    pub sure: u64,
    /// Nothing lies past this.
    pub end: u64,
}

/// Any number of processes may use one store at once.
pub trait Store: Send + Sync {
    /// Fills as much of the buffer as the log has.
    fn read(&self, buffer: &mut [u8], at: u64) -> Result<usize>;
    fn extent(&self) -> Result<Extent>;
    /// Adds a frame if the log ends at `head`. After `false`, read on and try again.
    fn append(&self, head: u64, frame: &[u8]) -> Result<bool>;
    fn is_synced(&self, end: u64) -> bool;
    /// Returns once everything before `end`, whoever wrote it, would outlast a power cut.
    fn sync(&self, end: u64) -> Result<()>;
    /// Destroys the content of frames that are synced.
    fn zero(&self, frames: &[Frame]) -> Result<()>;

    /// Keeps other machines off an effect. This machine's processes already take turns in the folder.
    fn claim(&self, key: i64) -> Result<bool>;
    /// `false` once this process was silent for so long that another machine took the claim.
    fn holds(&self, key: i64) -> bool;
    fn release(&self, key: i64);
}
