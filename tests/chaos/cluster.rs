//! A PostgreSQL primary and its synchronous standby, each behind a PgBouncer in transaction mode.

use std::{
    fs,
    net::TcpStream,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use super::{fleet::Database, postgres::PASSWORD, *};

pub struct Cluster {
    poolers: Vec<Pooler>,
    servers: [Postgres; 2],
    failovers: AtomicUsize,
}

struct Pooler {
    process: Child,
    port: Port,
}

impl Cluster {
    /// Left to itself, its primary would not wait for the standby.
    pub fn new(site: &Site) -> Self {
        let servers = [Postgres::new(), Postgres::blank()];
        servers[0].crash();
        let settings = "synchronous_standby_names = '*'\nsynchronous_commit = local\n";
        servers[0].write("data/postgresql.conf", settings);
        servers[0].start();
        let cluster =
            Self { poolers: servers.iter().map(Pooler::before).collect(), servers, failovers: 0.into() };
        cluster.start();
        // The standby comes first, so that a gateway has to look for the primary.
        let hosts: Vec<_> =
            cluster.poolers.iter().rev().map(|pooler| pooler.port.address.to_string()).collect();
        site.env("DATABASE_URL", &format!("postgres://pinwall:{PASSWORD}@{}/postgres", hosts.join(",")));
        site.configure(json!({"store": {"url": "${DATABASE_URL}"}}));
        cluster
    }

    pub fn primary(&self) -> &Postgres {
        &self.servers[self.failovers.load(SeqCst) % 2]
    }

    pub fn standby(&self) -> &Postgres {
        &self.servers[(self.failovers.load(SeqCst) + 1) % 2]
    }
}

impl Database for Cluster {
    /// The primary is lost with all its files, and the standby takes over.
    fn crash(&self) {
        self.primary().crash();
        fs::remove_dir_all(self.primary().path("data")).unwrap();
        self.failovers.fetch_add(1, SeqCst);
        self.primary().run("pg_ctl", &["promote", "--wait"]);
    }

    /// Gives the primary a new standby.
    fn start(&self) {
        let source =
            format!("host=127.0.0.1 port={} user=pinwall password={PASSWORD}", self.primary().port());
        let copy =
            ["--pgdata=data", "--checkpoint=fast", "--no-sync", "--write-recovery-conf", "--dbname", &source];
        self.standby().run("pg_basebackup", &copy);
        self.standby().start();
    }
}

impl Pooler {
    /// It has fewer connections to the server than its clients have to it, and lends them in turn.
    fn before(server: &Postgres) -> Self {
        let port = Port::reserve();
        server.write("users", &format!("\"pinwall\" \"{PASSWORD}\"\n"));
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
            unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\nserver_tls_sslmode = require\n\
            pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\nserver_login_retry = 1\n",
            server.port(),
            port.address.port()
        );
        server.write("pgbouncer.ini", &settings);
        let mut command = Command::new("pgbouncer");
        command.arg("pgbouncer.ini").current_dir(server.path("")).stderr(Stdio::null());
        if let Some(user) = server.user {
            command.uid(user);
        }
        let pooler = Self { process: command.spawn().expect("pgbouncer on the PATH"), port };
        eventually("PgBouncer to listen", || TcpStream::connect(pooler.port.address).is_ok());
        pooler
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
