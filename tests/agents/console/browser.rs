//! Chromium, which can reach nothing but loopback.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::wait::{until, within};

pub struct Browser {
    pub client: Client,
    url: String,
    driver: Child,
    _profile: TempDir,
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        let profile = TempDir::new().unwrap();
        let driver = Command::new("chromedriver")
            .arg("--port=0")
            .process_group(0)
            .stdout(Stdio::piped())
            .spawn();
        let mut driver = driver.expect("run scripts/test, which installs chromedriver");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines();
        let port = loop {
            let line = within("chromedriver", lines.next_line())
                .await
                .unwrap()
                .unwrap();
            if let Some((_, port)) = line.split_once("started successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
            --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1280,900";
        let mut args = Vec::from_iter(flags.split(' ').map(String::from));
        args.extend([
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into(),
            format!("--user-data-dir={}", profile.path().display()),
        ]);
        // It does not start as root otherwise.
        args.extend((profile.path().metadata().unwrap().uid() == 0).then(|| "--no-sandbox".into()));
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(
            [("goog:chromeOptions".into(), json!({ "args": args }))]
                .into_iter()
                .collect(),
        );
        let client = builder
            .connect(&format!("http://127.0.0.1:{port}"))
            .await
            .unwrap();
        Self {
            client,
            url: url.into(),
            driver,
            _profile: profile,
        }
    }

    /// Asks for `path` as somebody new, which leads through the provider's pages.
    pub async fn sign_in(&self, name: &str, path: &str) {
        match self
            .client
            .find(Locator::XPath("//button[.='Sign out']"))
            .await
        {
            Ok(_) => {
                self.press("Sign out").await;
                // The provider is on the same host, so its own go too.
                self.client.delete_all_cookies().await.unwrap();
            }
            Err(error) => assert!(error.is_no_such_element(), "{error}"),
        }
        self.go(path).await;
        self.fill("login", name).await;
        self.fill("password", "any").await;
        self.press("Sign-in").await;
        self.press("Continue").await;
        assert_eq!(
            self.client.current_url().await.unwrap().as_str(),
            format!("{}{path}", self.url)
        );
    }

    pub async fn go(&self, path: &str) {
        self.client
            .goto(&format!("{}{path}", self.url))
            .await
            .unwrap();
    }

    pub async fn run(&self, script: &str) -> Value {
        self.client.execute(script, Vec::new()).await.unwrap()
    }

    pub async fn fill(&self, name: &str, keys: &str) {
        self.client
            .find(Locator::Css(&format!("[name={name}]")))
            .await
            .unwrap()
            .send_keys(keys)
            .await
            .unwrap();
    }

    /// Waits for the page that `act` leads to.
    pub async fn leave_by(&self, act: impl Future) {
        self.run("window.isOld = true").await;
        act.await;
        let is_new = "return !window.isOld && document.readyState == 'complete'";
        until("the next page", async || {
            self.client
                .execute(is_new, Vec::new())
                .await
                .is_ok_and(|it| it == true)
        })
        .await;
    }

    /// Clicks the button or the link that begins with these words.
    pub async fn press(&self, words: &str) {
        let found = self
            .client
            .find(Locator::XPath(&format!(
                "(//button | //a)[starts-with(normalize-space(.), '{words}')]"
            )))
            .await;
        let Ok(found) = found else {
            panic!(
                "there is no {words:?} in {}",
                self.client.source().await.unwrap()
            )
        };
        self.leave_by(async { found.click().await.unwrap() }).await;
    }

    pub async fn text(&self) -> String {
        self.run("return document.body.innerText")
            .await
            .as_str()
            .unwrap()
            .into()
    }

    /// Sends a form that was taken from an earlier page.
    pub async fn resend(&self, form: &str, decision: &str) {
        let script = format!(
            "const main = document.querySelector('main'); main.innerHTML = {}; main.querySelector('[name=reason]').value = 'Again.';
             main.querySelector('[value={decision}]').click()",
            json!(form)
        );
        self.leave_by(self.run(&script)).await;
    }
}

impl Drop for Browser {
    /// The driver's process group has the browser in it too.
    fn drop(&mut self) {
        let kill = format!("kill -9 -{}", self.driver.id().unwrap());
        std::process::Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap();
    }
}
