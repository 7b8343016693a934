//! Verifying tokens.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use esp_core::ErrorKind;
use esp_oauth::Verifier;
use futures_util::future::join_all;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;

use crate::issuer::{AUDIENCE, Issuer};
use crate::wait::until;

#[tokio::test]
async fn a_token_that_is_wrong_in_any_way_is_refused_with_the_cause() {
    let issuer = Issuer::start().await;
    let (verifier, now) = (issuer.verifier().await, chrono::Utc::now().timestamp());
    let claims = issuer.claims(json!({}));
    let unsigned = [json!({ "alg": "none" }), claims.clone()]
        .map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()))
        .join(".")
        + ".";
    let mut shared = Header::new(jsonwebtoken::Algorithm::HS256);
    shared.kid = Some("shared".into());
    let shared = jsonwebtoken::encode(
        &shared,
        &claims,
        &EncodingKey::from_secret(b"secret").unwrap(),
    )
    .unwrap();
    for (token, cause) in [
        (issuer.token(json!({ "exp": now - 60 })), "expired"),
        (issuer.token(json!({ "exp": null })), "claim exp"),
        (issuer.token(json!({ "nbf": now + 600 })), "not valid yet"),
        (
            issuer.token(json!({ "aud": "https://other.example.com" })),
            "another audience",
        ),
        (issuer.token(json!({ "aud": null })), "claim aud"),
        (
            issuer.token(json!({ "iss": "https://other.example.com" })),
            "another issuer",
        ),
        (issuer.token(json!({ "iss": null })), "claim iss"),
        (
            issuer.token(json!({ "client_id": null })),
            "no claim client_id or azp",
        ),
        (issuer.token(json!({ "sub": "a\nb" })), "claim sub"),
        (
            issuer.token(json!({ "cnf": { "jkt": "x" } })),
            "no bearer token",
        ),
        (
            issuer.token(json!({ "groups": "x".repeat(20_000) })),
            "16 KiB",
        ),
        (issuer.signed(1, 2, json!({})), "none of the issuer's keys"),
        (issuer.signed(2, 2, json!({})), "none of the issuer's keys"),
        (unsigned, "not a JWT that is signed"),
        (shared, "not a JWT that is signed"),
        ("opaque".into(), "not a JWT that is signed"),
    ] {
        let error = verifier.verify(&token).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Forbidden && error.to_string().contains(cause),
            "{cause}: {error:?}"
        );
    }
}

#[tokio::test]
async fn a_token_names_its_client_its_person_and_its_scopes_as_issuers_spell_them() {
    let issuer = Issuer::start().await;
    let usual = issuer.verifier().await;
    let exchanged = usual.clone().client_claim("/act/sub").person_claim("email");
    for (verifier, claims, client, person) in [
        (
            &usual,
            json!({ "scope": "a b", "aud": ["x", AUDIENCE] }),
            "agent-1",
            None,
        ),
        (
            &usual,
            json!({ "scope": null, "scp": ["a", "b"], "sub": "clerk" }),
            "agent-1",
            Some("clerk"),
        ),
        (
            &usual,
            json!({ "scope": null, "scp": "a b", "client_id": null, "azp": "app", "sub": null }),
            "app",
            None,
        ),
        (
            &exchanged,
            json!({ "scope": "b", "act": { "sub": "bot" }, "email": "c@example.com" }),
            "bot",
            Some("c@example.com"),
        ),
    ] {
        let token = verifier.verify(&issuer.token(claims)).await.unwrap();
        assert_eq!((token.client(), token.person()), (client, person));
        assert!(token.has_scope("b") && !token.has_scope("a b") && !token.has_scope("c"));
    }
}

#[tokio::test]
async fn a_new_key_is_fetched_once_for_all_who_bring_it_and_a_withdrawn_one_stops_working() {
    let issuer = Issuer::start().await;
    let verifier = issuer.verifier().await;
    issuer.published.lock().unwrap().keys = vec![1, 2];
    let new = issuer.signed(2, 2, json!({}));
    assert!(
        join_all((0..20).map(|_| verifier.verify(&new)))
            .await
            .iter()
            .all(Result::is_ok)
    );
    assert!(issuer.published.lock().unwrap().fetches <= 3);

    issuer.published.lock().unwrap().keys = vec![2];
    let (verifier, old) = (
        verifier.max_key_age(Duration::from_secs(1)),
        issuer.token(json!({})),
    );
    until("the old key's end", async || {
        verifier.verify(&old).await.is_err()
    })
    .await;
    verifier.verify(&new).await.unwrap();
}

#[tokio::test]
async fn while_the_issuer_is_down_known_keys_serve_for_a_time_and_nothing_is_called_forged() {
    let issuer = Issuer::start().await;
    let (verifier, known) = (issuer.verifier().await, issuer.token(json!({})));
    issuer.published.lock().unwrap().is_down = true;
    let error = verifier
        .verify(&issuer.signed(2, 2, json!({})))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    verifier.verify(&known).await.unwrap();

    let verifier = verifier.max_key_age(Duration::from_secs(1));
    until("the grace's end", async || {
        verifier
            .verify(&known)
            .await
            .is_err_and(|it| it.kind() == ErrorKind::Unavailable)
    })
    .await;
    issuer.published.lock().unwrap().is_down = false;
    verifier.verify(&known).await.unwrap();
}

#[tokio::test]
async fn an_issuer_that_cannot_be_trusted_fails_the_start() {
    let issuer = Issuer::start().await;
    issuer.published.lock().unwrap().keys.clear();
    for (url, cause) in [
        (
            issuer.url.replace("http", "ftp"),
            "must begin with `https://`",
        ),
        (format!("{}/", issuer.url), "spelt alike"),
        (format!("{}-2", issuer.url), "404"),
        (issuer.url.clone(), "publishes no RSA"),
    ] {
        let error = Verifier::discover(&url, AUDIENCE).await.unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}
