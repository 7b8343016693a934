//! Encrypted fields in Avro and in JSON.

use esp_avro::{JsonForm, Limits, Reader, Schema, encode};
use esp_core::transport::Record;
use esp_core::{Actor, Data, Envelope, ErrorKind, Personal, Reason};
use esp_outbox::gate::{Check, Gate, Permit};
use esp_outbox::personal::{
    Erasable, Eraser, ErasureRequest, KeyDatabase, KeyStore, Keys, LocalMasterKey,
};
use esp_outbox::{Authorisation, Consumer, HandlerError, Projection};
use esp_testkit::Sandbox;
use serde_json::{Value, json};
use sqlx::Sqlite;
use uuid::Uuid;

use crate::log::record_of;
use crate::people::*;

async fn start() -> (Sandbox, Keys) {
    let sandbox = Sandbox::new().await.unwrap();
    let keys = sandbox.keys().await.unwrap();
    (sandbox, keys)
}

fn by() -> Authorisation {
    Authorisation::new(Actor::human("privacy"), "asked")
}

async fn contact(keys: &Keys, person: &str) -> ContactChanged {
    let email = encrypted(keys, person, "email", email_of(person)).await;
    ContactChanged {
        customer: person.into(),
        email,
        name: encrypted(keys, person, "name", "A. Name".to_owned()).await,
    }
}

fn read_as<T: Data, U: Data>(value: &T) -> Result<U, esp_avro::Error> {
    let mut datum = Vec::new();
    encode(value, &mut datum, usize::MAX, &Limits::default())?;
    Reader::new(&Schema::of::<T>()?)?.read(&datum, &Limits::default())
}

#[tokio::test]
async fn one_event_holds_several_people_who_are_erased_apart() {
    let (sandbox, keys) = start().await;
    let (id, address) = (
        Uuid::from_u128(7),
        Address {
            street: "Quay Street".into(),
            floor: 2,
        },
    );
    let member = Member {
        id: Some(MemberId(id)),
        address: Some(encrypted(&keys, &id.to_string(), "address", address.clone()).await),
        phones: [(
            "home".into(),
            encrypted(&keys, &id.to_string(), "numbers", 555).await,
        )]
        .into(),
    };
    let event: Registered = read_as(&Registered {
        household: vec![member],
        ..registered(&keys, "ana").await
    })
    .unwrap();
    let shown = format!("{event:?} {:?}", keys.open(&event.email).await.unwrap());
    assert!(
        shown.contains("email: <personal>")
            && !shown.contains("esp1")
            && !shown.contains("mail.example"),
        "{shown}"
    );

    Eraser::new(sandbox.outbox(), Some(&keys))
        .erase(&ErasureRequest::of("ana"), &by())
        .await
        .unwrap();

    assert_eq!(keys.open(&event.email).await.unwrap(), Erasable::Erased);
    let member = &event.household[0];
    assert_eq!(
        keys.open(member.address.as_ref().unwrap()).await.unwrap(),
        Erasable::Value(address)
    );
    assert_eq!(
        keys.open(&member.phones["home"]).await.unwrap(),
        Erasable::Value(555)
    );
}

