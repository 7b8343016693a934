//! Keys, inputs and digests here are from the test vectors in the CloudEvents specification's
//! `cloudevents/extensions/verifiability.md`, under its case numbers.

use serde_json::json;

use super::*;

fn test_key() -> PrivateKey {
    let scalar = "d73ec437fd6346e3619c5ebfdfff0f6916804955ad32ac9ac492b0ede1f6ffb7";
    let key = p256::SecretKey::from_slice(&hex::decode(scalar).unwrap()).unwrap();
    PrivateKey::from_pem(pem::write(pem::SEC1, &key.to_sec1_der().unwrap())).unwrap()
}

fn case_5() -> Record {
    let headers = [
        ("ce_specversion", "1.0"),
        ("ce_id", "1"),
        ("ce_source", "example/uri"),
        ("ce_type", "example.type.binary"),
        ("content-type", "application/octet-stream"),
    ];
    record(&headers, &STANDARD.decode("8J+koQ==").unwrap())
}

fn case_7() -> Record {
    let record = with(&case_5(), "ce_extb", Some("value2"));
    with(&record, "ce_exta", Some("value1"))
}

fn payload(record: &Record) -> Value {
    decoded(envelope(record)["payload"].as_str().unwrap())
}

/// A genuine signature over a payload that `sign` would not write.
fn signed_as(record: &Record, payload: &Value) -> Record {
    let (key, payload) = (test_key(), payload.to_string().into_bytes());
    let signature = now(key.sign(&dsse::message(dsse::PAYLOAD_TYPE, &payload))).unwrap();
    let envelope = dsse::Envelope::new(payload, key.public_key().id(), &signature);
    with(record, MATERIAL, Some(&envelope.encode().unwrap()))
}

#[test]
fn case_5_is_reproduced_byte_for_byte_but_for_the_key_id() {
    let key = test_key();
    let expected = concat!(
        r#"{"payloadType":"https://cloudevents.io/verifiability/dsse/v0.1","payload":"#,
        r#""eyJjb3JlIjoicUNTZWlaa1MraEg5V2lDbGZxNnBsZnFZTlZ5Mmt2eFdSZm9CckxFem9Eaz0ifQ==","#,
        r#""signatures":[{"keyid":"testkey","sig":"F2ip0xmgJX3ugHZC6tMrr7A2Eqai08raGrTwdyh/"#,
        r#"OGDIIrF7ByM2yITLKqNrF3dzZGR2o0Cs9fEBFdLxROUyEQ=="}]}"#,
    );
    let expected = STANDARD.encode(expected.replace("testkey", key.public_key().id()));

    let binary = signed(case_5(), &key);
    assert_eq!(binary.headers().get(MATERIAL), Some(expected.as_bytes()));
    verified(&binary, &trusting(&key)).unwrap();

    let event = json!({
        "specversion": "1.0", "id": "1", "source": "example/uri", "type": "example.type.binary",
        "datacontenttype": "application/octet-stream", "data_base64": "8J+koQ==",
        "dssematerial": expected,
    });
    verified(&structured(&event.to_string()), &trusting(&key)).unwrap();
}

fn structured(json: &str) -> Record {
    record(
        &[("content-type", "application/cloudevents+json")],
        json.as_bytes(),
    )
}

#[test]
fn case_7_has_the_same_extension_digest() {
    let payload = payload(&signed(case_7(), &test_key()));
    assert_eq!(
        payload["ext"],
        "HB1pe431FoQZRsJbyLNMq0QaAvqPtmhdi8dHGShbJAU="
    );
    assert_eq!(payload["signedextattrs"], json!(["exta", "extb"]));
}

#[test]
fn case_8_payloads_are_refused_though_their_signatures_are_genuine() {
    let keyring = trusting(&test_key());
    let good = payload(&signed(case_7(), &test_key()));
    let (core, ext, names) = (&good["core"], &good["ext"], &good["signedextattrs"]);
    let check = |payload, detail| assert_bad(&signed_as(&case_7(), &payload), &keyring, detail);
    let naming = |names| json!({ "core": core, "ext": ext, "signedextattrs": names });

    check(naming(json!(["exta", "exta"])), "signed twice");
    let reserved =
        "id source specversion type datacontenttype dataschema subject time dssematerial";
    for name in reserved.split(' ') {
        check(
            naming(json!(["exta", name])),
            "cannot be signed as an extension",
        );
    }
    check(json!({ "core": core, "signedextattrs": names }), "together");
    check(json!({ "core": core, "ext": ext }), "together");
    check(naming(json!([])), "together");
    check(naming(json!(["extb", "exta"])), "not what was signed");
    check(naming(json!([1])), "malformed");
    check(json!([core, ext, names]), "malformed");
    check(json!({ "core": "AAAA" }), "not what was signed");
    check(
        json!({ "core": core, "ext": "AAAA", "signedextattrs": names }),
        "not what was signed",
    );

    let newer = json!({ "core": core, "ext": ext, "signedextattrs": names, "more": {} });
    assert!(
        verified(&signed_as(&case_7(), &newer), &keyring)
            .unwrap()
            .covers("extb")
    );
}

#[test]
fn case_8f_a_value_with_no_cloudevents_type_is_neither_signed_nor_verified() {
    let (key, keyring) = (test_key(), trusting(&test_key()));
    for value in ["true", "-7", "{}", "[1]", "1.5", "4294967296"] {
        let as_text = signed(record(&[("ce_exta", value)], b""), &key);
        let material = str::from_utf8(as_text.headers().get(MATERIAL).unwrap()).unwrap();
        let event = structured(&format!(r#"{{"exta":{value}}}"#));
        let carried = with(&event, MATERIAL, Some(material));
        if matches!(value, "true" | "-7") {
            assert!(verified(&carried, &keyring).unwrap().covers("exta"));
        } else {
            assert_bad(&carried, &keyring, "no CloudEvents type");
            assert_eq!(
                now(sign(event, &key, PATIENCE)).unwrap_err().kind(),
                ErrorKind::Invalid
            );
        }
    }
}

#[test]
fn a_signed_absence_verifies_and_covers_nothing() {
    use sha2::{Digest, Sha256};
    let keyring = trusting(&test_key());
    let mut payload = payload(&signed(case_5(), &test_key()));
    let absent = Sha256::digest(b"");
    payload["ext"] = STANDARD
        .encode(Sha256::digest([absent, absent].concat()))
        .into();
    payload["signedextattrs"] = json!(["tenant", "esporigin"]);
    let record = signed_as(&case_5(), &payload);

    assert!(!verified(&record, &keyring).unwrap().covers("tenant"));
    let emptied = with(&record, "ce_tenant", Some(""));
    assert!(!verified(&emptied, &keyring).unwrap().covers("tenant"));
    assert_bad(
        &with(&record, "ce_esporigin", Some("")),
        &keyring,
        "is empty",
    );
}
