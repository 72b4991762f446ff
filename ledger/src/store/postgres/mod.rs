//! The log in PostgreSQL, shared by several hosts: one row for each frame, under its position.
//!
//! A row is committed when it is appended, so whatever a host can read is durable. Of hosts that race for a position,
//! the primary key lets one win.

mod address;
mod link;
mod session;

use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use sendonce_core::{Error, Result};

pub use self::address::Address;
use self::link::{Last, Link};
use self::session::Failure;
use super::file::Disk;
use super::{Extent, Store};
use crate::log::{Frame, Frames, HEADER, disk_error};
use crate::sealed::{seal, unseal};

/// Uncompressed, a part of a large frame is read without the rest. Altering a table in use would stall its hosts.
const CREATE: &str = "
    DO $$ BEGIN IF to_regclass('sendonce_log') IS NULL THEN
        CREATE TABLE sendonce_log (position int8 PRIMARY KEY, frame bytea NOT NULL);
        ALTER TABLE sendonce_log ALTER frame SET STORAGE EXTERNAL;
    END IF; END $$";
const LAST: &str = "SELECT position, substring(frame FOR 16), position + length(frame) FROM sendonce_log ORDER BY position DESC LIMIT 1";
const READ: &str = "
    SELECT substring(frame FROM greatest($1 - position, 0)::int4 + 1 FOR ($2 - greatest(position, $1))::int4)
    FROM sendonce_log
    WHERE position >= (SELECT max(position) FROM sendonce_log WHERE position <= $1::int8) AND position < $2::int8
    ORDER BY position";
const APPEND: &str = "
    INSERT INTO sendonce_log SELECT $1::int8, $2::bytea
    WHERE $1 = (SELECT position + length(frame) FROM sendonce_log ORDER BY position DESC LIMIT 1)
    ON CONFLICT DO NOTHING RETURNING 1";
const COPY: &str = "INSERT INTO sendonce_log SELECT * FROM unnest($1::int8[], $2::bytea[]) ON CONFLICT DO NOTHING";
const ZERO: &str = "
    UPDATE sendonce_log SET frame = overlay(frame PLACING decode(repeat('00', $3), 'hex') FROM $2::int4 + 1)
    WHERE position = $1";

const MOST_MISSES: u8 = 3;
const COPIED_AT_ONCE: usize = 4 << 20;

pub struct Database {
    link: Mutex<Link>,
    /// The last frame that this host has told anyone of. A database without it has forgotten, and is not used.
    note: Option<Mutex<File>>,
    noted: AtomicU64,
}

impl Database {
    pub fn open(address: &Address, note: Option<File>) -> Result<Self> {
        let seen = note.as_ref().map(|note| locked(note, || read_note(note))).transpose()?.flatten();
        let noted = seen.as_ref().map_or(0, |seen| seen.end).into();
        Ok(Self { link: Link::open(address, seen)?.into(), note: note.map(Mutex::new), noted })
    }

    /// Makes the table, and gives the position from which to copy `source`. The database may hold a start of it already.
    pub fn make_room_for(&self, source: Option<&dyn Store>) -> Result<u64> {
        self.link.lock().session()?.run(CREATE)?;
        let Some(last) = self.last()? else { return Ok(0) };
        let header_at = |position| {
            let mut header = [0; HEADER];
            source.map(|source| source.read(&mut header, position)).transpose().map(|_| header)
        };
        if last.header == header_at(last.position)? {
            return Ok(last.end);
        }
        if !self.link.lock().has(0, &header_at(0)?)? {
            return Err(occupied());
        }
        let hint = "If its hosts still work, stop using this folder, which would send again what they have sent, and copy \
                    one of theirs. If this folder was restored, move it into an empty database.";
        Err(Error::new(
            "ledger_exists",
            "the database holds another copy of this ledger, which has gone its own way",
            hint,
        ))
    }

    /// An earlier try at a copy may have left content here that has been erased since.
    pub fn follow_erasures(&self, source: &dyn Store) -> Result<()> {
        let end = self.make_room_for(Some(source))?;
        let (mut copied, mut erased) = (Frames::new(source, 0, Extent { sure: end, end }), Vec::new());
        while let Some(frame) = copied.next().transpose()? {
            erased.extend(copied.payloads(&frame)?.is_none().then_some(frame));
        }
        self.zero(&erased)
    }

