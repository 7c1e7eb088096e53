//! PostgreSQL, for replicas. Nothing is kept in the session, so a pooler may lend a connection for each
//! transaction. A transaction's writes are held back and sent with its next query or its commit.

mod batch;
mod clock;
mod error;
mod tls;
mod url;

use std::time::{Duration, Instant};

use batch::{Batch, FUNCTION};
use clock::Reading;
use futures_util::{FutureExt, future::maybe_done};
use tokio::{runtime::Runtime, task::yield_now};
use tokio_postgres::{
    Client,
    types::{ToSql, Type},
};
pub use url::Server;

use super::{Backend, Cell, LOCK_WAIT, Mode, Param, Row, params};
use crate::store::{
    change::Step,
    error::Fault,
    id::{Clock, Moment, TAG_BITS},
    schema,
};

/// For each host, unless the URL has a `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A server that is silent for this long is taken to be gone.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
const MIGRATION_TIMEOUT: Duration = Duration::from_hours(1);
/// A replica that freezes in a transaction is cut off before others give up waiting for its rows.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// The commit waits for the disk and for synchronous standbys, whatever the server's default.
const DURABLE: &str = "set_config('synchronous_commit', 'on', true) \
    WHERE current_setting('synchronous_commit') <> 'remote_apply'";
const READ_CLOCK: &str = "SELECT version, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint,
    CASE WHEN ?1 = 1 THEN nextval('pinwall_tags') END FROM pinwall_format";
const SET_TIMEOUTS: &str = "SELECT set_config('lock_timeout', ?1::text, true),
    set_config('idle_in_transaction_session_timeout', ?2::text, true)";
/// Replicas that use format 3 take this lock for each write, so a migration also waits for those.
const LOCK_SCHEMA: &str = "SELECT pg_advisory_xact_lock(hashtext('pinwall'), hashtext(current_schema()))";

pub struct Postgres {
    client: Client,
    mode: Mode,
    reading: Option<Reading>,
    held: Vec<Statement>,
    batch: Batch,
    /// Of the changes that have been sent since [`Backend::begin`].
    applied: Vec<bool>,
    runtime: Runtime,
}

struct Statement {
    sql: String,
    values: Vec<(Box<dyn ToSql + Sync>, Type)>,
}

impl Postgres {
    pub fn connect(server: &Server, seen: bool) -> Result<Self, Fault> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut store = Self {
            client: connect_to_primary(&runtime, server)?,
            mode: Mode::Read,
            reading: None,
            held: Vec::new(),
            batch: Batch::default(),
            applied: Vec::new(),
            runtime,
        };
        // Behind a pooler this may not last. The function then refuses to run, and says what to set.
        let isolation = "SELECT set_config('default_transaction_isolation', 'read committed', false)
            WHERE current_setting('default_transaction_isolation') <> 'read committed'";
        store.query(isolation, &[])?;
        schema::migrate(&mut store, !seen)?;
        store.create_function()?;
        Ok(store)
    }

    fn create_function(&mut self) -> Result<(), Fault> {
        if self.query("SELECT 1::bigint WHERE to_regproc(?1) IS NULL", params![&FUNCTION.name])?.is_empty() {
            return Ok(());
        }
        self.begin(Mode::Migrate)?;
        let last = (1 << TAG_BITS) - 1;
        self.define(&format!("CREATE SEQUENCE IF NOT EXISTS pinwall_tags MINVALUE 0 MAXVALUE {last} CYCLE"))?;
        self.define(&FUNCTION.definition)?;
        self.commit().map(drop)
    }

    fn read_clock(&mut self) -> Result<Clock, Fault> {
        let needs_tag = self.mode != Mode::Read;
        if let Some(reading) = self.reading.filter(|it| it.is_fresh() && (it.tag.is_some() || !needs_tag)) {
            return Ok(reading.clock());
        }
        if needs_tag {
            self.batch.replan();
        }
        let asked = Instant::now();
        let mut row = self.query(READ_CLOCK, params![needs_tag])?.pop().ok_or_else(schema::unstated)?;
        schema::check(row.take()?)?;
        let reading = Reading::new(row.take()?, row.take()?, asked, self.reading);
        Ok(self.reading.insert(reading).clock())
    }

    fn begin_transaction(&mut self, lock_wait: Duration) -> Result<(), Fault> {
        let milliseconds = |span: Duration| span.as_millis() as u64;
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
        self.held.push(Statement::new(&format!("SELECT {DURABLE}"), &[]));
        self.execute(SET_TIMEOUTS, params![milliseconds(lock_wait), milliseconds(IDLE_TIMEOUT)])
    }

    fn send_held(&mut self) -> Result<Vec<tokio_postgres::Row>, Fault> {
        let held = std::mem::take(&mut self.held);
        wait(&self.runtime, self.timeout(), pipeline(&self.client, &held))
    }

    fn send_batch(&mut self) -> Result<(), Fault> {
        let mut batch = std::mem::take(&mut self.batch);
        batch.end_change();
        let params = batch.params(&schema::FORMAT);
        let mut rows = wait(&self.runtime, REPLY_TIMEOUT, self.client.query_typed(&FUNCTION.call, &params))?;
        let row = rows.pop().ok_or_else(schema::unstated)?;
        schema::check(row.try_get(0)?)?;
        self.applied.extend(row.try_get::<_, Vec<bool>>(1)?);
        Ok(())
    }

    fn timeout(&self) -> Duration {
        if self.mode == Mode::Migrate { MIGRATION_TIMEOUT } else { REPLY_TIMEOUT }
    }
}

