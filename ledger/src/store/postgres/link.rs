//! What outlasts a connection: the claims that this process holds, and how far it has seen the log.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use sendonce_core::id::RecordId;
use sendonce_core::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Address;
use super::session::{Failure, Parameters, Session, not_ours};
use crate::folder::random;

/// How long work waits for a database that was there, as through a restart.
const OUTAGE: Duration = Duration::from_secs(30);

/// Once the earlier connection is over, its last statement has either committed or never will.
const END_EARLIER: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = current_setting('application_name') AND usename = session_user AND pid <> pg_backend_pid()";
const HAS: &str = "SELECT 1 FROM sendonce_log WHERE position = $1 AND substring(frame FOR length($2::bytea)) = $2";
/// A commit whose wait for a standby was cut short is visible all the same. Locking its row waits again.
const HAS_FOR_GOOD: &str =
    "SELECT 1 FROM sendonce_log WHERE position = $1 AND substring(frame FOR length($2::bytea)) = $2 FOR SHARE";
// Advisory locks are the whole database's, which may hold a ledger in each schema.
const LOCK: &str = "SELECT pg_try_advisory_lock($1::int8 # 'sendonce_log'::regclass::oid::int8)";
const UNLOCK: &str = "SELECT pg_advisory_unlock($1::int8 # 'sendonce_log'::regclass::oid::int8)";

/// The last frame of the log at some time. Its header's check covers the record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Last {
    pub position: u64,
    #[serde(with = "serde_bytes")]
    pub header: Vec<u8>,
    pub end: u64,
}

pub struct Link {
    config: Config,
    tls: MakeRustlsConnect,
    session: Option<Session>,
    lost_at: Option<Instant>,
    pub claims: HashSet<i64>,
    pub seen: Option<Last>,
    /// How many appends in a row have ended the connection and left no row.
    pub misses: u8,
}

impl Link {
    /// A first connection is not waited for, so that a wrong address is reported at once.
    pub fn open(address: &Address, seen: Option<Last>) -> Result<Self> {
        let (mut config, tls) = address.settings()?;
        config.application_name(format!("sendonce {:.16}", RecordId(random()).to_string()));
        let mut link = Self { config, tls, session: None, lost_at: None, claims: HashSet::new(), seen, misses: 0 };
        link.session = Some(link.connect()?);
        Ok(link)
    }

    /// For a statement that may run twice.
    pub fn ask(&mut self, sql: &'static str, parameters: Parameters, bytes: usize) -> Result<Vec<Row>> {
        loop {
            if let Some(rows) = self.ask_once(sql, parameters, bytes)? {
                return Ok(rows);
            }
        }
    }

    /// `None` if the answer was lost. By the next statement it is settled whether this one ran.
    pub fn ask_once(&mut self, sql: &'static str, parameters: Parameters, bytes: usize) -> Result<Option<Vec<Row>>> {
        match self.session()?.ask(sql, parameters, bytes) {
            Err(Failure::Lost(why)) => {
                self.session = None;
                if self.lost_at.is_none() {
                    tracing::warn!("The connection to PostgreSQL was lost: {why}");
                }
                let is_over = self.lost_at.get_or_insert_with(Instant::now).elapsed() > OUTAGE;
                if is_over { Err(Failure::Lost(why).into()) } else { Ok(None) }
            }
            answer => {
                if self.lost_at.take().is_some() {
                    tracing::info!("PostgreSQL answers again.");
                }
                Ok(Some(answer?))
            }
        }
    }

    pub fn has(&mut self, position: u64, header: &[u8]) -> Result<bool> {
        Ok(!self.ask(HAS_FOR_GOOD, &[&(position as i64), &header], 0)?.is_empty())
    }

    pub fn claim(&mut self, key: i64) -> Result<bool> {
        let is_taken = is_true(&self.ask(LOCK, &[&key], 0)?);
        self.claims.extend(is_taken.then_some(key));
        Ok(is_taken)
    }

    /// With no connection there is nothing to let go of. One that cannot be told is closed, which lets go too.
    pub fn release(&mut self, key: i64) {
        if self.claims.remove(&key) {
            self.session.take_if(|session| session.ask(UNLOCK, &[&key], 0).is_err());
        }
    }

    pub fn session(&mut self) -> Result<&mut Session> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.reconnect().map_err(Error::from).inspect_err(|error| tracing::warn!("{error}"))?,
        };
        Ok(self.session.insert(session))
    }

    fn reconnect(&mut self) -> Result<Session, Failure> {
        let lost_at = *self.lost_at.get_or_insert_with(Instant::now);
        loop {
            match self.connect() {
                Err(Failure::Lost(_)) if lost_at.elapsed() < OUTAGE => std::thread::sleep(Duration::from_millis(50)),
                result => return result,
            }
        }
    }

    fn connect(&mut self) -> Result<Session, Failure> {
        let mut session = Session::open(&self.config, &self.tls)?;
        while let Some(lost_at) = self.lost_at
            && !session.ask(END_EARLIER, &[], 0)?.is_empty()
        {
            if lost_at.elapsed() > 2 * OUTAGE {
                return Err(Failure::Lost("an earlier connection will not end".into()));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        // Going back in time, by a failover or from the database's own backup, always ends the connections.
        if let Some(Last { position, header, end }) = &self.seen
            && session.ask(HAS, &[&(*position as i64), header], 0)?.is_empty()
        {
            return Err(Failure::Refused(not_ours(format!(
                "PostgreSQL lacks records from before byte {end}, which this host has seen"
            ))));
        }
        let mut kept = HashSet::new();
        for key in &self.claims {
            kept.extend(is_true(&session.ask(LOCK, &[key], 0)?).then_some(key));
        }
        self.claims = kept;
        Ok(session)
    }
}

fn is_true(rows: &[Row]) -> bool {
    rows.first().is_some_and(|row| row.get(0))
}
