//! An issuer that signs whatever a test asks for, changes its keys and goes down.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use esp_oauth::Verifier;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use p256::pkcs8::EncodePrivateKey;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::contracts::SCOPE;

pub const AUDIENCE: &str = "https://agents.example.com/api/mcp";

#[derive(Default)]
pub struct Published {
    pub keys: Vec<u8>,
    pub is_down: bool,
    pub fetches: usize,
}

pub struct Issuer {
    pub url: String,
    pub published: Arc<Mutex<Published>>,
}

fn key(number: u8) -> EncodingKey {
    EncodingKey::from_ec_der(
        p256::SecretKey::from_slice(&[number; 32])
            .unwrap()
            .to_pkcs8_der()
            .unwrap()
            .as_bytes(),
    )
}

async fn keys(State(published): State<Arc<Mutex<Published>>>) -> Result<Json<Value>, StatusCode> {
    let mut published = published.lock().unwrap();
    published.fetches += 1;
    let public = |number: &u8| {
        let mut jwk = Jwk::from_encoding_key(&key(*number), Algorithm::ES256).unwrap();
        jwk.common.key_id = Some(number.to_string());
        json!(jwk)
    };
    let unusable = [
        json!({ "kty": "oct", "kid": "shared", "k": "c2VjcmV0" }),
        json!({ "kty": "novel", "alg": "NEW" }),
    ];
    let keys =
        json!({ "keys": Value::from_iter(published.keys.iter().map(public).chain(unusable)) });
    (!published.is_down)
        .then_some(Json(keys))
        .ok_or(StatusCode::BAD_GATEWAY)
}

impl Issuer {
    /// It has a path, and only RFC 8414's metadata. Key 1 is published.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let published = Arc::new(Mutex::new(Published {
            keys: vec![1],
            ..Published::default()
        }));
        let url = format!("{origin}/tenant");
        let metadata = Json(json!({ "issuer": url, "jwks_uri": format!("{origin}/keys") }));
        let routes = Router::new().route(
            "/.well-known/oauth-authorization-server/tenant",
            get(async move || metadata),
        );
        tokio::spawn(
            axum::serve(
                listener,
                routes
                    .route("/keys", get(keys))
                    .with_state(Arc::clone(&published)),
            )
            .into_future(),
        );
        Self { url, published }
    }

    pub async fn verifier(&self) -> Verifier {
        Verifier::discover(&self.url, AUDIENCE).await.unwrap()
    }

    /// Good claims for `agent-1`, but for `changes`, in which null removes one.
    pub fn claims(&self, changes: Value) -> Value {
        let expiry = chrono::Utc::now().timestamp() + 3600;
        let mut claims = json!({ "iss": self.url, "aud": AUDIENCE, "exp": expiry, "client_id": "agent-1", "sub": "agent-1", "scope": SCOPE });
        let all = claims.as_object_mut().unwrap();
        all.extend(changes.as_object().unwrap().clone());
        all.retain(|_, value| !value.is_null());
        claims
    }

    pub fn signed(&self, named_key: u8, real_key: u8, changes: Value) -> String {
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(named_key.to_string());
        jsonwebtoken::encode(&header, &self.claims(changes), &key(real_key)).unwrap()
    }

    pub fn token(&self, changes: Value) -> String {
        self.signed(1, 1, changes)
    }
}
