//! A PostgreSQL server of one test's own, on loopback. The `esp` command's tests use it too.
//!
//! Every call blocks. Make them on the test's own thread, whose end also ends the server.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use uuid::Uuid;

const SETTINGS: [&str; 6] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "shared_buffers=8MB",
    "max_connections=60",
    "fsync=off",
    "autovacuum=off",
];

/// A server's files, while no server runs on them.
pub(crate) struct Files {
    folder: TempDir,
    password: String,
}

impl Files {
    fn empty(password: String) -> Self {
        let folder = TempDir::new().unwrap();
        if is_root() {
            succeed(Command::new("chown").arg("postgres:").arg(folder.path()));
        }
        Self { folder, password }
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join("log")
    }

    /// One of PostgreSQL's programs, which refuse to run as root.
    fn program(&self, name: &str) -> Command {
        let programs = std::env::var("ESP_TEST_POSTGRES_PROGRAMS")
            .expect("ESP_TEST_POSTGRES_PROGRAMS: run scripts/test");
        let mut command = Command::new("setpriv");
        if is_root() {
            command.args([
                "--reuid",
                "postgres",
                "--regid",
                "postgres",
                "--init-groups",
            ]);
        }
        // A test that is killed runs no destructor.
        command.args(["--pdeathsig", "QUIT"]);
        command.arg(Path::new(&programs).join(name));
        command.env("PGDATA", self.data()).current_dir(&self.folder);
        command
    }

    /// The server will start as a read-only standby that hears from no primary.
    pub(crate) fn for_a_standby(self) -> Self {
        File::create(self.data().join("standby.signal")).unwrap();
        self
    }

    pub(crate) fn start(self) -> Instance {
        let (process, port) = self.serve();
        Instance {
            process,
            port,
            files: self,
        }
    }

    /// Another process may take a free port before the server does, so it tries several.
    fn serve(&self) -> (Child, u16) {
        for _ in 0..5 {
            let free = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr());
            let port = free.unwrap().port();
            let mut server = self.program("postgres");
            server.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
            server.args(["-p", &port.to_string()]);
            let log = File::create(self.log()).unwrap();
            let mut process = server.stderr(log).spawn().unwrap();
            if self.comes_up(&mut process) {
                return (process, port);
            }
            let _ = process.kill();
            process.wait().unwrap();
        }
        panic!("{}", fs::read_to_string(self.log()).unwrap());
    }

    fn comes_up(&self, process: &mut Child) -> bool {
        let started = Instant::now();
        while process.try_wait().unwrap().is_none() && started.elapsed().as_secs() < 90 {
            let state = fs::read_to_string(self.data().join("postmaster.pid"));
            if state.is_ok_and(|it| it.lines().any(|line| line.trim() == "ready")) {
                return true;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        false
    }
}

pub(crate) struct Instance {
    process: Child,
    port: u16,
    files: Files,
}

impl Instance {
    pub(crate) fn create() -> Self {
        // Trusting loopback would make every user of the machine a superuser.
        let files = Files::empty(Uuid::new_v4().simple().to_string());
        fs::write(files.folder.path().join("password"), &files.password).unwrap();
        let arguments = "--username esp --pwfile password --auth password --encoding UTF8 \
                         --locale C --wal-segsize 1 --no-sync";
        succeed(files.program("initdb").args(arguments.split_whitespace()));
        files.start()
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    pub(crate) fn url(&self) -> String {
        let (password, port) = (&self.files.password, self.port);
        format!("postgres://esp:{password}@127.0.0.1:{port}/postgres")
    }

    pub(crate) fn backup(&self) -> Files {
        let copy = Files::empty(self.files.password.clone());
        let arguments = "--host 127.0.0.1 --username esp --pgdata data --checkpoint fast \
                         --no-sync --no-manifest";
        let mut backup = copy.program("pg_basebackup");
        backup.args(arguments.split_whitespace());
        backup.env("PGPORT", self.port.to_string());
        succeed(backup.env("PGPASSWORD", &copy.password));
        copy
    }

    pub(crate) fn promote(&self) {
        succeed(self.files.program("pg_ctl").args(["promote", "--wait"]));
    }

    /// An orderly stop and a start, on a new port.
    pub(crate) fn restart(&mut self) {
        self.end("INT");
        (self.process, self.port) = self.files.serve();
    }

    /// Restarts it as a read-only standby.
    pub(crate) fn demote(&mut self) {
        File::create(self.files.data().join("standby.signal")).unwrap();
        self.restart();
    }

    pub(crate) fn crash(&mut self) {
        self.end("QUIT");
    }

    fn end(&mut self, signal: &str) {
        if let Ok(None) = self.process.try_wait() {
            let pid = self.process.id().to_string();
            let _ = (self.files.program("pg_ctl").args(["kill", signal, &pid])).status();
            let _ = self.process.wait();
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.crash();
    }
}

fn is_root() -> bool {
    fs::metadata("/proc/self").unwrap().uid() == 0
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaint}");
}
