//! An empty database, and replicas on it whose clock and luck the test controls.

use std::{
    cell::RefCell,
    fmt,
    ops::Deref,
    rc::Rc,
    sync::{
        Arc, Weak,
        atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst},
    },
};

use tempfile::TempDir;

use super::{server::Postgres, *};
use crate::{
    config::StoreSettings,
    store::{
        backend::{Backend, Mode, Param, Row},
        change::Step,
        error::Fault,
        id::{Clock, Moment, micros},
    },
};

pub struct Database {
    pub folder: TempDir,
    pub settings: StoreSettings,
    skew: Arc<AtomicI64>,
    _server: Option<Arc<Postgres>>,
}

pub struct Replica {
    store: Store,
    luck: Arc<Luck>,
    /// The approvals that it was told are new.
    pub opened: Mutex<Vec<ApprovalId>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mishap {
    /// Nothing gets through until it is healed.
    Down,
    /// No write commits until it is healed.
    Full,
    /// The next write commits, but is reported to have failed.
    CommitInDoubt,
    /// The next write is reported to have failed, and commits just after the one that follows it.
    CommitOvertaken,
}

#[derive(Default)]
struct Luck {
    mishap: Mutex<Option<Mishap>>,
    reads: AtomicUsize,
    commits: AtomicUsize,
}

impl Database {
    pub fn sqlite() -> Self {
        let settings = StoreSettings { url: None, ca: None, retention: DAY, token_keys: Vec::new() };
        Self { folder: TempDir::new().unwrap(), settings, skew: Arc::default(), _server: None }
    }

    /// A schema of its own on a server that the tests share.
    pub fn postgres() -> Self {
        static SHARED: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
        let base = std::env::var("PINWALL_TEST_POSTGRES").map(|url| Self::at(&url, None));
        let mut database = base.unwrap_or_else(|_| {
            let mut shared = SHARED.lock();
            let server = shared.upgrade().unwrap_or_else(|| Arc::new(Postgres::new()));
            *shared = Arc::downgrade(&server);
            Self { _server: Some(Arc::clone(&server)), ..Self::at(&server.url(), Some(server.certificate())) }
        });
        let schema = format!("test_{:x}", fastrand::u64(..));
        database.tamper(&format!("CREATE SCHEMA {schema}"));
        let url = database.settings.url.take().unwrap().to_string();
        let joint = if url.contains('?') { '&' } else { '?' };
        database.settings.url =
            Some(format!("{url}{joint}options=-csearch_path%3D{schema}").parse().unwrap());
        database
    }

    pub fn at(url: &str, ca: Option<std::path::PathBuf>) -> Self {
        let settings =
            StoreSettings { url: Some(url.parse().unwrap()), ca, retention: DAY, token_keys: Vec::new() };
        Self { settings, ..Self::sqlite() }
    }

    pub fn replica(&self) -> Replica {
        self.replica_with(Limits::default())
    }

    pub fn replica_with(&self, limits: Limits) -> Replica {
        let luck = Arc::<Luck>::default();
        let location = Unlucky {
            inner: self.location(),
            luck: Arc::clone(&luck),
            skew: Arc::clone(&self.skew),
            mode: Mode::Read,
        };
        Replica {
            store: Store::at(location, &self.installation(), &self.settings, limits).unwrap(),
            luck,
            opened: Mutex::default(),
        }
    }

    pub fn advance(&self, span: Duration) {
        self.skew.fetch_add(micros(span), SeqCst);
    }

    pub fn file(&self) -> std::path::PathBuf {
        self.folder.path().join("store.sqlite")
    }

    /// Runs SQL behind the store's back.
    pub fn tamper(&self, sql: &str) {
        let Location::Postgres(server) = self.location() else {
            return rusqlite::Connection::open(self.file()).unwrap().execute_batch(sql).unwrap();
        };
        let work = async {
            let (client, connection) =
                server.hosts().next().unwrap().connect(server.tls.clone()).await.unwrap();
            tokio::spawn(connection);
            client.batch_execute(sql).await.unwrap();
        };
        std::thread::scope(|scope| {
            drop(scope.spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(work)))
        });
    }

    fn location(&self) -> Location {
        Location::of(&self.installation(), &self.settings).unwrap()
    }

    fn installation(&self) -> Folder {
        Folder { state: self.folder.path().into(), root: self.folder.path().into() }
    }
}

impl Replica {
    pub fn suffer(&self, mishap: Mishap) {
        *self.luck.mishap.lock() = Some(mishap);
    }

