//! Starting `esp`, and reading what it left.

use std::ffi::OsStr;
use std::process::Command;

use serde_json::Value;

/// `esp` with no connection from the environment.
pub(crate) fn esp(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_esp"));
    for name in [
        "ESP_KAFKA_BROKERS",
        "ESP_KAFKA_CONFIG",
        "ESP_REGISTRY_URL",
        "ESP_MSK_IAM",
        "ESP_GLUE",
        "DATABASE_URL",
        "ESP_KEY_STORE",
    ] {
        command.env_remove(name);
    }
    command.args(args);
    command
}

pub(crate) struct Ended {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// Runs it, and fails unless it exits with `code`.
#[track_caller]
pub(crate) fn ends(code: i32, command: &mut Command) -> Ended {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let (stdout, stderr) = (text(output.stdout), text(output.stderr));
    assert_eq!(
        output.status.code(),
        Some(code),
        "{command:?}\n{stdout}\n{stderr}"
    );
    Ended { stdout, stderr }
}

impl Ended {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub(crate) fn json_lines(&self) -> Vec<Value> {
        let lines = self.stdout.lines();
        lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}
