//! What every command has in common.

use crate::run::{ends, esp};

#[test]
fn every_command_has_examples_and_takes_json_and_no_help_shows_a_password() {
    let help = ends(0, &mut esp(["--help"])).stdout;
    let commands = help.split("Commands:\n").nth(1).unwrap().lines();
    let commands = commands.map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = commands.filter(|name| *name != "help").collect();
    assert_eq!(commands.len(), 24, "{commands:?}");

    for name in commands {
        let mut command = esp([name, "--help"]);
        command.env("DATABASE_URL", "postgres://me:hunter2@127.0.0.1/db");
        command.env("ESP_KEY_STORE", "postgres://me:hunter2@127.0.0.1/keys");
        command.env("ESP_REGISTRY_URL", "http://me:hunter2@127.0.0.1");
        let help = ends(0, &mut command).stdout;
        let examples = help.split("Examples:").nth(1).unwrap_or_default();
        assert!(examples.contains(&format!("esp {name}")), "{help}");
        assert!(
            help.contains("--json") && !help.contains("hunter2"),
            "{help}"
        );
    }
}

#[test]
fn a_command_that_cannot_run_says_why_and_exits_with_2() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("kafka.conf"),
        "\u{feff}# ours\r\na=b\r\nhunter2\r\n",
    )
    .unwrap();
    std::fs::write(
        folder.path().join("mac.conf"),
        "# ours\rbootstrap.servers=127.0.0.1:2\r",
    )
    .unwrap();
    std::fs::write(folder.path().join("empty.db"), "").unwrap();
    crate::shop::saved(&crate::shop::orders(), folder.path(), "orders.json");
    for (args, cause) in [
        ("frobnicate", "unrecognized subcommand"),
        ("status", "set DATABASE_URL"),
        (
            "status --database mysql://me:hunter2@127.0.0.1/db",
            "postgres:// or sqlite:",
        ),
        (
            "status --database postgres://me:hunter2@127.0.0.1:port/db",
            "malformed",
        ),
        ("status --database sqlite:absent.db", "cannot connect"),
        ("status --database sqlite:empty.db", "esp migrate"),
        ("tail orders", "set ESP_KAFKA_BROKERS"),
        ("tail orders --since 2026-03-01T09:14:00", "with its offset"),
        (
            "tail orders --since 2026-03-02 --until 2026-03-01",
            "must be before",
        ),
        (
            "tail orders --since 2026-03-01 --from-beginning",
            "cannot be used with",
        ),
        (
            "tail orders --brokers 127.0.0.1:1 --kafka-config kafka.conf",
            "kafka.conf:3:",
        ),
        (
            "tail or/ders --brokers 127.0.0.1:1",
            "not a Kafka topic name",
        ),
        (
            "tail orders --brokers 127.0.0.1:1 --kafka-config mac.conf",
            "drop one",
        ),
        ("dead-letters --reason tired", "exhausted"),
        ("keygen keys/", "needs a name"),
        ("codegen orders.json --out mac.conf", "was not written by"),
    ] {
        let ended = ends(2, esp(args.split(' ')).current_dir(&folder));
        assert!(ended.stderr.contains(cause), "{args}: {}", ended.stderr);
        assert!(
            !ended.stderr.contains("hunter2") && ended.stdout.is_empty(),
            "{args}"
        );
    }
    assert!(!folder.path().join("absent.db").exists());
}