    /// Adds the frames that it lacks.
    pub fn copy(&self, source: &dyn Store, extent: Extent, mut progress: impl FnMut(f64)) -> Result<()> {
        let mut frames = Frames::new(source, self.make_room_for(Some(source))?, extent);
        loop {
            let (mut positions, mut rows, mut bytes) = (Vec::new(), Vec::new(), 0);
            while let Some(frame) = (bytes < COPIED_AT_ONCE).then(|| frames.next()).flatten().transpose()? {
                progress(frame.position as f64 / extent.end as f64);
                positions.push(frame.position as i64);
                rows.push(frames.raw(&frame)?.to_vec());
                bytes += (frame.end() - frame.position) as usize;
            }
            let Some((position, row)) = positions.first().zip(rows.first()) else { return Ok(()) };
            let mut link = self.link.lock();
            link.ask(COPY, &[&positions, &rows], bytes)?;
            if !link.has(*position as u64, &row[..HEADER])? {
                return Err(occupied());
            }
        }
    }

    fn last(&self) -> Result<Option<Last>> {
        let mut link = self.link.lock();
        let rows = link.ask(LAST, &[], 0)?;
        let number = |row: &tokio_postgres::Row, column| row.get::<_, i64>(column) as u64;
        let last = rows.first().map(|row| Last { position: number(row, 0), header: row.get(1), end: number(row, 2) });
        if last.as_ref().map(|last| last.end) > link.seen.as_ref().map(|seen| seen.end) {
            link.seen.clone_from(&last);
        }
        Ok(last)
    }
}

impl Store for Database {
    fn read(&self, buffer: &mut [u8], at: u64) -> Result<usize> {
        let (start, end) = (at as i64, at as i64 + buffer.len() as i64);
        let mut filled = 0;
        for row in self.link.lock().ask(READ, &[&start, &end], buffer.len())? {
            filled += std::io::Read::read(&mut row.get::<_, &[u8]>(0), &mut buffer[filled..]).map_err(disk_error)?;
        }
        Ok(filled)
    }

    fn extent(&self) -> Result<Extent> {
        let end = self.last()?.map_or(0, |last| last.end);
        Ok(Extent { sure: end, end })
    }

    fn append(&self, head: u64, frame: &[u8]) -> Result<bool> {
        let (mut link, header) = (self.link.lock(), &frame[..HEADER]);
        let answer = link.ask_once(APPEND, &[&(head as i64), &frame], frame.len())?;
        let is_written = answer.as_ref().map_or_else(|| link.has(head, header), |rows| Ok(!rows.is_empty()))?;
        link.misses = if answer.is_none() && !is_written { link.misses.saturating_add(1) } else { 0 };
        // The server takes a record that is slow to arrive for silence.
        if link.misses >= MOST_MISSES {
            return Err(Failure::Lost("the connection ends at each try to add this record".into()).into());
        }
        if is_written {
            link.seen = Some(Last { position: head, header: header.into(), end: head + frame.len() as u64 });
        }
        Ok(is_written)
    }

    fn is_synced(&self, end: u64) -> bool {
        self.noted.load(Ordering::Acquire) >= end
    }

    fn sync(&self, end: u64) -> Result<()> {
        let seen = self.link.lock().seen.clone();
        if let Some((note, seen)) = self.note.as_ref().map(Mutex::lock).zip(seen) {
            let is_news = || read_note(&note).map(|noted| noted.is_none_or(|noted| noted.end < seen.end));
            locked(&note, || if is_news()? { note.write(&seal(&seen), 0).map_err(disk_error) } else { Ok(()) })?;
        }
        self.noted.fetch_max(end, Ordering::AcqRel);
        Ok(())
    }

    fn zero(&self, frames: &[Frame]) -> Result<()> {
        for frame in frames {
            let (offset, length) = ((frame.content_position() - frame.position) as i32, frame.content_length as i32);
            self.link.lock().ask(ZERO, &[&(frame.position as i64), &offset, &length], frame.content_length)?;
        }
        Ok(self.link.lock().session()?.run("VACUUM (TRUNCATE false) sendonce_log")?)
    }

    fn claim(&self, key: i64) -> Result<bool> {
        self.link.lock().claim(key)
    }

    fn holds(&self, key: i64) -> bool {
        self.link.lock().claims.contains(&key)
    }

    fn release(&self, key: i64) {
        self.link.lock().release(key);
    }
}

fn locked<T>(note: &File, work: impl FnOnce() -> Result<T>) -> Result<T> {
    note.hold().map_err(disk_error)?;
    let result = work();
    note.release();
    result
}

fn read_note(note: &File) -> Result<Option<Last>> {
    let mut bytes = [0; 256];
    note.read(&mut bytes, 0).map(|length| unseal(&bytes[..length])).map_err(disk_error)
}

fn occupied() -> Error {
    let hint = "To join that ledger, copy the folder of one of its hosts. For another one, use another database.";
    Error::new("ledger_exists", "the database already holds a ledger", hint)
}