impl Backend for Postgres {
    fn begin(&mut self, mode: Mode) -> Result<Clock, Fault> {
        // The connection's task gets a turn, to notice a server that has hung up in the meantime.
        self.runtime.block_on(yield_now().then(|()| yield_now()));
        if self.client.is_closed() {
            return Err(Fault::Unavailable("the connection was closed".into()));
        }
        self.mode = mode;
        if mode == Mode::Migrate {
            self.begin_transaction(MIGRATION_TIMEOUT)?;
            self.execute("SET LOCAL statement_timeout = 0", &[])?;
            self.execute(LOCK_SCHEMA, &[])?;
            return Ok(Clock { now: Moment::PAST, tag: 0 });
        }
        let clock = self.read_clock()?;
        if mode == Mode::Write {
            self.begin_transaction(LOCK_WAIT)?;
            schema::format(self)?;
        }
        Ok(clock)
    }

    fn query(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>, Fault> {
        self.execute(sql, params)?;
        self.send_held()?.iter().map(row).collect()
    }

    fn execute(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<(), Fault> {
        self.held.push(Statement::new(sql, params));
        Ok(())
    }

    fn open_change(&mut self) -> Result<(), Fault> {
        if self.batch.is_full() {
            self.send_batch()?;
        }
        self.batch.open_change();
        Ok(())
    }

    fn step(&mut self, step: &Step, params: &[Param<'_>]) -> Result<(), Fault> {
        self.batch.step(step, params)
    }

    fn lock(&mut self, key: i64) -> Result<(), Fault> {
        if self.mode != Mode::Change {
            return self.execute("SELECT pg_advisory_xact_lock(?1)", params![key]);
        }
        self.batch.lock(key);
        Ok(())
    }

    fn commit(&mut self) -> Result<Vec<bool>, Fault> {
        match self.mode {
            Mode::Read => {}
            Mode::Change => self.send_batch()?,
            Mode::Write | Mode::Migrate => drop(self.query("COMMIT", &[])?),
        }
        self.mode = Mode::Read;
        Ok(std::mem::take(&mut self.applied))
    }

    fn define(&mut self, script: &str) -> Result<(), Fault> {
        let script = script.replace(" INTEGER", " BIGINT").replace(" BLOB", " BYTEA");
        self.send_held()?;
        wait(&self.runtime, self.timeout(), self.client.batch_execute(&script))
    }

    fn has_table(&mut self, name: &str) -> Result<bool, Fault> {
        let sql = "SELECT 1::bigint FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?1";
        Ok(!self.query(sql, params![name])?.is_empty())
    }
}

impl Statement {
    fn new(sql: &str, params: &[Param<'_>]) -> Self {
        let typed = |param: &Param<'_>| -> (Box<dyn ToSql + Sync>, Type) {
            match *param {
                Param::Integer(number) => (Box::new(number), Type::INT8),
                Param::Text(text) => (Box::new(text.map(storable)), Type::TEXT),
                Param::Blob(bytes) => (Box::new(bytes.map(<[u8]>::to_vec)), Type::BYTEA),
            }
        };
        Self { sql: sql.replace('?', "$"), values: params.iter().map(typed).collect() }
    }
}

/// Tries the hosts in turn, each with its own time limit. If none will do, a failure that may pass is the
/// one reported, since that host may be the primary.
fn connect_to_primary(runtime: &Runtime, server: &Server) -> Result<Client, Fault> {
    let mut failure = None;
    for host in server.hosts() {
        let timeout = host.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        match wait(runtime, timeout, host.connect(server.tls.clone())) {
            Ok((client, connection)) => {
                runtime.spawn(connection);
                server.prefer(host);
                return Ok(client);
            }
            Err(_) if matches!(failure, Some(Fault::Unavailable(_))) => {}
            Err(fault) => failure = Some(fault),
        }
    }
    Err(failure.unwrap_or_else(|| Fault::Refused("`[store] url` names no host".into())))
}

/// Sends every statement, in order, before waiting for the first answer. Gives the rows of the last.
async fn pipeline(
    client: &Client,
    statements: &[Statement],
) -> Result<Vec<tokio_postgres::Row>, tokio_postgres::Error> {
    let mut answers = Vec::new();
    for Statement { sql, values } in statements {
        let mut answer = Box::pin(maybe_done(async move {
            let values: Vec<_> = values.iter().map(|(value, kind)| (value.as_ref(), kind.clone())).collect();
            client.query_typed(sql, &values).await
        }));
        // The first poll queues the request.
        answer.as_mut().now_or_never();
        answers.push(answer);
    }
    let mut rows = Vec::new();
    for mut answer in answers {
        answer.as_mut().await;
        rows = answer.as_mut().take_output().transpose()?.unwrap_or_default();
    }
    Ok(rows)
}

/// PostgreSQL refuses a NUL in text, and would fail a whole batch for one vendor's odd name.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

fn wait<T>(
    runtime: &Runtime,
    limit: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Fault> {
    let answer = runtime.block_on(async { tokio::time::timeout(limit, work).await });
    Ok(answer.map_err(|_| Fault::Unavailable(format!("no answer in {} s", limit.as_secs())))??)
}

fn row(row: &tokio_postgres::Row) -> Result<Row, Fault> {
    let cells = row.columns().iter().enumerate().map(|(index, column)| {
        let cell = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<_>>(index)?.map(Cell::Integer),
            Type::TEXT => row.try_get::<_, Option<_>>(index)?.map(Cell::Text),
            _ => row.try_get::<_, Option<_>>(index)?.map(Cell::Blob),
        };
        Ok(cell.unwrap_or(Cell::Null))
    });
    cells.collect::<Result<_, _>>().map(Row::new)
}
