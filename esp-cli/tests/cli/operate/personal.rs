//! A person's data, from the key store's making to their erasure.

use esp_core::{Actor, Event, Personal, Producer, Product};
use esp_outbox::personal::{KeyDatabase, Keys, LocalMasterKey};
use esp_testkit::Stack;
use serde_json::{Value, json};

use super::Shop;
use crate::run::ends;
use crate::shop::{OrderLifecycle, OrderManagement};

/// A customer has given an address.
#[derive(Event)]
#[event(product = OrderLifecycle, class = StateChange, name = "com.acme.order.addressed", version = "1.0")]
struct Addressed {
    #[event(subject)]
    customer: i64,
    #[event(person = customer)]
    street: Personal<String>,
}

/// Remarks, in JSON.
#[derive(Product)]
#[product(owner = OrderManagement, topic = "remarks", ordered_by = "customer", format = json)]
#[product(retention = "30d", classification = internal)]
struct Remarks;

/// A customer has said something.
#[derive(Event, serde::Serialize, serde::Deserialize)]
#[event(product = Remarks, class = Observation, name = "com.acme.remark.made", version = "1.0")]
struct Remarked {
    #[event(subject)]
    customer: i64,
    #[event(person = customer)]
    street: Personal<String>,
}

#[tokio::test(flavor = "multi_thread")]
async fn a_person_is_shown_held_rewrapped_and_erased() {
    let (folder, shop) = (
        tempfile::tempdir().unwrap(),
        Shop::on(Stack::embedded().await.unwrap()).await,
    );
    let esp = |code, args: &str| {
        let mut command = shop.esp(&args.replace("SIGNED", "--by privacy --why asked"));
        ends(
            code,
            command
                .current_dir(&folder)
                .env("DATABASE_URL", "sqlite:shop.db")
                .env("ESP_KEY_STORE", "sqlite:keys.db"),
        )
    };
    for (file, digit) in [("old.key", "1"), ("new.key", "2")] {
        std::fs::write(folder.path().join(file), digit.repeat(64) + "\n").unwrap();
    }
    esp(0, "migrate");
    assert!(
        esp(2, "erase 7 SIGNED")
            .stderr
            .contains("cannot connect to the key store keys.db")
    );
    assert!(
        esp(2, "key-store create --key-store sqlite:shop.db")
            .stderr
            .contains("one of its own")
    );
    esp(0, "key-store create");
    let refuses = |args: &str, cause: &str| {
        let said = esp(2, args).stderr;
        assert!(said.contains(cause) && !said.contains("1111"), "{said}");
    };
    refuses("migrate --database sqlite:keys.db", "this is a key store");
    refuses(
        "key-store rewrap --to new.key --from old.key",
        "has no keys",
    );
    let store = KeyDatabase::embedded(folder.path().join("keys.db"))
        .await
        .unwrap();
    let keys = Keys::new(
        store,
        LocalMasterKey::from_file(folder.path().join("old.key")).unwrap(),
    );
    let street = keys
        .encrypt("7", "street", &"Quay \"4\"".to_owned())
        .await
        .unwrap()
        .value()
        .unwrap();
    let producer = Producer::<OrderManagement>::builder(&shop.deployment, Actor::service("orders"));
    let producer = producer
        .publishes::<Addressed>()
        .publishes::<Remarked>()
        .start()
        .await
        .unwrap();
    let topics = [shop.topic.clone(), shop.deployment.topic_of::<Remarks>()];
    shop.stack.create_topic(&topics[1], 1).await.unwrap();
    for draft in [
        producer
            .event(Addressed {
                customer: 7,
                street: street.clone(),
            })
            .erase(),
        producer
            .event(Remarked {
                customer: 7,
                street,
            })
            .erase(),
    ] {
        shop.send(draft.seal().await.unwrap().records).await;
    }
    let tail_shows = |flags: &str, street: &str| {
        for topic in &topics {
            let shown = esp(
                0,
                &format!("tail {topic} --from-beginning --count 1 --json{flags}"),
            )
            .json();
            assert_eq!(shown["data"], json!({ "customer": 7, "street": street }));
        }
    };
    refuses("key-store rewrap --to old.key --from old.key", "the same");
    refuses(
        &format!("key-store rewrap --to {} --from old.key", "1".repeat(64)),
        "in place of",
    );
    assert!(
        esp(0, "key-store rewrap --to old.key --from new.key")
            .stdout
            .contains("under old.key")
    );
    esp(0, "key-store create --key-store sqlite:other.db");
    let elsewhere = "--show-sensitive --master-key old.key --key-store sqlite:other.db";
    let unopened = esp(
        1,
        &format!("tail {} --from-beginning --count 1 {elsewhere}", topics[0]),
    );
    assert!(unopened.stdout.contains("cannot be opened"));
    tail_shows("", "<personal>");
    tail_shows(" --show-sensitive", "<personal>");

    assert_eq!(
        esp(0, "key-store rewrap --to new.key --from old.key --json").json()["rewrapped"],
        1
    );
    let opening = " --show-sensitive --master-key new.key";
    tail_shows(opening, "Quay \"4\"");
    let hold = esp(0, "key-store hold 7 SIGNED --json").json()["hold"].take();
    assert!(esp(2, "erase 7 SIGNED").stderr.contains("legal hold"));
    refuses("erase 7 --subject 7 --no-key-store SIGNED", "legal holds");
    assert_eq!(
        esp(0, "key-store holds --json").json()["holds"][0]["id"],
        hold
    );
    esp(0, &format!("key-store release {hold} SIGNED"));
    assert!(
        esp(0, "erase 7 --dry-run SIGNED")
            .stdout
            .contains("Nothing was changed")
    );
    assert_eq!(
        esp(0, "key-store erasures --json").json()["erasures"],
        Value::Array(Vec::new())
    );

    let report = esp(0, "erase 7 --subject 7 SIGNED").stdout;
    assert!(
        report.contains("Key: erased.")
            && report.contains(r#"nothing to remove: ["7"]"#)
            && report.contains("Backups of the key store"),
        "{report}"
    );
    tail_shows(opening, "<erased>");
    let erasures = || esp(0, "interventions").stdout.matches("person 70").count();
    refuses("erase 70 SIGNED", "spelling");
    assert_eq!(erasures(), 0);
    esp(0, "erase 70 --even-if-unknown SIGNED");
    assert_eq!(erasures(), 1);
    assert!(
        esp(1, "erase 70 --dry-run SIGNED")
            .stdout
            .contains("spelling")
    );
    refuses(
        "erase 7 --no-key-store --key-store= SIGNED",
        "nothing to erase",
    );
    esp(1, "key-store hold 7 SIGNED");
    assert_eq!(
        esp(0, "erase --again SIGNED --json").json(),
        json!({ "keys": 0, "rows": 0, "elsewhere": 0, "refused": {} })
    );
    assert_eq!(
        esp(0, "key-store erasures --json").json()["erasures"][0]["person"],
        "7"
    );
    assert!(esp(0, "interventions").stdout.contains("person 7"));

    let file = folder.path().join("shop.db");
    let deny = async || {
        let pool = sqlx::SqlitePool::connect(&format!("sqlite:{}", file.display()))
            .await
            .unwrap();
        let insert = "INSERT INTO esp_attempts (executor, action, denial, detail, subject)
                      VALUES ('shop', 'refund', 'refused', 'lives at Quay Street, or so the agent was told on the telephone', '8')";
        sqlx::query(insert).execute(&pool).await.unwrap();
        pool.close().await;
    };
    let is_in_the_file =
        || String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains("Quay Street");
    deny().await;
    assert!(is_in_the_file());
    esp(0, "erase 8 --subject 8 --no-key-store --key-store= SIGNED");
    assert!(!is_in_the_file());
    esp(1, "erase 8 --subject 8 --no-key-store --key-store= SIGNED");
    deny().await;
    esp(1, "key-store hold 8 SIGNED");
    assert!(
        esp(1, "erase --again SIGNED")
            .stdout
            .contains("Refused for 8")
    );
    assert!(is_in_the_file());
}
