//! Wrapping people's keys on moto's KMS.

use esp_aws::KmsMasterKey;
use esp_core::{ErrorKind, MasterKey};
use esp_outbox::personal::{Erasable, KeyDatabase, Keys, LocalMasterKey};
use serde_json::{Value, json};

use crate::fixtures::{call_kms, config, moto};

async fn create_key(request: Value) -> String {
    call_kms("CreateKey", request).await["KeyMetadata"]["KeyId"]
        .as_str()
        .unwrap()
        .into()
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn keys_move_from_a_file_to_kms_and_unwrap_only_in_their_own_context() {
    let (folder, key) = (tempfile::tempdir().unwrap(), create_key(json!({})).await);
    let store = KeyDatabase::embedded(folder.path().join("keys.db"))
        .await
        .unwrap();
    let local = || LocalMasterKey::from_hex(&"ab".repeat(32)).unwrap();
    let kms = async || KmsMasterKey::connect(&config(&moto()), &key).await.unwrap();
    let secret = Keys::new(store.clone(), local())
        .encrypt("ana", "pin", &7)
        .await
        .unwrap()
        .value()
        .unwrap();

    assert_eq!(
        Keys::new(store.clone(), kms().await)
            .also_unwrap_with(local())
            .rewrap()
            .await
            .unwrap(),
        1
    );
    assert_eq!(
        Keys::new(store, kms().await).open(&secret).await.unwrap(),
        Erasable::Value(7)
    );

    let master = kms().await;
    let wrapped = master.wrap(&[7; 32], "one").await.unwrap();
    assert_eq!(
        master.unwrap(&wrapped, "another").await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_key_that_is_missing_or_only_signs_is_refused_at_the_start() {
    for key in [
        create_key(json!({ "KeySpec": "ECC_NIST_P256", "KeyUsage": "SIGN_VERIFY" })).await,
        "alias/absent".into(),
    ] {
        let error = KmsMasterKey::connect(&config(&moto()), &key)
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config, "{error:#}");
    }
}
