//! A service that is set up wrongly says which variable to mend, and shows no secret.

use std::fs;
use std::process::Command;

const BROKERS: &str = "ESP_KAFKA_BROKERS";
const CONFIG: &str = "ESP_KAFKA_CONFIG";
const REGISTRY: &str = "ESP_REGISTRY_URL";

#[test]
fn a_bad_environment_is_named() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("bad.conf"), "# ours\nhunter2\n").unwrap();
    fs::write(
        folder.path().join("good.conf"),
        "bootstrap.servers = 127.0.0.1:2\n",
    )
    .unwrap();

    // Each case ends before anything is connected to.
    let brokers = (BROKERS, "127.0.0.1:1");
    let cases: [(&[(&str, &str)], &str); 9] = [
        (&[], "ESP_KAFKA_BROKERS is not set"),
        (
            &[(BROKERS, " "), (CONFIG, "")],
            "ESP_KAFKA_BROKERS is not set",
        ),
        (
            &[brokers, (CONFIG, "absent.conf")],
            "ESP_KAFKA_CONFIG: cannot read absent.conf",
        ),
        (
            &[brokers, (CONFIG, "bad.conf")],
            "ESP_KAFKA_CONFIG: bad.conf:2: write a setting",
        ),
        (
            &[brokers, (CONFIG, "good.conf")],
            "not those of ESP_KAFKA_BROKERS",
        ),
        (&[(CONFIG, "good.conf")], "ESP_REGISTRY_URL is not set"),
        (&[brokers, (REGISTRY, "")], "ESP_REGISTRY_URL is not set"),
        (
            &[brokers, (REGISTRY, "ftp://me:hunter2@127.0.0.1")],
            "ESP_REGISTRY_URL: the registry's URL must",
        ),
        (
            &[brokers, (REGISTRY, "http://127.0.0.1:1")],
            "DATABASE_URL is not set",
        ),
    ];
    for (variables, complaint) in cases {
        let mut billing = Command::new(env!("CARGO_BIN_EXE_billing"));
        billing
            .current_dir(&folder)
            .env_clear()
            .envs(variables.iter().copied());
        let ended = billing.output().unwrap();
        let said = String::from_utf8(ended.stderr).unwrap();
        assert_eq!(ended.status.code(), Some(1), "{said}");
        assert!(
            said.contains(complaint) && !said.contains("hunter2"),
            "{variables:?}: {said}"
        );
    }
}
