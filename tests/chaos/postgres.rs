//! A PostgreSQL server of the test's own, on loopback, that accepts only TLS and a password.
//!
//! The store's unit tests use this file too. The programs are those in `PINWALL_TEST_POSTGRES_BIN`,
//! or else Debian's.

use std::{
    env, fs,
    net::Ipv4Addr,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;
use tokio::net::TcpSocket;

pub const PASSWORD: &str = "correct-horse";

pub struct Postgres {
    folder: TempDir,
    /// Keeps the port ours while the server is down.
    port: TcpSocket,
    /// PostgreSQL refuses to run as root.
    pub user: Option<u32>,
}

impl Postgres {
    /// With no data yet.
    pub fn blank() -> Self {
        let port = TcpSocket::new_v4().unwrap();
        port.set_reuseaddr(true).unwrap();
        port.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let user = rustix::process::getuid().is_root().then(|| {
            let id = Command::new("id").args(["-u", "postgres"]).output().unwrap();
            String::from_utf8(id.stdout).unwrap().trim().parse().expect("a user named postgres")
        });
        let server = Self { folder: TempDir::new().unwrap(), port, user };
        chown(server.folder.path(), user, None).unwrap();
        server
    }

    pub fn new() -> Self {
        let server = Self::blank();
        server.write("password", PASSWORD);
        server.run("initdb", &["--no-sync", "--username=pinwall", "--pwfile=password", "--encoding=UTF8"]);

        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        server.write("data/server.crt", &identity.cert.pem());
        server.write("data/server.key", &identity.signing_key.serialize_pem());
        server.write("data/pg_hba.conf", "hostssl all,replication all 127.0.0.1/32 scram-sha-256");
        let settings = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nssl = on";
        server.write("data/postgresql.auto.conf", &format!("{settings}\n"));
        server.start();
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://pinwall:{PASSWORD}@127.0.0.1:{}/postgres?sslmode=verify-full", self.port())
    }

    pub fn certificate(&self) -> PathBuf {
        self.path("data/server.crt")
    }

    pub fn start(&self) {
        self.run("pg_ctl", &["start", "--wait", "--log=log", &format!("--options=-p {}", self.port())]);
    }

    /// Stops it without a checkpoint, so that it has to recover from its log.
    pub fn crash(&self) {
        self.run("pg_ctl", &["stop", "--wait", "--mode=immediate"]);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn port(&self) -> u16 {
        self.port.local_addr().unwrap().port()
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, self.user, None).unwrap();
    }

    /// Returns its output.
    pub fn run(&self, program: &str, args: &[&str]) -> Vec<u8> {
        let output = self.command(program).args(args).output().unwrap();
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        assert!(output.status.success(), "{program}: {}\n{log}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn command(&self, program: &str) -> Command {
        let debian = || {
            fs::read_dir("/usr/lib/postgresql").ok()?.flatten().map(|entry| entry.path().join("bin")).max()
        };
        let programs = env::var_os("PINWALL_TEST_POSTGRES_BIN").map(PathBuf::from).or_else(debian);
        let mut command = Command::new(programs.unwrap_or_default().join(program));
        command.current_dir(&self.folder).env("PGDATA", self.folder.path().join("data")).env("LC_ALL", "C");
        command.env("HOME", self.folder.path());
        if let Some(user) = self.user {
            command.uid(user);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["stop", "--wait", "--mode=immediate"]).output();
    }
}
