//! From an agent's tool call to its answer, through three services with a relay and a consumer each.
//!
//! The call has an ES256 token, and the ruler has the policies of the `cedar` group.

use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::routing::get;
use axum::{Json, Router};
use esp_avro::JsonForm;
use esp_core::signing::PrivateKey;
use esp_mcp::{Server, Verifier};
use esp_outbox::proposer::Proposer;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use p256::pkcs8::{DecodePrivateKey, EncodePrivateKey};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::outbox::Relays;
use super::traffic::Traffic;
use crate::bookings::{Book, Bookings, Ended, Parties, Proposed, Ruled, book};
use crate::consume::{builder, ruler};
use crate::rounds::finish;
use crate::store::Store;
use crate::topics::Topics;

const SCOPE: &str = "orders:book";

pub(super) async fn delays(topics: &mut Topics<'_>, traffic: Arc<Traffic>) -> Result<Vec<f64>> {
    let (parties, (policies, _folder)) = (Parties::new(topics).await?, ruler::policies().await?);
    topics.add::<Bookings>().await?;
    let stores: [Store; 3] = [
        Store::create().await?,
        Store::create().await?,
        Store::create().await?,
    ];
    let [sales, policy, orders] = &stores;
    sales.settle().await?;
    let bookings =
        Proposer::new::<Proposed, Ruled, Ended>(&sales.outbox, &parties.agent)?.max_open(10_000);
    let gate = parties.gate(orders).ends::<Ended>().in_database(book)?;
    let consumers = [
        builder(sales, &parties.deployment)
            .follow(&bookings)
            .build()?,
        parties.ruler(policy, policies)?,
        builder(orders, &parties.deployment).execute(gate).build()?,
    ];
    let (stop, mut relays, mut consuming) = (CancellationToken::new(), Vec::new(), JoinSet::new());
    for (store, consumer) in stores.iter().zip(consumers) {
        relays.push(Relays::start(topics.stack, std::slice::from_ref(&store.outbox)).await?);
        consuming.spawn(
            topics
                .stack
                .kafka()
                .consume(consumer, stop.clone().cancelled_owned()),
        );
    }

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let origin = format!("http://{}", listener.local_addr()?);
    let (url, (verifier, token)) = (format!("{origin}/mcp"), issue(&origin, &stop).await?);
    let server = Server::new()
        .offer(&bookings, SCOPE)
        .max_requests_per_second(10_000);
    tokio::spawn(
        axum::serve(listener, server.router(&url, verifier)?)
            .with_graceful_shutdown(stop.clone().cancelled_owned())
            .into_future(),
    );

    let (client, form) = (
        reqwest::Client::builder().no_proxy().build()?,
        JsonForm::new()?,
    );
    let call = |number: u32| {
        let action = form.write(&Book::sample(number, traffic.events() + 1));
        let request = client
            .post(&url)
            .bearer_auth(&token)
            .header("accept", "application/json, text/event-stream");
        let traffic = traffic.clone();
        async move {
            let arguments =
                json!({ "action": action?.parse::<Value>()?, "rationale": "The customer agreed." });
            let params = json!({ "name": "com_acme_order_book", "arguments": arguments });
            let request = request.json(&json!({ "jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params }));
            traffic.left(number);
            let answer: Value = request.send().await?.json().await?;
            traffic.seen(number.into());
            ensure!(
                answer["result"]["structuredContent"]["status"] == "executed",
                "{answer}"
            );
            Ok(())
        }
    };
    // The gate takes seconds to start, and the system is to be idle.
    call(traffic.events()).await?;
    let delays = traffic.offer(call).await?;

    stop.cancel();
    finish(consuming).await?;
    orders.check_orders(traffic.events() + 1).await?;
    for (relay, store) in relays.into_iter().zip(stores) {
        relay.stop().await;
        store.remove().await?;
    }
    Ok(delays)
}

/// Starts an issuer, and gives a verifier that trusts it and one of its tokens.
async fn issue(audience: &str, stop: &CancellationToken) -> Result<(Verifier, String)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let issuer = format!("http://{}", listener.local_addr()?);
    let der =
        p256::SecretKey::from_pkcs8_pem(&PrivateKey::generate_p256()?.to_pem())?.to_pkcs8_der()?;
    let key = EncodingKey::from_ec_der(der.as_bytes());
    let keys = [Jwk::from_encoding_key(&key, Algorithm::ES256)?];
    let both = Json(json!({ "issuer": issuer, "jwks_uri": issuer, "keys": keys }));
    let routes = Router::new().fallback(get(async move || both));
    tokio::spawn(
        axum::serve(listener, routes)
            .with_graceful_shutdown(stop.clone().cancelled_owned())
            .into_future(),
    );

    let expiry = jsonwebtoken::get_current_timestamp() + 3600;
    let claims = json!({ "iss": issuer, "aud": audience, "exp": expiry, "client_id": "agent", "scope": SCOPE });
    let token = jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key)?;
    Ok((Verifier::discover(&issuer, audience).await?, token))
}
