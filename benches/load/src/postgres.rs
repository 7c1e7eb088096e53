//! A PostgreSQL server of the benchmark's own, at the end of a link with a set delay.

use std::{
    env, fs,
    io::{self, Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::Command,
    sync::mpsc::sync_channel,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::process::{Port, output};

pub struct Postgres {
    programs: PathBuf,
    folder: TempDir,
    port: Port,
    /// PostgreSQL refuses to run as root.
    user: Option<u32>,
}

impl Postgres {
    /// From the programs in `POSTGRES_BIN`, or else Debian's.
    pub async fn start() -> Result<Self> {
        let debian =
            || fs::read_dir("/usr/lib/postgresql").ok()?.flatten().map(|it| it.path().join("bin")).max();
        let programs = env::var_os("POSTGRES_BIN").map(PathBuf::from).or_else(debian);
        let programs =
            programs.context("install PostgreSQL, or name its programs' folder in POSTGRES_BIN")?;
        let mut user = None;
        if rustix::process::getuid().is_root() {
            let mut id = Command::new("id");
            id.args(["-u", "postgres"]);
            user = Some(String::from_utf8(output(id).await?)?.trim().parse()?);
        }
        // Unlike /tmp, this is never memory, where a sync costs nothing.
        let server = Self { programs, folder: TempDir::new_in("/var/tmp")?, port: Port::reserve()?, user };
        chown(&server.folder, user, None)?;
        output(server.command("initdb", &["--no-sync", "--auth=trust", "--username=bench"])).await?;
        let options = format!("--options=-h 127.0.0.1 -p {} -k ''", server.port.address.port());
        output(server.command("pg_ctl", &["start", "--wait", "--log=log", &options])).await?;
        Ok(server)
    }

    /// The URL of a new link to it.
    pub fn url(&self, round_trip: Duration) -> Result<String> {
        let (listener, server) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, self.port.address);
        let url = url_of(listener.local_addr()?);
        thread::spawn(move || -> io::Result<()> {
            loop {
                let (client, server) = (listener.accept()?.0, TcpStream::connect(server)?);
                delay(client.try_clone()?, server.try_clone()?, round_trip / 2)?;
                delay(server, client, round_trip / 2)?;
            }
        });
        Ok(url)
    }

    pub async fn execute(&self, sql: &str) -> Result<()> {
        output(self.command("psql", &["--no-psqlrc", "--command", sql, &url_of(self.port.address)]))
            .await
            .map(drop)
    }

    /// User and system time of the processes that it has now.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let lock = fs::read_to_string(self.folder.path().join("data/postmaster.pid"))?;
        let (leader, mut ticks) = (lock.lines().next().unwrap_or_default(), 0.0);
        for entry in fs::read_dir("/proc")? {
            let stat = fs::read_to_string(entry?.path().join("stat")).unwrap_or_default();
            // From the third field of proc_pid_stat(5) on.
            let fields: Vec<_> = stat.rsplit(") ").next().unwrap_or_default().split(' ').collect();
            if fields.get(1) == Some(&leader) {
                ticks += fields[11].parse::<f64>()? + fields[12].parse::<f64>()?;
            }
        }
        Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command
            .args(arguments)
            .current_dir(&self.folder)
            .env("PGDATA", "data")
            .env("HOME", self.folder.path());
        if let Some(user) = self.user {
            command.uid(user);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl", &["stop", "--wait", "--mode=immediate"]).output();
    }
}

fn url_of(address: SocketAddr) -> String {
    format!("postgres://bench@{address}/postgres")
}

/// On threads, since the runtime's timers count in whole milliseconds.
fn delay(mut source: TcpStream, mut sink: TcpStream, span: Duration) -> io::Result<()> {
    sink.set_nodelay(true)?;
    let (on_the_way, arrivals) = sync_channel(256);
    thread::spawn(move || -> Option<()> {
        let mut piece = [0; 32 << 10];
        loop {
            let size = source.read(&mut piece).ok().filter(|size| *size > 0)?;
            on_the_way.send((piece[..size].to_vec(), Instant::now())).ok()?;
        }
    });
    thread::spawn(move || {
        let _closed = arrivals.iter().try_for_each(|(piece, left): (Vec<u8>, Instant)| {
            thread::sleep(span.saturating_sub(left.elapsed()));
            sink.write_all(&piece)
        });
        sink.shutdown(Shutdown::Both)
    });
    Ok(())
}
