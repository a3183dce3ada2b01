//! A PostgreSQL of one test's own, and what only PostgreSQL can do.
//!
//! Its programs must be on `PATH`. They refuse to run as root, so root runs them as `postgres`.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::*;

pub(super) struct PostgresServer {
    folder: tempfile::TempDir,
    port: String,
}

fn free_port() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

impl PostgresServer {
    fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
        Self { folder, port: free_port() }
    }

    pub(super) fn start() -> Self {
        let server = Self::empty();
        server.run("initdb", &["--no-sync", "--auth=trust", "--username=test", "--no-locale"]);
        server.launch("");
        server
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        if rustix::process::geteuid().is_root() {
            command.uid(output(Command::new("id").args(["-u", "postgres"])).parse().unwrap());
        }
        command.current_dir(&self.folder).env("PGDATA", "data").env("PGHOST", "127.0.0.1");
        command.envs([("PGPORT", &*self.port), ("PGUSER", "test"), ("PGDATABASE", "postgres")]);
        command
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        output(self.command(program).args(arguments))
    }

    fn launch(&self, settings: &str) {
        let settings = format!("-h 127.0.0.1 -k '' -c fsync=off -c shared_buffers=16MB {settings}");
        self.run("pg_ctl", &["start", "--log=log", "-o", &settings]);
    }

    fn stop(&self) {
        self.run("pg_ctl", &["stop", "--mode=fast"]);
    }

    fn sql(&self, statement: &str) -> String {
        self.run("psql", &["-XAtc", statement])
    }

    pub(super) fn url(&self) -> String {
        format!("postgres://test@127.0.0.1:{}/postgres", self.port)
    }

    fn open(&self) -> Store {
        shared(&self.url(), "test", &limits()).unwrap()
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        let _may_be_stopped = self.command("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_make_the_tables_once_and_refuse_newer_ones() {
    let server = PostgresServer::start();
    let stores = Vec::from_iter((0..6).map(|_| server.open()));
    let epochs = join_all(stores.iter().map(|store| store.epoch(flow()))).await;
    assert!(epochs.iter().all(|epoch| epoch.as_ref().unwrap() == epochs[0].as_ref().unwrap()));
    assert_eq!(server.sql("SELECT version FROM mortise_schema"), "1");

    server.sql("UPDATE mortise_schema SET version = 99");
    let error = server.open().epoch(flow()).await.unwrap_err().to_string();
    assert!(error.contains("version 99") && error.contains("upgrade"), "{error}");
}

/// The sample is a dump with two of Ada's sessions, and a resumable task of hers that is due.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tables_of_version_1_still_open() {
    let server = PostgresServer::start();
    let dump = include_str!("../../../tests/samples/postgres-v1.sql");
    std::fs::write(server.folder.path().join("dump"), dump).unwrap();
    server.run("psql", &["-X", "--set=ON_ERROR_STOP=1", "--file=dump"]);

    let store = server.open();
    assert_eq!(number(&store, session("ada", "two")).await, Some(2));
    let third = async || store.create(session("ada", "three"), &3, HOUR, true).await;
    assert!(matches!(third().await, Err(StoreError::Full { .. })));
    assert!(store.remove(session("ada", "one")).await.unwrap());
    assert!(third().await.unwrap());
    let due = store.agenda().due().await.unwrap();
    assert_eq!(number(&store, due[0].key(Table::Tasks)).await, Some(7));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_has_expired_is_swept() {
    let server = PostgresServer::start();
    let store = server.open();
    store.create(session("ada", "brief"), &1, SHORT, true).await.unwrap();
    store.create(session("bob", "lasting"), &1, HOUR, true).await.unwrap();
    sleep(2 * SHORT).await;
    // A replica sweeps when it connects, and then every ten seconds.
    let _other = Listener::join(&server.open()).await;
    let counts =
        "SELECT (SELECT count(*) FROM mortise_records), (SELECT count(*) FROM mortise_entries),
        (SELECT count(*) FROM mortise_indexes), (SELECT sum(size) FROM mortise_indexes)";
    eventually(async || server.sql(counts) == "1|2|2|2").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn statements_that_are_given_up_do_not_stay_behind_a_lock() {
    let server = PostgresServer::start();
    let store = server.open();
    store.epoch(flow()).await.unwrap();
    let (holder, connection) =
        tokio_postgres::connect(&server.url(), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    holder.batch_execute("BEGIN; LOCK TABLE mortise_records").await.unwrap();

    // A sweep may wait too, and is not given up.
    let waiting = "SELECT count(*) FROM pg_stat_activity
        WHERE wait_event_type = 'Lock' AND query LIKE 'SELECT substring%'";
    tokio::select! {
        _ = number(&store, flow()) => panic!("the table is locked"),
        () = eventually(async || server.sql(waiting) == "1") => {}
    }
    eventually(async || server.sql(waiting) == "0").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_option_may_hold_an_at_sign() {
    let server = PostgresServer::start();
    server.sql(r#"CREATE ROLE "me@srv" LOGIN SUPERUSER"#);
    let url = server.url().replace("test@", "") + "?user=me@srv&password=sesame";
    shared(&url, "test", &limits()).unwrap().epoch(flow()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_epoch_changes_with_a_restore_a_restart_and_a_failover() {
    let (primary, standby) = (PostgresServer::start(), PostgresServer::empty());
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", standby.port, primary.port);
    let store = shared(&format!("postgres://test@{hosts}/postgres"), "test", &limits()).unwrap();
    let mut seen = vec![next_epoch(&store).await];
    primary.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'mortise'",
    );
    assert_eq!(next_epoch(&store).await, seen[0], "a lost connection loses no records");
    let mut expect_new = async |cause| {
        let epoch = next_epoch(&store).await;
        assert!(!seen.contains(&epoch), "the epoch survived {cause}");
        seen.push(epoch);
    };

    primary.run("pg_dump", &["--clean", "--file=dump"]);
    for _ in 0..2 {
        primary.run("psql", &["-X", "--file=dump"]);
        expect_new("a restore from a dump").await;
    }
    primary.stop();
    primary.launch("");
    expect_new("a restart").await;

    standby.run(
        "pg_basebackup",
        &["-D", "data", "-R", "--no-sync", "-c", "fast", "-p", &primary.port],
    );
    standby.launch("");
    store.create(flow(), &1, HOUR, true).await.unwrap();
    assert_eq!(primary.sql("SELECT count(*) FROM mortise_indexes"), "2");
    primary.stop();
    standby.run("pg_ctl", &["promote"]);
    expect_new("a failover").await;
    assert_eq!(number(&store, flow()).await, Some(1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_is_used_if_offered_and_verified_if_required() {
    let server = PostgresServer::start();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=db \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
        -keyout data/server.key -out data/server.crt";
    server.run("openssl", &Vec::from_iter(request.split_whitespace()));
    let open = |query: &str| shared(&(server.url() + query), "test", &limits()).unwrap();
    let root = server.folder.path().join("data/server.crt");
    let verified = format!("?sslmode=verify-full&sslrootcert={}", root.display());
    assert!(open(&verified).epoch(flow()).await.is_err(), "the server has no TLS yet");
    for roots in ["system".into(), root.display().to_string()] {
        let store = open(&format!("?sslrootcert={roots}"));
        assert!(store.epoch(flow()).await.is_err(), "naming roots asks for TLS");
    }
    let unchecked = server.url() + "?sslmode=prefer&sslrootcert=system";
    assert!(shared(&unchecked, "test", &limits()).is_err());

    server.stop();
    server.launch("-c ssl=on");
    let stores = [open(""), open(&verified)];
    for store in &stores {
        store.epoch(flow()).await.unwrap();
    }
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name = 'mortise'";
    assert_eq!(server.sql(encrypted), "t");
    let error = open("?sslmode=require").epoch(flow()).await.unwrap_err().to_string();
    assert!(error.contains("certificate"), "{error}");
}

struct Bouncer(Child);

impl Drop for Bouncer {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn behind_pgbouncer_in_transaction_mode_only_the_listener_needs_a_session() {
    let (server, port) = (PostgresServer::start(), free_port());
    let database = format!("host=127.0.0.1 port={} dbname=postgres user=test", server.port);
    let settings = format!(
        "[databases]\nshort = {database} pool_mode=transaction\nlong = {database} pool_mode=session\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
    );
    std::fs::write(server.folder.path().join("bouncer.ini"), settings).unwrap();
    let mut bouncer = server.command("pgbouncer");
    let _bouncer = Bouncer(bouncer.arg("bouncer.ini").stderr(Stdio::null()).spawn().unwrap());
    eventually(async || std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok()).await;
    let url = |database| format!("postgres://test@127.0.0.1:{port}/{database}");

    let both = format!("{}?listen=127.0.0.1:{port}/long", url("short"));
    let open = || shared(&both, "test", &limits()).unwrap();
    signals_reach_the_others_in_order(open(), open()).await;
    updates_of_a_value_are_atomic(open(), open()).await;

    let deaf =
        shared(&url("short"), "test", &limits().backend_time(Duration::from_secs(1))).unwrap();
    eventually(async || deaf.epoch(flow()).await.unwrap_err().to_string().contains("listen=host"))
        .await;
}

#[test]
fn a_malformed_url_is_refused_without_being_repeated() {
    for url in [
        "postgres://:sesame@db:port/x",
        "postgres://a:sesame@db/x?colour=red",
        "postgres:sesame",
        "postgres://a:open@sesame@db/x",
        "postgres://a:open@sesame/1@db/x",
    ] {
        let error = shared(url, "test", &limits()).unwrap_err();
        assert!(error.contains("postgres://") && !error.contains("sesame"), "{error}");
    }
}
