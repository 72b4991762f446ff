//! One connection. The server ends it when it falls silent, and that is what fences a paused or cut-off host.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use sendonce_core::Error;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio_postgres::error::Severity;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

const TO_CONNECT: Duration = Duration::from_secs(10);
/// The slowest link on which a large record is waited for, in bytes a second.
const SLOWEST: u64 = 1 << 20;

const CHECK_THE_URL: &str =
    "Check the user, password and database. A ledger keeps them in store.json; restart its hosts after a change there.";

/// Settings that the operator made stricter stay. It gives the silence allowed, in seconds, and whether the server syncs.
const SETTINGS: &str = "
    SELECT extract(epoch FROM set_config('idle_session_timeout',
               coalesce(nullif(current_setting('idle_session_timeout'), '0'), '15s'), false)::interval)::float8,
           current_setting('fsync') = 'on',
           set_config('synchronous_commit',
               CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false),
           set_config('default_transaction_isolation', 'read committed', false),
           set_config('tcp_keepalives_idle', '10', false), set_config('tcp_keepalives_interval', '2', false),
           set_config('tcp_user_timeout', '15000', false)";

/// Connections have a thread of their own, so that they stay alive while every other thread waits for one.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("the system can start threads")
});

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub enum Failure {
    /// The connection is gone, and nobody knows whether the statement ran.
    Lost(String),
    Refused(Error),
}

pub struct Session {
    client: Arc<Client>,
    statements: HashMap<&'static str, Statement>,
    /// Half of the silence that the server allows. An answer that comes later says nothing of the present.
    patience: Duration,
    /// Dropping these closes the socket.
    tasks: JoinSet<()>,
}

impl Session {
    pub fn open(config: &Config, tls: &MakeRustlsConnect) -> Result<Self, Failure> {
        let (client, connection) = wait(TO_CONNECT, config.connect(tls.clone()))?;
        let mut this =
            Self { client: client.into(), statements: HashMap::new(), patience: TO_CONNECT, tasks: JoinSet::new() };
        this.tasks.spawn_on(async { drop(connection.await) }, RUNTIME.handle());
        let settings = wait(TO_CONNECT, this.client.query_typed_one(SETTINGS, &[]))?;
        if !settings.get::<_, bool>(1) {
            let message = "PostgreSQL runs with fsync off, so a power cut could make it forget a send";
            return Err(Failure::Refused(Error::new("store_unsafe", message, "Set fsync = on in postgresql.conf.")));
        }
        this.patience = Duration::from_secs_f64(settings.get::<_, f64>(0) / 2.0).min(TO_CONNECT);
        let (client, beat) = (this.client.clone(), this.patience / 3);
        let heartbeat = async move {
            while client.batch_execute("").await.is_ok() {
                tokio::time::sleep(beat).await;
            }
        };
        this.tasks.spawn_on(heartbeat, RUNTIME.handle());
        Ok(this)
    }

    /// One statement, as a transaction of its own. `bytes` is about how much it moves.
    pub fn ask(&mut self, sql: &'static str, parameters: Parameters, bytes: usize) -> Result<Vec<Row>, Failure> {
        if !self.statements.contains_key(sql) {
            self.statements.insert(sql, wait(self.patience, self.client.prepare(sql))?);
        }
        let most = self.patience + Duration::from_secs(bytes as u64 / SLOWEST);
        wait(most, self.client.query(&self.statements[sql], parameters))
    }

    /// Several statements as one transaction, which may take long.
    pub fn run(&self, sql: &str) -> Result<(), Failure> {
        wait(Duration::from_secs(600), self.client.batch_execute(sql))
    }
}

/// Blocks the thread, as a read of the disk would.
fn wait<T>(most: Duration, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, Failure> {
    let (_inside, began) = (RUNTIME.enter(), Instant::now());
    let answer = futures::executor::block_on(tokio::task::unconstrained(tokio::time::timeout(most, work)));
    // A process that was paused finds its answer waiting, and the timer has not fired first.
    let answer = answer.ok().filter(|_| began.elapsed() < most);
    answer.ok_or_else(|| Failure::Lost(format!("no answer within {most:.1?}")))?.map_err(Failure::from)
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let (code, hint) = match error.as_db_error().map(|it| (it.code().code(), it.parsed_severity())) {
            Some(("42P01", _)) => return Self::Refused(not_ours("PostgreSQL has no table sendonce_log".into())),
            Some((state, _)) if state.starts_with("28") || state == "3D000" => ("store_refused", CHECK_THE_URL),
            None if error.to_string() == "invalid configuration" => ("store_refused", CHECK_THE_URL),
            Some((_, Some(Severity::Error))) => (
                "store_error",
                "Check the user's schema and rights, the database's space, and that it is version 14 or later.",
            ),
            _ => return Self::Lost(describe(&error)),
        };
        Self::Refused(Error::new(code, format!("PostgreSQL: {}", describe(&error)), hint))
    }
}

pub fn not_ours(message: String) -> Error {
    let hint = "Check that store.json names this ledger's database. If that has gone back in time, stop every host now, \
                since the others may send again, and `sendonce restore` a backup.";
    Error::new("ledger_damaged", message, hint)
}

/// Without the server's detail, which may repeat a row.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(error), _) => error.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(error) => error,
            Failure::Lost(why) => {
                let hint =
                    "Check that it runs at that address, then try again. A private authority takes ?sslrootcert=FILE.";
                Error::new("store_unreachable", format!("PostgreSQL: {why}"), hint).retryable()
            }
        }
    }
}