#[tokio::test]
async fn a_value_in_the_wrong_place_cannot_be_published() {
    let (sandbox, keys) = start().await;
    let (ana, bo) = (contact(&keys, "ana").await, registered(&keys, "bo").await);
    for (draft, why) in [
        (
            sandbox
                .draft(Registered {
                    email: ana.email.clone(),
                    ..bo.clone()
                })
                .unwrap()
                .erase(),
            "another person",
        ),
        (
            sandbox
                .draft(ContactChanged {
                    email: bo.email,
                    ..ana.clone()
                })
                .unwrap()
                .erase(),
            "another person",
        ),
        (
            sandbox
                .draft(ContactChanged {
                    email: ana.name.clone(),
                    ..ana
                })
                .unwrap()
                .erase(),
            "for the field `name`",
        ),
    ] {
        let error = draft.seal().await.unwrap_err();
        let text = error.to_string();
        assert!(
            error.kind() == ErrorKind::Invalid
                && text.contains("field `email`")
                && text.contains(why),
            "{text}"
        );
    }
    for (person, field) in [("ana ", "email"), ("", "email"), ("ana", "e.mail")] {
        assert_eq!(
            keys.encrypt(person, field, &1).await.unwrap_err().kind(),
            ErrorKind::Invalid
        );
    }
    let huge = keys.encrypt("ana", "email", &"x".repeat(1 << 20)).await;
    assert_eq!(huge.unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn a_value_that_was_moved_or_altered_on_the_wire_is_a_dead_letter() {
    let (mut sandbox, keys) = start().await;
    let open = async |event: &Envelope<ContactChanged>, cx: Projection<'_, Sqlite, Keys>| {
        cx.state()
            .open(&event.data().email)
            .await
            .map(drop)
            .map_err(HandlerError::from)
    };
    sandbox.add(
        &Consumer::builder("reader", sandbox.outbox(), sandbox.deployment())
            .state(keys.clone())
            .project(open)
            .build()
            .unwrap(),
    );
    let of_bo = json!(contact(&keys, "bo").await.email);
    let respelt = |value: &Value, change: fn(&str) -> String| json!({ "ciphertext": change(value["ciphertext"].as_str().unwrap()) });
    let flipped = |text: &str| {
        let at = text.len() - 9;
        format!(
            "{}{}{}",
            &text[..at],
            if &text[at..=at] == "A" { "B" } else { "A" },
            &text[at + 1..]
        )
    };
    for case in 0..7 {
        let event = contact(&keys, &format!("person-{case}")).await;
        let (mut data, record) = (json!(event), record_of(sandbox.draft(event).unwrap()).await);
        let (email, expected) = match case {
            0 => (data["email"].clone(), None),
            1 => (json!(Personal::<String>::erased()), None),
            2 => (of_bo.clone(), Some((Reason::Exhausted, "another person"))),
            3 => (
                data["name"].clone(),
                Some((Reason::BadData, "for the field `name`")),
            ),
            4 => (
                respelt(&data["name"], |it| it.replace(".name.", ".email.")),
                Some((Reason::Exhausted, "was altered")),
            ),
            5 => (
                respelt(&data["email"], flipped),
                Some((Reason::Exhausted, "was altered")),
            ),
            _ => (
                "clear@mail.example".into(),
                Some((Reason::IncompatibleSchema, "an encrypted personal field")),
            ),
        };
        data["email"] = email;
        let record = Record::new(
            record.topic(),
            record.key().map(|it| it.to_vec().into()),
            record.headers().clone(),
            Some(data.to_string().into()),
        );
        let settled = sandbox.given_records([record]).await.unwrap();
        let refusal = settled.dead_letters().first().map(|it| &it.refusal);
        assert_eq!(
            refusal.map(|it| it.reason()),
            expected.map(|it| it.0),
            "case {case}: {refusal:?}"
        );
        if let Some((refusal, (_, words))) = refusal.zip(expected) {
            assert!(
                refusal.detail().contains(words) && !refusal.detail().contains("mail.example"),
                "{refusal}"
            );
        }
    }
}

#[derive(Data)]
#[data(name = "test.Holder")]
struct Holder<T: Data> {
    who: i64,
    #[data(person = who)]
    home: Personal<T>,
}

#[derive(Data)]
#[data(name = "test.Holder")]
struct PlainHolder<T: Data> {
    who: i64,
    home: T,
}

#[derive(Debug, PartialEq, Data)]
#[data(name = "test.Address")]
struct LaterAddress {
    street: String,
    #[data(default = "NL")]
    country: String,
}

#[tokio::test]
async fn the_type_inside_evolves_also_through_a_service_that_only_passes_it_on() {
    let (_sandbox, keys) = start().await;
    let home = encrypted(
        &keys,
        "7",
        "home",
        Address {
            street: "Quay Street".into(),
            floor: 2,
        },
    )
    .await;
    let passed_on: Holder<LaterAddress> = read_as(&Holder { who: 7, home }).unwrap();
    let last: Holder<LaterAddress> = read_as(&passed_on).unwrap();
    let expected = LaterAddress {
        street: "Quay Street".into(),
        country: "NL".into(),
    };
    assert_eq!(
        keys.open(&last.home).await.unwrap(),
        Erasable::Value(expected)
    );
}

#[tokio::test]
async fn neither_a_ciphertext_nor_a_plain_value_is_taken_for_the_other() {
    let (_sandbox, keys) = start().await;
    let secret = Holder {
        who: 7,
        home: encrypted(&keys, "7", "home", String::new()).await,
    };
    assert!(read_as::<_, PlainHolder<String>>(&secret).is_err());
    assert!(read_as::<_, PlainHolder<Vec<u8>>>(&secret).is_err());
    assert!(
        read_as::<_, Holder<String>>(&PlainHolder {
            who: 7,
            home: String::new()
        })
        .is_err()
    );
    apache_avro::Schema::parse_str(Schema::of::<Registered>().unwrap().json()).unwrap();
}

#[test]
fn a_person_is_named_by_a_string_a_uuid_or_an_integer() {
    #[derive(Data)]
    #[data(name = "test.Odd")]
    enum Odd {
        Born {
            on: chrono::NaiveDate,
            #[data(person = on)]
            name: Personal<String>,
        },
    }
    assert!(
        Schema::of::<Odd>()
            .unwrap_err()
            .to_string()
            .contains("`on` cannot name a person")
    );
}

#[tokio::test]
async fn json_in_the_clear_is_encrypted_for_the_people_that_it_names() {
    let (_sandbox, keys) = start().await;
    let form = JsonForm::<Registered>::new().unwrap();
    assert_eq!(
        form.plaintext_schema()["properties"]["email"],
        json!({ "type": "string" })
    );
    let json = |member: Value| {
        json!({ "customer": "ana", "email": "a@mail.example", "household": [member] }).to_string()
    };
    let id = Uuid::from_u128(0xAB).to_string();

    let member = json!({ "id": id.to_uppercase(), "address": { "street": "Quay", "floor": 2 }, "phones": { "a": 1, "b": "2" } });
    let event = keys.encrypt_json(&form, &json(member)).await.unwrap();
    assert_eq!(
        keys.open(&event.email).await.unwrap(),
        Erasable::Value("a@mail.example".into())
    );
    assert_eq!(
        keys.open(&event.household[0].phones["b"]).await.unwrap(),
        Erasable::Value(2)
    );
    assert_eq!(
        form.read(&form.write(&event).unwrap()).unwrap().email,
        event.email
    );
    assert!(
        form.write_masked(&event)
            .unwrap()
            .contains(r#""email":"<personal>""#)
    );

    for (member, why) in [
        (
            json!({ "phones": { "a": 1 } }),
            "`household[0].id`: it is required",
        ),
        (
            json!({ "id": id, "phones": {}, "address": { "street": "Quay", "floor": 256 } }),
            "`household[0].address.floor`",
        ),
    ] {
        let error = keys.encrypt_json(&form, &json(member)).await.unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
}

#[tokio::test]
async fn a_gate_for_an_action_with_personal_fields_needs_their_keys() {
    let (sandbox, _) = start().await;
    let profile = sandbox
        .producer(Actor::service("profile"))
        .unwrap()
        .publishes::<PayoutSettled>()
        .start()
        .await
        .unwrap();
    let gate = Gate::builder::<PayoutSettled>(sandbox.outbox(), &profile)
        .proposals::<PayoutProposed>()
        .rulings::<PayoutRuled>(["risk"])
        .recheck(async |_: &Payout, _: Check<'_, Payout, Sqlite>| Ok(()))
        .in_database(async |_: Permit<'_, Payout, Sqlite>| Ok(()));
    assert!(gate.unwrap_err().to_string().contains("`.keys(..)`"));
}

#[tokio::test]
async fn an_erased_key_is_nowhere_in_an_embedded_stores_files() {
    let (folder, (sandbox, _)) = (tempfile::tempdir().unwrap(), start().await);
    let store = KeyDatabase::embedded(folder.path().join("keys.db"))
        .await
        .unwrap();
    let keys = Keys::new(store.clone(), LocalMasterKey::generate().unwrap());
    for number in 0..100 {
        registered(&keys, &format!("person-{number}")).await;
    }
    let key = store.of_person("person-3").await.unwrap().unwrap();
    let is_on_disk = || {
        let mut files = std::fs::read_dir(&folder)
            .unwrap()
            .map(|it| std::fs::read(it.unwrap().path()).unwrap());
        files.any(|bytes| bytes.windows(60).any(|it| it == key.wrapped().unwrap()))
    };
    assert!(is_on_disk());
    Eraser::new(sandbox.outbox(), Some(&keys))
        .erase(&ErasureRequest::of("person-3"), &by())
        .await
        .unwrap();
    assert!(!is_on_disk());
}

#[test]
fn a_master_keys_file_is_read_however_it_was_saved() {
    use esp_core::MasterKey;
    let (folder, hex) = (tempfile::tempdir().unwrap(), "ab".repeat(32));
    let read = |bytes: Vec<u8>| {
        std::fs::write(folder.path().join("master.key"), bytes).unwrap();
        LocalMasterKey::from_file(folder.path().join("master.key")).map(|it| it.id().to_owned())
    };
    let utf16 = format!("\u{feff}{hex}\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [format!("\u{feff} {}\r\n", hex.to_uppercase()).into(), utf16] {
        assert_eq!(read(saved).unwrap(), read(hex.clone().into()).unwrap());
    }
    for bad in [&hex[2..], "", &format!("{hex}\n{hex}")] {
        let error = format!("{:#}", read(bad.into()).unwrap_err());
        assert!(
            error.contains("64 hexadecimal digits") && !error.contains("abab"),
            "{error}"
        );
    }
}
