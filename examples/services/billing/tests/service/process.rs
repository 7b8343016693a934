//! One of the services, running as it would be deployed.

use std::fs;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use tempfile::NamedTempFile;

pub(crate) struct Service {
    child: Child,
    log: NamedTempFile,
    pub(crate) url: String,
}

impl Service {
    pub(crate) async fn start(name: &str, database_url: &str, topic_prefix: &str) -> Self {
        // Cargo tells a test only of its own package's programs, and puts the others beside them.
        let program = Path::new(env!("CARGO_BIN_EXE_billing")).with_file_name(name);
        let log = NamedTempFile::new().unwrap();
        let child = Command::new(program)
            .env("DATABASE_URL", database_url)
            .env("LISTEN_ADDRESS", "127.0.0.1:0")
            .env("TOPIC_PREFIX", topic_prefix)
            .env("NO_COLOR", "1")
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("{name}: {error}: test both packages together"));

        let mut service = Self {
            child,
            log,
            url: String::new(),
        };
        service.url = eventually("a port", async || {
            assert_eq!(service.child.try_wait().unwrap(), None, "{name} ended");
            let log = service.log();
            let (url, _) = log.split_once("listening on ")?.1.split_once('\n')?;
            Some(url.to_owned())
        })
        .await;
        service
    }

    /// Waits until `path` answers with `status`, and with `text` in its body.
    pub(crate) async fn shows(&self, path: &str, status: u16, text: &str) {
        eventually(&format!("{status} and {text:?} from {path}"), async || {
            let answer = reqwest::get(format!("{}{path}", self.url)).await.unwrap();
            (answer.status() == status && answer.text().await.unwrap().contains(text)).then_some(())
        })
        .await;
    }

    pub(crate) async fn stops_cleanly(mut self) {
        let mut kill = Command::new("sh");
        kill.args(["-c", &format!("kill -TERM {}", self.child.id())]);
        assert!(kill.status().unwrap().success());
        let ended = eventually("an exit", async || self.child.try_wait().unwrap()).await;
        assert_eq!(ended.code(), Some(0), "{ended}");
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        eprintln!("{}", self.log());
    }
}

pub(crate) async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let polling = async {
        loop {
            match probe().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(90), polling).await;
    waited.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