    pub async fn heal(&self) {
        *self.luck.mishap.lock() = None;
        eventually(async || self.flush().await.is_ok()).await;
    }

    /// Whatever it still holds, such as a permit, can no longer reach the store.
    pub fn crash(self) {
        self.suffer(Mishap::Down);
    }

    /// Keeps the store's thread busy until the returned value is dropped.
    pub fn stall(&self) -> impl Sized + use<> {
        let (stall, gate) = std::sync::mpsc::sync_channel::<()>(0);
        self.worker.record_fact(move |_| gate.recv().or(Ok(())));
        stall
    }

    pub fn reads(&self) -> usize {
        self.luck.reads.load(SeqCst)
    }

    /// How many write transactions it has committed.
    pub fn commits(&self) -> usize {
        self.luck.commits.load(SeqCst)
    }
}

impl Deref for Replica {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

/// Wraps the real location, and then each real connection.
struct Unlucky<T> {
    inner: T,
    luck: Arc<Luck>,
    skew: Arc<AtomicI64>,
    mode: Mode,
}

fn failure<T>(mishap: Mishap) -> Result<T, Fault> {
    Err(Fault::Unavailable(format!("{mishap:?}")))
}

impl fmt::Display for Unlucky<Location> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(out)
    }
}

impl Connect for Unlucky<Location> {
    fn connect(&self, seen: bool) -> Result<Box<dyn Backend>, Fault> {
        if *self.luck.mishap.lock() == Some(Mishap::Down) {
            return failure(Mishap::Down);
        }
        let (luck, skew) = (Arc::clone(&self.luck), Arc::clone(&self.skew));
        Ok(Box::new(Unlucky {
            inner: Rc::new(RefCell::new(self.inner.connect(seen)?)),
            luck,
            skew,
            mode: self.mode,
        }))
    }

    fn has_one_writer(&self) -> bool {
        self.inner.has_one_writer()
    }
}

type SharedBackend = Rc<RefCell<Box<dyn Backend>>>;

thread_local!(static OVERTAKEN: RefCell<Option<SharedBackend>> = const { RefCell::new(None) });

impl Backend for Unlucky<SharedBackend> {
    fn begin(&mut self, mode: Mode) -> Result<Clock, Fault> {
        self.mode = mode;
        let clock = self.inner.borrow_mut().begin(mode)?;
        Ok(Clock { now: Moment(clock.now.0 + self.skew.load(SeqCst)), ..clock })
    }

    fn commit(&mut self) -> Result<Vec<bool>, Fault> {
        let is_write = self.mode != Mode::Read;
        let mut luck = self.luck.mishap.lock();
        let mishap =
            luck.take_if(|mishap| is_write && !matches!(mishap, Mishap::Down | Mishap::Full)).or(*luck);
        drop(luck);
        match (mishap, is_write) {
            (Some(lasting @ Mishap::Down), _) | (Some(lasting @ Mishap::Full), true) => failure(lasting),
            (Some(Mishap::CommitInDoubt), true) => {
                self.inner.borrow_mut().commit().and(failure(Mishap::CommitInDoubt))
            }
            (Some(Mishap::CommitOvertaken), true) => {
                OVERTAKEN.set(Some(Rc::clone(&self.inner)));
                failure(Mishap::CommitOvertaken)
            }
            _ => {
                (if is_write { &self.luck.commits } else { &self.luck.reads }).fetch_add(1, SeqCst);
                let commit = self.inner.borrow_mut().commit();
                OVERTAKEN.take().map(|earlier| earlier.borrow_mut().commit()).transpose().and(commit)
            }
        }
    }

    fn open_change(&mut self) -> Result<(), Fault> {
        self.inner.borrow_mut().open_change()
    }

    fn step(&mut self, step: &Step, params: &[Param<'_>]) -> Result<(), Fault> {
        self.inner.borrow_mut().step(step, params)
    }

    fn lock(&mut self, key: i64) -> Result<(), Fault> {
        self.inner.borrow_mut().lock(key)
    }

    fn query(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>, Fault> {
        self.inner.borrow_mut().query(sql, params)
    }

    fn execute(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<(), Fault> {
        self.inner.borrow_mut().execute(sql, params)
    }

    fn define(&mut self, script: &str) -> Result<(), Fault> {
        self.inner.borrow_mut().define(script)
    }

    fn has_table(&mut self, name: &str) -> Result<bool, Fault> {
        self.inner.borrow_mut().has_table(name)
    }
}
