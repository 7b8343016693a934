//! Personal fields. An input is a ciphertext's text, a plaintext, a datum that holds ciphertexts, and JSON in the clear.

#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use esp_avro::__private::{
    Ciphertext, ciphertexts, from_plaintext, plaintext_to_json, to_json, to_plaintext,
};
use esp_avro::{JsonForm, Limits, Reader, Schema, encode};
use esp_core::{Data, Personal};
use esp_fuzz::{input, mutation, repository};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde::de::IgnoredAny;
use serde_json::Value;

const KEY_ID: &str = "00112233445566778899aabbccddeeff";

#[derive(Data)]
#[data(name = "Customer")]
struct Customer {
    id: Option<String>,
    #[data(person = id)]
    email: Personal<String>,
    #[data(person = id, default)]
    homes: BTreeMap<String, Personal<Address>>,
    #[data(default)]
    household: Vec<Customer>,
}

#[derive(Debug, PartialEq, Data)]
#[data(name = "Address")]
struct Address {
    street: String,
    floor: Option<u8>,
}

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::of::<Customer>().unwrap());
static READER: LazyLock<Reader<Customer>> = LazyLock::new(|| Reader::new(&SCHEMA).unwrap());
static FORM: LazyLock<JsonForm<Customer>> = LazyLock::new(|| JsonForm::new().unwrap());

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutation::mutate(data, size, max_size, seed)
});

fuzz_target!(init: input::plant(seeds()), |input: &[u8]| {
    let [text, plaintext, datum, json] = input::parts(input);
    check_text(&String::from_utf8_lossy(text));
    check_plaintext(plaintext);
    if let Ok(customer) = READER.read(datum, &Limits::default()) {
        assert!(!to_json(&SCHEMA, datum, &Limits::default(), false).unwrap().contains(r#"{"ciphertext":"#));
        check_places(&customer);
    }
    encrypt(&String::from_utf8_lossy(json)).iter().for_each(check_places);
});

fn check_text(text: &str) {
    let Ok(parsed) = Ciphertext::parse(text) else {
        return;
    };
    assert_eq!(Ciphertext::key_id_at(text.as_bytes()), parsed.key_id());
    let Some((key_id, field)) = parsed.key_id().zip(parsed.field()) else {
        return assert_eq!(text, Ciphertext::erased().as_str());
    };
    if let Some(body) = parsed.body() {
        let again = Ciphertext::new(Ciphertext::header_for(key_id, field).unwrap(), &body, "");
        assert_eq!(again.as_str(), text, "it has two spellings");
    }
}

fn check_plaintext(plaintext: &[u8]) {
    if let Ok(json) = plaintext_to_json(plaintext) {
        serde_json::from_str::<IgnoredAny>(&json).expect(&json);
    }
    if let Ok(address) = from_plaintext::<Address>(plaintext) {
        assert_eq!(
            from_plaintext::<Address>(&to_plaintext(&address).unwrap()).unwrap(),
            address
        );
    }
}

fn check_places(customer: &Customer) {
    let email = customer.email.ciphertext();
    if let Some(field) = email.field() {
        assert_eq!((field, email.person()), ("email", customer.id.as_deref()));
    }
    assert_eq!(
        ciphertexts(customer).unwrap()[0].ciphertext.as_str(),
        email.as_str()
    );
    customer.household.iter().for_each(check_places);
}

/// With no cipher: each value stands where its ciphertext would, and must get there with its own person.
fn encrypt(json: &str) -> Option<Customer> {
    let unencrypted = FORM.read_unencrypted(json).ok()?;
    let made = Vec::from_iter(unencrypted.plaintexts.iter().map(|it| {
        Ciphertext::new(
            Ciphertext::header_for(KEY_ID, &it.field).unwrap(),
            &[&[0; 28], &it.bytes[..]].concat(),
            &it.person,
        )
    }));
    let customer = unencrypted.finish(&made).ok()?;
    let places = |all: &[Ciphertext]| {
        Vec::from_iter(
            all.iter()
                .map(|it| (it.as_str().to_owned(), it.person().map(str::to_owned))),
        )
    };
    assert_eq!(
        places(&Vec::from_iter(
            ciphertexts(&customer)
                .unwrap()
                .into_iter()
                .map(|it| it.ciphertext)
        )),
        places(&made)
    );
    Some(customer)
}

fn seeds() -> Vec<Vec<u8>> {
    let json = r#"{"id":"7","email":"a@b","homes":{"x":{"street":"Quay","floor":2}},"household":[{"id":"8","email":"c"}]}"#;
    let mut datum = Vec::new();
    encode(
        &encrypt(json).unwrap(),
        &mut datum,
        usize::MAX,
        &Limits::default(),
    )
    .unwrap();
    let plaintext = to_plaintext(&Address {
        street: "Quay".into(),
        floor: Some(2),
    })
    .unwrap();
    let vectors: Value =
        serde_json::from_slice(&repository::read("tests/vectors/personal.json")).unwrap();
    let texts = vectors["values"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["ciphertext"].as_str().unwrap());
    texts
        .map(|text| input::join(&[text.as_bytes(), &plaintext, &datum, json.as_bytes()]))
        .collect()
}
