//! The format of personal fields, against its vectors and the Python peer.

use esp_avro::JsonForm;
use esp_core::{Data, MasterKey, Personal};
use esp_outbox::personal::{Erasable, KeyDatabase, KeyStore, Keys, LocalMasterKey, StoredKey};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::program::{PYTHON, VECTORS};
use crate::people::{Address, encrypted};

#[derive(Data)]
#[data(name = "test.Fields")]
struct Fields {
    person: String,
    #[data(person = person)]
    email: Option<Personal<String>>,
    #[data(person = person)]
    address: Option<Personal<Address>>,
}

async fn load() -> (Vec<Value>, Keys, TempDir) {
    let vectors: Value =
        serde_json::from_slice(&std::fs::read(format!("{VECTORS}/personal.json")).unwrap())
            .unwrap();
    let (folder, text) = (TempDir::new().unwrap(), |value: &Value| {
        value.as_str().unwrap().to_owned()
    });
    let store = KeyDatabase::embedded(folder.path().join("keys.db"))
        .await
        .unwrap();
    let master = LocalMasterKey::from_hex(&text(&vectors["master_key"])).unwrap();
    for row in vectors["keys"].as_array().unwrap() {
        assert_eq!(row["master"], master.id());
        store
            .add(&StoredKey::new(
                text(&row["id"]),
                text(&row["person"]),
                text(&row["master"]),
                hex::decode(text(&row["wrapped"])).unwrap(),
            ))
            .await
            .unwrap();
    }
    (
        vectors["values"].as_array().unwrap().clone(),
        Keys::new(store, master),
        folder,
    )
}

/// As the peer answers.
async fn answer(keys: &Keys, request: &Value) -> Value {
    async fn open<T: Data>(keys: &Keys, personal: &Personal<T>) -> Value {
        match keys.open(personal).await {
            Ok(Erasable::Value(value)) => {
                json!({ "value": JsonForm::new().unwrap().write(&value).unwrap().parse::<Value>().unwrap() })
            }
            Ok(Erasable::Erased) => "erased".into(),
            Err(_) => "refused".into(),
        }
    }
    let record = json!({ "person": request["person"], request["field"].as_str().unwrap(): { "ciphertext": request["ciphertext"] } });
    match JsonForm::<Fields>::new().unwrap().read(&record.to_string()) {
        Ok(Fields {
            email: Some(email), ..
        }) => open(keys, &email).await,
        Ok(Fields { address, .. }) => open(keys, &address.unwrap()).await,
        Err(_) => "refused".into(),
    }
}

#[tokio::test]
async fn esp_answers_the_vectors() {
    let (vectors, keys, _folder) = load().await;
    assert!(vectors.len() > 10);
    for vector in vectors {
        assert_eq!(
            answer(&keys, &vector).await,
            vector["answer"],
            "{}",
            vector["name"]
        );
    }
}

#[tokio::test]
#[ignore = "needs the peers: run scripts/test"]
async fn python_answers_the_vectors_and_each_opens_what_the_other_writes() {
    let (vectors, keys, _folder) = load().await;
    assert_eq!(
        PYTHON.personal(&vectors),
        Vec::from_iter(vectors.iter().map(|it| it["answer"].clone()))
    );

    let (person, value) = ("customer-7", json!({ "street": "Kaai 4 ü", "floor": 200 }));
    let ours = encrypted(
        &keys,
        person,
        "address",
        Address {
            street: "Kaai 4 ü".into(),
            floor: 200,
        },
    )
    .await;
    let schema: Value = esp_avro::Schema::of::<Address>()
        .unwrap()
        .json()
        .parse()
        .unwrap();
    let answers = PYTHON.personal(&[
        json!({ "person": person, "field": "address", "ciphertext": json!(ours)["ciphertext"] }),
        json!({ "person": person, "field": "address", "schema": schema, "value": value }),
    ]);
    assert_eq!(answers[0]["value"], value);
    let theirs = json!({ "person": person, "field": "address", "ciphertext": answers[1] });
    assert_eq!(answer(&keys, &theirs).await["value"], value);
}
