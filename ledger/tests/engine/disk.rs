//! A disk in memory that keeps no more of its promises than Linux does.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use sendonce_ledger::Disk;

/// Small, so that one record spans several.
const SECTOR: usize = 64;
pub const LOG: usize = 0;
pub const NOTE: usize = 1;

pub struct Dice(pub blake3::OutputReader);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(blake3::Hasher::new().update(&seed.to_be_bytes()).finalize_xof())
    }

    pub fn below(&mut self, bound: usize) -> usize {
        let mut bytes = [0; 4];
        self.0.fill(&mut bytes);
        u32::from_be_bytes(bytes) as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The process dies part of the way through a write. The kernel keeps what it had.
    Kill,
    /// Each unsynced sector may or may not have reached the disk.
    PowerCut,
    /// Writes that would grow a file stop part of the way, until the next boot or process.
    Full,
    /// The next sync fails, and the kernel takes its sectors for written.
    SyncFails,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::Kill, Self::PowerCut, Self::Full, Self::SyncFails];
}

#[derive(Default)]
pub struct Medium {
    pub cached: Vec<u8>,
    pub stored: Vec<u8>,
    dirty: BTreeSet<usize>,
    failures: usize,
}

impl Medium {
    fn store(&mut self, length: usize, mut reaches: impl FnMut() -> bool) {
        self.stored.resize(length, 0);
        for sector in std::mem::take(&mut self.dirty).into_iter().filter(|_| reaches()) {
            for at in sector * SECTOR..length.min((sector + 1) * SECTOR) {
                self.stored[at] = self.cached.get(at).copied().unwrap_or(0);
            }
        }
    }
}

pub struct Computer {
    pub files: [Medium; 2],
    pub dice: Dice,
    /// Strikes after that many more writes, truncations and syncs.
    pub fault: Option<(usize, Fault)>,
    pub struck: usize,
    pub sync_does_nothing: bool,
    pub processes: Vec<Arc<AtomicBool>>,
}

impl Computer {
    pub fn new(seed: u64, contents: [Vec<u8>; 2]) -> Self {
        let files = contents.map(|bytes| Medium { cached: bytes.clone(), stored: bytes, ..Medium::default() });
        Self { files, dice: Dice::new(seed), fault: None, struck: 0, sync_does_nothing: false, processes: Vec::new() }
    }

    pub fn cut_power(&mut self) {
        self.processes.drain(..).for_each(|alive| alive.store(false, Ordering::SeqCst));
        for file in &mut self.files {
            let (old, new) = (file.stored.len(), file.cached.len());
            let between = old.min(new) + self.dice.below(old.abs_diff(new) + 1);
            let (length, of_twenty) = (self.dice.pick(&[old, new, new, between]), self.dice.pick(&[0, 10, 19, 20]));
            file.store(length, || self.dice.below(20) < of_twenty);
            file.cached = file.stored.clone();
        }
    }

    fn due(&mut self, applies: impl Fn(Fault) -> bool) -> Option<Fault> {
        let (left, fault) = self.fault.as_mut()?;
        let due = (*left == 0 && applies(*fault)).then_some(*fault);
        *left = left.saturating_sub(1);
        self.struck += usize::from(due.is_some());
        self.fault.take_if(|_| due.is_some_and(|fault| fault != Fault::Full));
        due
    }
}

/// One process's view of one file.
pub struct Handle {
    computer: Arc<Mutex<Computer>>,
    file: usize,
    alive: Arc<AtomicBool>,
    /// Linux tells each open file of a failed write-back once.
    failures_seen: AtomicUsize,
}

impl Handle {
    pub fn new(computer: Arc<Mutex<Computer>>, file: usize, alive: Arc<AtomicBool>) -> Self {
        let failures_seen = computer.lock().files[file].failures.into();
        Self { computer, file, alive, failures_seen }
    }

    fn computer(&self) -> io::Result<parking_lot::MutexGuard<'_, Computer>> {
        if self.alive.load(Ordering::SeqCst) { Ok(self.computer.lock()) } else { Err(io::Error::other("dead")) }
    }

    fn suffer(&self, computer: &mut Computer, fault: Option<Fault>) -> io::Result<()> {
        match fault {
            None => return Ok(()),
            Some(Fault::Kill) => self.alive.store(false, Ordering::SeqCst),
            Some(Fault::PowerCut) => computer.cut_power(),
            Some(Fault::Full | Fault::SyncFails) => {}
        }
        Err(io::Error::other(format!("{fault:?}")))
    }
}

fn is_crash(fault: Fault) -> bool {
    matches!(fault, Fault::Kill | Fault::PowerCut)
}

impl Disk for Handle {
    fn length(&self) -> io::Result<u64> {
        Ok(self.computer()?.files[self.file].cached.len() as u64)
    }

    fn read(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        io::Read::read(&mut self.computer()?.files[self.file].cached.get(at as usize..).unwrap_or_default(), buffer)
    }

    fn write(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        let (mut computer, at) = (self.computer()?, at as usize);
        let grows = at + bytes.len() > computer.files[self.file].cached.len();
        let fault = computer.due(|fault| is_crash(fault) || (fault == Fault::Full && grows));
        // A write stops only at the end of a sector.
        let some = ((at + computer.dice.below(bytes.len() + 1)) / SECTOR * SECTOR).saturating_sub(at);
        let written = match fault {
            None => bytes.len(),
            Some(Fault::Full) => some,
            Some(_) => computer.dice.pick(&[0, some, bytes.len()]),
        };
        let file = &mut computer.files[self.file];
        file.cached.resize(file.cached.len().max(at + written), 0);
        file.cached[at..at + written].copy_from_slice(&bytes[..written]);
        file.dirty.extend(at / SECTOR..(at + written).div_ceil(SECTOR));
        self.suffer(&mut computer, fault)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        let mut computer = self.computer()?;
        let fault = computer.due(is_crash);
        self.suffer(&mut computer, fault)?;
        computer.files[self.file].cached.truncate(length as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut computer = self.computer()?;
        let (fault, idle) = (computer.due(|fault| fault != Fault::Full), computer.sync_does_nothing);
        let file = &mut computer.files[self.file];
        if fault == Some(Fault::SyncFails) {
            file.dirty.clear();
            file.failures += 1;
        }
        if self.failures_seen.swap(file.failures, Ordering::SeqCst) < file.failures {
            return self.suffer(&mut computer, fault.or(Some(Fault::SyncFails)));
        }
        if fault.is_none() && !idle {
            file.store(file.cached.len(), || true);
        }
        self.suffer(&mut computer, fault)
    }

    // The simulated processes take turns, so none is ever inside another's lock.
    fn hold(&self) -> io::Result<()> {
        self.computer().map(drop)
    }

    fn release(&self) {}
}
