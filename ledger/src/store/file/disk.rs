//! The few things that the log asks of a file, so that tests can make each of them fail.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub trait Disk: Send + Sync {
    fn length(&self) -> io::Result<u64>;
    /// Fills as much of the buffer as the file has.
    fn read(&self, buffer: &mut [u8], at: u64) -> io::Result<usize>;
    fn write(&self, bytes: &[u8], at: u64) -> io::Result<()>;
    fn truncate(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Keeps other processes out until `release`.
    fn hold(&self) -> io::Result<()>;
    fn release(&self);
}

impl Disk for File {
    fn length(&self) -> io::Result<u64> {
        // Asking for metadata would make the next write update the file's times, which costs the next sync dearly.
        io::Seek::seek(&mut &*self, io::SeekFrom::End(0))
    }

    fn read(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], at + filled as u64)? {
                0 => break,
                more => filled += more,
            }
        }
        Ok(filled)
    }

    fn write(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        self.write_all_at(bytes, at)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn hold(&self) -> io::Result<()> {
        self.lock()
    }

    fn release(&self) {
        let _ = self.unlock();
    }
}
