//! What a signature covers, and what a signer must do.

use async_trait::async_trait;

use super::*;

#[test]
fn signing_adds_one_header_that_covers_every_extension() {
    for key in both_algorithms() {
        let record = signed(full(), &key);
        assert_eq!(record.key(), full().key());
        assert_eq!(with(&record, MATERIAL, None), with(&full(), MATERIAL, None));

        let verified = verified(&record, &trusting(&key)).unwrap();
        assert_eq!(verified.key, entry(&key));
        for name in ["tenant", "espactor", "traceparent", "tracestate"] {
            assert!(verified.covers(name), "{name}");
        }
    }
}

#[test]
fn no_attribute_can_be_altered_emptied_or_removed() {
    for key in both_algorithms() {
        let (record, keyring) = (signed(full(), &key), trusting(&key));
        for header in signable().map(Attribute::header).chain(["ce_tenant"]) {
            for value in [Some("2026-05-13T09:49:13Z"), Some(""), None] {
                assert_bad(
                    &with(&record, header, value),
                    &keyring,
                    "not what was signed",
                );
            }
        }
        for value in [Some("900 EUR".into()), Some(Bytes::new()), None] {
            let altered = Record::new("credits", None, record.headers().clone(), value);
            assert_bad(&altered, &keyring, "not what was signed");
        }
    }
}

#[test]
fn only_the_trace_and_unknown_extensions_can_be_added_and_they_are_not_covered() {
    let key = ed25519();
    let keyring = trusting(&key);
    let known = signable().map(|attribute| (attribute.header(), sample(attribute)));
    for (header, value) in known.chain([("ce_tenant", "acme")]) {
        let record = signed(with(&full(), header, None), &key);
        for value in [value, ""] {
            let added = with(&record, header, Some(value));
            match header.strip_prefix("ce_") {
                Some(name @ ("traceparent" | "tracestate" | "tenant")) => {
                    assert!(!verified(&added, &keyring).unwrap().covers(name));
                }
                _ => assert_bad(&added, &keyring, ""),
            }
        }
    }
}

#[test]
fn a_stripped_or_empty_signature_is_unsigned() {
    let key = ed25519();
    for material in [None, Some("")] {
        let record = with(&signed(full(), &key), MATERIAL, material);
        assert_eq!(refusal(&record, &trusting(&key)).reason(), Reason::Unsigned);
    }
}

#[test]
fn timestamps_are_signed_as_whole_seconds_in_utc() {
    let key = ed25519();
    let (record, keyring) = (signed(full(), &key), trusting(&key));
    for header in ["ce_time", "ce_recordedtime", "ce_expirytime"] {
        for same in [
            "2026-05-13T09:49:12Z",
            "2026-05-13t09:49:12.999z",
            "2026-05-13T10:49:12.123456+01:00",
            "2026-05-13T09:49:12.5",
        ] {
            verified(&with(&record, header, Some(same)), &keyring).unwrap();
        }
        let later = with(&record, header, Some("2026-05-13T09:49:12-01:00"));
        assert_bad(&later, &keyring, "not what was signed");
        assert_bad(
            &with(&record, header, Some("soon")),
            &keyring,
            "not a timestamp",
        );
    }
}

#[test]
fn what_no_consumer_would_accept_is_not_signed() {
    let key = ed25519();
    for (record, fault) in [
        (signed(full(), &key), "`dssematerial` cannot be signed"),
        (with(&full(), "ce_tenant", Some("")), "is empty"),
        (with(&full(), "ce_time", Some("soon")), "not a timestamp"),
        (
            with(&full(), &format!("ce_{}", "a".repeat(10_000)), Some("1")),
            "over the limit",
        ),
    ] {
        let error = now(sign(record, &key, PATIENCE)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(fault), "{error}");
    }
}

/// Signs with its key, and passes the signature through its function.
struct Kms(PrivateKey, fn(Vec<u8>) -> Result<Vec<u8>, Error>);

#[async_trait]
impl Signer for Kms {
    fn public_key(&self) -> &PublicKey {
        self.0.public_key()
    }

    async fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.1(self.0.sign(message).await?)
    }
}

#[test]
fn a_der_signature_goes_on_the_wire_raw() {
    let key = PrivateKey::generate_p256().unwrap();
    let kms = Kms(key.clone(), |raw| {
        let signature = p256::ecdsa::Signature::from_slice(&raw).unwrap();
        Ok(signature.to_der().as_bytes().into())
    });
    assert_eq!(now(check_signer(&kms, None, PATIENCE)).unwrap(), None);
    assert_eq!(signed(full(), &kms), signed(full(), &key));
}

#[test]
fn a_signer_that_signs_wrongly_or_is_down_is_caught() {
    for key in both_algorithms() {
        let wrong = Kms(key.clone(), |raw| Ok(raw.into_iter().rev().collect()));
        assert_config(now(check_signer(&wrong, None, PATIENCE)), "does not match");
        assert_config(now(sign(full(), &wrong, PATIENCE)), "does not match");

        let down = Kms(key, |_| Err(Error::new(ErrorKind::Unavailable, "down")));
        assert!(
            now(check_signer(&down, None, PATIENCE))
                .unwrap_err()
                .is_retryable()
        );
        assert!(
            now(sign(full(), &down, PATIENCE))
                .unwrap_err()
                .is_retryable()
        );
    }
}

#[test]
fn only_an_active_or_unlisted_key_starts() {
    let key = ed25519();
    let start = |listed| {
        now(check_signer(
            &key,
            Some(&Keyring::new(vec![listed])),
            PATIENCE,
        ))
    };
    assert_eq!(start(entry(&key)).unwrap(), Some(entry(&key)));
    assert_eq!(start(entry(&ed25519())).unwrap(), None);
    assert_config(start(entry(&key).retired()), "as retired");
    assert_config(start(entry(&key).compromised()), "as compromised");
}
