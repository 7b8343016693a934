//! Envelopes that other signers write, and damaged ones.

use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use super::*;

#[test]
fn unknown_members_and_url_safe_base64_are_read() {
    let key = ed25519();
    let record = signed(full(), &key);
    let mut envelope = envelope(&record);
    for pointer in ["/payload", "/signatures/0/sig"] {
        let text = envelope.pointer_mut(pointer).unwrap();
        let bytes = STANDARD.decode(text.as_str().unwrap()).unwrap();
        *text = URL_SAFE_NO_PAD.encode(bytes).into();
    }
    envelope["note"] = json!({ "a": [1] });
    envelope["signatures"][0]["cert"] = "none".into();
    verified(&with_envelope(&record, &envelope), &trusting(&key)).unwrap();
}

#[test]
fn a_malformed_envelope_is_refused() {
    let key = ed25519();
    let (record, keyring) = (signed(full(), &key), trusting(&key));
    let good = envelope(&record);
    let signature = &good["signatures"][0];
    let as_array = json!([good["payloadType"], good["payload"], good["signatures"]]);
    for (pointer, value, detail) in [
        ("", as_array, "not a DSSE envelope"),
        ("/payloadType", json!("text/plain"), "unknown payload type"),
        ("/payloadType", json!("x".repeat(20_000)), "over the limit"),
        ("/payload", json!("!"), "not a DSSE envelope"),
        ("/payload", json!(""), "malformed"),
        ("/signatures", json!([]), "no signature"),
        ("/signatures", json!(vec![signature; 9]), "more than 8"),
        (
            "/signatures/0",
            json!([signature["keyid"], signature["sig"]]),
            "not a DSSE envelope",
        ),
        (
            "/signatures/0/keyid",
            json!(null),
            "no signature with a key id",
        ),
        ("/signatures/0/sig", json!(""), "did not make"),
    ] {
        let mut envelope = good.clone();
        *envelope.pointer_mut(pointer).unwrap() = value;
        assert_bad(&with_envelope(&record, &envelope), &keyring, detail);
    }

    let not_utf8 = [b"{\"note\":\"\xff\",", &good.to_string().as_bytes()[1..]].concat();
    for material in [
        STANDARD.encode(not_utf8),
        STANDARD.encode("[".repeat(9000)),
        "é".into(),
    ] {
        assert_bad(
            &with(&record, MATERIAL, Some(&material)),
            &keyring,
            "is not",
        );
    }
}

#[test]
fn no_cut_or_changed_byte_verifies_or_panics() {
    for key in both_algorithms() {
        let (record, keyring) = (signed(full(), &key), trusting(&key));
        let good = envelope(&record).to_string().into_bytes();
        for at in 0..good.len() {
            let mut changed = good.clone();
            changed[at] ^= 1 << (at % 8);
            for damaged in [&good[..at], &changed] {
                refusal(
                    &with(&record, MATERIAL, Some(&STANDARD.encode(damaged))),
                    &keyring,
                );
            }
        }
    }
}

#[test]
fn a_signature_cannot_be_put_down_to_another_key() {
    for (forger, victim) in both_algorithms().into_iter().zip(both_algorithms()) {
        let record = signed(full(), &forger);
        let mut envelope = envelope(&record);
        envelope["signatures"][0]["keyid"] = victim.public_key().id().into();
        let keyring = Keyring::new(vec![entry(&forger), entry(&victim)]);
        assert_bad(&with_envelope(&record, &envelope), &keyring, "did not make");
    }
}

#[test]
fn of_several_signatures_the_first_trusted_one_counts() {
    let [unknown, leaked, first, second] = [(); 4].map(|()| ed25519());
    let listed = vec![
        entry(&second),
        entry(&first).retired(),
        entry(&leaked).compromised(),
    ];
    let keyring = Keyring::new(listed);
    let by = |keys: &[&PrivateKey]| {
        let mut all = envelope(&signed(full(), &first));
        let signature = |key: &&PrivateKey| envelope(&signed(full(), *key))["signatures"][0].take();
        all["signatures"] = keys.iter().map(signature).collect();
        with_envelope(&full(), &all)
    };
    let verified = verified(&by(&[&unknown, &leaked, &first, &second]), &keyring);
    assert_eq!(verified.unwrap().key.id(), first.public_key().id());
    assert_eq!(
        refusal(&by(&[&leaked, &unknown]), &keyring).reason(),
        Reason::UnknownKey
    );
}
